use std::cell::RefCell;

use swathflow_geometry::Shape;

use super::{Device, Kernel, Trial};

/// The largest tile and the largest image that are tried. Each takes a core a fraction of a second.
const TILE: Shape = Shape::square(192);
const IMAGE: Shape = Shape::square(1024);

/// A kernel, its size and its threads.
type Question = (Kernel, Shape, usize);

/// The results of the [`Trial`]s of one GPU, so that each is held once however many stages ask for it.
#[derive(Debug, Default)]
pub struct Trials(RefCell<Vec<(Question, Result<f64, String>)>>);

impl Trials {
    /// Returns [`Trial::gain`] for `threads` that each run `kernel` on `size` pixels, or on a part of those.
    ///
    /// # Errors
    ///
    /// Fails, with the reason, if `gpu` is slower than `cpu` or disagrees with it.
    pub fn gain(
        &self,
        kernel: &Kernel,
        size: Shape,
        threads: usize,
        gpu: &dyn Device,
        cpu: &dyn Device,
    ) -> Result<f64, String> {
        let size = match kernel {
            Kernel::Grow => size.within(IMAGE),
            Kernel::Link { linking, .. } => {
                size.within(TILE).over(linking.stride).times(linking.stride)
            }
            Kernel::Shp { .. } | Kernel::Filter { .. } => size.within(TILE),
        };
        let (question, mut held) = ((kernel.shortened(), size, threads), self.0.borrow_mut());
        if let Some((_, gain)) = held.iter().find(|(other, _)| *other == question) {
            return gain.clone();
        }
        let gain = Trial::new(&question.0, size).gain(gpu, cpu, threads);
        held.push((question, gain.clone()));
        gain
    }
}

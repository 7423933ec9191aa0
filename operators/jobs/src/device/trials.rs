//! The trials of `auto`. A process holds each once, however many steps ask for it.

use std::sync::Mutex;

use swathflow_kernels::device::{Device, Kernel, Trial};
use swathflow_tiles::Shape;

/// The largest tile and the largest image that are tried. Each takes a core a fraction of a second.
const TILE: Shape = Shape::square(192);
const IMAGE: Shape = Shape::square(1024);

/// A kernel, its size and its threads.
type Question = (Kernel, Shape, usize);
type Verdict = Result<f64, String>;

static HELD: Mutex<Vec<(Question, Verdict)>> = Mutex::new(Vec::new());

/// As [`Trial::gain`], for so many `threads` that each run `kernel` on `size` pixels.
pub fn gain(
    kernel: &Kernel,
    size: Shape,
    threads: usize,
    gpu: &dyn Device,
    cpu: &dyn Device,
) -> Verdict {
    let size = match kernel {
        Kernel::Grow => size.within(IMAGE),
        Kernel::Link { linking, .. } => {
            size.within(TILE).over(linking.stride).times(linking.stride)
        }
        Kernel::Shp { .. } | Kernel::Filter { .. } => size.within(TILE),
    };
    let (key, mut held) =
        ((kernel.shortened(), size, threads), HELD.lock().expect("no holder panics"));
    if let Some((_, verdict)) = held.iter().find(|(other, _)| *other == key) {
        return verdict.clone();
    }
    let verdict = Trial::new(&key.0, size).gain(gpu, cpu, threads);
    held.push((key, verdict.clone()));
    verdict
}

//! One kernel on simulated input, to compare two devices' results and speed.

use std::time::Instant;

use ndarray::{Array2, Array3, Axis, Zip};
use num_complex::Complex32;
use swathflow_geometry::{Rect, Shape};

use super::Device;
use crate::stack::{Linking, Padded, Shp};
use crate::unwrap::{IfgSample, Merger};
use crate::{scramble, simulate};

/// The relative difference up to which two devices agree on a pixel.
const TOLERANCE: f32 = 0.01;
/// The share of pixels that may differ by more, since rounding can tip a test either way.
const MAX_OUTLIERS: f64 = 0.005;

/// A kernel of a [`Device`], with the settings that its cost depends on.
#[derive(Clone, Debug, PartialEq)]
pub enum Kernel {
    /// The selection of SHPs.
    Shp {
        /// The parameters of SHP selection.
        shp: Shp,
        /// The number of dates.
        dates: usize,
    },
    /// Filtering over SHPs.
    Filter {
        /// The parameters of SHP selection.
        shp: Shp,
        /// The number of dates.
        dates: usize,
        /// The number of interferograms.
        pairs: usize,
    },
    /// Phase linking.
    Link {
        /// The parameters of SHP selection.
        shp: Shp,
        /// The parameters of linking.
        linking: Linking,
    },
    /// Unwrapping by region growing.
    Grow,
}

impl Kernel {
    /// Returns this kernel with no more dates and pairs than a short trial can afford.
    pub fn shortened(&self) -> Self {
        let few = |count: usize| count.min(Linking::MINISTACK);
        match *self {
            Self::Shp { shp, dates } => Self::Shp { shp, dates: few(dates) },
            Self::Filter { shp, dates, pairs } => {
                Self::Filter { shp, dates: few(dates), pairs: few(pairs) }
            }
            Self::Link { shp, ref linking } => {
                let days = linking.days.iter().copied().take(linking.ministack).collect();
                Self::Link { shp, linking: Linking { days, ..*linking } }
            }
            Self::Grow => Self::Grow,
        }
    }
}

/// The parts of a kernel's result that are compared.
struct Outcome {
    /// Values by (plane, row, column), which must agree relative to their modulus.
    values: Array3<Complex32>,
    /// SHP counts or components, which must be equal.
    classes: Array2<u32>,
}

type Run = Box<dyn Fn(&dyn Device) -> Result<Outcome, String> + Sync>;

/// A kernel with a simulated input, on which devices can be compared.
pub struct Trial {
    size: Shape,
    run: Run,
}

impl Trial {
    /// Simulates the input of `kernel` for a tile or an image of `size` pixels.
    pub fn new(kernel: &Kernel, size: Shape) -> Self {
        let run: Run = match kernel.clone() {
            Kernel::Shp { shp, dates } => on_stack(size, &shp, dates, move |device, stack| {
                let classes = device.count_shp(stack, &shp)?.mapv(u32::from);
                Ok(Outcome { values: Array3::zeros((0, size.rows, size.cols)), classes })
            }),
            Kernel::Filter { shp, dates, pairs } => {
                let nearest = (1..dates).flat_map(|lag| (lag..dates).map(move |to| (to - lag, to)));
                let pairs = Vec::from_iter(nearest.take(pairs));
                on_stack(size, &shp, dates, move |device, stack| {
                    let filtered = device.filter(stack, &shp, &pairs, false)?;
                    let classes = filtered.shp_count.mapv(u32::from);
                    Ok(Outcome { values: filtered.interferograms, classes })
                })
            }
            Kernel::Link { shp, linking } => {
                on_stack(size, &shp, linking.days.len(), move |device, stack| {
                    let linked = device.link(stack, &shp, &linking)?;
                    Ok(Outcome { values: linked.slcs, classes: linked.shp_count.mapv(u32::from) })
                })
            }
            Kernel::Grow => {
                let fringes = Array2::from_shape_fn((size.rows, size.cols), fringe);
                Box::new(move |device| {
                    let grown = device.grow(&mut Merger::default(), fringes.view())?;
                    let values = grown.phase.mapv(Complex32::from).insert_axis(Axis(0));
                    Ok(Outcome { values, classes: grown.components })
                })
            }
        };
        Self { size, run }
    }

    /// Returns each pixel's largest difference between the results of two devices.
    ///
    /// Differences are relative to the modulus, so that of two phasors is about their angle in
    /// radians. The value is infinite where the SHP count or the component differs.
    ///
    /// # Errors
    ///
    /// If either device fails.
    pub fn differences(&self, one: &dyn Device, other: &dyn Device) -> Result<Array2<f32>, String> {
        let (one, other) = ((self.run)(one)?, (self.run)(other)?);
        let mut largest = Zip::from(&one.classes)
            .and(&other.classes)
            .map_collect(|one, other| if one == other { 0.0 } else { f32::INFINITY });
        for (one, other) in one.values.outer_iter().zip(other.values.outer_iter()) {
            Zip::from(&mut largest).and(one).and(other).for_each(|largest, one, other| {
                let difference = (one - other).norm() / one.norm().max(f32::MIN_POSITIVE);
                *largest =
                    largest.max(if difference.is_nan() { f32::INFINITY } else { difference });
            });
        }
        Ok(largest)
    }

    /// Measures the pixels a second of `device`, while so many `threads` each run the kernel so
    /// many `times`.
    ///
    /// # Errors
    ///
    /// If the device fails.
    ///
    /// # Panics
    ///
    /// If the kernel panics, as it does on parameters that are not valid.
    pub fn speed(&self, device: &dyn Device, threads: usize, times: usize) -> Result<f64, String> {
        let started = Instant::now();
        std::thread::scope(|scope| {
            let run = || (0..times).try_for_each(|_| (self.run)(device).map(drop));
            let running = Vec::from_iter((0..threads).map(|_| scope.spawn(run)));
            running.into_iter().try_for_each(|thread| thread.join().expect("no kernel panics"))
        })?;
        Ok((threads * times * self.size.area()) as f64 / started.elapsed().as_secs_f64())
    }

    /// Measures how many times as fast as `cpu` the `gpu` is, when so many `threads` share it.
    ///
    /// # Errors
    ///
    /// If a device fails, the two disagree, or `gpu` is not the faster.
    pub fn gain(&self, gpu: &dyn Device, cpu: &dyn Device, threads: usize) -> Result<f64, String> {
        let differences = self.differences(cpu, gpu)?;
        let outliers = differences.iter().filter(|&&difference| difference > TOLERANCE).count();
        if outliers as f64 > MAX_OUTLIERS * differences.len() as f64 {
            let all = differences.len();
            return Err(format!("it differed from the CPU on {outliers} of {all} pixels"));
        }
        // Each thread's first call makes its buffers.
        self.speed(gpu, threads, 1)?;
        match self.speed(gpu, threads, 1)? / self.speed(cpu, threads, 1)? {
            gain if gain > 1.0 => Ok(gain),
            gain => Err(format!("it had {gain:.2} times the speed of {threads} thread(s)")),
        }
    }
}

/// Runs `kernel` on a core of `size`, within a stack that has a halo around it.
fn on_stack(
    size: Shape,
    shp: &Shp,
    dates: usize,
    kernel: impl Fn(&dyn Device, &Padded) -> Result<Outcome, String> + Sync + 'static,
) -> Run {
    let core = Rect::at(size.rows, size.cols, size);
    let rect = core.grow(Linking::halo(shp));
    let scene = simulate::Stack { size: Shape::new(rect.bottom, rect.right), dates, seed: 1 };
    let samples = scene.samples(rect);
    Box::new(move |device| kernel(device, &Padded { samples: samples.view(), rect, core }))
}

/// Simulates one pixel of an interferogram of hills, with noisy patches that are slow to unwrap.
fn fringe((row, col): (usize, usize)) -> IfgSample {
    let (down, across) = (row as f32, col as f32);
    let random = scramble((row as u64) << 32 | col as u64);
    let [speckle, noise] = [random, random >> 32].map(|bits| bits as i32 as f32 / i32::MAX as f32);
    let ground = 0.6 + 0.3 * (down / 41.0).sin() * (across / 59.0).cos();
    let phase = 50.0 * (down / 90.0).cos() * (across / 70.0).sin() + 2.0 * (1.0 - ground) * noise;
    IfgSample { value: Complex32::cis(phase), coherence: ground + 0.1 * speckle }
}

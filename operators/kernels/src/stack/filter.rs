//! SqueeSAR's adaptive filter: interferograms and amplitudes, averaged over each pixel's SHPs.

use fearless_simd::{Simd, dispatch, prelude::*};
use fearless_simd_macros::simd;
use ndarray::{Array2, Array3};
use num_complex::Complex32;
use swathflow_geometry::Shape;

use super::block::KernelInput;
use super::cells::Cells;
use super::lanes::{Complex, splat};
use super::pixel_vector::for_each_vector;
use super::{Padded, Shp};
use crate::InstructionSet;

/// Interferograms averaged over SHPs.
#[derive(Clone, Debug)]
pub struct Filtered {
    /// The mean of `first x conj(second)` by (pair, row, column), or 0 without data.
    pub interferograms: Array3<Complex32>,
    /// The coherence by (pair, row, column), from 0 to 1, or NaN without data.
    pub coherence: Array3<f32>,
    /// The despeckled amplitudes by (date, row, column), if they were asked for: the root of the
    /// mean power, or NaN without data.
    pub amplitudes: Option<Array3<f32>>,
    /// The number of SHPs, the centre included, or 0 without data.
    pub shp_count: Array2<u16>,
}

impl Filtered {
    /// Returns a result of `shape` without data, for so many `pairs` and, if amplitudes are wanted,
    /// so many `dates`.
    pub fn empty(shape: Shape, pairs: usize, dates: Option<usize>) -> Self {
        let no_data = |planes| Array3::from_elem((planes, shape.rows, shape.cols), f32::NAN);
        let interferograms = Array3::zeros((pairs, shape.rows, shape.cols));
        let (coherence, amplitudes) = (no_data(pairs), dates.map(no_data));
        Self { interferograms, coherence, amplitudes, shp_count: Array2::zeros(shape.dim()) }
    }
}

/// Averages the interferogram `first x conj(second)` of each of `pairs` over each pixel's SHPs, as
/// in SqueeSAR (Ferretti et al. 2011). With `despeckle` it also averages each date's power.
///
/// A pixel with fewer than [`Shp::min_count`] SHPs keeps its own value, and gets the coherence of
/// its whole window.
///
/// # Panics
///
/// If `shp` is not [valid](Shp::validate), or a pair names a date that the stack lacks.
pub fn filter(
    simd: InstructionSet,
    stack: &Padded,
    shp: &Shp,
    pairs: &[(usize, usize)],
    despeckle: bool,
) -> Filtered {
    dispatch!(simd.level, simd => filter_blocks(simd, stack, shp, pairs, despeckle))
}

#[simd]
fn filter_blocks<S: Simd>(
    simd: S,
    stack: &Padded,
    shp: &Shp,
    pairs: &[(usize, usize)],
    despeckle: bool,
) -> Filtered {
    let area = stack.core.area();
    let cells = Cells::new(stack.core, Shape::square(1));
    let dates = stack.all_dates();
    let Filtered { mut interferograms, mut coherence, mut amplitudes, .. } =
        Filtered::empty(stack.core.shape(), pairs.len(), despeckle.then_some(dates.len()));
    let means = interferograms.as_slice_mut().expect("standard layout");
    let qualities = coherence.as_slice_mut().expect("standard layout");
    let mut scales = vec![splat(simd, 0.0); dates.len()];
    let mut samples = vec![Complex::real(simd, 0.0); dates.len()];
    let shp_count = for_each_vector(
        simd,
        &KernelInput::new(stack, shp, &cells, &dates),
        0..dates.len(),
        pairs.iter().copied(),
        #[inline(always)]
        |pixels| {
            for (date, power) in pixels.powers.iter().enumerate() {
                (scales[date], samples[date]) = (power.sqrt().recip(), pixels.sample(date));
            }
            let share = pixels.counts.recip();
            for (pair, &(first, second)) in pairs.iter().enumerate() {
                let sum = pixels.product(pair);
                let own = samples[first].mul(samples[second].conj());
                let mean = Complex::select(pixels.keeps_own, own, sum.scale(share));
                pixels.write_complex(&mut means[pair * area..], mean);
                let quality = sum.scale(scales[first] * scales[second]).norm_sqr().sqrt();
                pixels.write_coherence(&mut qualities[pair * area..], quality);
            }
            if let Some(amplitudes) = &mut amplitudes {
                let planes = amplitudes.as_slice_mut().expect("standard layout");
                for (date, plane) in planes.chunks_exact_mut(area).enumerate() {
                    let power = pixels
                        .keeps_own
                        .select(samples[date].norm_sqr(), pixels.powers[date] * share);
                    pixels.write_real(plane, power.sqrt());
                }
            }
        },
    );
    Filtered { interferograms, coherence, amplitudes, shp_count }
}

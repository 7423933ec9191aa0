use fearless_simd::{Simd, dispatch, prelude::*};
use fearless_simd_macros::simd;
use ndarray::{Array2, Array3};
use num_complex::Complex32;
use swathflow_geometry::Shape;

use super::block::Walk;
use super::cells::Cells;
use super::lanes::{Complex, splat};
use super::pixels::for_each_vector;
use super::{Padded, Shp};
use crate::InstructionSet;

/// Interferograms averaged over SHPs.
#[derive(Clone, Debug)]
pub struct Filtered {
    /// By (pair, row, column): the mean of `first x conj(second)`, or 0 without data.
    pub interferograms: Array3<Complex32>,
    /// By (pair, row, column): the coherence, from 0 to 1, or NaN without data.
    pub coherence: Array3<f32>,
    /// By (date, row, column), if asked for: the root of the mean power, or NaN without data.
    pub amplitudes: Option<Array3<f32>>,
    /// The number of SHPs, the centre included, or 0 without data.
    pub shp_count: Array2<u16>,
}

/// Filters the interferogram of each (first, second) of `pairs` of dates, and with `despeckle` the
/// amplitudes too.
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
    let (shape, area) = (stack.core.shape(), stack.core.area());
    let dim = (pairs.len(), shape.rows, shape.cols);
    let (mut interferograms, mut coherence) =
        (Array3::zeros(dim), Array3::from_elem(dim, f32::NAN));
    let means = interferograms.as_slice_mut().expect("standard layout");
    let qualities = coherence.as_slice_mut().expect("standard layout");
    let (cells, dates) = (Cells::new(stack.core, Shape::square(1)), stack.all_dates());
    let mut amplitudes =
        despeckle.then(|| Array3::from_elem((dates.len(), shape.rows, shape.cols), f32::NAN));
    let mut scales = vec![splat(simd, 0.0); dates.len()];
    let mut samples = vec![Complex::real(simd, 0.0); dates.len()];
    let shp_count = for_each_vector(
        simd,
        &Walk {
            stack: stack.reborrow(),
            shp,
            cells: &cells,
            dates: &dates,
            scatterers: None,
            windows: None,
        },
        0..dates.len(),
        pairs.iter().copied(),
        #[inline(always)]
        |pixels| {
            for (date, power) in pixels.powers.iter().enumerate() {
                (scales[date], samples[date]) = (power.sqrt().recip(), pixels.sample(date));
            }
            let share = pixels.counts.recip();
            for (pair, &(first, second)) in pairs.iter().enumerate() {
                let (sum, own) = (pixels.product(pair), samples[first].mul(samples[second].conj()));
                pixels.write_complex(
                    &mut means[pair * area..],
                    Complex::select(pixels.alone, own, sum.scale(share)),
                );
                let quality = sum.scale(scales[first] * scales[second]).norm_sqr().sqrt();
                pixels.write_coherence(&mut qualities[pair * area..], quality);
            }
            if let Some(amplitudes) = &mut amplitudes {
                let planes = amplitudes.as_slice_mut().expect("standard layout");
                for (date, plane) in planes.chunks_exact_mut(area).enumerate() {
                    let power =
                        pixels.alone.select(samples[date].norm_sqr(), pixels.powers[date] * share);
                    pixels.write_real(plane, power.sqrt());
                }
            }
        },
    );
    Filtered { interferograms, coherence, amplitudes, shp_count }
}

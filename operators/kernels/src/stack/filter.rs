use fearless_simd::{Simd, dispatch, prelude::*};
use fearless_simd_macros::simd;
use ndarray::{Array2, Array3};
use num_complex::Complex32;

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
    /// The number of SHPs, the centre included, or 0 without data.
    pub shp_count: Array2<u16>,
}

/// Filters the interferogram of each (first, second) of `pairs` of dates.
pub fn filter(
    simd: InstructionSet,
    stack: &Padded,
    shp: &Shp,
    pairs: &[(usize, usize)],
) -> Filtered {
    dispatch!(simd.level, simd => filter_blocks(simd, stack, shp, pairs))
}

#[simd]
fn filter_blocks<S: Simd>(
    simd: S,
    stack: &Padded,
    shp: &Shp,
    pairs: &[(usize, usize)],
) -> Filtered {
    let (shape, area) = (stack.core.shape(), stack.core.area());
    let dim = (pairs.len(), shape.rows, shape.cols);
    let (mut interferograms, mut coherence) =
        (Array3::zeros(dim), Array3::from_elem(dim, f32::NAN));
    let means = interferograms.as_slice_mut().expect("standard layout");
    let qualities = coherence.as_slice_mut().expect("standard layout");
    let mut scales = vec![splat(simd, 0.0); stack.samples.dim().0];
    let shp_count = for_each_vector(
        simd,
        stack,
        shp,
        pairs.iter().copied(),
        #[inline(always)]
        |pixels| {
            for (scale, power) in scales.iter_mut().zip(pixels.powers) {
                *scale = power.sqrt().recip();
            }
            let share = pixels.counts.recip();
            for (pair, &(first, second)) in pairs.iter().enumerate() {
                let (sum, own) =
                    (pixels.product(pair), pixels.sample(first).mul(pixels.sample(second).conj()));
                pixels.write_complex(
                    &mut means[pair * area..],
                    Complex::select(pixels.alone, own, sum.scale(share)),
                );
                let quality = sum.scale(scales[first] * scales[second]).norm_sqr().sqrt();
                pixels.write_coherence(&mut qualities[pair * area..], quality);
            }
        },
    );
    Filtered { interferograms, coherence, shp_count }
}

//! Filtering of existing interferograms, with saved SHP masks.

use fearless_simd::{Simd, dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;
use ndarray::{Array2, ArrayView3};
use num_complex::Complex32;
use swathflow_geometry::Shape;

use super::{Filtered, Padded};
use crate::{InstructionSet, set_bits};

/// The number of interferograms that are summed in one pass.
const CHUNK: usize = 8;
/// One pixel's terms for each of those interferograms: the real part, the imaginary part, the
/// modulus, and 1. All are 0 without data.
type Terms = [[f32; 4]; CHUNK];

/// The bytes that [`filter_masked`] needs for each input pixel, beside eight for each row of a
/// window.
pub const MASKED_BYTES_PER_PIXEL: usize = size_of::<Terms>();

/// Averages `interferograms` (pair, row, column) over saved SHP `masks`.
///
/// The masks cover the core, as [`mask_shp`](super::mask_shp) gives them for `window`. A pixel with
/// fewer than `min_count` SHPs keeps its own value. A pixel without data in one interferogram is
/// left out of that one only. The dates' powers are not known, so the coherence is the modulus of
/// the sum over the sum of the moduli.
///
/// # Panics
///
/// If the shape of `masks` does not match the core and `window`.
pub fn filter_masked(
    simd: InstructionSet,
    interferograms: &Padded,
    masks: ArrayView3<u8>,
    window: Shape,
    min_count: usize,
) -> Filtered {
    let shape = interferograms.core.shape();
    let mut rows = Vec::new();
    assert_eq!(masks.dim(), (window.area().div_ceil(8), shape.rows, shape.cols));
    for bytes in masks.lanes(ndarray::Axis(0)) {
        rows.extend((0..window.rows).map(|row| {
            let (first, last) = (row * window.cols, (row + 1) * window.cols - 1);
            let bits =
                (first / 8..=last / 8).rfold(0, |bits, at| bits << 8 | u128::from(bytes[at]));
            (bits >> (first % 8)) as u64 & ((1 << window.cols) - 1)
        }));
    }
    dispatch!(simd.level, simd => sum_chunks(simd, interferograms, &rows, window, min_count))
}

/// Averages the interferograms, [`CHUNK`] at a time. `masks` has one word for each row of each
/// window.
#[simd]
fn sum_chunks<S: Simd>(
    simd: S,
    stack: &Padded,
    masks: &[u64],
    window: Shape,
    min_count: usize,
) -> Filtered {
    let (pairs, shape) = (stack.samples.dim().0, stack.core.shape());
    let Filtered { mut interferograms, mut coherence, .. } = Filtered::empty(shape, pairs, None);
    let mask =
        |row: usize, col: usize| &masks[(row * shape.cols + col) * window.rows..][..window.rows];
    let shp_count = Array2::from_shape_fn((shape.rows, shape.cols), |(row, col)| {
        mask(row, col).iter().map(|bits| bits.count_ones() as u16).sum::<u16>()
    });
    let halo = window.halo();
    let whole_row = (1 << window.cols) - 1;
    let pitch = shape.cols + window.cols - 1;
    let mut terms = vec![Terms::default(); (shape.rows + window.rows - 1) * pitch];
    for first in (0..pairs).step_by(CHUNK) {
        let chunk = first..pairs.min(first + CHUNK);
        for pair in chunk.clone() {
            load(stack, pair, halo, pitch, &mut terms);
        }
        for ((row, col), &count) in shp_count.indexed_iter().filter(|(_, count)| **count > 0) {
            let keeps_own = usize::from(count) < min_count;
            let mut sums = [f32x16::splat(simd, 0.0); 2];
            for (below, &bits) in mask(row, col).iter().enumerate() {
                let line = &terms[(row + below) * pitch + col..];
                for across in set_bits(if keeps_own { whole_row } else { bits }) {
                    for (sum, more) in
                        sums.iter_mut().zip(line[across].as_flattened().chunks_exact(16))
                    {
                        *sum += f32x16::from_slice(simd, more);
                    }
                }
            }
            let own = &terms[(row + halo.rows) * pitch + col + halo.cols];
            for (pair, own) in chunk.clone().zip(own).filter(|(_, own)| own[3] > 0.0) {
                let sums = &sums[pair % CHUNK / 4].as_slice()[pair % 4 * 4..][..4];
                let sum = Complex32::new(sums[0], sums[1]);
                if sums[3] > 0.0 {
                    interferograms[(pair, row, col)] =
                        if keeps_own { Complex32::new(own[0], own[1]) } else { sum / sums[3] };
                    coherence[(pair, row, col)] = (sum / sums[2]).norm_sqr().sqrt().min(1.0);
                }
            }
        }
    }
    Filtered { interferograms, coherence, amplitudes: None, shp_count }
}

/// Writes one interferogram into `terms`, which cover the core and its whole halo.
#[inline(always)]
fn load(stack: &Padded, pair: usize, halo: Shape, pitch: usize, terms: &mut [Terms]) {
    let core = stack.core;
    let present = core.grow(halo).intersect(&stack.rect).expect("the core lies within the samples");
    let source = present.relative_to(&stack.rect);
    for (row, source_row) in (halo.rows + present.top - core.top..).zip(source.rows()) {
        let line = &mut terms[row * pitch + halo.cols + present.left - core.left..];
        for (terms, value) in line.iter_mut().zip(&stack.line(pair, source_row)[source.cols()]) {
            // An interferogram's modulus has the range of an SLC's power.
            let modulus = super::amplitude(value.re, value.im);
            let is_data = (f32::MIN_POSITIVE..=f32::MAX / 4096.0).contains(&modulus);
            terms[pair % CHUNK] =
                if is_data { [value.re, value.im, modulus, 1.0] } else { [0.0; 4] };
        }
    }
}

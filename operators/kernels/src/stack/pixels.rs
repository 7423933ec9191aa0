//! The walk over a stack that filtering and linking share.

use std::ops::Range;

use fearless_simd::{Simd, prelude::*};
use ndarray::Array2;
use num_complex::Complex32;

use super::block::{Block, COLS};
use super::lanes::{Complex, Real};
use super::neighbours::{Neighbours, find_neighbours};
use super::window_sums::{WindowSums, sum_windows};
use super::{Padded, Shp};

/// One vector of adjacent pixels, with their sums.
pub(super) struct Pixels<'a, S: Simd> {
    simd: S,
    block: &'a Block,
    /// The first one's row and column in the block.
    at: (usize, usize),
    /// Where they are in a plane of the output. At the end of a row there are fewer than lanes.
    place: Range<usize>,
    pub counts: Real<S>,
    /// Which have too few SHPs.
    pub alone: S::mask32s,
    /// The sum of each date's power.
    pub powers: &'a [Real<S>],
    products: &'a [Real<S>],
}

impl<S: Simd> Pixels<'_, S> {
    /// Their own samples.
    #[inline(always)]
    pub fn sample(&self, date: usize) -> Complex<S> {
        let parts = &self.block.row(self.at.0)[2 * date * self.block.pitch + self.at.1..];
        Complex {
            re: Real::<S>::from_slice(self.simd, &parts[..Real::<S>::LEN]),
            im: Real::<S>::from_slice(self.simd, &parts[self.block.pitch..][..Real::<S>::LEN]),
        }
    }

    /// The sum of the interferogram of pair number `pair`.
    #[inline(always)]
    pub fn product(&self, pair: usize) -> Complex<S> {
        Complex { re: self.products[2 * pair], im: self.products[2 * pair + 1] }
    }

    /// Writes a coherence: at most 1, and NaN without data.
    #[inline(always)]
    pub fn write_coherence(&self, plane: &mut [f32], values: Real<S>) {
        let measured = values.simd_gt(1.0).select(Real::<S>::splat(self.simd, 1.0), values);
        let values =
            self.counts.simd_gt(0.0).select(measured, Real::<S>::splat(self.simd, f32::NAN));
        plane[self.place.clone()].copy_from_slice(&values.as_slice()[..self.place.len()]);
    }

    /// Writes complex values, and 0 without data.
    #[inline(always)]
    pub fn write_complex(&self, plane: &mut [Complex32], values: Complex<S>) {
        let values =
            Complex::select(self.counts.simd_gt(0.0), values, Complex::real(self.simd, 0.0));
        for ((to, &re), &im) in
            plane[self.place.clone()].iter_mut().zip(values.re.as_slice()).zip(values.im.as_slice())
        {
            *to = Complex32::new(re, im);
        }
    }
}

/// Visits the core's pixels with their sums for `pairs`, and returns their SHP counts. Vectors
/// without any data are left out.
#[inline(always)]
pub(super) fn for_each_vector<S: Simd>(
    simd: S,
    stack: &Padded,
    shp: &Shp,
    pairs: impl Iterator<Item = (usize, usize)>,
    mut visit: impl FnMut(&Pixels<S>),
) -> Array2<u16> {
    let (dates, core, lanes) = (stack.samples.dim().0, stack.core, Real::<S>::LEN);
    let mut counts = Array2::zeros((core.shape().rows, core.shape().cols));
    let mut sums = WindowSums::new(dates, pairs);
    let (mut block, mut neighbours) =
        (Block::new(shp, dates, sums.channels()), Neighbours::new(shp, dates));
    for rect in block.cover(core) {
        block.load(stack, rect);
        if block.has_data.iter().all(|&row| row == 0) {
            continue;
        }
        find_neighbours(simd, &block, &mut neighbours);
        neighbours.write_counts(&block, core, &mut counts);
        sum_windows(simd, &block, &neighbours, &mut sums);
        let shape = rect.shape();
        for row in 0..shape.rows {
            for col in (0..shape.cols).step_by(lanes) {
                let (pixel, start) =
                    (row * COLS + col, core.index_of(rect.top + row, rect.left + col));
                let counts =
                    Real::<S>::from_fn(simd, |lane| neighbours.counts[pixel + lane].into());
                if counts.simd_gt(0.0).any_true() {
                    let (powers, products) = sums.at(pixel).split_at(dates);
                    visit(&Pixels {
                        simd,
                        block: &block,
                        at: (row + block.halo.rows, col + block.margin + block.halo.cols),
                        place: start..start + lanes.min(shape.cols - col),
                        counts,
                        alone: counts.simd_lt(shp.min_count as f32),
                        powers,
                        products,
                    });
                }
            }
        }
    }
    counts
}

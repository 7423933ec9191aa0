//! Covariance sums over one window, pixel by pixel. With a long stride, too few windows share a
//! table of subset sums to pay for it.
//!
//! A Hermitian matrix is held as the real matrix Re + Im, which takes half the multiplications.

use std::ops::Range;

use fearless_simd::{Simd, prelude::*};

use super::block::Block;
use super::lanes::{MAX_LANES, Real, add_product, load, splat};
use crate::set_bits;

/// The number of rows of the matrix that are summed together, in registers.
const ROWS: usize = 8;

pub(super) struct DirectSums {
    /// The range of the block's dates that is summed.
    dates: Range<usize>,
    /// The number of those dates, padded to whole vectors.
    width: usize,
    /// The samples by pixel of the block, then real or imaginary part, then date.
    samples: Vec<f32>,
    /// The start in `samples` of each pixel of the current mask.
    window: Vec<usize>,
    matrix: Vec<f32>,
}

impl DirectSums {
    pub fn new(dates: Range<usize>) -> Self {
        let width = dates.len().next_multiple_of(MAX_LANES);
        let matrix = vec![0.0; width * width];
        Self { dates, width, samples: Vec::new(), window: Vec::new(), matrix }
    }

    /// Copies the block's samples, so that each pixel's dates are contiguous.
    #[inline(always)]
    pub fn load(&mut self, block: &Block) {
        let (width, pitch) = (self.width, block.pitch);
        self.samples.resize(block.has_data.len() * block.cols * 2 * width, 0.0);
        for (row, pixels) in self.samples.chunks_exact_mut(block.cols * 2 * width).enumerate() {
            let planes = &block.row(row)[2 * self.dates.start * pitch..2 * self.dates.end * pitch];
            for (col, pixel) in pixels.chunks_exact_mut(2 * width).enumerate() {
                let (re, im) = pixel.split_at_mut(width);
                for ((re, im), parts) in re.iter_mut().zip(im).zip(planes.chunks_exact(2 * pitch)) {
                    (*re, *im) = (parts[col], parts[pitch + col]);
                }
            }
        }
    }

    /// Sums the matrix over the `mask` of `cell`.
    #[inline(always)]
    pub fn sum<S: Simd>(
        &mut self,
        simd: S,
        block: &Block,
        cell: usize,
        mask: impl Iterator<Item = u64>,
    ) {
        let width = self.width;
        let lanes = Real::<S>::LEN;
        let (top, left) = block.corners[cell];
        self.window.clear();
        for (row, bits) in (top..).zip(mask) {
            self.window
                .extend(set_bits(bits).map(|col| (row * block.cols + left + col) * 2 * width));
        }
        for first in (0..self.dates.len()).step_by(ROWS) {
            for col in (0..self.dates.len()).step_by(lanes) {
                let mut sums = [splat(simd, 0.0); ROWS];
                for &start in &self.window {
                    let (re, im) = self.samples[start..][..2 * width].split_at(width);
                    let (a, b) = (load(simd, re, col), load(simd, im, col));
                    let less = a - b;
                    let plus = a + b;
                    let re = &re[first..][..ROWS];
                    let im = &im[first..][..ROWS];
                    for (row, sum) in sums.iter_mut().enumerate() {
                        *sum = add_product::<S>(*sum, splat(simd, re[row]), less);
                        *sum = add_product::<S>(*sum, splat(simd, im[row]), plus);
                    }
                }
                for (row, sum) in (first..).zip(sums) {
                    sum.store_slice(&mut self.matrix[row * width + col..][..lanes]);
                }
            }
        }
    }

    /// Returns the sum of `one x conj(other)` for two of the block's dates: its real part if `sign`
    /// is 1, and its imaginary part if `sign` is -1.
    #[inline(always)]
    pub fn part(&self, one: usize, other: usize, sign: f32) -> f32 {
        let (one, other) = (one - self.dates.start, other - self.dates.start);
        0.5 * (self.matrix[one * self.width + other] + sign * self.matrix[other * self.width + one])
    }
}

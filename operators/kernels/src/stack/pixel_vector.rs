//! The loop over a tile that filtering and linking share: it selects SHPs, sums over them, and
//! hands out one vector of pixels at a time.

use std::ops::Range;

use fearless_simd::{Simd, prelude::*};
use ndarray::Array2;
use num_complex::Complex32;

use super::block::{Block, KernelInput};
use super::lanes::{Complex, MAX_LANES, Real, splat};
use super::neighbours::{Neighbours, find_neighbours};
use super::window_sums::{WindowSums, sum_windows};

/// One pixel in each lane, with its sums over its mask.
pub(super) struct PixelVector<'a, S: Simd> {
    simd: S,
    pub block: &'a Block,
    pub neighbours: &'a Neighbours<'a>,
    /// The index of the first lane's cell in the block.
    pub first: usize,
    /// The pixels' indices in an output plane. At the end of a block there are fewer than lanes.
    pub indices: &'a [usize],
    /// The pixels' indices in the block's `parts`.
    starts: [usize; MAX_LANES],
    /// The number of SHPs, or 0 without data.
    pub counts: Real<S>,
    /// The lanes that keep their own value.
    pub keeps_own: S::mask32s,
    /// The power of each summed date, summed over the mask.
    pub powers: &'a [Real<S>],
    products: &'a [Real<S>],
}

impl<S: Simd> PixelVector<'_, S> {
    /// Returns the pixels' own samples on one of the block's dates.
    #[inline(always)]
    pub fn sample(&self, date: usize) -> Complex<S> {
        let (pitch, parts) = (self.block.pitch, &self.block.parts[2 * date * self.block.pitch..]);
        Complex {
            re: Real::<S>::from_fn(self.simd, |lane| parts[self.starts[lane]]),
            im: Real::<S>::from_fn(self.simd, |lane| parts[self.starts[lane] + pitch]),
        }
    }

    /// Returns the sum over the mask of the interferogram of pair number `pair`.
    #[inline(always)]
    pub fn product(&self, pair: usize) -> Complex<S> {
        Complex { re: self.products[2 * pair], im: self.products[2 * pair + 1] }
    }

    /// Reads the pixels' values from an output plane.
    #[inline(always)]
    pub fn read_complex(&self, plane: &[Complex32]) -> Complex<S> {
        let value =
            |lane| self.indices.get(lane).map_or(Complex32::ZERO, |&index: &usize| plane[index]);
        Complex {
            re: Real::<S>::from_fn(self.simd, |lane| value(lane).re),
            im: Real::<S>::from_fn(self.simd, |lane| value(lane).im),
        }
    }

    /// Writes real values, and NaN without data.
    #[inline(always)]
    pub fn write_real(&self, plane: &mut [f32], values: Real<S>) {
        let values = self.counts.simd_gt(0.0).select(values, splat(self.simd, f32::NAN));
        for (&index, &value) in self.indices.iter().zip(values.as_slice()) {
            plane[index] = value;
        }
    }

    /// Writes coherences, clamped to at most 1, and NaN without data.
    #[inline(always)]
    pub fn write_coherence(&self, plane: &mut [f32], values: Real<S>) {
        self.write_real(plane, values.simd_gt(1.0).select(splat(self.simd, 1.0), values));
    }

    /// Writes complex values, and 0 without data.
    #[inline(always)]
    pub fn write_complex(&self, plane: &mut [Complex32], values: Complex<S>) {
        let values =
            Complex::select(self.counts.simd_gt(0.0), values, Complex::real(self.simd, 0.0));
        let (first, lanes) = (self.indices[0], Real::<S>::LEN);
        if self.indices.get(lanes - 1) == Some(&(first + lanes - 1)) {
            let (low, high) = values.re.interleave(values.im);
            let parts: &mut [f32] = bytemuck::cast_slice_mut(&mut plane[first..][..lanes]);
            low.store_slice(&mut parts[..lanes]);
            return high.store_slice(&mut parts[lanes..]);
        }
        for ((&index, &re), &im) in
            self.indices.iter().zip(values.re.as_slice()).zip(values.im.as_slice())
        {
            plane[index] = Complex32::new(re, im);
        }
    }
}

/// Calls `visit` for each vector of pixels of `input` that has data, and returns the SHP counts.
///
/// `summed` is a range of `input.dates`, whose powers are summed. `pairs` count from its start.
#[inline(always)]
pub(super) fn for_each_vector<S: Simd>(
    simd: S,
    input: &KernelInput,
    summed: Range<usize>,
    pairs: impl Iterator<Item = (usize, usize)>,
    mut visit: impl FnMut(&PixelVector<S>),
) -> Array2<u16> {
    let mut counts = Array2::zeros(input.cells.dim());
    let lanes = Real::<S>::LEN;
    let mut sums = WindowSums::new(summed.clone(), pairs, input.cells.stride);
    let mut block = Block::new(input, sums.channels());
    let mut neighbours = Neighbours::new(input);
    for part in input.cells.cover(block.limit) {
        block.load(input, part);
        if block.has_data.iter().all(|&row| row == 0) {
            continue;
        }
        find_neighbours(simd, &block, &mut neighbours);
        neighbours.write_counts(&block, counts.as_slice_mut().expect("standard layout"));
        sum_windows(simd, &block, &neighbours, &mut sums);
        for (first, indices) in (0..).step_by(lanes).zip(block.indices.chunks(lanes)) {
            let counts = Real::<S>::from_fn(simd, |lane| neighbours.counts[first + lane].into());
            if counts.simd_gt(0.0).any_true() {
                let (powers, products) = sums.at(first).split_at(summed.len());
                let keeps_own =
                    Real::<S>::from_fn(simd, |lane| neighbours.keeps_own[first + lane].into());
                let starts = std::array::from_fn(|lane| {
                    let (row, col) = block.centre(first + lane.min(indices.len() - 1));
                    block.index_of(row, col)
                });
                visit(&PixelVector {
                    simd,
                    block: &block,
                    neighbours: &neighbours,
                    first,
                    indices,
                    starts,
                    counts,
                    keeps_own: keeps_own.simd_gt(0.0),
                    powers,
                    products,
                });
            }
        }
    }
    counts
}

//! The walk over a stack that filtering and linking share.

use std::ops::Range;

use fearless_simd::{Simd, prelude::*};
use ndarray::Array2;
use num_complex::Complex32;

use super::block::{Block, Walk};
use super::lanes::{Complex, MAX_LANES, Real, splat};
use super::neighbours::{Neighbours, find_neighbours};
use super::window_sums::{WindowSums, sum_windows};

/// One vector of pixels, with their sums.
pub(super) struct Pixels<'a, S: Simd> {
    simd: S,
    pub block: &'a Block,
    pub neighbours: &'a Neighbours<'a>,
    /// The first one's cell in the block.
    pub first: usize,
    /// Where they are in a plane of the output. At the end of a block there are fewer than lanes.
    pub places: &'a [usize],
    /// Where they are among the block's parts.
    starts: [usize; MAX_LANES],
    pub counts: Real<S>,
    /// Which keep their own value.
    pub alone: S::mask32s,
    /// The sum of each summed date's power.
    pub powers: &'a [Real<S>],
    products: &'a [Real<S>],
}

impl<S: Simd> Pixels<'_, S> {
    /// Their own samples on one of the block's dates.
    #[inline(always)]
    pub fn sample(&self, date: usize) -> Complex<S> {
        let (pitch, parts) = (self.block.pitch, &self.block.parts[2 * date * self.block.pitch..]);
        Complex {
            re: Real::<S>::from_fn(self.simd, |lane| parts[self.starts[lane]]),
            im: Real::<S>::from_fn(self.simd, |lane| parts[self.starts[lane] + pitch]),
        }
    }

    /// The sum of the interferogram of pair number `pair`.
    #[inline(always)]
    pub fn product(&self, pair: usize) -> Complex<S> {
        Complex { re: self.products[2 * pair], im: self.products[2 * pair + 1] }
    }

    /// Their values in a plane of the output.
    #[inline(always)]
    pub fn read_complex(&self, plane: &[Complex32]) -> Complex<S> {
        let value =
            |lane| self.places.get(lane).map_or(Complex32::ZERO, |&place: &usize| plane[place]);
        Complex {
            re: Real::<S>::from_fn(self.simd, |lane| value(lane).re),
            im: Real::<S>::from_fn(self.simd, |lane| value(lane).im),
        }
    }

    /// Writes real values, and NaN without data.
    #[inline(always)]
    pub fn write_real(&self, plane: &mut [f32], values: Real<S>) {
        let values = self.counts.simd_gt(0.0).select(values, splat(self.simd, f32::NAN));
        for (&place, &value) in self.places.iter().zip(values.as_slice()) {
            plane[place] = value;
        }
    }

    /// The same for a coherence, which is at most 1.
    #[inline(always)]
    pub fn write_coherence(&self, plane: &mut [f32], values: Real<S>) {
        self.write_real(plane, values.simd_gt(1.0).select(splat(self.simd, 1.0), values));
    }

    /// Writes complex values, and 0 without data.
    #[inline(always)]
    pub fn write_complex(&self, plane: &mut [Complex32], values: Complex<S>) {
        let values =
            Complex::select(self.counts.simd_gt(0.0), values, Complex::real(self.simd, 0.0));
        let (first, lanes) = (self.places[0], Real::<S>::LEN);
        if self.places.get(lanes - 1) == Some(&(first + lanes - 1)) {
            let (low, high) = values.re.interleave(values.im);
            let parts: &mut [f32] = bytemuck::cast_slice_mut(&mut plane[first..][..lanes]);
            low.store_slice(&mut parts[..lanes]);
            return high.store_slice(&mut parts[lanes..]);
        }
        for ((&place, &re), &im) in
            self.places.iter().zip(values.re.as_slice()).zip(values.im.as_slice())
        {
            plane[place] = Complex32::new(re, im);
        }
    }
}

/// Visits the walk's pixels with their sums for `pairs` of the `summed` among its dates, and returns
/// their SHP counts. Vectors without any data are left out.
#[inline(always)]
pub(super) fn for_each_vector<S: Simd>(
    simd: S,
    walk: &Walk,
    summed: Range<usize>,
    pairs: impl Iterator<Item = (usize, usize)>,
    mut visit: impl FnMut(&Pixels<S>),
) -> Array2<u16> {
    let (mut counts, lanes) = (Array2::zeros(walk.cells.dim()), Real::<S>::LEN);
    let mut sums = WindowSums::new(summed.clone(), pairs, walk.cells.stride);
    let (mut block, mut neighbours) = (Block::new(walk, sums.channels()), Neighbours::new(walk));
    for part in walk.cells.cover(block.limit) {
        block.load(walk, part);
        if block.has_data.iter().all(|&row| row == 0) {
            continue;
        }
        find_neighbours(simd, &block, &mut neighbours);
        neighbours.write_counts(&block, counts.as_slice_mut().expect("standard layout"));
        sum_windows(simd, &block, &neighbours, &mut sums);
        for (first, places) in (0..).step_by(lanes).zip(block.places.chunks(lanes)) {
            let counts = Real::<S>::from_fn(simd, |lane| neighbours.counts[first + lane].into());
            if counts.simd_gt(0.0).any_true() {
                let (powers, products) = sums.at(first).split_at(summed.len());
                let alone = Real::<S>::from_fn(simd, |lane| neighbours.alone[first + lane].into());
                let starts = std::array::from_fn(|lane| {
                    let (row, col) = block.centre(first + lane.min(places.len() - 1));
                    block.index_of(row, col)
                });
                visit(&Pixels {
                    simd,
                    block: &block,
                    neighbours: &neighbours,
                    first,
                    places,
                    starts,
                    counts,
                    alone: alone.simd_gt(0.0),
                    powers,
                    products,
                });
            }
        }
    }
    counts
}

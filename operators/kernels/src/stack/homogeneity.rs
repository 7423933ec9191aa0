//! The homogeneity test between a window's centre and each of its pixels.
//!
//! Both statistics come down to comparisons. Each pixel gets a rising list of values, and two
//! pixels pass when `y[i] <= x[i + gap]` and `x[i] <= y[i + gap]` for every i. For the
//! Kolmogorov-Smirnov test the values are the sorted amplitudes. For the likelihood ratio test they
//! are the mean power and the largest mean power that a neighbour may have.

use fearless_simd::{Simd, f32x16, mask32x16, prelude::*, u32x16};

use super::block::Block;
use super::lanes::MAX_LANES;
use super::{Statistic, amplitude, glrt, ks};

/// One row of the windows of sixteen pixels, one bit for each neighbour from the left.
pub(super) type MaskRow = [u64; MAX_LANES];

/// The number of neighbours that share each load of the centre's values.
const UNROLL: usize = 3;

/// The values that each pixel is compared by.
enum Features {
    /// Sorted amplitudes, with the network that sorts them.
    Sorted(Vec<(usize, usize)>),
    /// Mean power, with the largest accepted ratio of two such.
    Power(f32),
}

pub(super) struct HomogeneityTest {
    kind: Features,
    /// The length of each pixel's list.
    ranks: usize,
    gap: usize,
    /// The lists of a block by row, then rank, then column, padded so that a vector can be loaded
    /// at any pixel.
    values: Vec<f32>,
    /// The lists of the current centres, by rank.
    own: Vec<[f32; MAX_LANES]>,
}

impl HomogeneityTest {
    pub fn new(statistic: Statistic, dates: usize, alpha: f64) -> Self {
        let (kind, ranks, gap) = match statistic {
            Statistic::Ks => {
                (Features::Sorted(ks::sorting_network(dates)), dates, ks::largest_gap(dates, alpha))
            }
            Statistic::Glrt => (Features::Power(glrt::largest_ratio(dates, alpha)), 2, 1),
        };
        Self { kind, ranks, gap, values: Vec::new(), own: vec![[0.0; MAX_LANES]; ranks] }
    }

    /// Computes the list of each pixel of `block`.
    #[inline(always)]
    pub fn load<S: Simd>(&mut self, simd: S, block: &Block) {
        let (pitch, rows) = (block.pitch, block.has_data.len());
        self.values.resize(rows * self.ranks * pitch + MAX_LANES, 0.0);
        for (row, ranks) in self.values.chunks_exact_mut(self.ranks * pitch).take(rows).enumerate()
        {
            let dates = block.row(row).chunks_exact(2 * pitch);
            match &self.kind {
                Features::Sorted(network) => {
                    for (amplitudes, parts) in ranks.chunks_exact_mut(pitch).zip(dates) {
                        for ((to, &re), &im) in
                            amplitudes.iter_mut().zip(parts).zip(&parts[pitch..])
                        {
                            *to = amplitude(re, im);
                        }
                    }
                    sort(simd, network, ranks, pitch);
                }
                Features::Power(ratio) => {
                    let (powers, limits) = ranks.split_at_mut(pitch);
                    let share = (block.dates as f32).recip();
                    powers.fill(0.0);
                    for parts in dates {
                        for ((sum, re), im) in powers.iter_mut().zip(parts).zip(&parts[pitch..]) {
                            *sum += (re * re + im * im) * share;
                        }
                    }
                    limits.iter_mut().zip(powers).for_each(|(to, power)| *to = *power * ratio);
                }
            }
        }
    }

    /// Sets the bits of the pixels that pass in `similar`, for up to sixteen windows with these
    /// `corners`. Bits beyond a window's width are undefined.
    #[inline(always)]
    pub fn compare<S: Simd>(
        &mut self,
        simd: S,
        block: &Block,
        corners: &[(usize, usize)],
        similar: &mut [MaskRow],
    ) {
        let pitch = block.pitch;
        let cols = 2 * block.halo.cols + 1;
        let (top, left) = corners[0];
        let row_length = self.ranks * pitch;
        let last_row = similar.len() - 1;
        let to_centre = block.halo.rows * row_length + block.halo.cols;
        if corners.iter().copied().eq((left..left + MAX_LANES).map(|left| (top, left))) {
            // The windows are adjacent, so each gets a lane.
            let start = top * row_length + left;
            for (rank, own) in self.own.iter_mut().enumerate() {
                own.copy_from_slice(&self.values[start + to_centre + rank * pitch..][..MAX_LANES]);
            }
            for (row, similar) in similar.iter_mut().enumerate() {
                let mut halves = [u32x16::splat(simd, 0); 2];
                for first in (0..cols).step_by(UNROLL) {
                    let offsets = std::array::from_fn(|at| (first + at).min(cols - 1));
                    let passed = self.passes(simd, pitch, start + row * row_length, offsets);
                    for (passed, offset) in passed.into_iter().zip(offsets) {
                        let half = &mut halves[offset / 32];
                        *half = passed.select(*half | (1 << (offset % 32)), *half);
                    }
                }
                for (lane, similar) in similar.iter_mut().enumerate() {
                    *similar = u64::from(halves[0][lane]) | u64::from(halves[1][lane]) << 32;
                }
            }
            return;
        }
        // Otherwise each column of one window gets a lane.
        similar.fill([0; MAX_LANES]);
        for (lane, &(top, left)) in corners.iter().enumerate() {
            let start = top * row_length + left;
            for (rank, own) in self.own.iter_mut().enumerate() {
                own.fill(self.values[start + to_centre + rank * pitch]);
            }
            for first in (0..=last_row).step_by(UNROLL) {
                let offsets = std::array::from_fn(|at| (first + at).min(last_row) * row_length);
                for col in (0..cols).step_by(MAX_LANES) {
                    let passed = self.passes(simd, pitch, start + col, offsets);
                    for (similar, passed) in similar[first..].iter_mut().zip(passed) {
                        similar[lane] |= passed.to_bitmask() << col;
                    }
                }
            }
        }
    }

    /// Compares the centres with the sixteen pixels at each of `offsets` from `start`.
    #[inline(always)]
    fn passes<S: Simd>(
        &self,
        simd: S,
        pitch: usize,
        start: usize,
        offsets: [usize; UNROLL],
    ) -> [mask32x16<S>; UNROLL] {
        let length = (self.ranks - 1) * pitch + MAX_LANES;
        let theirs: [&[f32]; UNROLL] =
            std::array::from_fn(|at| &self.values[start + offsets[at]..][..length]);
        // The largest amount by which a comparison fails.
        let mut excess = [f32x16::splat(simd, 0.0); UNROLL];
        for (rank, (low, high)) in self.own.iter().zip(&self.own[self.gap..]).enumerate() {
            let (low, high) = (f32x16::from_slice(simd, low), f32x16::from_slice(simd, high));
            for (excess, theirs) in excess.iter_mut().zip(theirs) {
                let their_low = f32x16::from_slice(simd, &theirs[rank * pitch..][..MAX_LANES]);
                let their_high =
                    f32x16::from_slice(simd, &theirs[(rank + self.gap) * pitch..][..MAX_LANES]);
                *excess = excess.max((their_low - high).max(low - their_high));
            }
        }
        [excess[0].simd_le(0.0), excess[1].simd_le(0.0), excess[2].simd_le(0.0)]
    }
}

#[inline(always)]
fn sort<S: Simd>(simd: S, network: &[(usize, usize)], ranks: &mut [f32], pitch: usize) {
    for &(low, high) in network {
        let (before, after) = ranks.split_at_mut(high * pitch);
        let low = before[low * pitch..][..pitch].chunks_exact_mut(MAX_LANES);
        for (low, high) in low.zip(after.chunks_exact_mut(MAX_LANES)) {
            let (one, other) = (f32x16::from_slice(simd, low), f32x16::from_slice(simd, high));
            one.min(other).store_slice(low);
            one.max(other).store_slice(high);
        }
    }
}

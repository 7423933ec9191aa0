//! The two-sample Kolmogorov-Smirnov test, for many pixels at once.
//!
//! For two sorted samples x and y of one size n, the largest gap between their distribution
//! functions is at most k / n exactly when `y[i] <= x[i + k]` and `x[i] <= y[i + k]` for every i,
//! ties included. So the test needs no merge, only comparisons.

use fearless_simd::{Simd, f32x16, prelude::*, u32x16};

use super::amplitude;
use super::block::Block;
use super::lanes::MAX_LANES;

/// The exact chance that two samples of `size` from one distribution show a gap of at least
/// `gap / size` (Gnedenko and Korolyuk 1951).
pub(super) fn p_value(size: usize, gap: usize) -> f64 {
    if gap == 0 {
        return 1.0;
    }
    let (mut ratio, mut sign, mut sum) = (1.0, 1.0, 0.0);
    for offset in 1..=size {
        // (2n choose n - offset) over (2n choose n).
        ratio *= (size + 1 - offset) as f64 / (size + offset) as f64;
        if offset % gap == 0 {
            sum += sign * ratio;
            sign = -sign;
        }
    }
    2.0 * sum
}

pub(super) struct KsTest {
    /// The largest gap that is accepted, in dates.
    gap: usize,
    /// The comparisons that sort the dates.
    network: Vec<(usize, usize)>,
    /// A block's amplitudes, by row, then rank, then column.
    sorted: Vec<f32>,
}

impl KsTest {
    pub fn new(dates: usize, alpha: f64) -> Self {
        let gap = (1..=dates).take_while(|&gap| p_value(dates, gap) > alpha).count();
        Self { gap, network: sorting_network(dates), sorted: Vec::new() }
    }

    #[inline(always)]
    pub fn load<S: Simd>(&mut self, simd: S, block: &Block) {
        let pitch = block.pitch;
        self.sorted.resize(block.has_data.len() * block.dates * pitch, 0.0);
        for (row, ranks) in self.sorted.chunks_exact_mut(block.dates * pitch).enumerate() {
            for (amplitudes, parts) in
                ranks.chunks_exact_mut(pitch).zip(block.row(row).chunks_exact(2 * pitch))
            {
                for ((to, &re), &im) in amplitudes.iter_mut().zip(parts).zip(&parts[pitch..]) {
                    *to = amplitude(re, im);
                }
            }
            for &(low, high) in &self.network {
                let (before, after) = ranks.split_at_mut(high * pitch);
                let low = before[low * pitch..][..pitch].chunks_exact_mut(MAX_LANES);
                for (low, high) in low.zip(after.chunks_exact_mut(MAX_LANES)) {
                    let (one, other) =
                        (f32x16::from_slice(simd, low), f32x16::from_slice(simd, high));
                    one.min(other).store_slice(low);
                    one.max(other).store_slice(high);
                }
            }
        }
    }

    /// For sixteen pixels from `centre` (row, column) on, which of the pixels in the window's row
    /// `row` pass, one bit each from the left.
    #[inline(always)]
    pub fn compare<S: Simd>(
        &self,
        simd: S,
        block: &Block,
        centre: (usize, usize),
        row: usize,
    ) -> [u64; MAX_LANES] {
        // Several neighbours share each load of the centre.
        const TOGETHER: usize = 3;
        let (pitch, cols) = (block.pitch, 2 * block.halo.cols + 1);
        let ranks = |row: usize| &self.sorted[row * block.dates * pitch..][..block.dates * pitch];
        let (own, theirs, ahead) = (ranks(centre.0), ranks(row), self.gap * pitch);
        let mut halves = [u32x16::splat(simd, 0); 2];
        for first in (0..cols).step_by(TOGETHER) {
            let offsets: [usize; TOGETHER] = std::array::from_fn(|at| (first + at).min(cols - 1));
            // The largest amount by which a comparison fails.
            let mut excess = [f32x16::splat(simd, 0.0); TOGETHER];
            let low = own.chunks_exact(pitch).zip(theirs.chunks_exact(pitch));
            let high = own[ahead..].chunks_exact(pitch).zip(theirs[ahead..].chunks_exact(pitch));
            for ((x_low, y_low), (x_high, y_high)) in low.zip(high) {
                let (x_low, x_high) = (load(simd, x_low, centre.1), load(simd, x_high, centre.1));
                for (excess, offset) in excess.iter_mut().zip(offsets) {
                    let col = centre.1 - block.halo.cols + offset;
                    *excess = excess.max(
                        (load(simd, y_low, col) - x_high).max(x_low - load(simd, y_high, col)),
                    );
                }
            }
            for (excess, offset) in excess.into_iter().zip(offsets) {
                let half = &mut halves[offset / 32];
                *half = excess.simd_le(0.0).select(*half | (1 << (offset % 32)), *half);
            }
        }
        std::array::from_fn(|lane| u64::from(halves[0][lane]) | u64::from(halves[1][lane]) << 32)
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, line: &[f32], col: usize) -> f32x16<S> {
    f32x16::from_slice(simd, &line[col..col + MAX_LANES])
}

/// Batcher's merge exchange, for any `size`.
fn sorting_network(size: usize) -> Vec<(usize, usize)> {
    let top = size.next_power_of_two() / 2;
    let mut network = Vec::new();
    for bit in std::iter::successors(Some(top), |bit| Some(bit / 2)).take_while(|&bit| bit > 0) {
        let (mut limit, mut wanted, mut distance) = (top, 0, bit);
        loop {
            network.extend(
                (0..size - distance).filter(|at| at & bit == wanted).map(|at| (at, at + distance)),
            );
            if limit == bit {
                break;
            }
            (distance, limit, wanted) = (limit - bit, limit / 2, bit);
        }
    }
    network
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepts_the_gaps_that_scipy_accepts() {
        let gaps = [10, 20, 30, 32, 50].map(|dates| KsTest::new(dates, 0.05).gap);
        assert_eq!(gaps, [6, 8, 10, 10, 13]);
    }

    #[test]
    fn p_values_match_a_count_of_all_orderings() {
        let size = 7;
        let gap_of = |order: u32| {
            (0..=2 * size).map(|n| (2 * (order & ((1 << n) - 1)).count_ones()).abs_diff(n)).max()
        };
        let gaps: Vec<_> = (0u32..1 << (2 * size))
            .filter(|order| order.count_ones() == size)
            .filter_map(gap_of)
            .collect();
        for gap in 0..=size {
            let share =
                gaps.iter().filter(|&&other| other >= gap).count() as f64 / gaps.len() as f64;
            assert!((p_value(size as usize, gap as usize) - share).abs() < 1e-12, "gap {gap}");
        }
    }

    #[test]
    fn the_network_sorts_any_size() {
        for size in 1..130 {
            let mut values: Vec<_> = (0..size as u64).map(crate::scramble).collect();
            for (low, high) in sorting_network(size) {
                if values[low] > values[high] {
                    values.swap(low, high);
                }
            }
            assert!(values.is_sorted(), "size {size}");
        }
    }
}

//! Which pixels of a window are like its centre.
//!
//! Both tests come down to comparisons. Each pixel gets a list of rising values, and two pixels are
//! alike when `y[i] <= x[i + gap]` and `x[i] <= y[i + gap]` for every i. For the KS test the values are
//! the sorted amplitudes. For the GLRT they are the mean power and the most that a neighbour may have.

use fearless_simd::{Simd, f32x16, prelude::*};

use super::block::Block;
use super::lanes::{MAX_LANES, Real, load, splat};
use super::{Statistic, amplitude, glrt, ks};

enum Values {
    /// The comparisons that sort the dates.
    Sorted(Vec<(usize, usize)>),
    /// The largest ratio of mean powers.
    Power(f32),
}

pub(super) struct Likeness {
    kind: Values,
    ranks: usize,
    gap: usize,
    /// A block's values, by row, then rank, then column. A vector can be read anywhere.
    values: Vec<f32>,
    /// The centre's.
    own: Vec<f32>,
}

impl Likeness {
    pub fn new(statistic: Statistic, dates: usize, alpha: f64) -> Self {
        let (kind, ranks, gap) = match statistic {
            Statistic::Ks => {
                (Values::Sorted(ks::sorting_network(dates)), dates, ks::largest_gap(dates, alpha))
            }
            Statistic::Glrt => (Values::Power(glrt::largest_ratio(dates, alpha)), 2, 1),
        };
        Self { kind, ranks, gap, values: Vec::new(), own: vec![0.0; ranks] }
    }

    #[inline(always)]
    pub fn load<S: Simd>(&mut self, simd: S, block: &Block) {
        let (pitch, rows) = (block.pitch, block.has_data.len());
        self.values.resize(rows * self.ranks * pitch + MAX_LANES, 0.0);
        for (row, ranks) in self.values.chunks_exact_mut(self.ranks * pitch).take(rows).enumerate()
        {
            let dates = block.row(row).chunks_exact(2 * pitch);
            match &self.kind {
                Values::Sorted(network) => {
                    for (amplitudes, parts) in ranks.chunks_exact_mut(pitch).zip(dates) {
                        for ((to, &re), &im) in
                            amplitudes.iter_mut().zip(parts).zip(&parts[pitch..])
                        {
                            *to = amplitude(re, im);
                        }
                    }
                    sort(simd, network, ranks, pitch);
                }
                Values::Power(ratio) => {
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

    /// Sets in `alike`, for each row of the window of `cell`, one bit from the left for each pixel
    /// that passes. Bits beyond the window mean nothing.
    #[inline(always)]
    pub fn compare<S: Simd>(&mut self, simd: S, block: &Block, cell: usize, alike: &mut [u64]) {
        // Several rows share each load of the centre.
        const TOGETHER: usize = 3;
        let (pitch, lanes, (top, left)) = (block.pitch, Real::<S>::LEN, block.corners[cell]);
        let (row_length, centre) = (self.ranks * pitch, block.centre(cell));
        for (rank, own) in self.own.iter_mut().enumerate() {
            *own = self.values[centre.0 * row_length + rank * pitch + centre.1];
        }
        let (ahead, length) = (self.gap * pitch, row_length - pitch + lanes);
        alike.fill(0);
        for first in (0..alike.len()).step_by(TOGETHER) {
            let rows: [usize; TOGETHER] =
                std::array::from_fn(|at| (first + at).min(alike.len() - 1));
            for col in (0..2 * block.halo.cols + 1).step_by(lanes) {
                let theirs: [&[f32]; TOGETHER] = std::array::from_fn(|at| {
                    &self.values[(top + rows[at]) * row_length + left + col..][..length]
                });
                // The largest amount by which a comparison fails.
                let mut excess = [splat(simd, 0.0); TOGETHER];
                for (rank, (&low, &high)) in self.own.iter().zip(&self.own[self.gap..]).enumerate()
                {
                    let (low, high, at) = (splat(simd, low), splat(simd, high), rank * pitch);
                    for (excess, theirs) in excess.iter_mut().zip(theirs) {
                        let worst = (load(simd, theirs, at) - high)
                            .max(low - load(simd, theirs, at + ahead));
                        *excess = excess.max(worst);
                    }
                }
                for (excess, row) in excess.into_iter().zip(rows) {
                    alike[row] |= excess.simd_le(0.0).to_bitmask() << col;
                }
            }
        }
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

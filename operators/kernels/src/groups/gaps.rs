//! The longer pairs that carry a series across a run of bad dates.

use ndarray::{ArrayView3, Axis, s};
use swathflow_geometry::{Rect, Shape};

use super::grouping::CELL;
use super::membership::{Membership, is_usable};

/// The kinds of gap pair, each as its lag in dates, the shortest run of bad dates that calls for
/// it, and the shortest that does so if its later date has an even index. Those extra pairs serve
/// where a pixel's gap adjoins a gap of the reference point.
const KINDS: [(usize, usize, usize); 3] = [(7, 3, 3), (15, 5, 3), (31, 12, 8)];

/// The long pairs that may be added to a network of the three nearest, to cross runs of bad dates.
/// The need for a pair depends on no later date.
#[derive(Clone, Debug)]
pub struct GapPairs {
    pairs: Vec<(usize, usize)>,
    /// The shortest run of bad dates within each pair that calls for it.
    least_runs: Vec<usize>,
}

impl GapPairs {
    /// Lists the candidates for a stack of so many `dates`.
    pub fn new(dates: usize) -> Self {
        let mut all = Vec::new();
        for second in 0..dates {
            for (steps, run, run_for_even) in KINDS {
                let pair = (second.saturating_sub(steps), second);
                if pair.1 - pair.0 > 3 {
                    all.push((pair, if second % 2 == 0 { run_for_even } else { run }));
                }
            }
        }
        all.sort_unstable();
        all.dedup_by_key(|(pair, _)| *pair);
        let (pairs, least_runs) = all.into_iter().unzip();
        Self { pairs, least_runs }
    }

    /// Returns the earlier and the later date of each candidate, sorted.
    pub fn candidates(&self) -> &[(usize, usize)] {
        &self.pairs
    }

    /// Returns the tier of a gap pair for
    /// [`Inversion::pair_tiers`](crate::series::Inversion::pair_tiers), from 1 for the
    /// shortest kind. A pixel uses a tier only if the lower ones leave its dates disconnected.
    pub fn tier_of((first, second): (usize, usize)) -> u8 {
        1 + KINDS.iter().filter(|kind| kind.0 < second - first).count() as u8
    }

    /// Counts, for each candidate, the cells and point targets of `rect` in which it crosses a gap.
    ///
    /// `memberships` has the axes (date, row, column), and covers all dates of `rect`.
    pub fn count_uses(&self, rect: Rect, memberships: ArrayView3<Membership>) -> Vec<u64> {
        let mut uses = vec![0; self.pairs.len()];
        let mut has_own_phase = memberships.index_axis(Axis(0), 0).map(|_| false);
        for plane in memberships.outer_iter() {
            has_own_phase
                .zip_mut_with(&plane, |has, own| *has |= own.group() == Membership::VANISHED);
        }
        for ((row, col), &has_own_phase) in has_own_phase.indexed_iter() {
            if !has_own_phase && ((rect.top + row) % CELL, (rect.left + col) % CELL) != (0, 0) {
                continue;
            }
            let groups =
                memberships.slice(s![.., row, col]).map(|membership| membership.group()).to_vec();
            self.add_uses(&groups, &mut uses);
        }
        uses
    }

    /// Adds 1 to the `uses` of each candidate that crosses a gap in one pixel, whose dates have `groups`.
    pub(crate) fn add_uses(&self, groups: &[u16], uses: &mut [u64]) {
        if groups.iter().all(|&group| group == groups[0]) {
            return;
        }
        for ((&(first, second), &least), uses) in self.pairs.iter().zip(&self.least_runs).zip(uses)
        {
            let group = groups[first];
            if is_usable(group) && group == groups[second] {
                let mut runs = groups[first..second].split(|&other| other == group);
                *uses += u64::from(runs.any(|run| run.len() >= least));
            }
        }
    }

    /// Chooses the candidates with enough `uses` in an image of `size` to be worth unwrapping.
    pub fn choose(&self, uses: &[u64], size: Shape) -> Vec<(usize, usize)> {
        let least = (size.area() / (CELL * CELL) / 5000).max(8) as u64;
        let worthwhile = self.pairs.iter().zip(uses).filter(|(_, uses)| **uses >= least);
        worthwhile.map(|(pair, _)| *pair).collect()
    }
}

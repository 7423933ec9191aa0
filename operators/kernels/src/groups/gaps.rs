//! The longer pairs that carry a series across a run of bad dates.

use ndarray::{ArrayView3, Axis, s};
use swathflow_geometry::{Rect, Shape};

use super::{CELL, Membership, is_usable};

/// Each kind of pair: its steps, the least run of bad dates that calls for it, and the least that calls for
/// every second one. Those serve where a pixel's gap adjoins one of the reference's.
const KINDS: [(usize, usize, usize); 3] = [(7, 3, 3), (15, 5, 3), (31, 12, 8)];

/// The pairs that may be added to the three nearest of each date. Whether one is depends on no later date.
#[derive(Clone, Debug)]
pub struct GapPairs {
    pairs: Vec<(usize, usize)>,
    /// For each pair, the least run of bad dates within it that calls for it.
    least_runs: Vec<usize>,
}

impl GapPairs {
    /// Lists them for a stack of `dates`.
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

    /// Returns each one's earlier and later date, sorted.
    pub fn candidates(&self) -> &[(usize, usize)] {
        &self.pairs
    }

    /// Returns the turn of `pair` in [`Inversion::pair_tiers`](crate::series::Inversion::turns): the shortest kind first.
    pub fn turn_of((first, second): (usize, usize)) -> u8 {
        1 + KINDS.iter().filter(|kind| kind.0 < second - first).count() as u8
    }

    /// Counts, for each candidate, the cells and point targets of `rect` in which it crosses a gap.
    /// `memberships` has all dates of those pixels.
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
            let groups = memberships.slice(s![.., row, col]).map(|it| it.group()).to_vec();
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
        self.pairs.iter().zip(uses).filter(|it| *it.1 >= least).map(|it| *it.0).collect()
    }
}

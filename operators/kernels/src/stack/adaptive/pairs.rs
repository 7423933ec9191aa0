//! The pairs of dates that a ministack's windows are chosen from.
//!
//! Short pairs have the coherence to show a sudden step, and to follow fast motion without aliasing.
//! Long pairs show slow motion, and what happened before the ministack or during a gap in coherence.

use std::ops::Range;

use crate::stack::ministacks::Ministack;

/// The lags of the pairs, each with the step from one pair's start to the next's. Both are in
/// dates.
const LAGS: [(usize, usize); 4] = [(1, 1), (2, 1), (4, 4), (8, 4)];

/// The longest lag at which pairs are pooled by the interval that they span. Longer pairs are
/// pooled with those across the whole stack.
const SHORT_LAG: usize = 4;

/// The number of dates from which there are also pairs across the whole stack.
const LONG_STACK: usize = 13;

/// The length, in dates, of the shorter spans in which steady motion is sought, for seasonal
/// motion.
const SEASON: usize = 12;

/// The step that spreads the dates' phases as much as steady motion does, as a share of that
/// motion's total.
const STEADY_SHARE: f32 = 0.55;

/// Pairs that should show the same fringes.
pub struct Pool {
    pub pairs: Vec<usize>,
    /// The gradient over all dates, as a multiple of that in one pair.
    pub scale: f32,
}

/// The pairs that pilots are formed for, grouped by lag and into pools.
pub struct PilotPairs {
    /// The dates of the stack that are used.
    pub dates: Vec<usize>,
    /// The earlier and the later date of each pair, as indices into `dates`.
    pub pairs: Vec<(usize, usize)>,
    /// The pairs of each lag, from the shortest on.
    pub lags: Vec<Range<usize>>,
    pub pools: Vec<Pool>,
}

impl PilotPairs {
    pub fn new(ministack: &Ministack) -> Self {
        let (first, last) = (ministack.compressed, ministack.used.len() - 1);
        let (mut pairs, mut lags) = (Vec::new(), Vec::new());
        let mut add_lag = |of_lag: &[(usize, usize)]| {
            lags.push(pairs.len()..pairs.len() + of_lag.len());
            pairs.extend_from_slice(of_lag);
        };
        for (lag, step) in LAGS.into_iter().filter(|&(lag, _)| first + lag <= last) {
            let starts = (first..last - lag).step_by(step).chain([last - lag]);
            add_lag(&Vec::from_iter(starts.map(|start| (start, start + lag))));
        }
        let short_lags = LAGS.iter().filter(|&&(lag, _)| first + lag <= last).count();
        if last + 1 >= LONG_STACK {
            add_lag(&[(0, last), (1, last - 1), (2, last / 2 + 1), (last / 2 - 1, last - 2)]);
        }

        let mut pools = Vec::new();
        let mut add_pool = |scale: f32, holds: &dyn Fn(usize, usize) -> bool| {
            let members = (0..pairs.len()).filter(|&pair| holds(pairs[pair].0, pairs[pair].1));
            pools.push(Pool { pairs: members.collect(), scale });
        };
        let steady = |span: usize, lag: usize| (STEADY_SHARE * span as f32 / lag as f32).max(1.0);
        for step in first + 1..=last {
            add_pool(1.0, &|from, to| from < step && step <= to && to - from <= SHORT_LAG);
        }
        for &(lag, _) in &LAGS[..short_lags] {
            add_pool(steady(last - first, lag), &|from, to| from >= first && to - from == lag);
        }
        for start in (first..last.saturating_sub(SEASON / 2)).step_by(SEASON / 2) {
            add_pool(steady(SEASON, 2), &|from, to| {
                start <= from && to <= start + SEASON && to - from == 2
            });
        }
        // A step during a gap in coherence shows only in the long pairs, and faintly in each.
        let (of_lags, across_all) = pairs.split_at(lags[short_lags - 1].end);
        for &(start, end) in of_lags.iter().filter(|(from, to)| to - from > SHORT_LAG) {
            let (before, after) = (start + SHORT_LAG / 2, end - SHORT_LAG / 2);
            add_pool(1.0, &|from, to| from <= before && after <= to && to - from > SHORT_LAG);
        }
        for &pair in across_all {
            add_pool(1.0, &|from, to| (from, to) == pair);
        }

        let mut paired = Vec::from_iter(pairs.iter().flat_map(|&(from, to)| [from, to]));
        paired.sort_unstable();
        paired.dedup();
        let index = |used: usize| paired.partition_point(|&other| other < used);
        let pairs = pairs.iter().map(|&(from, to)| (index(from), index(to))).collect();
        let dates = paired.iter().map(|&used| ministack.used[used]).collect();
        Self { dates, pairs, lags, pools }
    }

    /// Returns the pairs of the longest of the fixed lags.
    pub fn longest_lag(&self) -> Range<usize> {
        self.lags[self.lags.len().min(LAGS.len()) - 1].clone()
    }
}

//! The dates that each ministack uses, after the sequential estimator (Ansari et al. 2017).
//!
//! A ministack uses no later date, and a bounded number of earlier ones. So a new date leaves
//! earlier ministacks unchanged, and the time grows linearly with the stack.

use std::ops::Range;

use ndarray::{Array2, ArrayView2};

/// The number of dates just before its own that a ministack uses.
const RECENT: usize = 32;
/// The maximum number of older dates that it uses, evenly spread. They connect it to the whole
/// past, so that errors do not add up from one ministack to the next.
const SPREAD: usize = 16;

/// The minimum number of earlier dates that enter the matrix uncompressed.
const MIN_CARRIED: usize = 4;
/// The number of dates to which earlier ones fill up a short ministack's matrix.
const MIN_DATES: usize = 16;

/// The dates that one ministack uses.
pub struct Ministack {
    /// The indices of the dates that the ministack links.
    pub own: Range<usize>,
    /// The indices of the dates from which SHPs and classes are found, in order: some earlier
    /// dates, and then `own`. The stack's first date is always among them.
    pub used: Vec<usize>,
    /// The number of leading dates of `used` that form the compressed SLC. The rest enter the
    /// matrix.
    pub compressed: usize,
    /// The number of leading dates of `used` whose phase is already known.
    pub known: usize,
}

impl Ministack {
    /// Chooses the dates of the ministack that links `own`.
    pub fn new(own: Range<usize>) -> Self {
        let old = own.start.saturating_sub(RECENT);
        let spread = (0..old).step_by(old.div_ceil(SPREAD).max(1));
        let used: Vec<_> = spread.chain(old..own.end).collect();
        let earlier = used.len() - own.len();
        let carried = MIN_DATES.saturating_sub(own.len()).max(MIN_CARRIED);
        // The first date's phase is 0.
        Self { own, used, compressed: earlier.saturating_sub(carried), known: earlier.max(1) }
    }

    /// Returns the dates that enter the matrix as they are.
    pub fn uncompressed(&self) -> &[usize] {
        &self.used[self.compressed..]
    }

    /// Returns the used dates that belong to earlier ministacks.
    pub fn earlier(&self) -> &[usize] {
        &self.used[..self.used.len() - self.own.len()]
    }

    /// Returns the acquisition day of each date in the matrix, given the `days` of the whole stack.
    pub fn days(&self, days: &[i64]) -> Vec<i64> {
        self.uncompressed().iter().map(|&date| days[date]).collect()
    }

    /// Returns the number of rows of the matrix before the dates: 1 with a compressed SLC, or else
    /// 0.
    pub fn extra_rows(&self) -> usize {
        self.compressed.min(1)
    }

    /// Updates `mean`, the temporal coherence over all earlier dates, with the ministack's `own`.
    pub fn add_to_mean(&self, own: ArrayView2<f32>, mean: &mut Array2<f32>) {
        let share = self.own.len() as f32 / self.own.end as f32;
        mean.zip_mut_with(&own, |mean, &own| *mean += share * (own - *mean));
    }
}

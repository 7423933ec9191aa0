//! Which dates each ministack uses (after Ansari et al. 2017). None is later than its own, and their
//! number is bounded, so a new date leaves earlier ministacks as they are and time is linear.

use std::ops::Range;

use ndarray::{Array2, ArrayView2};

/// A ministack sees this many dates before its own, and this many more spread over the rest. Those
/// tie it to the whole past, so that errors do not add up from one ministack to the next.
const RECENT: usize = 32;
const SPREAD: usize = 16;

/// At least this many earlier dates enter its matrix as they are, and more if that has fewer than
/// `LEAST_DATES`.
const LEAST_CARRIED: usize = 4;
const LEAST_DATES: usize = 16;

/// The dates that one ministack uses.
pub struct Ministack {
    /// The dates that it links.
    pub own: Range<usize>,
    /// The dates that its SHPs and classes are found from. The first date is always one.
    pub seen: Vec<usize>,
    /// How many of those, from the first on, are compressed into one image. The rest are in its matrix.
    pub compressed: usize,
    /// How many of those, from the first on, have their phase already.
    pub known: usize,
}

impl Ministack {
    /// The ministack that links the dates `own`.
    pub fn new(own: Range<usize>) -> Self {
        let old = own.start.saturating_sub(RECENT);
        let spread = (0..old).step_by(old.div_ceil(SPREAD).max(1));
        let seen: Vec<_> = spread.chain(old..own.end).collect();
        let earlier = seen.len() - own.len();
        let carried = LEAST_DATES.saturating_sub(own.len()).max(LEAST_CARRIED);
        // The first date's phase is 0.
        Self { own, seen, compressed: earlier.saturating_sub(carried), known: earlier.max(1) }
    }

    /// The dates in its matrix.
    pub fn uncompressed(&self) -> &[usize] {
        &self.seen[self.compressed..]
    }

    /// The rows of its matrix before those dates: one for the compressed image, if there is one.
    pub fn extra_rows(&self) -> usize {
        self.compressed.min(1)
    }

    /// Adds its `own` temporal coherence to the `mean` over the dates before it, which is then all that
    /// the next ministack needs.
    pub fn add_to_mean(&self, own: ArrayView2<f32>, mean: &mut Array2<f32>) {
        let share = self.own.len() as f32 / self.own.end as f32;
        mean.zip_mut_with(&own, |mean, &own| *mean += share * (own - *mean));
    }
}

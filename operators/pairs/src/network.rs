use crate::PairTable;

/// The date and the orbit position of one image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Acquisition {
    /// The day, counted from any origin.
    pub day: i64,
    /// The perpendicular baseline in metres, relative to any one orbit, if known.
    pub baseline: Option<f64>,
}

/// Limits on the pairs of a stack. A pair is wanted if it is within all that are set.
///
/// ```
/// use swathflow_pairs::prelude::*;
///
/// let dates = [0, 12, 24, 60].map(|day| Acquisition { day, baseline: None });
/// let network = Network { nearest: Some(2), max_days: Some(40), ..Network::default() };
/// assert_eq!(network.table(&dates).pairs(), [(0, 1), (0, 2), (1, 2), (2, 3)]);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Network {
    /// The number of following acquisitions that each is paired with, at most.
    pub nearest: Option<usize>,
    /// The longest temporal baseline, in days.
    pub max_days: Option<u32>,
    /// The largest difference of perpendicular baselines, in metres. If set, pairs with an unknown one are left out.
    pub max_baseline: Option<f64>,
}

impl Network {
    /// Returns the wanted pairs of indices (earlier, later) among `acquisitions`, which must be in order of time.
    pub fn table(&self, acquisitions: &[Acquisition]) -> PairTable {
        let starting_at = |(first, one): (usize, Acquisition)| {
            let near = move |other: &Acquisition| {
                let gap = one.baseline.zip(other.baseline).map(|(one, other)| (one - other).abs());
                // Baselines are decimal fractions, whose differences are not exact.
                self.max_baseline.is_none_or(|limit| gap.is_some_and(|gap| gap <= limit + 1e-9))
            };
            let is_soon = move |other: &Acquisition| {
                self.max_days.is_none_or(|limit| other.day - one.day <= limit.into())
            };
            let later = (first + 1..acquisitions.len()).take(self.nearest.unwrap_or(usize::MAX));
            let soon = later.take_while(move |&second| is_soon(&acquisitions[second]));
            soon.filter(move |&second| near(&acquisitions[second]))
                .map(move |second| (first, second))
        };
        acquisitions.iter().copied().enumerate().flat_map(starting_at).collect()
    }
}

use serde::{Deserialize, Serialize};

/// The values of one band in one region, each with its number of pixels. Percentiles of it are exact.
///
/// ```
/// use swathflow_kernels::regions::Distribution;
///
/// let mut values = Distribution::of(&mut [7.0, 1.0, 7.0]);
/// values.merge(Distribution::of(&mut [2.0]));
/// values.sort();
/// assert_eq!((values.percentile(50.0), values.mode()), (Some(4.5), Some((7.0, 2))));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Distribution {
    counts: Vec<(f64, u64)>,
    /// The number of entries at the start that are in order and distinct.
    sorted: usize,
}

impl Distribution {
    /// The most bytes that an entry takes, with the room to grow and to sort.
    pub const BYTES_PER_ENTRY: usize = 40;

    /// Counts `values`, which must be finite, and leaves them sorted.
    pub fn of(values: &mut [f64]) -> Self {
        values.sort_unstable_by(f64::total_cmp);
        // Adding 0 turns -0 into 0.
        let counts = values.chunk_by(f64::eq).map(|same| (same[0] + 0.0, same.len() as u64));
        let counts = Vec::from_iter(counts);
        Self { sorted: counts.len(), counts }
    }

    /// Adds the values of another part. Call [`sort`](Self::sort) after the last.
    pub fn merge(&mut self, other: Self) {
        self.counts.extend(other.counts);
        if self.counts.len() > 2 * self.sorted {
            self.sort();
        }
    }

    /// Puts the values in order, and joins those that are equal.
    pub fn sort(&mut self) {
        if self.sorted < self.counts.len() {
            self.counts.sort_by(|one, other| one.0.total_cmp(&other.0));
            self.counts.dedup_by(|next, kept| {
                kept.1 += if next.0 == kept.0 { next.1 } else { 0 };
                next.0 == kept.0
            });
            self.sorted = self.counts.len();
        }
    }

    /// Returns the number of entries that are held.
    pub fn entries(&self) -> usize {
        self.counts.len()
    }

    /// Returns the number of pixels.
    pub fn count(&self) -> u64 {
        self.counts.iter().map(|(_, count)| count).sum()
    }

    /// Returns the percentile, from 0 to 100, by linear interpolation between ranks as NumPy does, or
    /// `None` if there is no value.
    pub fn percentile(&self, percent: f64) -> Option<f64> {
        let rank = self.count().checked_sub(1)? as f64 * (percent / 100.0);
        let at = |rank: u64| {
            let mut below = 0;
            let reaches = |(_, count): &&(f64, u64)| {
                below += count;
                below > rank
            };
            self.counts.iter().find(reaches).map(|(value, _)| *value)
        };
        let (low, share) = (at(rank as u64)?, rank.fract());
        let high = at(rank as u64 + 1).unwrap_or(low);
        Some(if share < 0.5 {
            low + (high - low) * share
        } else {
            high - (high - low) * (1.0 - share)
        })
    }

    /// Returns the commonest value, the least of any that tie, with its number of pixels.
    pub fn mode(&self) -> Option<(f64, u64)> {
        self.counts.iter().copied().rev().max_by_key(|(_, count)| *count)
    }
}

//! Decides which pixels of an inversion keep their motion, and counts them.

use ndarray::{Array2, ArrayView2, Zip};
use serde::{Deserialize, Serialize};

use super::{Outcome, Series};
use crate::points::Role;

/// A pixel's connection to the reference, in at least half of the pairs that the pixel has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Connection {
    /// The pixel has no data.
    NoData,
    /// The pixel lies in the reference's connected component.
    Connected,
    /// The pixel lies in another component, so its offset from the reference is not known.
    Disconnected,
    /// The pixel's offset is a guess, from the phase on either side of the gap between the components.
    Bridged,
}

impl Connection {
    /// Classifies a pixel by the pairs in which it is `known`, `connected` and `bridged`.
    pub(super) fn of(known: u32, connected: u32, bridged: u32) -> Self {
        match known {
            0 => Self::NoData,
            _ if 2 * connected >= known => Self::Connected,
            _ if 2 * (connected + bridged) >= known => Self::Bridged,
            _ => Self::Disconnected,
        }
    }
}

/// Per-pixel quality masks for one window of unwrapped pairs, by (row, column).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QualityMasks {
    /// The [`Connection`] to the reference.
    pub connection: Array2<u8>,
    /// True where any pair has data, connected to the reference or not.
    pub has_pairs: Array2<bool>,
    /// The temporal coherence of phase linking, from 0 to 1, if the pairs were linked.
    pub temporal_coherence: Option<Array2<f32>>,
    /// The [`Role`] in the network of persistent scatterers, if there is one.
    pub roles: Option<Array2<u8>>,
}

impl QualityMasks {
    /// Tells whether `pixel` is a persistent scatterer, and so no mean over a window.
    pub fn is_point(&self, pixel: (usize, usize)) -> bool {
        self.roles.as_ref().is_some_and(|roles| roles[pixel] == Role::Point as u8)
    }

    /// Removes the motion of the pixels that are disconnected, or less coherent than `least_coherence`.
    ///
    /// Any temporal coherence of linking replaces that of the inversion.
    pub fn apply(&self, series: &mut Series, least_coherence: f32) {
        if let Some(linked) = &self.temporal_coherence {
            series.temporal_coherence =
                Zip::from(linked).and(&self.connection).map_collect(|&coherence, &class| {
                    if class == Connection::NoData as u8 { f32::NAN } else { coherence }
                });
        }
        let (coherence, pairs) = (series.temporal_coherence.clone(), series.pairs.clone());
        series.reject(|pixel| match self.connection[pixel] {
            class if class == Connection::NoData as u8 => Some(Outcome::NoData),
            _ if !self.has_pairs[pixel] || coherence[pixel] < least_coherence => {
                Some(Outcome::Incoherent)
            }
            class if class == Connection::Disconnected as u8 || pairs[pixel] == 0 => {
                Some(Outcome::Unconnected)
            }
            _ => None,
        });
    }
}

/// Counts of a result's pixels, by whether they have a velocity and a series.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Coverage {
    by_outcome: [u64; 1 + Outcome::WITH_DATA.len()],
    full_series: u64,
    without_series: u64,
}

impl Coverage {
    /// Counts a window with these `outcomes`, in which each series has `dates_used` of all `dates`.
    pub fn add(&mut self, outcomes: ArrayView2<u8>, dates_used: ArrayView2<u16>, dates: usize) {
        Zip::from(outcomes).and(dates_used).for_each(|&outcome, &used| {
            self.by_outcome[usize::from(outcome)] += 1;
            self.full_series += u64::from(usize::from(used) == dates);
            self.without_series += u64::from(outcome == Outcome::Solved as u8 && used == 0);
        });
    }

    fn of_data(&self, pixels: u64) -> f64 {
        pixels as f64 / self.by_outcome[1..].iter().sum::<u64>().max(1) as f64
    }

    /// Returns the share of the pixels with data that have `outcome`.
    pub fn share(&self, outcome: Outcome) -> f64 {
        self.of_data(self.by_outcome[outcome as usize])
    }

    /// Returns the share of the pixels with data whose series has every date.
    pub fn share_with_full_series(&self) -> f64 {
        self.of_data(self.full_series)
    }

    /// Returns the share of the pixels with data that have a velocity and no series, for lack of the date that it counts from.
    pub fn share_without_series(&self) -> f64 {
        self.of_data(self.without_series)
    }

    /// Lists each reason for having no velocity that occurs, with its share.
    pub fn reasons(&self) -> impl Iterator<Item = (Outcome, f64)> {
        let shares = Outcome::WITH_DATA[1..].iter().map(|&reason| (reason, self.share(reason)));
        shares.filter(|&(_, share)| share > 0.0)
    }
}

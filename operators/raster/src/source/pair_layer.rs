//! One layer of a pair of dates, described in the same way whatever its format.

use std::collections::BTreeMap;

use super::{Address, Date, Sourced};

/// The tag that holds a pair's [`baseline`](PairLayer::baseline).
pub const BASELINE: &str = "BASELINE_METRES";

/// The kind of data in a pair's layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The unwrapped phase.
    Unwrapped,
    /// An interferogram, or its phase.
    Wrapped,
    /// The coherence.
    Coherence,
    /// The connected components of the unwrapping.
    Components,
    /// Anything else, such as an SLC, a height or a displacement.
    Other,
}

/// One layer of a pair, with the pair's metadata.
#[derive(Clone, Debug, Default)]
pub struct PairLayer {
    /// The processor or the kind of file.
    pub format: &'static str,
    /// The address of the pixels. A phase is that of `first x conj(second)`.
    pub address: Address,
    /// The kind of data, if the layer is part of a processor's product.
    pub role: Option<Role>,
    /// The first and the second date.
    pub dates: Option<Sourced<[Date; 2]>>,
    /// The coherence that goes with a phase.
    pub coherence: Option<Address>,
    /// The components that go with an unwrapped phase.
    pub components: Option<Address>,
    /// The wavelength in metres, if the format gives it other than by a tag.
    pub wavelength: Option<Sourced<f64>>,
    /// The perpendicular baseline in metres, positive if the second orbit lies above the first's
    /// line of sight.
    pub baseline: Option<Sourced<f64>>,
    /// Whether the radar is known to look to the left.
    pub looks_left: bool,
}

impl PairLayer {
    /// Creates a layer without metadata.
    pub fn new(format: &'static str, address: Address) -> Self {
        Self { format, address, ..Self::default() }
    }
}

/// Returns the baseline of each date that `pairs` join to `origin`. Each pair has its second date's less its first's.
pub fn dated_baselines<D: Copy + Ord>(origin: D, pairs: &[([D; 2], f64)]) -> BTreeMap<D, f64> {
    let mut neighbours = BTreeMap::<D, Vec<_>>::new();
    for &([first, second], metres) in pairs {
        neighbours.entry(first).or_default().push((second, metres));
        neighbours.entry(second).or_default().push((first, -metres));
    }
    // Breadth first, so that each date adds up the rounding of the fewest pairs.
    let mut known = BTreeMap::new();
    let mut queue = std::collections::VecDeque::from([(origin, 0.0)]);
    while let Some((date, own)) = queue.pop_front() {
        known.entry(date).or_insert(own);
        let next = neighbours.remove(&date).into_iter().flatten();
        queue.extend(next.map(|(other, metres)| (other, own + metres)));
    }
    known
}

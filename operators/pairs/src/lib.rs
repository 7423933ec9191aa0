//! Pairs of indexed items in timely dataflow: dates of a radar stack, frames of a film, anything.
//!
//! A cartesian product followed by a filter does N² work for however few pairs, and gets slower with
//! more workers. [`SelectPairs`] broadcasts a table of the wanted pairs and joins on it instead,
//! after the Saalfeld lab's note "Good practices for selecting pairs of images by index in Spark".
//! [`CartesianPairs`] is its oracle and baseline. A [`Network`] makes the table for dated items,
//! and [`PairNetwork`] keeps it current as they come and go.

mod cartesian;
mod live;
mod network;
mod select;
mod table;

pub use cartesian::CartesianPairs;
pub use differential_dataflow;
pub use live::PairNetwork;
pub use network::{Acquisition, Network};
pub use select::SelectPairs;
pub use table::PairTable;

use serde::{Deserialize, Serialize};

/// One part of one item. Parts, such as tiles, pair only with the same part of other items, so no
/// item need fit in memory. An item that is not split has the one part 0.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Indexed<V> {
    /// Which item.
    pub index: usize,
    /// Which part of it.
    pub part: usize,
    /// Cloned once for each pair, so put anything large in an `Arc`.
    pub value: V,
}

/// The same part of two items.
pub type Pair<V> = (Indexed<V>, Indexed<V>);

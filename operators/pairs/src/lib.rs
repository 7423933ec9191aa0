//! Pairs of indexed items in timely dataflow: dates of a radar stack, frames of a film, anything.
//!
//! A cartesian product followed by a filter does N² work for however few pairs, and gets slower with more workers.
//! [`SelectPairs`] broadcasts a table of the wanted pairs and joins on it instead, after the Saalfeld lab's note "Good
//! practices for selecting pairs of images by index in Spark". [`CartesianPairs`] is the baseline that it is tested and
//! timed against. A [`Network`] makes the table for dated items, and [`PairNetwork`] keeps it current as they come and
//! go.
//!
//! `use swathflow_pairs::prelude::*` imports all of these.

mod cartesian;
mod indexed;
mod live;
mod network;
mod select;
mod table;
mod with_table;

pub use cartesian::CartesianPairs;
pub use indexed::{Indexed, Pair};
pub use live::PairNetwork;
pub use network::{Acquisition, Network};
pub use select::SelectPairs;
pub use table::PairTable;
pub use {differential_dataflow, timely};

/// The operators, the types that they take, and the parts of `timely` that feed them.
pub mod prelude {
    pub use timely::dataflow::operators::ToStream;
    pub use timely::dataflow::operators::vec::Map;

    pub use crate::{
        Acquisition, CartesianPairs, Indexed, Network, Pair, PairNetwork, PairTable, SelectPairs,
        differential_dataflow, timely,
    };
}

//! The search for [fills](swathflow_kernels::fills) in files.

mod finder;
mod search;

pub(super) use finder::FillFinder;
pub use search::{FillSearch, FillsFound, Nodata};
pub(super) use swathflow_kernels::fills::{Content, is_sentinel};

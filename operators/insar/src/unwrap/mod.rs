//! Phase unwrapping in fixed blocks, whose regions merge by vote.

mod blocks;
mod pairs;

pub use blocks::{PlaceRegions, UnwrapPhase, UnwrappedTile, Unwrapping};
pub use pairs::UnwrapPairs;

//! Phase unwrapping: by regions that merge by vote, and by region growing.
//!
//! The phase is first filtered along its own fringes. Each edge between two pixels then votes for the
//! cycles that bring its step nearest the local fringe frequency, and regions merge where the votes on
//! their border give one offset a clear lead.
//!
//! No vote counts across a rupture: a line along which the phase steps, and the stretches of it that do not show.
//!
//! An image is cut into fixed [`BLOCK`]s. Within one, only small regions merge, and on a
//! doubtful lead only the smallest. The rest is left to [`solve_cycle_offsets`], which sees their whole border in the blocks' [`BlockSummary`]s.

mod basins;
mod bridge;
mod cycle_offsets;
mod edges;
mod filter;
pub mod growth;
mod image;
mod jumps;
mod merged_block;
mod merger;
mod plane;
mod ruptures;
mod steps;
mod strip;
mod summary;
mod traces;
pub(crate) mod votes;

pub use bridge::{ComponentSample, bridge};
pub use cycle_offsets::{CycleOffsets, solve_cycle_offsets};
pub use growth::{GROW_BYTES, grow};
pub use image::{IfgSample, Unwrapped};
pub use merged_block::MergedBlock;
pub use merger::{BLOCK, HALO, Merger};
pub use summary::BlockSummary;

//! Two-dimensional phase unwrapping, by region merging ([`Merger`]) or by region growing ([`grow`]).
//!
//! Region merging works in four steps:
//!
//! 1. The phase is filtered along its local fringes.
//! 2. Each *edge* between two adjacent pixels casts a weighted *vote* for the whole cycles that bring its phase
//!    difference nearest the local fringe frequency.
//! 3. Ruptures (lines along which the phase steps) are traced, and votes across them are discounted.
//! 4. Regions merge where the votes along their border give one cycle offset a clear *lead* over the others.
//!
//! An image is cut into fixed [`BLOCK`]s. [`Merger::merge_block`] merges only small regions, since it sees only part of
//! a large one's border. [`solve_cycle_offsets`] merges the rest from the blocks' [`BlockSummary`]s, and
//! [`MergedBlock::apply_cycle_offsets`] then finishes each block.
//!
//! Arrays have the axes (row, column). A pixel is *trusted* if its cycle is known well enough for it to belong to a
//! connected component.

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
mod packed_block;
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
pub(crate) use image::add_cycles;
pub use image::{IfgSample, Unwrapped};
pub use merged_block::MergedBlock;
pub use merger::{BLOCK, HALO, Merger};
pub use packed_block::PackedBlock;
pub use summary::BlockSummary;

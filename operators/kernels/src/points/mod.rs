//! Persistent scatterers as a network, solved together with the distributed ones (after Ferretti et al. 2011).
//!
//! A *point* is a pixel whose own phase follows its neighbours' over time. An *anchor* is a linked pixel that
//! stands for the distributed ground around it. An *arc* between two such nodes is unwrapped in time, and
//! then votes for their cycles in each pair. The votes give points their cycles, and join the components that
//! unwrapping left apart.
//!
//! An image is cut into fixed [`BLOCK`]s, so no result depends on a split:
//!
//! 1. A [`BlockStack`] takes one block's dates, and becomes its [`BlockNetwork`].
//! 2. That solves each pair in turn, and leaves a [`PointBlockSummary`].
//! 3. Adjacent blocks compare their [`Rim`]s, which gives the [`BlockVotes`] of each pair.
//! 4. [`Joins`] settles the votes of all blocks on one pair.

mod acquisitions;
mod arcs;
mod ballot;
mod joins;
mod network;
mod pair;
mod phasors;
mod rim;
mod selection;
mod sites;
mod stack;

use swathflow_geometry::Shape;

pub use acquisitions::Acquisitions;
pub use joins::{BlockVotes, Joins};
pub use network::{BlockNetwork, PixelLayers, Role};
pub use pair::PointPhase;
pub use rim::{PointBlockSummary, Rim};
pub use stack::BlockStack;

/// The blocks that a network is solved in. They are part of the method.
pub const BLOCK: Shape = Shape::square(256);

/// No arc is longer, in pixels.
const LONGEST_ARC: usize = 64;

/// A node's phase on one date, in 256ths of a cycle, or [`BAD_DATE`].
type Sample = u16;
const BAD_DATE: Sample = 256;

/// Returns the most memory that one block of an image of `size` takes with so many `dates` and `pairs`: while it
/// is solved, and while it waits before or after that. Both hold where every pixel is a point.
pub fn block_bytes(size: Shape, dates: usize, pairs: usize) -> (usize, usize) {
    let area = BLOCK.within(size).area();
    (area * (14 * dates + 900), area * (4 * dates.max(pairs) + 40))
}

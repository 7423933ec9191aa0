//! Persistent scatterers as a network, solved together with the distributed ones (after Ferretti et
//! al. 2011).
//!
//! A *point* is a pixel whose own phase follows its neighbours' over time. An *anchor* is a linked
//! pixel that represents the distributed ground around it. Both are *nodes*. An *arc* between two
//! nodes is unwrapped in time, and then *votes* for the whole cycles between them in each pair.
//! Nodes whose votes agree form a *region*. The votes give points their cycles, and join the
//! connected components that unwrapping left apart.
//!
//! An image is cut into fixed [`BLOCK`]s, so no result depends on how the work is split:
//!
//! 1. A [`BlockStack`] collects one block's dates, and becomes its [`BlockNetwork`].
//! 2. The network solves each pair in turn, and fills a [`PointBlockSummary`].
//! 3. Adjacent blocks exchange their [`BorderNodes`], which gives the [`BlockVotes`] of each pair.
//! 4. [`Joins`] resolves the votes of all blocks on one pair.

mod acquisitions;
mod arc_votes;
mod arcs;
mod border;
mod joins;
mod nearest;
mod network;
mod pair;
mod phasors;
mod selection;
mod stack;

use swathflow_geometry::Shape;

pub use acquisitions::Acquisitions;
pub use joins::{BlockVotes, Joins, PointPhase};
pub use network::{BlockNetwork, PixelLayers, Role};

pub use border::{BorderNodes, PointBlockSummary};
pub use stack::BlockStack;

/// The size of the blocks that a network is solved in, in linked pixels. Results depend on it.
pub const BLOCK: Shape = Shape::square(256);

/// The maximum length of an arc, in pixels.
const MAX_ARC_LENGTH: usize = 64;

/// A node's phase on one date, in 256ths of a cycle, or [`BAD_DATE`].
type Sample = u16;
/// The sample of a date on which a node has no usable phase.
const BAD_DATE: Sample = 256;

/// Returns the bytes that one block of an image of `size` can need for so many `dates` and `pairs`,
/// as (while it is solved, while it waits). Both hold even if every pixel is a point.
pub fn block_bytes(size: Shape, dates: usize, pairs: usize) -> (usize, usize) {
    let area = BLOCK.within(size).area();
    (area * (14 * dates + 900), area * (4 * dates.max(pairs) + 40))
}

//! The stages of [`Displacement`](crate::Displacement) as whole passes, from sources to a sink.
//!
//! A pass is planned within a [`Budget`](swathflow_tiles::Budget), which gives its split and its memory, and is
//! then run by an [`Executor`](swathflow_tiles::Executor). No split changes a result.

mod gaps;
mod grouping;
mod inversion;
mod points;
mod stack;
mod unwrapping;

pub use gaps::GapPass;
pub use grouping::GroupingPass;
pub use inversion::{InversionCosts, InversionPass, Referencing};
pub use points::{PointsPass, SolvedPoints};
pub use stack::{DatesSeen, StackPass, interfere_table, storage_block, with_stand_ins};
pub use unwrapping::{PixelCounts, UnwrappedLayers, UnwrappingPass, WrappedImage};

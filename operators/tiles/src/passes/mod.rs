//! Whole dataflows from a [`Source`](crate::Source), each with its flow control and its estimate of memory.

mod blockwise;
mod runs;
mod stencil;
mod tasks;

pub use blockwise::Blockwise;
pub use stencil::{Partitions, Stencil};
pub use tasks::Tasks;

//! Operators on labels, ours or anyone's. Label 0 is no data.
//!
//! The parts of a region meet on the worker that its label is routed to. Each operator waits for the
//! whole image only if its docs say so.

mod census;
mod describe;
mod means;
mod score;

pub use census::{LabelCounts, TakeCensus};
pub use describe::{Completion, DescribeRegions, Described, Description, LabelledTile};
pub use means::PaintMeans;
pub use score::{Agreement, ScoreLabels};
pub use swathflow_kernels::regions::{
    Edges, Mergeable, Merges, Polygon, Region, Run, Statistics, Wanted, outline,
};

/// The worker that a label's parts go to. Labels in steps of 10 or 256 must spread as well.
fn home_of(label: u32, peers: usize) -> usize {
    ((u64::from(label.wrapping_mul(0x9e37_79b9)) * peers as u64) >> 32) as usize
}

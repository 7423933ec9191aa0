//! Operators on label images, from SLIC or from elsewhere. Label 0 is no data.
//!
//! The parts of a region meet in their own process where they can. Each operator waits for the
//! whole image only if its docs say so.

mod attach;
mod classes;
mod describe;
mod indices;
mod joining;
mod label_counts;
mod means;
mod merge;
mod score;

pub use attach::AttachImage;
pub use classes::with_classes;
pub use describe::{DescribeRegions, LabelledTile, RegionBatch, RegionSettings};
pub use indices::with_indices;
pub use joining::Completion;
pub use label_counts::{LABELS_COUNTED, LabelCounts, TakeCensus};
pub use means::PaintMeans;
pub use merge::{MergeRegions, MergeSettings};
pub use score::{OverlapScore, ScoreLabels};
pub use swathflow_kernels::objects::{Criterion, Cut, Hierarchy, MergeLog, Objects};
pub use swathflow_kernels::regions::{
    Attributes, BoundaryRecall, Distribution, EdgeCounts, Holds, LabelValues, NormalizedDifference,
    PixelGeometry, PixelRun, Polygon, Region, RegionProperties, Simplification, Statistic,
    Statistics, outline,
};

/// Returns the worker that a label's parts go to. Labels in steps of 10 or 256 must spread as well.
fn worker_of(label: u32, peers: usize) -> usize {
    ((u64::from(label.wrapping_mul(0x9e37_79b9)) * peers as u64) >> 32) as usize
}

//! Whole dataflows from sources to sinks, each with its flow control and its estimate of memory.

mod bands;
mod decoded;
mod image;
mod merging;
mod regions;
mod scoring;
mod segmentation;
mod split;
mod surveying;

pub use image::{BLOCK, ImageKind, ImageSource, LABELS, MEANS};
pub use merging::{MergeParameters, Merging};
pub use regions::{RegionPass, RegionRequest};
pub use scoring::Scoring;
pub use segmentation::{Checkpoint, Segmentation, Segmented};

//! Whole dataflows from sources to sinks, each with its flow control and its estimate of memory.

mod bands;
mod decoded;
mod image;
mod regions;
mod scoring;
mod segmentation;
mod split;

pub use image::{BLOCK, ImageSource, LABELS, MEANS};
pub use regions::{RegionPass, RegionRequest};
pub use scoring::Scoring;
pub use segmentation::{Checkpoint, Segmentation, Segmented};

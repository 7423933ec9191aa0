//! SLIC superpixels (Achanta et al. 2012) as timely dataflow operators.
//!
//! There are three ways in. All give the same labels as the `swathflow` program:
//!
//! - [`Segmentation`] runs the whole method from a source to a sink, within a memory budget.
//! - [`SegmentImage`] does the same as one operator, for an image that a dataflow makes itself.
//! - [`SurveyImage`] fixes the [`Metric`], and one operator for each [`Strategy`] then streams tiles.
//!   [`SlicSeamless`] gives the labels of [`plain::segment`] whatever the tiling. [`SlicCheckerboard`],
//!   [`SlicIndependent`] and [`SlicRecompute`] depend on their tiles, and follow "A Strategy of Parallel
//!   SLIC Superpixels for Handling Large-Scale Images over Apache Spark".
//!
//! Labels run from 1 without gaps, each is one 4-connected region, and 0 is no data.
//! [`regions`] measures, merges and compares the segments of any labels.

mod checkerboard;
mod colours;
mod connectivity;
mod counts;
mod independent;
mod levels;
pub mod needs;
mod number;
mod one_tile;
mod parameters;
mod passes;
mod phases;
mod recompute;
pub mod regions;
mod seamless;
mod segment_image;
mod settings;
mod strategy;
mod survey;
mod with_summary;

pub use checkerboard::SlicCheckerboard;
pub use colours::Colours;
pub use connectivity::{Clustered, EnforceConnectivity};
pub use counts::SegmentCounts;
pub use independent::SlicIndependent;
pub use levels::Labels;
pub use number::SEGMENTS;
pub use parameters::Parameters;
pub use passes::*;
pub use phases::InTwoPhases;
pub use recompute::SlicRecompute;
pub use seamless::SlicSeamless;
pub use segment_image::SegmentImage;
pub use settings::{Slic, largest_extent, strips, to_lab};
pub use strategy::Strategy;
pub use survey::{SurveyImage, survey_tile};
pub use swathflow_kernels::InstructionSet;
pub use swathflow_kernels::slic::{Metric, NO_DATA, Survey, plain};
pub use {ndarray, swathflow_kernels as kernels, swathflow_tiles as tiles, timely};

/// The operators and the types that they take, with all of [`swathflow_tiles::prelude`].
pub mod prelude {
    pub use swathflow_tiles::prelude::*;

    pub use crate::regions::{
        AttachImage, DescribeRegions, MergeRegions, PaintMeans, RegionProperties, RegionSettings,
        ScoreLabels, TakeCensus,
    };
    pub use crate::{
        EnforceConnectivity, ImageSource, InTwoPhases, InstructionSet, LABELS, Parameters,
        SegmentImage, Segmentation, Slic, SlicCheckerboard, SlicIndependent, SlicRecompute,
        SlicSeamless, Strategy, SurveyImage,
    };
}

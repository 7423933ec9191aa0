//! Pictures, charts and pages that show swathflow's results. Nothing here needs GDAL.

mod charts;
mod examples;
mod maps;
mod page;
pub mod picture;
pub mod qgis;
mod segments;

pub use maps::Band;
pub use page::{GeocodedVelocity, Report};
pub use segments::SegmentPreview;

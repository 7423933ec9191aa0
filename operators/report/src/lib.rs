//! Pictures, charts and pages that show swathflow's results. Nothing here needs GDAL.

mod axes;
mod charts;
mod diagnostics;
mod examples;
pub mod log_charts;
mod maps;
mod page;
pub mod picture;
pub mod qgis;
mod rendering;
mod segments;

pub use diagnostics::{Diagnostics, PairRow};
pub use maps::Band;
pub use page::{GeocodedVelocity, Report};
pub use rendering::svg_to_png;
pub use segments::SegmentPreview;

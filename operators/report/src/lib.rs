//! Pictures, charts and pages that show swathflow's results. Nothing here needs GDAL.

mod axes;
mod band;
mod charts;
mod diagnostics;
mod examples;
pub mod log_charts;
mod maps;
mod page;
mod panels;
pub mod picture;
pub mod plots;
pub mod qgis;
mod rendering;
mod scales;
mod segments;

pub use band::Band;
pub use diagnostics::{Diagnostics, PairRow};
pub use maps::{Coordinates, MapFrame};
pub use page::{Figure, GeocodedLayers, Report};
pub use panels::{Panel, Section, display_unit};
pub use rendering::svg_to_png;
pub use scales::Scale;
pub use segments::SegmentPreview;

//! Plots of time series at places, as PNG files. Lengths are given in metres, and drawn in millimetres.

mod frame;
mod gnss;
mod series;

pub use gnss::{StationPlot, gnss};
pub use series::{Curve, MOST_CURVES, series};

/// The memory that drawing a plot takes.
pub const BYTES: usize = 32 << 20;

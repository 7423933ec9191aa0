//! Writers of a finished time-series result for other programs.
//!
//! Each format is one module here, and one line in [`EXPORT_FORMATS`].

mod format;
mod mintpy;
mod netcdf;
mod points;

pub use format::{ExportFiles, ExportFormat, ExportPlan, ExportSummary, ExportTarget};

/// Every format, in the order in which the help lists them.
pub const EXPORT_FORMATS: &[ExportFormat] = &[netcdf::FORMAT, points::FORMAT, mintpy::FORMAT];

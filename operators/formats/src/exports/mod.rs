//! Writers of a finished time-series result for other programs.
//!
//! Each format is one module here, and one line in [`EXPORT_FORMATS`].

mod format;
mod mintpy;
mod points;

pub use format::{ExportFiles, ExportFormat, ExportSummary, ExportTarget, TimeSeries};

/// Every format, in the order in which the help lists them.
pub const EXPORT_FORMATS: &[ExportFormat] = &[mintpy::FORMAT, points::FORMAT];

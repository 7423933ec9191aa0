//! GNSS stations beside a time series: their comparison, and the series tied to them.

mod comparison;
mod tied;

pub use comparison::{Comparison, StationComparison, Verdict};
pub use tied::TiedSeries;

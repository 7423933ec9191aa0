//! Pictures, charts and pages that show swathflow's results.

pub mod picture;

//! Timely dataflow operators for imagery too large for one machine, and the jobs that the
//! `swathflow` program makes of them.
//!
//! To put operators in a dataflow of your own, start from [`prelude`] and `examples/custom_dataflow.rs`.
//! Each module but [`picture`] is also a crate of its own. [`kernels`], [`tiles`], [`slic`], [`pairs`], [`insar`] and
//! [`runner`] build without GDAL.

#[cfg(feature = "console")]
pub use swathflow_console as console;
#[cfg(feature = "gpu")]
pub use swathflow_gpu as gpu;
pub use swathflow_report::picture;
pub use {differential_dataflow, ndarray, timely};
pub use {swathflow_formats as formats, swathflow_raster as raster, swathflow_runner as runner};
pub use {swathflow_insar as insar, swathflow_kernels as kernels, swathflow_pairs as pairs};
pub use {swathflow_jobs as jobs, swathflow_report as report, swathflow_workflow as workflow};
pub use {swathflow_slic as slic, swathflow_tiles as tiles};

#[cfg(doctest)]
#[doc = include_str!("../docs/embedding.md")]
struct Manual;

/// The preludes of all the operator crates.
pub mod prelude {
    pub use crate::insar::Network;
    pub use crate::insar::prelude::*;
    pub use crate::pairs::prelude::*;
    pub use crate::slic::prelude::*;
}

//! Fills: values that stand for no data although nothing says so.
//!
//! Whether a pixel is a fill depends on a fixed sample of its image and on the pixels near it, and so not on the
//! window in which it is read.

mod band_sample;
mod criteria;
mod patches;
mod sentinels;

pub use band_sample::{BandSample, median};
pub use criteria::{Content, FillCriteria};
pub use patches::{LARGEST_CORE, find_patches};
pub use sentinels::{LEAST_SENTINEL, is_sentinel};

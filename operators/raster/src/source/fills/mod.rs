//! Fills: values that stand for no data although no tag says so.
//!
//! Whether a pixel is a fill depends on a fixed sample of its file (`criteria`) and on the pixels near
//! it (`patches`), and so not on the window in which it is read.

mod criteria;
mod finder;
mod patches;
mod search;
mod sentinels;

pub(super) use criteria::Content;
pub(super) use finder::FillFinder;
pub use search::{FillSearch, FillsFound, Nodata};
pub(super) use sentinels::is_sentinel;

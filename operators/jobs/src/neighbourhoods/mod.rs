//! `shp`, `filter` and `link`: the commands that work on statistically homogeneous pixels (SHPs).

mod filter;
mod link;
mod shp;

pub use filter::FilterJob;
pub use link::LinkJob;
pub use shp::{NeighboursJob, ShpJob};

//! Raw Sentinel-1 IW SLC products: SAFE folders and zips, their orbit files, and the stack that they become on a map.

mod annotation;
mod burst_id;
mod files;
mod mapped;
mod orbits;
mod product;
mod record;
mod selection;
mod simulated;
mod xml;

pub use annotation::{AnnotatedBurst, Swath};
pub use burst_id::BurstId;
pub(crate) use burst_id::join_tracks_at_node;
pub(crate) use files::{BURST_TAG, POLARISATION_TAG};
pub use mapped::{MapChoice, MappedStack};
pub use product::{Product, find_products};
pub use record::{AcquisitionsFile, BASELINES_FILE};
pub use selection::RawStack;
pub use simulated::SimulatedProducts;

//! Tiled rasters in timely dataflow.
//!
//! All the tiles of one image share one timestamp, which may be of any totally ordered type. The
//! operators here do not wait for that timestamp to complete: each tile goes on as soon as what it
//! depends on has arrived, so an image streams through in bounded memory, and the next image can
//! follow under a later timestamp.
//!
//! An operator that fails records why in a [`Status`] and drops its work. The dataflow then drains
//! as if it had finished, so **check the status before trusting a result**.

mod collect;
mod flow;
mod fork;
mod gather;
mod grid;
mod image;
mod neighbours;
mod regroup;
mod status;
mod tile;
mod window;
mod work;

pub use collect::{CollectImage, run_locally};
pub use flow::{Flow, FlowControl, Placed};
pub use fork::Fork;
pub use gather::{Gathering, gather};
pub use grid::{Grid, TileId};
pub use image::{ImageTile, Samples};
pub use neighbours::ShareWithNeighbours;
pub use regroup::{ExchangeHalo, Partition, Regroup};
pub use status::{BYTES_BETWEEN_TILES, Context, Error, Meter, Result, Status, TIME_IN};
pub use swathflow_geometry::{Rect, Shape};
pub use tile::{Sample, Tile};
pub use timely;
pub use window::Window;
pub use work::Work;

/// A timestamp under which images follow one another.
pub trait ImageTime: timely::progress::Timestamp + timely::order::TotalOrder {}

impl<T: timely::progress::Timestamp + timely::order::TotalOrder> ImageTime for T {}

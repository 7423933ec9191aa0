//! Tiled rasters in timely dataflow.
//!
//! All the tiles of one image share one timestamp, which may be of any totally ordered type. The
//! operators here do not wait for that timestamp to complete: each tile goes on as soon as what it
//! depends on has arrived, so an image streams through in bounded memory, and the next image can
//! follow under a later timestamp.
//!
//! An operator that fails records why in a [`Status`] and drops its work. The dataflow then drains
//! as if it had finished, so **check the status before trusting a result**.

mod budget;
mod collect;
mod dispatch;
mod error;
mod executor;
mod extent;
mod flow;
mod fold;
mod fork;
mod gather;
mod grid;
mod image;
mod layers;
mod local;
mod lookahead;
mod neighbours;
mod passes;
mod regroup;
mod shares;
mod sink;
mod source;
mod status;
pub mod text;
mod tile;
mod window;
mod work;

pub use budget::{Budget, Footprint};
pub use collect::CollectImage;
pub use dispatch::{Dispatch, Dispatcher};
pub use error::{Context, Error, ErrorKind, Result, catch_panic};
pub use executor::{DataflowOutput, Executor, Totals, discard};
pub use extent::Extent;
pub use flow::{Flow, FlowControl, Placed};
pub use fold::{collect_records, fold};
pub use fork::Fork;
pub use gather::{Gathering, gather};
pub use grid::{Grid, TileId};
pub use image::{ImageTile, Samples};
pub use layers::{AnyTile, LayerId, LayerSample, Layers};
pub use local::run_locally;
pub use lookahead::{Lookahead, slack};
pub use neighbours::ShareWithNeighbours;
pub use passes::{Blockwise, Partitions, Stencil, Tasks};
pub use regroup::{ExchangeHalo, Partition, Regroup};
pub use shares::{Grant, Shares, Workload};
pub use sink::{MemorySink, Sink, StoredBlock, whole_blocks};
pub use source::{LayerStore, Reader, SharedReader, Source, read_tiles};
pub use status::{BYTES_BETWEEN_TILES, Meter, Status, TIME_IN};
pub use swathflow_geometry::{GeoTransform, Rect, Shape};
pub use tile::{Sample, Tile};
pub use window::Window;
pub use work::Work;
pub use {ndarray, timely};

/// The operators, the types that they take, and what every dataflow needs of `timely` and `ndarray`.
pub mod prelude {
    pub use timely::dataflow::operators::vec::{Filter, Map};
    pub use timely::dataflow::operators::{Concat, Inspect, ToStream};
    pub use timely::dataflow::{Scope, StreamVec};

    pub use crate::{
        Blockwise, Budget, CollectImage, Context, Dispatch, Error, ExchangeHalo, Executor, Extent,
        Flow, FlowControl, Footprint, Fork, Grid, ImageTile, ImageTime, LayerId, LayerStore,
        Layers, MemorySink, Partition, Rect, Regroup, Result, Shape, ShareWithNeighbours, Sink,
        Source, Status, Stencil, Tasks, Tile, Window, Work, Workload, bail, discard, read_tiles,
        run_locally,
    };
    #[doc(no_inline)]
    pub use {::ndarray, ::timely};
}

/// A timestamp under which images follow one another.
pub trait ImageTime: timely::progress::Timestamp + timely::order::TotalOrder {}

impl<T: timely::progress::Timestamp + timely::order::TotalOrder> ImageTime for T {}

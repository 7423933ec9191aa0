//! Outputs: rasters, tables and polygons that are whole or absent.
//!
//! A [`Transaction`] locks a step's outputs. Workers regroup tiles into storage blocks and compress them
//! ([`EncodeBlocks`]), and each process stores its own in a hidden folder, as checksummed shards ([`Staging`]). When
//! every process has reported success, all of them finish the files, and the leader publishes those.

mod batching;
mod blocks;
mod claim;
mod cog;
mod columns;
mod delivery;
mod destination;
pub mod exchange;
mod files;
mod finishing;
mod flatgeobuf;
mod format;
mod geopackage;
mod hdf5;
mod header;
mod index;
mod joining;
mod keeping;
mod layer_pass;
mod legend;
mod local;
mod manifest;
mod netcdf;
mod notes;
mod overviews;
mod parts;
mod place;
mod plan;
mod polygons;
mod publishing;
mod record;
mod rtree;
mod scratch;
mod segments;
mod shards;
mod sink;
mod staged_rasters;
mod staging;
mod table;
mod tasks;
mod transaction;
mod workspace;

pub use batching::shard_bytes;
pub use blocks::{Block, EncodeBlocks, Encoder};
pub use columns::ColumnKind;
pub use delivery::deliver;
pub use destination::{Destination, PIXEL_SIDECARS, WriteDecision, set_aside};
pub use finishing::Finishing;
pub use format::Format;
pub use geopackage::{
    FeatureRecord, FeatureWriter, Features, GeometryType, MAX_FEATURE_COLUMNS, point_to_wkb,
};
pub use hdf5::Hdf5Writer;
pub use header::with_suffix;
pub use layer_pass::LayerPass;
pub use manifest::{InputFile, MANIFEST, Manifest};
pub use netcdf::{
    NetcdfArray, NetcdfAttributes, NetcdfAxis, NetcdfValue, NetcdfVariable, NetcdfWriter,
};
pub use notes::Notes;
pub use place::{move_in, remove, remove_hidden};
pub use plan::{Contents, Output, file_name, raster_name};
pub use scratch::Scratch;
pub use segments::{SegmentFile, SegmentFiles, SegmentFormat, SegmentRow, SegmentSink};
pub use sink::{FileSink, store_blocks};
pub use staging::Staging;
pub use transaction::Transaction;

pub use crate::layer::Layer;
use crate::prelude::*;
pub use crate::vsi::resolved;

/// The version of what an output raster's pixels and tags mean.
pub const RASTER_FORMAT: u32 = 1;

/// The files that one step writes. They share a grid.
#[derive(Clone, Debug)]
pub struct Rasters {
    /// The size of each raster, in pixels.
    pub size: Shape,
    /// The storage block. Its edges are multiples of 16, and do not follow the tiles.
    pub block: Shape,
    /// The position of the rasters on the ground.
    pub georeferencing: Georeferencing,
    /// The metadata that all files get.
    pub tags: Vec<(String, String)>,
    /// The description of each file.
    pub layers: Vec<Layer>,
}

impl Rasters {
    /// Returns the grid of storage blocks.
    pub fn blocks(&self) -> Grid {
        Grid::new(self.size, self.block)
    }

    /// Tells whether `rect` is made of whole storage blocks.
    pub fn is_whole_blocks(&self, rect: Rect) -> bool {
        let spans = |start: usize, end: usize, block: usize, size: usize| {
            start.is_multiple_of(block) && (end.is_multiple_of(block) || end == size)
        };
        spans(rect.top, rect.bottom, self.block.rows, self.size.rows)
            && spans(rect.left, rect.right, self.block.cols, self.size.cols)
    }

    /// Returns the size of a pixel in bytes, over all files.
    pub fn bytes_per_pixel(&self) -> usize {
        self.layers.iter().map(Layer::bytes_per_pixel).sum()
    }
}

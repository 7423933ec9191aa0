use std::sync::Arc;

use swathflow_raster::Stored;
use swathflow_raster::output::{Block, EncodeBlocks, Encoder, Rasters, Staging, store_blocks};
use swathflow_tiles::{Grid, Rect, Result, Status, Tile};
use timely::dataflow::StreamVec;
use timely::dataflow::operators::vec::Map;

/// The way from a step's dataflow into its files.
#[derive(Clone)]
pub struct Sink {
    /// The storage blocks that are still wanted.
    pub blocks: Grid,
    pub(super) rasters: Arc<Rasters>,
    pub(super) staging: Option<Arc<Staging>>,
    pub(super) writers: usize,
}

impl Sink {
    /// The number of files.
    pub fn layers(&self) -> usize {
        self.rasters.layers.len()
    }

    /// Compresses tiles, each of which comes with its file's place among the layers.
    pub fn encode<'scope, P: Stored>(
        &self,
        tiles: StreamVec<'scope, u64, (usize, Tile<P>)>,
        status: &Status,
    ) -> StreamVec<'scope, u64, Block> {
        tiles.encode_blocks(&self.rasters, &self.blocks, status)
    }

    /// Stores blocks, and gives their rectangles.
    pub fn store<'scope>(
        &self,
        blocks: StreamVec<'scope, u64, Block>,
        status: &Status,
    ) -> StreamVec<'scope, u64, Rect> {
        store_blocks(blocks, self.staging.clone(), self.writers, status).map(|(_, rect)| rect)
    }

    /// Both, for the tiles of the only file.
    pub fn write<'scope, P: Stored>(
        &self,
        tiles: StreamVec<'scope, u64, Tile<P>>,
        status: &Status,
    ) -> StreamVec<'scope, u64, Rect> {
        self.store(self.encode(tiles.map(|tile| (0, tile)), status), status)
    }
}

/// The way into the files of one of a step's images, for tiles that hold whole storage blocks.
#[derive(Clone)]
pub struct ImageSink {
    /// Its files.
    pub rasters: Arc<Rasters>,
    /// The place of the first of them among all of the step's.
    pub first_layer: usize,
    pub(super) staging: Option<Arc<Staging>>,
    pub(super) writers: usize,
}

impl ImageSink {
    /// Compresses a tile of this image's `layer`.
    pub fn encode<P: Stored>(
        &self,
        encoder: &mut Encoder,
        layer: usize,
        tile: &Tile<P>,
    ) -> Result<Vec<Block>> {
        encoder.encode(&self.rasters, self.first_layer, layer, tile)
    }

    /// Stores blocks of any of the step's images, and gives their layers and rectangles.
    pub fn store<'scope>(
        &self,
        blocks: StreamVec<'scope, u64, Block>,
        status: &Status,
    ) -> StreamVec<'scope, u64, (usize, Rect)> {
        store_blocks(blocks, self.staging.clone(), self.writers, status)
    }
}

/// Each plane of `tile` for a file of its own, from layer `first` on.
pub(super) fn planes<P: Stored>(
    first: usize,
    tile: Tile<P>,
) -> impl Iterator<Item = (usize, Tile<P>)> {
    (0..tile.planes()).map(move |plane| (first + plane, tile.plane(plane)))
}

/// Ends a stream whose records nobody needs.
pub(super) fn discard<'scope, D: 'static>(
    stream: StreamVec<'scope, u64, D>,
) -> StreamVec<'scope, u64, ()> {
    stream.flat_map(|_| None)
}

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use swathflow_geometry::{Rect, Shape};
use timely::dataflow::StreamVec;
use timely::dataflow::operators::Exchange;
use timely::dataflow::operators::vec::{Broadcast, Map};

use crate::status::lock;
use crate::{
    AnyTile, Error, Fork, Grid, LayerId, LayerSample, LayerStore, Layers, Placed, Result, Source,
    Status, Tile, Work, bail,
};

/// The destination of a stage's layers: files, memory, or a store of your own.
pub trait Sink: Send + Sync {
    /// Returns the blocks in which pixels are stored.
    fn blocks(&self) -> Grid;

    /// Lists the disjoint rectangles of whole blocks that are still to be written. A sink that continues
    /// earlier work leaves out what is finished, but takes that again without harm.
    fn wanted(&self) -> Vec<Rect> {
        vec![self.blocks().extent()]
    }

    /// Returns the blocks from the first row that is [`wanted`](Self::wanted), and at least the last row, for
    /// a pass that must go down the whole image.
    fn blocks_from_first_wanted(&self) -> Grid {
        let blocks = self.blocks();
        let last = blocks.rect(blocks.ids().end - 1).top;
        blocks.from_row(self.wanted().iter().map(|rect| rect.top).fold(last, usize::min))
    }

    /// Returns how many layers [`write`](Self::write) reports for each block, or 0 to do without backpressure.
    fn layer_count(&self) -> usize;

    /// Stores the layers that it wants within `blocks`, which are some or all of its own, and drops the rest.
    ///
    /// Tiles may have any shapes that cover each layer once. Whole blocks stay on their worker, and parts of
    /// one meet on its owner in `blocks`. Gives each block of each layer, there, once it has left the dataflow.
    fn write<'scope>(
        &self,
        layers: StreamVec<'scope, u64, Layers>,
        blocks: &Grid,
        status: &Status,
    ) -> StreamVec<'scope, u64, StoredBlock>;
}

/// The notice from a [`Sink`] that it has stored one block of one layer.
#[derive(Clone, Copy, Debug)]
pub struct StoredBlock {
    /// The layer.
    pub layer: LayerId,
    /// The block's pixels.
    pub rect: Rect,
}

impl Placed for StoredBlock {
    fn rect(&self) -> Rect {
        self.rect
    }
}

type TilesByLayer = BTreeMap<(String, usize), BTreeMap<Rect, AnyTile>>;

/// A [`Sink`] that keeps all layers in memory, on every worker. Clones share them.
///
/// The workers of one process share the pixels, and each process has a copy.
///
/// ```
/// use swathflow_tiles::prelude::*;
///
/// let (grid, ones) = (Grid::new(Shape::new(4, 6), Shape::square(2)), LayerId::new("ones"));
/// let image = Tile::whole(ndarray::Array3::<u8>::ones((1, 4, 6)));
/// let (sink, expected) = (MemorySink::new(grid.size()), image.clone());
/// let writer = sink.clone();
/// run_locally(2, move |scope, status| {
///     let tiles = grid.split(&image, scope.index(), scope.peers()).to_stream(scope);
///     writer.write(tiles.map(move |tile| Layers::of(ones, tile)), &writer.blocks(), status)
/// })?;
/// assert_eq!(sink.image::<u8>(ones)?, expected);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct MemorySink {
    size: Shape,
    tiles: Arc<Mutex<TilesByLayer>>,
    pacer: Option<LayerId>,
}

impl MemorySink {
    const BLOCK: Shape = Shape::square(128);

    /// Creates an empty sink for layers of `size`. A tile that is written again replaces the earlier one.
    pub fn new(size: Shape) -> Self {
        Self { size, tiles: Arc::default(), pacer: None }
    }

    /// Returns a clone that reports the blocks of the layer `id`, so that a pass which writes that reads no further ahead
    /// than it must.
    pub fn paced_by(&self, id: LayerId) -> Self {
        Self { pacer: Some(id), ..self.clone() }
    }

    /// Returns all of the layer `id`.
    ///
    /// # Errors
    ///
    /// Fails if some of the layer has not been written, or if its samples are not of the type `P`.
    pub fn image<P: LayerSample>(&self, id: LayerId) -> Result<Tile<P>> {
        self.read(id, Rect::whole(self.size))
    }

    fn read<P: LayerSample>(&self, id: LayerId, rect: Rect) -> Result<Tile<P>> {
        let all = lock(&self.tiles);
        let tiles = all.get(&(id.name.to_owned(), id.index)).into_iter().flatten();
        let pieces = tiles.filter(|(own, _)| own.intersect(&rect).is_some()).map(|(_, tile)| {
            let piece = P::restore(tile.clone()).and_then(|tile| tile.crop(rect));
            piece.ok_or_else(|| Error::usage(format!("the layer {id} has another type")))
        });
        let pieces = pieces.collect::<Result<Vec<_>>>()?;
        drop(all);
        if pieces.iter().map(|piece| piece.rect().area()).sum::<usize>() != rect.area() {
            bail!("the layer {id} has not been written once over {rect}");
        }
        Ok(Tile::mosaic(rect, &pieces))
    }
}

impl LayerStore for MemorySink {
    fn has(&self, id: LayerId) -> bool {
        lock(&self.tiles).contains_key(&(id.name.to_owned(), id.index))
    }

    fn source<P: LayerSample>(&self, id: LayerId) -> Source<Tile<P>> {
        let sink = self.clone();
        Source::from_fn(move |rect| sink.read(id, rect))
    }
}

impl Sink for MemorySink {
    fn blocks(&self) -> Grid {
        Grid::new(self.size, Self::BLOCK)
    }

    fn layer_count(&self) -> usize {
        self.pacer.iter().len()
    }

    fn write<'scope>(
        &self,
        layers: StreamVec<'scope, u64, Layers>,
        blocks: &Grid,
        status: &Status,
    ) -> StreamVec<'scope, u64, StoredBlock> {
        let (all, extent) = (Arc::clone(&self.tiles), blocks.extent());
        let (pacer, tiles) =
            (self.pacer, layers.work("Store", status, |all| all.collect::<Result<Vec<_>>>()));
        let (tiles, parts) = tiles.flat_map(|layers| layers).fork(move |(id, tile)| {
            let part = (Some(id) == pacer).then(|| (0, tile.rect()));
            (tile.crop(extent).map(|tile| ((id.name.to_owned(), id.index), tile)), part)
        });
        tiles.broadcast().map(move |(id, tile)| {
            lock(&all).entry(id).or_default().insert(tile.rect(), tile);
        });
        whole_blocks(parts, blocks)
            .flat_map(move |(_, rect)| Some(StoredBlock { layer: pacer?, rect }))
    }
}

/// Turns the `parts` that a [`Sink`] has stored, each with a number for its layer, into the `blocks` that they complete.
pub fn whole_blocks<'scope>(
    parts: StreamVec<'scope, u64, (usize, Rect)>,
    blocks: &Grid,
) -> StreamVec<'scope, u64, (usize, Rect)> {
    let (blocks, worker, peers) = (blocks.clone(), parts.scope().index(), parts.scope().peers());
    let shares = parts.flat_map(move |(layer, rect)| {
        let share = |id| {
            let block = blocks.rect(id);
            let pixels = block.intersect(&rect)?.area();
            let to = if pixels == block.area() { worker } else { blocks.owner(id, peers) };
            Some((to, (layer, block), pixels))
        };
        let within = rect.intersect(&blocks.extent());
        Vec::from_iter(within.into_iter().flat_map(|it| blocks.overlapping(it)).filter_map(share))
    });
    let mut begun = BTreeMap::new();
    shares.exchange(|(to, ..)| *to as u64).flat_map(move |(_, block, pixels)| {
        let pixels = pixels + begun.remove(&block).unwrap_or(0);
        let is_whole = pixels == block.1.area();
        begun.extend((!is_whole).then_some((block, pixels)));
        is_whole.then_some(block)
    })
}

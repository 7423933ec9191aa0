use std::sync::Arc;

use swathflow_geometry::{Rect, Shape};
use timely::dataflow::StreamVec;
use timely::dataflow::operators::vec::Map;

use crate::{
    ExchangeHalo, Executor, Flow, FlowControl, Grid, Layers, Lookahead, Partition, Result, Sample,
    Sink, Source, Status, Tile, Totals, discard, read_tiles, slack,
};

/// The tiles of one image with their halos, as a [`Stencil`] hands them to its operator.
pub type Partitions<'scope, P> = StreamVec<'scope, u64, Partition<P>>;

/// A pass in which each output pixel depends on the input pixels near it: read, exchange halos, compute, store.
///
/// It has two gates. One is before reading, and the other before computing, since results can be far
/// larger than the pixels that they come from. All its grids are in input pixels.
///
/// ```
/// use std::sync::Arc;
/// use swathflow_tiles::prelude::*;
///
/// const SEEN: LayerId = LayerId::new("pixels seen");
/// let size = Shape::new(4, 4);
/// let image = Source::from(Tile::whole(ndarray::Array3::<u8>::ones((1, 4, 4))));
/// let sink = MemorySink::new(size);
/// let pass = Stencil::new(&Grid::new(size, Shape::square(2)), Shape::square(1), Shape::square(1));
/// let writer = Arc::new(sink.clone());
/// timely::execute_directly(move |worker| {
///     pass.run(worker, "counting", image, writer, |partitions, _, _| {
///         partitions.map(|partition| {
///             let seen = ndarray::Array2::from_elem((2, 2), partition.assemble().view().sum());
///             Layers::of(SEEN, Tile::from_plane(partition.core, seen))
///         })
///     })
/// })?;
/// assert!(sink.image::<u8>(SEEN)?.view().iter().all(|&seen| seen == 9));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Stencil {
    /// The rectangles that are read.
    pub windows: Grid,
    /// The rectangles that are computed. Their edges are multiples of the looks.
    pub tiles: Grid,
    /// The size of the sink's blocks, for the estimates of memory.
    pub block: Shape,
    /// The pixels that a tile needs on each side.
    pub halo: Shape,
    /// The input pixels in one output pixel.
    pub looks: Shape,
    /// The number of tiles in work beyond the first that is unfinished.
    pub spare: usize,
    /// The [`Footprint::cache`](crate::Footprint::cache) of the source.
    pub cache: usize,
}

impl Stencil {
    /// Creates a pass that reads and computes in `tiles`, with a row of them in work.
    pub fn new(tiles: &Grid, halo: Shape, looks: Shape) -> Self {
        let (block, spare) = (tiles.tile(), tiles.shape().cols);
        Self { windows: tiles.clone(), tiles: tiles.clone(), block, halo, looks, spare, cache: 0 }
    }

    /// Returns the most input pixels that wait between reading and storing, with the next row's halos.
    pub fn pixels_read(&self) -> usize {
        let size = self.tiles.size();
        let halos = (2 * self.halo.rows).min(size.rows) * size.cols;
        self.reading(&Grid::new(size, self.block)).pixels_held() + halos
    }

    /// Returns the most input pixels whose results wait to be stored.
    pub fn pixels_computed(&self) -> usize {
        self.computing(&Grid::new(self.tiles.size(), self.block)).pixels_held()
    }

    fn reading<'a>(&'a self, blocks: &'a Grid) -> Lookahead<'a, impl Fn(Rect) -> Rect> {
        let needs = |rect| self.tiles.cover(rect).grow(self.halo);
        Lookahead::new(&self.windows, blocks, slack(blocks, &self.tiles, self.spare), needs)
    }

    fn computing<'a>(&'a self, blocks: &'a Grid) -> Lookahead<'a, impl Fn(Rect) -> Rect> {
        Lookahead::new(&self.tiles, blocks, slack(blocks, &self.tiles, self.spare), |rect| rect)
    }

    /// Runs `compute` on the partitions of `source`, for the rows that `sink` still wants.
    ///
    /// `compute` also gets the grid of those partitions.
    ///
    /// # Errors
    ///
    /// Fails if the source, the operator or the sink does.
    pub fn run<P: Sample>(
        &self,
        executor: &mut impl Executor,
        stage: &'static str,
        source: Source<Tile<P>>,
        sink: Arc<dyn Sink>,
        compute: impl for<'scope> Fn(
            Partitions<'scope, P>,
            &Grid,
            &Status,
        ) -> StreamVec<'scope, u64, Layers>
        + Send
        + Sync
        + 'static,
    ) -> Result<Totals> {
        let (looks, halo) = (self.looks, self.halo);
        let stored = sink.blocks_from_first_wanted();
        let first_row = stored.extent().top * looks.rows;
        let blocks =
            Grid::new(self.tiles.size(), sink.blocks().tile().times(looks)).from_row(first_row);
        let rest = Self {
            windows: self.windows.clone().from_row(first_row.saturating_sub(halo.rows)),
            tiles: self.tiles.clone().from_row(first_row),
            ..*self
        };
        let reading = rest.reading(&blocks).window();
        let computing = rest.computing(&blocks).window();
        let Self { windows, tiles, .. } = rest;
        let output = executor.dataflow_to_end(stage, self.cache, move |scope, status| {
            let read_gate = Flow::new(&windows, status);
            let compute_gate = Flow::new(&tiles, status);
            let partitions = read_tiles(scope, &windows, &read_gate, status, source.reader())
                .exchange_halo(&tiles, halo, status)
                .admit(&compute_gate);
            let stored = sink
                .write(compute(partitions, &tiles, status), &stored, status)
                .map(move |block| block.rect.times(looks))
                .report(&read_gate, &reading, sink.layer_count())
                .report(&compute_gate, &computing, sink.layer_count());
            discard::<_, ()>(stored)
        });
        Ok(output?.totals)
    }
}

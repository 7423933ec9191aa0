use std::sync::Arc;

use swathflow_geometry::{Rect, Shape};
use timely::dataflow::StreamVec;
use timely::dataflow::operators::vec::Map;

use crate::{
    Budget, ExchangeHalo, Executor, Extent, Flow, FlowControl, Footprint, Grid, Layers, Lookahead,
    Partition, Result, Sample, SharedReader, Sink, Source, Status, Tile, Totals, Workload, discard,
    read_tiles, slack,
};

/// The tiles of one image with their halos, as a [`Stencil`] hands them to its operator.
pub type Partitions<'scope, P> = StreamVec<'scope, u64, Partition<P>>;

/// A pass in which each output pixel depends on the input pixels near it: read, exchange halos, compute, store.
///
/// Each process takes regions, and reads a region's own halo from the source. A region has two gates. One is before reading, and the other before computing, since results can be far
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
    /// The width of the widest region.
    pub region_cols: usize,
    /// The [`Footprint::cache`] of the source.
    pub cache: usize,
}

impl Stencil {
    /// Creates a pass that reads and computes in `tiles`, with a row of them in work.
    pub fn new(tiles: &Grid, halo: Shape, looks: Shape) -> Self {
        let (block, spare) = (tiles.tile(), tiles.shape().cols);
        Self {
            windows: tiles.clone(),
            tiles: tiles.clone(),
            block,
            halo,
            looks,
            spare,
            region_cols: usize::MAX,
            cache: 0,
        }
    }

    /// Returns the most input pixels that wait between reading and storing, with the next row's halos.
    pub fn pixels_read(&self) -> usize {
        let (widest, blocks) = self.widest_region();
        let size = widest.windows.extent().shape();
        widest.reading(&blocks).pixels_held() + (2 * self.halo.rows).min(size.rows) * size.cols
    }

    /// Returns the most input pixels whose results wait to be stored.
    pub fn pixels_computed(&self) -> usize {
        let (widest, blocks) = self.widest_region();
        widest.computing(&blocks).pixels_held()
    }

    /// Widens the cache, as far as `budget` allows, so that a process finds the blocks along the edge of its
    /// last region decoded. The source is stored like `extent`, with `pixel_bytes` in all its planes.
    pub fn keep_edges(
        &mut self,
        extent: &Extent,
        pixel_bytes: usize,
        footprint: &mut Footprint,
        budget: &Budget,
    ) {
        footprint.cache += extent.edge_bytes(self.halo, pixel_bytes, footprint, budget);
        self.cache = footprint.cache;
    }

    fn widest_region(&self) -> (Self, Grid) {
        let all = self.tiles.extent();
        // A region's halo may lie in the windows on both sides.
        let cols =
            self.region_cols.saturating_add(self.windows.tile().cols.max(2 * self.halo.cols));
        let region = Rect { right: all.right.min(cols), ..all };
        (self.within(region), Grid::new(self.tiles.size(), self.block).within(region))
    }

    fn within(&self, region: Rect) -> Self {
        let windows = self.windows.clone().around(region, self.halo);
        Self { windows, tiles: self.tiles.clone().within(region), ..*self }
    }

    fn reading<'a>(&'a self, blocks: &'a Grid) -> Lookahead<'a, impl Fn(Rect) -> Rect> {
        let needs = |rect| self.tiles.cover(rect).grow(self.halo);
        Lookahead::new(&self.windows, blocks, slack(blocks, &self.tiles, self.spare), needs)
    }

    fn computing<'a>(&'a self, blocks: &'a Grid) -> Lookahead<'a, impl Fn(Rect) -> Rect> {
        Lookahead::new(&self.tiles, blocks, slack(blocks, &self.tiles, self.spare), |rect| rect)
    }

    /// Runs `compute` on the partitions of `source`, for the blocks that `sink` still wants.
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
        let (pass, looks) = (self.clone(), self.looks);
        let blocks = Grid::new(self.tiles.size(), sink.blocks().tile().times(looks));
        let wanted = sink.wanted().into_iter().map(|rect| rect.times(looks));
        let mut workload = Workload::of(&blocks, wanted).no_wider_than(self.region_cols);
        workload.by_rows = self.windows.shape().cols == 1;
        let open = move || SharedReader::new(&source);
        executor.dataflow_by_regions(
            stage,
            self.cache,
            &workload,
            open,
            move |scope, region, reader, status| {
                let (part, blocks) = (pass.within(region), blocks.clone().within(region));
                let Self { windows, tiles, halo, .. } = &part;
                let [read_gate, compute_gate] =
                    [windows, tiles].map(|grid| Flow::new(grid, status));
                let partitions = read_tiles(scope, windows, &read_gate, status, reader.lend())
                    .exchange_halo(tiles, *halo, status)
                    .admit(&compute_gate);
                let stored = sink
                    .write(
                        compute(partitions, tiles, status),
                        &sink.blocks().within(region.over(looks)),
                        status,
                    )
                    .map(move |block| block.rect.times(looks))
                    .report(&read_gate, &part.reading(&blocks).window(), sink.layer_count())
                    .report(&compute_gate, &part.computing(&blocks).window(), sink.layer_count());
                discard(stored)
            },
        )
    }
}

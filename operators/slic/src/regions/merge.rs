//! The merging of neighbouring regions, over a quadtree of blocks that are fixed on the image.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;

use swathflow_kernels::objects::{Block, GraphBuilder, RegionGraph, agglomerate};
use swathflow_tiles::prelude::*;
use swathflow_tiles::{Gathering, Placed, Samples, gather};

use super::{Criterion, LabelledTile, MergeLog};

/// The settings of [`MergeRegions`].
#[derive(Clone, Debug)]
pub struct MergeSettings {
    /// The tiles in which the labels arrive. A block is merged by the owner of the tile at its corner.
    pub grid: Grid,
    /// The rule of merging.
    pub criterion: Criterion,
    /// The edge of the smallest blocks. It alone shapes the result, and only slightly.
    pub block: usize,
    /// True if the last raster of each tile holds the [walls](swathflow_kernels::walls), and is no band.
    pub has_walls: bool,
    /// The labels that lie in several places, in order, as [`Hierarchy::new`](super::Hierarchy::new) finds them.
    pub scattered: Arc<[u32]>,
    /// The most bytes of graphs that a worker may hold.
    pub max_bytes: usize,
}

impl MergeSettings {
    /// The program's edge of the smallest blocks.
    pub const BLOCK: usize = 1024;

    /// The copies of a block's graph that its merging takes.
    const WORKING_COPIES: usize = 3;

    /// Creates the settings for connected labels in the tiles of `grid`, without walls or a limit on memory.
    pub fn new(grid: &Grid, criterion: Criterion) -> Self {
        let (grid, scattered) = (grid.clone(), Arc::default());
        Self {
            grid,
            criterion,
            block: Self::BLOCK,
            has_walls: false,
            scattered,
            max_bytes: usize::MAX,
        }
    }

    /// Estimates the bytes of graphs in a process, for segments `step` pixels wide in an image of `size`.
    pub fn bytes(size: Shape, bands: usize, step: usize, workers: usize) -> usize {
        let blocks = 2 * size.cols.div_ceil(Self::BLOCK) + Self::WORKING_COPIES * workers;
        let pixels = (blocks * Self::BLOCK.pow(2)).min((1 + Self::WORKING_COPIES) * size.area());
        pixels.div_ceil(step * step) * RegionGraph::bytes_per_region(bands)
    }
}

/// The graph of the regions within a rectangle.
type Part = (Rect, RegionGraph);

type Streams<'scope, T> = (StreamVec<'scope, T, Rect>, StreamVec<'scope, T, MergeLog>);

/// The operator that merges neighbouring regions into objects.
pub trait MergeRegions<'scope, T: ImageTime> {
    /// Gives each tile's rectangle once it is measured, and the logs of all merges, which do not depend on the split.
    ///
    /// Each block makes the merges that nothing outside it could forestall, and sends the regions along its
    /// sides to the block of twice its edge. A worker holds graphs until their block is complete, and no pixels.
    ///
    /// ```
    /// use ndarray::array;
    /// use swathflow_slic::prelude::*;
    /// use swathflow_slic::regions::{Criterion, Cut, Hierarchy, MergeSettings};
    ///
    /// let (labels, image) = (array![[[1, 2, 3, 4]]], Tile::whole(array![[[1u8, 2, 8, 9]]]));
    /// let (grid, segments) = (Grid::new(Shape::new(1, 4), Shape::new(1, 3)), Tile::whole(labels));
    /// let settings = MergeSettings::new(&grid, Criterion::Ward { shape: 0.0, weights: Vec::new() });
    /// let labels = segments.clone();
    /// let logs = run_locally(2, move |scope, status| {
    ///     let image = grid.split(&image, scope.index(), scope.peers()).to_stream(scope);
    ///     let labels = grid.split(&labels, scope.index(), scope.peers()).to_stream(scope);
    ///     labels.attach_image(image, &grid, status).merge_regions(&settings, status).1
    /// })?;
    /// let objects = Hierarchy::new(logs).expect("each label is connected").cut(&[Cut::Count(2)]);
    /// assert_eq!(objects.relabel(segments.plane_view(0)), array![[[1, 1, 2, 2]]]);
    /// # Ok::<(), Error>(())
    /// ```
    fn merge_regions(self, settings: &MergeSettings, status: &Status) -> Streams<'scope, T>;
}

impl<'scope, T: ImageTime> MergeRegions<'scope, T> for StreamVec<'scope, T, LabelledTile> {
    fn merge_regions(self, settings: &MergeSettings, status: &Status) -> Streams<'scope, T> {
        let (size, peers) = (settings.grid.size(), self.scope().peers());
        let (smallest, has_walls) =
            (Grid::new(size, Shape::square(settings.block)), settings.has_walls);
        let (measured, mut parts) = self
            .work("Measure", status, move |tile| {
                Ok((tile.0.core, measure(&tile, &smallest, has_walls)?))
            })
            .fork(|(rect, parts)| (Some(rect), parts));
        let (held, mut logs) = (Rc::new(Cell::new(0)), Vec::new());
        let larger = |edge: &usize| (*edge < size.rows.max(size.cols)).then_some(2 * edge);
        for edge in std::iter::successors(Some(settings.block), larger) {
            let (tiles, own) = (settings.grid.clone(), settings.clone());
            let (nothing, messages) = parts.fork(move |(rect, graph): Part| {
                let corner = (rect.top / edge * edge, rect.left / edge * edge);
                let block = Rect::at(corner.0, corner.1, Shape::square(edge)).clip(size);
                let owner = tiles.owner(tiles.tile_at(corner.0, corner.1), peers);
                (None, Some((owner, (block, rect.area(), graph))))
            });
            let (held, max_bytes) = (Rc::clone(&held), settings.max_bytes);
            let begin = move || Blocks { open: BTreeMap::new(), held: Rc::clone(&held), max_bytes };
            let merged = gather("GatherGraphs", nothing, messages, status, begin).work(
                "Agglomerate",
                status,
                move |(rect, parts)| {
                    let block = Block { rect, size, scattered: &own.scattered };
                    Ok((rect, agglomerate(parts, block, &own.criterion)))
                },
            );
            let (rest, log) = merged.fork(|(rect, (graph, log))| (Some((rect, graph)), Some(log)));
            parts = rest;
            logs.push(log);
        }
        (measured, logs.into_iter().reduce(|all, more| all.concat(more)).expect("there is a level"))
    }
}

/// Measures the part of a tile in each of the `blocks` that it touches.
fn measure(
    (partition, rasters): &LabelledTile,
    blocks: &Grid,
    has_walls: bool,
) -> Result<Vec<Part>> {
    let Partition { core, window, .. } = *partition;
    let rim = core.grow(Shape::square(1)).clip(blocks.size());
    if window.intersect(&rim) != Some(rim) || rasters.iter().any(|raster| raster.rect() != core) {
        bail!("the labels of {core} need a halo of at least one pixel, and their rasters none");
    }
    let labels = partition.assemble();
    let part = |rect: Rect| {
        let mut rasters = Vec::from_iter(rasters.iter().filter_map(|raster| raster.crop(rect)));
        let walls = match has_walls.then(|| rasters.pop().map(|raster| raster.samples)) {
            None => None,
            Some(Some(Samples::U8(walls))) => Some(walls),
            Some(_) => bail!("the last raster of {core} holds no walls"),
        };
        let walls = walls.as_ref().map(|walls| walls.plane_view(0));
        let mut builder = GraphBuilder::new(rect, window, labels.plane_view(0), walls);
        for raster in &rasters {
            let mask = raster.mask_view();
            for band in 0..raster.bands() {
                match &raster.samples {
                    Samples::U8(tile) => builder.add_integers(tile.plane_view(band), mask),
                    Samples::U16(tile) => builder.add_integers(tile.plane_view(band), mask),
                    Samples::I16(tile) => builder.add_integers(tile.plane_view(band), mask),
                    Samples::F32(tile) => builder.add_floats(tile.plane_view(band), mask),
                    Samples::F64(tile) => builder.add_floats(tile.plane_view(band), mask),
                }
            }
        }
        Ok((rect, builder.finish()))
    };
    blocks.overlapping(core).filter_map(|id| blocks.rect(id).intersect(&core)).map(part).collect()
}

/// The blocks of one size that wait for some of their parts.
struct Blocks {
    /// The pixels that each block's parts cover so far, and their graphs.
    open: BTreeMap<Rect, (usize, Vec<RegionGraph>)>,
    /// The bytes of the graphs that wait on this worker, in blocks of any size.
    held: Rc<Cell<usize>>,
    max_bytes: usize,
}

impl Gathering for Blocks {
    type Local = Infallible;
    type Message = (Rect, usize, RegionGraph);
    type Output = (Rect, Vec<RegionGraph>);

    fn keep(&mut self, local: Infallible, _: &mut Vec<Self::Output>) -> Result<()> {
        match local {}
    }

    fn receive(&mut self, part: Self::Message, ready: &mut Vec<Self::Output>) -> Result<()> {
        let (block, pixels, graph) = part;
        self.held.set(self.held.get() + graph.bytes());
        let (covered, parts) = self.open.entry(block).or_default();
        *covered += pixels;
        parts.push(graph);
        let (is_complete, bytes) = (*covered == block.area(), parts.iter().map(RegionGraph::bytes));
        let bytes: usize = bytes.sum();
        if self.held.get() + (MergeSettings::WORKING_COPIES - 1) * bytes > self.max_bytes {
            bail!("the segments around {block} are too many for the memory budget");
        }
        if is_complete {
            self.held.set(self.held.get() - bytes);
            ready.extend(self.open.remove(&block).map(|(_, parts)| (block, parts)));
        }
        Ok(())
    }

    fn waiting(&self) -> Option<String> {
        self.open.keys().next().map(|block| format!("the graph of {block}"))
    }
}

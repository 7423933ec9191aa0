use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use swathflow_kernels::regions::RegionAccumulator;
use swathflow_tiles::prelude::*;
use swathflow_tiles::{Gathering, Placed, Samples, TileId, gather};

use super::{LabelCounts, Region, RegionProperties, RegionSummary, worker_of};
use crate::InstructionSet;

/// A tile of labels with a halo of at least one pixel, and rasters over its core. Each raster has its own mask.
pub type LabelledTile = (Partition<u32>, Vec<ImageTile>);

/// The test by which a worker knows that it has all of a region.
#[derive(Clone, Debug)]
pub enum Completion {
    /// Each label is one 4-connected region, so it is whole when no part leads into a tile that has not
    /// been heard from. Memory follows the image's width.
    Connected,
    /// Labels may be scattered, so a region is whole when it has as many pixels as
    /// [`take_census`](super::TakeCensus::take_census) counted. The shares must include this worker's.
    Counted(Arc<Vec<LabelCounts>>),
}

/// The settings of [`DescribeRegions`].
#[derive(Clone, Debug)]
pub struct RegionSettings {
    /// The tiles in which the labels arrive.
    pub grid: Grid,
    /// The properties to measure beside the bands' statistics.
    pub properties: RegionProperties,
    /// The test for a whole region.
    pub completion: Completion,
    /// The kernels' instruction set. The results are the same with any.
    pub simd: InstructionSet,
}

impl RegionSettings {
    /// Creates the settings for only the bands' statistics, of connected labels in the tiles of `grid`.
    pub fn new(grid: &Grid) -> Self {
        let (properties, simd) = Default::default();
        Self { grid: grid.clone(), properties, completion: Completion::Connected, simd }
    }
}

/// The regions that one tile has completed on one worker. Each tile gives one on every worker, even if
/// it is empty, so that flow control can count them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RegionBatch {
    /// The tile whose parts completed the regions.
    pub tile: Rect,
    /// Each region, with the tiles that it lies in.
    pub regions: Vec<(Region, Vec<TileId>)>,
}

impl RegionBatch {
    /// Copies only the labels, statistics and tiles, for [`paint_means`](super::PaintMeans::paint_means).
    pub fn statistics(&self) -> Vec<(Region, Vec<TileId>)> {
        let copy = |(Region { label, bands, .. }, tiles): &(Region, Vec<TileId>)| {
            (Region { label: *label, bands: bands.clone(), ..Region::default() }, tiles.clone())
        };
        self.regions.iter().map(copy).collect()
    }

    /// Summarises the regions for [`Merges::find`](super::Merges::find), which needs their neighbours.
    pub fn summaries(&self, min_size: u64) -> Vec<RegionSummary> {
        self.regions.iter().map(|(region, _)| RegionSummary::new(region, min_size)).collect()
    }
}

type Batches<'scope, T> = StreamVec<'scope, T, RegionBatch>;

/// The operator that measures the statistics, shapes, neighbours and outlines of segments across tiles.
pub trait DescribeRegions<'scope, T: ImageTime> {
    /// Gives each region once, as soon as it is whole. Until then its parts are held on its label's
    /// worker.
    ///
    /// ```
    /// use swathflow_slic::prelude::*;
    ///
    /// let (labels, image) = (Tile::whole(ndarray::array![[[1, 1, 1, 2]]]), Tile::whole(ndarray::array![[[1u8, 2, 6, 9]]]));
    /// let grid = Grid::new(Shape::new(1, 4), Shape::new(1, 2));
    /// let mut means = run_locally(2, move |scope, status| {
    ///     let image = grid.split(&image, scope.index(), scope.peers()).to_stream(scope);
    ///     (grid.split(&labels, scope.index(), scope.peers()).to_stream(scope))
    ///         .attach_image(image, &grid, status)
    ///         .describe_regions(&RegionSettings::new(&grid), status)
    ///         .flat_map(|batch| batch.regions)
    ///         .inspect(|(region, _)| assert!(region.centroid()[0].is_nan(), "no shape was asked for"))
    ///         .map(|(region, _)| (region.label, region.bands[0].mean()))
    /// })?;
    /// means.sort_by_key(|(label, _)| *label);
    /// assert_eq!(means, [(1, Some(3.0)), (2, Some(9.0))]);
    /// # Ok::<(), Error>(())
    /// ```
    fn describe_regions(self, settings: &RegionSettings, status: &Status) -> Batches<'scope, T>;
}

/// The part of a region in one tile.
#[derive(Serialize, Deserialize)]
struct Part {
    region: Region,
    /// The tiles that it goes on into.
    leads_to: Vec<TileId>,
}

impl<'scope, T: ImageTime> DescribeRegions<'scope, T> for StreamVec<'scope, T, LabelledTile> {
    fn describe_regions(self, settings: &RegionSettings, status: &Status) -> Batches<'scope, T> {
        let peers = self.scope().peers();
        let (measuring, settings) = (settings.clone(), settings.clone());
        let measured = self.work("RegionAccumulator", status, move |tile| {
            let mut by_worker = Vec::from_iter((0..peers).map(|_| (tile.0.id, Vec::new())));
            for part in parts(&measuring, &tile)? {
                by_worker[worker_of(part.region.label, peers)].1.push(part);
            }
            Ok(by_worker)
        });
        let (nothing, parts) = measured.fork(|by_worker| (None, by_worker.into_iter().enumerate()));
        gather("JoinParts", nothing, parts, status, move || Joining {
            settings: settings.clone(),
            open: FxHashMap::default(),
        })
    }
}

fn parts(settings: &RegionSettings, (partition, rasters): &LabelledTile) -> Result<Vec<Part>> {
    let Partition { core, window, .. } = *partition;
    if !settings.grid.ids().contains(&partition.id) || settings.grid.rect(partition.id) != core {
        bail!("the labels of {core} are no tile of the settings' grid");
    }
    let labels = partition.assemble();
    let rim = core.grow(Shape::square(1)).clip(settings.grid.size());
    if window.intersect(&rim) != Some(rim) || rasters.iter().any(|raster| raster.rect() != core) {
        bail!("the labels of {core} need a halo of at least one pixel, and their rasters none");
    }
    let labels = labels.plane_view(0);
    let mut accumulator =
        RegionAccumulator::new(settings.simd, core, window, labels, settings.properties);
    for raster in rasters {
        let mask = raster.mask_view();
        for band in 0..raster.bands() {
            match &raster.samples {
                Samples::U8(tile) => accumulator.add_integers(tile.plane_view(band), mask),
                Samples::U16(tile) => accumulator.add_integers(tile.plane_view(band), mask),
                Samples::I16(tile) => accumulator.add_integers(tile.plane_view(band), mask),
                Samples::F32(tile) => accumulator.add_floats(tile.plane_view(band), mask),
                Samples::F64(tile) => accumulator.add_floats(tile.plane_view(band), mask),
            }
        }
    }

    let label_at = |(row, col): (usize, usize)| labels[[row - window.top, col - window.left]];
    let mut crossings = FxHashMap::<u32, Vec<TileId>>::default();
    for other in settings.grid.neighbours(partition.id) {
        let beyond = settings.grid.rect(other).intersect(&rim).expect("it is a neighbour");
        let is_beside =
            |(row, col): &(usize, usize)| core.rows().contains(row) || core.cols().contains(col);
        for (row, col) in beyond.positions().filter(is_beside) {
            let inside =
                (row.clamp(core.top, core.bottom - 1), col.clamp(core.left, core.right - 1));
            let label = label_at(inside);
            if label == label_at((row, col)) {
                let tiles = crossings.entry(label).or_default();
                tiles.extend((tiles.last() != Some(&other)).then_some(other));
            }
        }
    }
    let mut leads_to = |label| crossings.remove(&label).unwrap_or_default();
    let part = |region: Region| Part { leads_to: leads_to(region.label), region };
    Ok(accumulator.regions.into_iter().map(part).collect())
}

struct OpenRegion {
    region: Region,
    tiles: Vec<TileId>,
    awaited: BTreeSet<TileId>,
}

struct Joining {
    settings: RegionSettings,
    open: FxHashMap<u32, OpenRegion>,
}

impl Gathering for Joining {
    type Local = Infallible;
    type Message = (TileId, Vec<Part>);
    type Output = RegionBatch;

    fn keep(&mut self, local: Infallible, _: &mut Vec<RegionBatch>) -> Result<()> {
        match local {}
    }

    fn receive(&mut self, (id, parts): Self::Message, ready: &mut Vec<RegionBatch>) -> Result<()> {
        let mut regions = Vec::new();
        for Part { region, leads_to } in parts {
            let label = region.label;
            let mut open = match self.open.remove(&label) {
                Some(mut open) => {
                    open.region.merge(region);
                    open
                }
                None => OpenRegion { region, tiles: Vec::new(), awaited: BTreeSet::new() },
            };
            open.awaited.remove(&id);
            open.awaited.extend(leads_to.into_iter().filter(|other| !open.tiles.contains(other)));
            open.tiles.push(id);
            let whole = match &self.settings.completion {
                Completion::Connected => open.awaited.is_empty(),
                Completion::Counted(shares) => {
                    shares.iter().find_map(|share| share.pixels(label)) == Some(open.region.pixels)
                }
            };
            if whole {
                regions.push((open.region, open.tiles));
            } else {
                self.open.insert(label, open);
            }
        }
        ready.push(RegionBatch { tile: self.settings.grid.rect(id), regions });
        Ok(())
    }

    fn waiting(&self) -> Option<String> {
        self.open.keys().min().map(|label| format!("label {label}"))
    }
}

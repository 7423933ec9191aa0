use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use swathflow_kernels::regions::RegionAccumulator;
use swathflow_tiles::{
    Fork, Gathering, Grid, ImageTile, ImageTime, Partition, Placed, Rect, Result, Samples, Shape,
    Status, TileId, Work, bail, gather,
};
use timely::dataflow::StreamVec;

use super::{LabelCounts, Region, Wanted, home_of};
use crate::InstructionSet;

/// A tile of labels with a halo of at least one pixel, and rasters over its core. Each raster has its own mask.
pub type LabelledTile = (Partition<u32>, Vec<ImageTile>);

/// How a worker knows that it has all of a region.
#[derive(Clone, Debug)]
pub enum Completion {
    /// Each label is one 4-connected region, so it is whole when no part leads into a tile that has not
    /// been heard from. Memory follows the image's width.
    Connected,
    /// Labels may be anything, and these shares count those of this process's workers.
    Counted(Arc<Vec<LabelCounts>>),
}

/// The settings of [`DescribeRegions`].
#[derive(Clone, Debug)]
pub struct Description {
    /// The tiles.
    pub grid: Grid,
    /// What to find beside the bands' statistics.
    pub wanted: Wanted,
    /// When a region is whole.
    pub completion: Completion,
    /// The results are the same with any.
    pub simd: InstructionSet,
}

/// The regions that one tile has completed on one worker. Each tile gives one on every worker, even if
/// it is empty, so that flow control can count them.
#[derive(Clone, Debug)]
pub struct Described {
    /// That tile.
    pub tile: Rect,
    /// Each region, with the tiles that it lies in.
    pub regions: Vec<(Region, Vec<TileId>)>,
}

/// Statistics, shapes, neighbours and outlines of segments, whole across tiles.
pub trait DescribeRegions<'scope, T: ImageTime> {
    /// Each region once, as soon as it is whole. Until then its parts are held on its label's worker.
    ///
    /// ```
    /// use ndarray::array;
    /// use swathflow_slic::regions::{Completion, DescribeRegions, Description};
    /// use swathflow_tiles::timely::dataflow::operators::{ToStream, vec::Map};
    /// use swathflow_tiles::{ExchangeHalo, Grid, Shape, Tile, run_locally};
    ///
    /// let (labels, image) = (Tile::whole(array![[[1, 1, 1, 2]]]), Tile::whole(array![[[1u8, 2, 6, 9]]]));
    /// let grid = Grid::new(Shape::new(1, 4), Shape::new(1, 2));
    /// let settings = Description { grid, wanted: Default::default(), completion: Completion::Connected, simd: Default::default() };
    /// let mut means = run_locally(2, move |scope, status| {
    ///     let image = image.clone();
    ///     (settings.grid.split(&labels, scope.index(), scope.peers()).to_stream(scope))
    ///         .exchange_halo(&settings.grid, Shape::square(1), status)
    ///         .map(move |tile| (tile.clone(), vec![image.crop(tile.core).unwrap().into()]))
    ///         .describe_regions(&settings, status)
    ///         .flat_map(|described| described.regions)
    ///         .map(|(region, _)| (region.label, region.bands[0].mean()))
    /// })?;
    /// means.sort_by_key(|(label, _)| *label);
    /// assert_eq!(means, [(1, Some(3.0)), (2, Some(9.0))]);
    /// # Ok::<(), swathflow_tiles::Error>(())
    /// ```
    fn describe_regions(
        self,
        settings: &Description,
        status: &Status,
    ) -> StreamVec<'scope, T, Described>;
}

/// The part of a region in one tile.
#[derive(Serialize, Deserialize)]
struct Part {
    region: Region,
    /// The tiles that it goes on into.
    leads_to: Vec<TileId>,
}

impl<'scope, T: ImageTime> DescribeRegions<'scope, T> for StreamVec<'scope, T, LabelledTile> {
    fn describe_regions(
        self,
        settings: &Description,
        status: &Status,
    ) -> StreamVec<'scope, T, Described> {
        let (peers, tallied, settings) = (self.scope().peers(), settings.clone(), settings.clone());
        let (nothing, parts) = self
            .work("RegionAccumulator", status, move |tile| Ok((tile.0.id, parts(&tallied, &tile)?)))
            .fork(move |(id, parts)| {
                let mut by_worker: Vec<_> =
                    (0..peers).map(|worker| (worker, (id, Vec::new()))).collect();
                parts
                    .into_iter()
                    .for_each(|part| by_worker[home_of(part.region.label, peers)].1.1.push(part));
                (None, by_worker)
            });
        gather("JoinParts", nothing, parts, status, move || Joining {
            settings: settings.clone(),
            open: FxHashMap::default(),
        })
    }
}

fn parts(settings: &Description, (partition, rasters): &LabelledTile) -> Result<Vec<Part>> {
    let (core, window, labels) = (partition.core, partition.window, partition.assemble());
    let rim = core.grow(Shape::square(1)).clip(settings.grid.size());
    if window.intersect(&rim) != Some(rim) || rasters.iter().any(|raster| raster.rect() != core) {
        bail!("the labels of {core} need a halo of at least one pixel, and their rasters none");
    }
    let labels = labels.plane_view(0);
    let mut tally = RegionAccumulator::new(settings.simd, core, window, labels, settings.wanted);
    for (raster, band) in
        rasters.iter().flat_map(|raster| (0..raster.bands()).map(move |band| (raster, band)))
    {
        match &raster.samples {
            Samples::U8(tile) => tally.add_integers(tile.plane_view(band), raster.mask_view()),
            Samples::U16(tile) => tally.add_integers(tile.plane_view(band), raster.mask_view()),
            Samples::I16(tile) => tally.add_integers(tile.plane_view(band), raster.mask_view()),
            Samples::F32(tile) => tally.add_floats(tile.plane_view(band), raster.mask_view()),
            Samples::F64(tile) => tally.add_floats(tile.plane_view(band), raster.mask_view()),
        }
    }

    let label_at = |(row, col): (usize, usize)| labels[[row - window.top, col - window.left]];
    let mut crossings = FxHashMap::<u32, Vec<TileId>>::default();
    for other in settings.grid.neighbours(partition.id) {
        let beyond = settings.grid.rect(other).intersect(&rim).expect("it is a neighbour");
        for (row, col) in beyond
            .positions()
            .filter(|(row, col)| core.rows().contains(row) || core.cols().contains(col))
        {
            let label = label_at((
                row.clamp(core.top, core.bottom - 1),
                col.clamp(core.left, core.right - 1),
            ));
            if label == label_at((row, col)) {
                let tiles = crossings.entry(label).or_default();
                tiles.extend((tiles.last() != Some(&other)).then_some(other));
            }
        }
    }
    Ok(tally
        .regions
        .into_iter()
        .map(|region| Part {
            leads_to: crossings.remove(&region.label).unwrap_or_default(),
            region,
        })
        .collect())
}

struct Open {
    region: Region,
    tiles: Vec<TileId>,
    awaited: BTreeSet<TileId>,
}

struct Joining {
    settings: Description,
    open: FxHashMap<u32, Open>,
}

impl Gathering for Joining {
    type Local = Infallible;
    type Message = (TileId, Vec<Part>);
    type Output = Described;

    fn keep(&mut self, local: Infallible, _: &mut Vec<Described>) -> Result<()> {
        match local {}
    }

    fn receive(&mut self, (id, parts): Self::Message, ready: &mut Vec<Described>) -> Result<()> {
        let mut regions = Vec::new();
        for Part { region, leads_to } in parts {
            let label = region.label;
            let mut open = match self.open.remove(&label) {
                Some(mut open) => {
                    open.region.merge(region);
                    open
                }
                None => Open { region, tiles: Vec::new(), awaited: BTreeSet::new() },
            };
            open.awaited.remove(&id);
            open.awaited.extend(leads_to.into_iter().filter(|other| !open.tiles.contains(other)));
            open.tiles.push(id);
            let whole = match &self.settings.completion {
                Completion::Connected => open.awaited.is_empty(),
                Completion::Counted(shares) => {
                    shares.iter().find_map(|census| census.pixels(label))
                        == Some(open.region.pixels)
                }
            };
            if whole {
                regions.push((open.region, open.tiles));
            } else {
                self.open.insert(label, open);
            }
        }
        ready.push(Described { tile: self.settings.grid.rect(id), regions });
        Ok(())
    }

    fn waiting(&self) -> Option<String> {
        self.open.keys().min().map(|label| format!("label {label}"))
    }
}

use ndarray::{ArrayView2, Axis, s};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use swathflow_kernels::regions::RegionAccumulator;
use swathflow_tiles::prelude::*;
use swathflow_tiles::{Placed, Samples, TileId};

use super::joining::{Completion, Part, join_parts};
use super::{Region, RegionProperties};
use crate::InstructionSet;

/// A tile of labels with a halo of at least one pixel, and rasters over its core. Each raster has its own mask.
///
/// Labels that overlap may lie in several planes. For texture, the rasters have a further row and column.
pub type LabelledTile = (Partition<u32>, Vec<ImageTile>);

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
    /// The most values that a worker may hold for the percentiles of regions that are not yet whole.
    pub max_values: usize,
}

impl RegionSettings {
    /// Creates the settings for only the bands' statistics, of connected labels in the tiles of `grid`.
    pub fn new(grid: &Grid) -> Self {
        let (properties, simd) = Default::default();
        Self {
            grid: grid.clone(),
            properties,
            completion: Completion::Connected,
            simd,
            max_values: usize::MAX,
        }
    }

    /// Returns the pixels of labels that a tile needs on each side.
    pub fn halo(&self) -> Shape {
        Shape::square(self.properties.halo())
    }

    /// Returns the pixels that the rasters of the tile `core` must cover.
    pub fn raster_rect(&self, core: Rect) -> Rect {
        let more = usize::from(self.properties.texture);
        Rect { bottom: core.bottom + more, right: core.right + more, ..core }.clip(self.grid.size())
    }
}

/// Some regions that are whole.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RegionBatch {
    /// The tile that they lie within, or `None` for regions that were joined from parts. Each tile gives one
    /// batch, even if it is empty, so that flow control can count them.
    pub tile: Option<Rect>,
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
}

type Batches<'scope, T> = StreamVec<'scope, T, RegionBatch>;

/// The operator that measures the statistics, shapes, neighbours and outlines of segments across tiles.
pub trait DescribeRegions<'scope, T: ImageTime> {
    /// Gives each region once, as soon as it is whole. A region within one tile stays on that tile's worker.
    /// The parts of others are held on one worker, and leave their band only if the region does.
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

impl<'scope, T: ImageTime> DescribeRegions<'scope, T> for StreamVec<'scope, T, LabelledTile> {
    fn describe_regions(self, settings: &RegionSettings, status: &Status) -> Batches<'scope, T> {
        let measuring = settings.clone();
        let measured = self.work("RegionAccumulator", status, move |tile| {
            let all = parts(&measuring, &tile)?.into_iter();
            let (whole, open): (_, Vec<_>) =
                all.partition(|part| measuring.completion.is_whole(part));
            Ok((batch(Some(tile.0.core), whole), open))
        });
        let (within_tiles, open) = measured.fork(|(batch, open)| (Some(batch), Some(open)));
        let joined = join_parts(open, settings, status);
        within_tiles.concat(joined.map(|whole| batch(None, whole)))
    }
}

fn batch(tile: Option<Rect>, whole: Vec<Part>) -> RegionBatch {
    let finished = |mut part: Part| {
        part.region.finish();
        (part.region, part.tiles)
    };
    RegionBatch { tile, regions: whole.into_iter().map(finished).collect() }
}

fn parts(settings: &RegionSettings, (partition, rasters): &LabelledTile) -> Result<Vec<Part>> {
    let Partition { core, window, .. } = *partition;
    if !settings.grid.ids().contains(&partition.id) || settings.grid.rect(partition.id) != core {
        bail!("the labels of {core} are no tile of the settings' grid");
    }
    let size = settings.grid.size();
    let (halo, read) = (settings.halo(), settings.raster_rect(core));
    let needed = core.grow(halo).clip(size);
    if window.intersect(&needed) != Some(needed) || rasters.iter().any(|it| it.rect() != read) {
        bail!(
            "the labels of {core} need a halo of {halo} pixels, and their rasters must cover {read}"
        );
    }
    let (labels, mut parts) = (partition.assemble(), Vec::new());
    for plane in (0..labels.planes()).map(|plane| labels.plane_view(plane)) {
        let regions = measure(settings, partition, plane, rasters);
        parts.extend(with_crossings(settings, partition, plane, regions));
    }
    Ok(parts)
}

/// Measures the regions in one plane of the labels of `partition`.
fn measure(
    settings: &RegionSettings,
    &Partition { core, window, .. }: &Partition<u32>,
    labels: ArrayView2<u32>,
    rasters: &[ImageTile],
) -> Vec<Region> {
    let properties = settings.properties;
    let mut accumulator = RegionAccumulator::new(settings.simd, core, window, labels, properties);
    if accumulator.regions.is_empty() {
        return Vec::new();
    }
    let (bands, classes) = rasters.split_at(rasters.len().saturating_sub(properties.classes));
    for raster in bands {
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
        let values = (properties.percentiles || properties.texture).then(|| raster.to_f64());
        for band in values.iter().flat_map(|values| values.outer_iter()) {
            if properties.percentiles {
                accumulator.add_distribution(band);
            }
            if properties.texture {
                let corner = core.relative_to(&window);
                accumulator.add_texture(band, labels.slice(s![corner.top.., corner.left..]));
            }
        }
    }
    for raster in classes {
        accumulator.add_distribution(raster.to_f64().index_axis(Axis(0), 0));
    }
    accumulator.regions
}

/// Makes parts of the `regions` in one plane of `labels`, with the tiles that each goes on into.
fn with_crossings(
    settings: &RegionSettings,
    partition: &Partition<u32>,
    labels: ArrayView2<u32>,
    regions: Vec<Region>,
) -> Vec<Part> {
    let Partition { core, window, .. } = *partition;
    let rim = core.grow(Shape::square(1)).clip(settings.grid.size());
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
    let part = |region: Region| Part {
        leads_to: leads_to(region.label),
        tiles: vec![partition.id],
        region,
    };
    regions.into_iter().map(part).collect()
}

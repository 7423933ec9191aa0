use std::cell::Cell;
use std::ops::Not;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use swathflow_tiles::Workload;
use swathflow_tiles::prelude::*;
use timely::dataflow::operators::Exchange;

use super::image::{ImageKind, ImageSource, LABELS};
use super::regions::{RegionPass, RegionRequest};
use super::surveying::{Surveying, first_of_members};
use crate::regions::{Criterion, Cut, Hierarchy, MergeRegions, MergeSettings, Objects};
use crate::{Colours, InstructionSet, Survey};

/// The most levels of objects.
const MAX_LEVELS: usize = 32;

/// The width of segment that the reading is planned for, and the step of the survey.
const USUAL_STEP: usize = 16;

/// The parameters of [`Merging`]. With the feature `clap`, they are also options of a command line.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct MergeParameters {
    /// A level for each scale. An area of N pixels joins a much larger one that differs by D at about D times the root of N
    #[cfg_attr(feature = "clap", arg(long, value_name = "S,...", value_delimiter = ','))]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scale: Vec<f64>,
    /// A level for each number of objects
    #[cfg_attr(feature = "clap", arg(long, value_name = "N,...", value_delimiter = ','))]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub count: Vec<u64>,
    /// The weight on shape, from 0 to 1; higher gives more compact objects
    #[cfg_attr(feature = "clap", arg(long, value_name = "W", default_value_t = 0.0))]
    pub shape: f64,
    /// Divide each band by its standard deviation, so that all weigh alike
    #[cfg_attr(feature = "clap", arg(long))]
    #[serde(skip_serializing_if = "Not::not")]
    pub standardize: bool,
    /// Compare the decibels of the values, as suits radar power
    #[cfg_attr(feature = "clap", arg(long))]
    #[serde(skip_serializing_if = "Not::not")]
    pub db: bool,
}

impl MergeParameters {
    /// Lists the cut of each level, in any order.
    ///
    /// # Errors
    ///
    /// Fails with a usage error if a parameter is out of range, or unless there are either scales or counts.
    pub fn cuts(&self) -> Result<Vec<Cut>> {
        let Self { scale, count, shape, .. } = self;
        let rules = [
            (scale.is_empty() != count.is_empty(), "give either `scale` or `count`"),
            (scale.len() + count.len() <= MAX_LEVELS, "there can be at most 32 levels"),
            (scale.iter().all(|it| it.is_finite() && *it >= 0.0), "each `scale` must be 0 or more"),
            (count.iter().all(|it| *it > 0), "each `count` must be 1 or more"),
            ((0.0..=1.0).contains(shape), "`shape` must be from 0 to 1"),
        ];
        if let Some((_, rule)) = rules.iter().find(|(holds, _)| !holds) {
            return Err(Error::usage(*rule));
        }
        let counts = count.iter().copied().map(Cut::Count);
        Ok(scale.iter().copied().map(Cut::Scale).chain(counts).collect())
    }
}

/// The program's `merge`, planned for one image and one memory budget: one pass finds the objects, and
/// another writes their labels.
///
/// ```
/// use std::sync::Arc;
/// use swathflow_slic::prelude::*;
/// use swathflow_slic::{MergeParameters, Merging};
///
/// let (labels, image) = (ndarray::array![[[1, 2, 3, 4]]], ndarray::array![[[1u8, 2, 7, 9]]]);
/// let objects = timely::execute_directly(|worker| {
///     let (labels, image) = (Source::from(Tile::whole(labels)), ImageSource::from(Tile::whole(image)));
///     let parameters = MergeParameters { count: vec![3, 2], ..Default::default() };
///     let plan = Merging::plan(image.clone(), &image.extent, &parameters, &worker.budget())?;
///     let (objects, sink) = (plan.find(worker, &labels)?, MemorySink::new(image.extent.size()));
///     plan.write(worker, labels, &objects, Arc::new(sink.clone()))?;
///     sink.image::<u32>(LABELS)
/// })?;
/// assert_eq!(objects.view(), ndarray::array![[[1, 1, 2, 3]], [[1, 1, 2, 2]]]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Merging {
    /// The reading of the labels and the image, with the memory that all passes take.
    pub pass: RegionPass,
    /// The conversions of the image's values.
    pub colours: Colours,
    image: ImageSource,
    pub(super) criterion: Criterion,
    is_standardized: bool,
    cuts: Vec<Cut>,
    /// The bytes for graphs and merges that no process may pass, if the number of segments is unknown.
    room: Option<usize>,
}

impl Merging {
    /// Chooses the fastest split that fits `budget`, for `labels` that lie over `image`. Up to two thirds of the
    /// budget are for the regions.
    ///
    /// # Errors
    ///
    /// Fails if the parameters are [invalid](MergeParameters::cuts), or if no split fits.
    pub fn plan(
        image: ImageSource,
        labels: &Extent,
        parameters: &MergeParameters,
        budget: &Budget,
    ) -> Result<Self> {
        let (cuts, size) = (parameters.cuts()?, labels.size());
        let db = parameters.db && image.kind != ImageKind::RadarDecibels;
        let colours = Colours { db, ..Colours::default() };
        let most = 3 * bytes_for(size, image.bands, 1, cuts.len(), budget.workers);
        let spare = budget.left_by(&Footprint::default());
        let plan_with = |room: usize| {
            let pass = plan_pass(&image, &colours, labels, (USUAL_STEP, room, cuts.len()), budget);
            pass.map(|pass| (pass, room))
        };
        let (pass, room) =
            plan_with(most.min(spare / 3 * 2)).or_else(|_| plan_with(most.min(spare / 3)))?;
        let criterion = Criterion::Ward { shape: parameters.shape, weights: Vec::new() };
        let is_standardized = parameters.standardize;
        Ok(Self { pass, colours, image, criterion, is_standardized, cuts, room: Some(room) })
    }

    /// Plans the merging of the segments under `min_size`, among those that SLIC makes at `step`.
    pub(super) fn below(
        min_size: u64,
        (image, colours, step): (&ImageSource, Colours, usize),
        labels: &Extent,
        budget: &Budget,
    ) -> Result<Self> {
        let room = bytes_for(labels.size(), image.bands, step, 1, budget.workers) / 8 * 9;
        // The levels are read as floats.
        let image = ImageSource {
            bytes_per_pixel: image.bytes_per_pixel + 6 * image.bands,
            ..image.clone()
        };
        let pass = plan_pass(&image, &colours, labels, (step, room, 1), budget)?;
        let (criterion, cuts) = (Criterion::MinSize(min_size), vec![Cut::Count(0)]);
        Ok(Self { pass, colours, image, criterion, is_standardized: false, cuts, room: None })
    }

    /// Merges the segments of `labels`, and returns their objects to every member.
    ///
    /// # Errors
    ///
    /// Fails if a source does, or if the segments are too many for the budget.
    pub fn find(
        &self,
        executor: &mut impl Executor,
        labels: &Source<Tile<u32>>,
    ) -> Result<Arc<Objects>> {
        let pixels = self.colours.source(&self.image, InstructionSet::default());
        let mut criterion = self.criterion.clone();
        if let (Criterion::Ward { weights, .. }, true) = (&mut criterion, self.is_standardized) {
            let tiles = Grid::of_crop(self.image.extent.crop, self.pass.settings.grid.tile());
            let workload = Workload { by_rows: self.image.extent.striped, ..Workload::all(&tiles) };
            let (bands, cache) = (self.image.bands, self.pass.footprint.cache);
            let survey =
                Surveying { pixels: pixels.clone(), workload, step: USUAL_STEP, bands, cache };
            *weights = survey.run(executor, Survey::standardizing_weights)?.0;
        }
        let (walls, has_walls) = (self.image.walls(), self.image.zones.is_some());
        let rasters = Source::new(move || {
            let (mut pixels, mut walls) = (pixels.reader(), walls.as_ref().map(Source::reader));
            Ok(move |rect| {
                let walls = walls.as_mut().map(|read| read(rect)).transpose()?;
                Ok([pixels(rect)?].into_iter().chain(walls.map(ImageTile::from)).collect())
            })
        });
        self.find_over(executor, (labels.clone(), rasters), (criterion, has_walls))
    }

    /// Merges the regions of the labels over the rasters of `sources`, the last of which may be walls.
    pub(super) fn find_over(
        &self,
        executor: &mut impl Executor,
        sources: (Source<Tile<u32>>, Source<Vec<ImageTile>>),
        (criterion, has_walls): (Criterion, bool),
    ) -> Result<Arc<Objects>> {
        let room = self.room.unwrap_or(usize::MAX);
        // The logs take half of what their hierarchy will, and leave the rest to the graphs.
        let max_segments = room / Hierarchy::bytes_per_segment(self.cuts.len());
        let max_bytes = room / 2 / executor.budget().workers;
        let mut settings = MergeSettings::new(&self.pass.settings.grid, criterion);
        (settings.has_walls, settings.max_bytes) = (has_walls, max_bytes);
        loop {
            let own = settings.clone();
            let output =
                self.pass.run_on_tiles(executor, sources.clone(), move |tiles, _, status| {
                    let (measured, logs) = tiles.merge_regions(&own, status);
                    let segments = Cell::new(0);
                    let logs = logs.exchange(|_| 0).work("Collect", status, move |log| {
                        segments.set(segments.get() + log.segments());
                        if segments.get() > max_segments {
                            bail!(
                                "over {max_segments} segments are too many for the memory budget"
                            );
                        }
                        Ok(log)
                    });
                    (measured, logs)
                })?;
            let logs = Some(output.records).filter(|logs| !logs.is_empty());
            let cut = logs.map(|logs| Hierarchy::new(logs).map(|all| all.cut(&self.cuts)));
            match first_of_members(executor, cut)?.ok_or(Error::failed("no tile was read"))? {
                Ok(objects) => return Ok(Arc::new(objects)),
                Err(scattered) if settings.scattered.is_empty() => {
                    settings.scattered = scattered.into()
                }
                Err(_) => bail!("the labels changed while they were read"),
            }
        }
    }

    /// Writes the layer [`LABELS`] to `sink`, with a band for each level of the `objects` of `labels`.
    ///
    /// # Errors
    ///
    /// Fails if the source or the sink does.
    pub fn write(
        &self,
        executor: &mut impl Executor,
        labels: Source<Tile<u32>>,
        objects: &Arc<Objects>,
        sink: Arc<dyn Sink>,
    ) -> Result<()> {
        let objects = Arc::clone(objects);
        self.pass.map_labels(executor, "relabelling", labels, sink, move |tile| {
            Ok(Layers::of(LABELS, Tile::new(tile.rect(), objects.relabel(tile.plane_view(0)))))
        })
    }
}

/// Estimates the bytes of the graphs and the merges of segments `step` pixels wide.
fn bytes_for(size: Shape, bands: usize, step: usize, levels: usize, workers: usize) -> usize {
    let segments = size.area().div_ceil(step * step);
    segments * Hierarchy::bytes_per_segment(levels)
        + MergeSettings::bytes(size, bands, step, workers)
}

fn plan_pass(
    image: &ImageSource,
    colours: &Colours,
    labels: &Extent,
    (step, reserved, levels): (usize, usize, usize),
    budget: &Budget,
) -> Result<RegionPass> {
    let bytes_per_pixel = colours.bytes_per_pixel(image).max(image.bytes_per_pixel);
    // Each level's labels are in flight as they are written, and again in their blocks.
    let image = ImageSource { bytes_per_pixel: bytes_per_pixel.max(8 * levels), ..image.clone() };
    let request = RegionRequest { stage: "merging", step, reserved, ..RegionRequest::default() };
    RegionPass::plan(&image, labels, &request, budget)
}

use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use swathflow_kernels::slic::split_levels;
use swathflow_tiles::prelude::*;
use swathflow_tiles::{Placed, Workload};
use timely::dataflow::operators::Exchange;

use super::decoded::DecodedWindows;
use super::image::{BLOCK, ImageSource, LABELS};
use super::merging::Merging;
use super::split::{Spare, Split};
use super::surveying::{Surveying, first_of_members};
use crate::settings::strip_rows;
use crate::{
    Colours, EnforceConnectivity, InstructionSet, Metric, Parameters, SegmentCounts, Slic,
    SlicSeamless, Strategy, largest_extent,
};

const TILE_BOUND_EDGE: usize = 500;
const MAX_SEAMLESS_EDGE: usize = 1000;
/// The edge that is tried before a budget is refused.
const LEAN_SEAMLESS_EDGE: usize = 250;

/// The pixels that keep one worker busy while ten rounds of messages pass between processes, and the least and
/// most rows of strips for that.
const SPARE_PIXELS: usize = 4 << 20;
const SPARE_STRIPS: (usize, usize) = (4, 32);

/// Borders cut slivers off segments. Those under one part in this many of a cell are merged by default.
const SLIVER_SHARE: u64 = 8;

/// Saving checkpoints takes at most one part in this many of a worker's time.
const SAVING_SHARE: u32 = 50;

/// The state from which labelling starts, or continues without the rows above.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The metric that the survey found.
    pub metric: Metric,
    /// The [`SegmentCounts`] so far.
    counts: Vec<u64>,
    /// Each process's speed in this run's survey, or nothing if an earlier run made that.
    #[serde(skip)]
    speeds: Vec<f64>,
}

/// The summary of labels that have been written.
#[derive(Clone, Debug)]
pub struct Segmented {
    /// The metric that the labels were made with.
    pub metric: Metric,
    /// The number of segments, which is also the highest label.
    pub count: u64,
    /// The most rows that a segment can span.
    pub largest_extent: usize,
    /// Each process's relative speed, for [`RegionPass::share`](super::RegionPass::share).
    pub speeds: Vec<f64>,
}

/// The program's `segment`, planned for one image and one memory budget: survey the image, label it, and
/// merge the segments that are too small. Each is a pass over the image, run by any [`Executor`].
///
/// ```
/// use std::sync::Arc;
/// use swathflow_slic::prelude::*;
///
/// let pixels = ndarray::Array3::from_shape_fn((3, 100, 150), |(_, _, col)| 200 * u8::from(col < 70));
/// let labels = timely::execute_directly(|worker| {
///     let parameters = Parameters { min_size: Some(200), ..Parameters::default() };
///     let plan = Segmentation::plan(Tile::whole(pixels).into(), &parameters, None, &worker.budget())?;
///     let sink = MemorySink::new(plan.tiles().size());
///     plan.run(worker, Arc::new(sink.clone()))?;
///     sink.image::<u32>(LABELS).map(Tile::into_plane)
/// })?;
/// assert!((0..100).all(|row| labels[[row, 69]] != labels[[row, 70]]));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Segmentation {
    /// The kernels' instruction set, at first the fastest. The labels are the same with any.
    pub simd: InstructionSet,
    image: ImageSource,
    split: Split,
    footprint: Footprint,
    colours: Colours,
    /// The merging of the segments that are too small.
    merging: Option<Merging>,
    decoded: DecodedWindows,
}

impl Segmentation {
    /// Chooses the [`Colours`], and the fastest split that fits `budget`.
    ///
    /// `tile` is the edge of a tile in pixels, which is rounded up to the step. `None` is 500 for the
    /// strategies whose labels depend on it, and suits the workers for the seamless one.
    ///
    /// # Errors
    ///
    /// Fails if the parameters are [invalid](Parameters::check), if the image is empty or cannot be read, if no split
    /// fits, or if the image has zones and the strategy is not seamless.
    pub fn plan(
        image: ImageSource,
        parameters: &Parameters,
        tile: Option<usize>,
        budget: &Budget,
    ) -> Result<Self> {
        parameters.check()?;
        let (size, bands) = (image.extent.size(), image.bands);
        if size.area() * bands == 0 {
            bail!("the image is empty");
        }
        if image.zones.is_some() && parameters.strategy != Strategy::Seamless {
            return Err(Error::usage("`borders` need the seamless `strategy`"));
        }
        let (step, colours) = (parameters.step as usize, Colours::choose(parameters, &image)?);
        let image = ImageSource { is_mixed: image.is_mixed || colours.smooth > 0.0, ..image };
        let four_for_each_worker = (size.area() / (4 * budget.peers())).isqrt();
        let edge = tile.unwrap_or(match parameters.strategy {
            Strategy::Seamless => four_for_each_worker.min(MAX_SEAMLESS_EDGE),
            _ => TILE_BOUND_EDGE,
        });
        let may_shrink = tile.is_none()
            && parameters.strategy == Strategy::Seamless
            && edge > LEAN_SEAMLESS_EDGE;
        let edges = [edge].into_iter().chain(may_shrink.then_some(LEAN_SEAMLESS_EDGE));
        let colour_bytes = colours.bytes_per_pixel(&image);
        let strips = SPARE_PIXELS * budget.peers() / (size.cols * strip_rows(step));
        let strips = (budget.processes > 1).then(|| strips.clamp(SPARE_STRIPS.0, SPARE_STRIPS.1));
        let strips = std::iter::successors(strips, |strips| (*strips > 1).then_some(strips / 2));
        let choices = strips.map(|strips| (1, Spare::Rows(strips * strip_rows(step))));
        let few = [(1, 2 * budget.peers()), (1, 0), (2, 0), (64, 0)];
        let choices = choices.chain(few.map(|(parts, spare)| (parts, Spare::Units(spare))));
        let choices = edges.flat_map(|edge| choices.clone().map(move |choice| (edge, choice)));
        let splits = choices.map(|(edge, choice)| {
            let tiles = Grid::new(size, Shape::square(edge.max(1).next_multiple_of(step)));
            let split = Split::new(&image, *parameters, &tiles, choice);
            let footprint = split.footprint(&image, colour_bytes, budget.workers);
            (split, footprint)
        });
        let work = format!("{} columns of {bands} band(s) at step {step}", size.cols);
        let (split, mut footprint) = budget.first_that_fits(splits, &work)?;
        let own_pixels = size.area() / budget.processes;
        let room = budget.left_by(&footprint).min(budget.memory / 4) / colour_bytes;
        // A process may survey more than its equal share.
        let kept = if own_pixels <= room { room.min(size.area()).min(2 * own_pixels) } else { 0 };
        footprint.fixed += kept * colour_bytes;
        image.widen_cache(&mut footprint, budget);
        let slivers = image.zones.as_ref().map(|_| (step * step) as u64 / SLIVER_SHARE);
        let parameters = Parameters { min_size: parameters.min_size.or(slivers), ..*parameters };
        let merging = parameters.merge_below().map(|min_size| {
            Merging::below(min_size, (&image, colours, step), &Extent::stored(size, BLOCK), budget)
        });
        let merging = merging.transpose()?;
        let decoded = DecodedWindows::with_room_for(kept * colour_bytes);
        let simd = InstructionSet::default();
        Ok(Self { simd, image, split, footprint, colours, merging, decoded })
    }

    /// Keeps none of the windows that the survey has read, as suits an image that is in memory already.
    pub fn reading_twice(self) -> Self {
        Self { decoded: DecodedWindows::with_room_for(0), ..self }
    }

    /// Returns the conversions that the image's values go through.
    pub fn colours(&self) -> Colours {
        self.colours
    }

    /// Returns the tiles that the image is labelled in.
    pub fn tiles(&self) -> &Grid {
        &self.split.tiles
    }

    /// Tells whether [`merge`](Self::merge) must follow [`label`](Self::label).
    pub fn merges(&self) -> bool {
        self.merging.is_some()
    }

    /// Estimates the most bytes that a process of `budget` needs in any pass.
    pub fn memory(&self, budget: &Budget) -> usize {
        let merging = self.merging.as_ref().map_or(0, |it| budget.needed(&it.pass.footprint));
        budget.needed(&self.footprint).max(merging)
    }

    /// Runs all the passes, and writes the layer [`LABELS`] to `sink`.
    ///
    /// With a minimum size, every process keeps the unmerged labels in memory, beyond the budget. To keep
    /// them elsewhere, or to continue a stopped run, call [`survey`](Self::survey), [`label`](Self::label)
    /// and [`merge`](Self::merge) in turn.
    ///
    /// # Errors
    ///
    /// Fails if the source or the sink does, or if CIELAB is asked of other than three bands.
    pub fn run(&self, executor: &mut impl Executor, sink: Arc<dyn Sink>) -> Result<Segmented> {
        let start = self.survey(executor, None)?;
        let unmerged = MemorySink::new(self.tiles().size());
        let first_sink = if self.merges() { Arc::new(unmerged.clone()) } else { Arc::clone(&sink) };
        let segmented = self.label(executor, start, first_sink, |_| Ok(()))?;
        self.merge(executor, segmented, unmerged.source(LABELS), sink)
    }

    /// Samples the image to estimate its metric, unless a member of the cluster has the `earlier`
    /// checkpoint of a stopped run with the same image and parameters.
    ///
    /// Windows go to whoever is free, which shows how wide a band each process should label.
    ///
    /// # Errors
    ///
    /// Fails if the source does, or if CIELAB is asked of other than three bands.
    pub fn survey(
        &self,
        executor: &mut impl Executor,
        earlier: Option<Checkpoint>,
    ) -> Result<Checkpoint> {
        if let Some(earlier) = first_of_members(executor, earlier)? {
            return Ok(earlier);
        }
        let (parameters, decoded) = (self.split.parameters, self.decoded.clone());
        let keep = move |tile| {
            decoded.keep(&tile);
            tile
        };
        let survey = Surveying {
            pixels: self.pixels().map(keep),
            workload: self.survey_workload(executor.budget().processes),
            step: parameters.step as usize,
            bands: self.image.bands,
            cache: self.footprint.cache,
        };
        let (metric, speeds) = survey.run(executor, |all| self.colours.metric(&parameters, all))?;
        Ok(Checkpoint { metric, counts: Vec::new(), speeds })
    }

    /// Lists the windows band by band, so that processes of equal speed decode those that they will label.
    fn survey_workload(&self, processes: usize) -> Workload {
        let windows = self.split.in_bands(&self.image.extent, &vec![1.0; processes]).windows;
        let mut workload =
            Workload { by_rows: self.image.extent.striped, ..Workload::all(&windows) };
        if let Some(edges) = windows.bands() {
            let band = |pair: &[usize]| Rect { left: pair[0], right: pair[1], ..windows.extent() };
            workload.wanted = edges.windows(2).map(band).collect();
        }
        workload
    }

    /// Labels the image, and writes the layer [`LABELS`] for the rows that `sink` still wants.
    ///
    /// `save` gets a checkpoint at the start on every member, and then now and then on worker 0, as the sink
    /// begins rows of blocks. A later run may [`survey`](Self::survey) with any of them; a recent one saves
    /// the most work.
    ///
    /// # Errors
    ///
    /// Fails if the source, the sink or `save` does, or if the labels would not fit 32 bits.
    pub fn label(
        &self,
        executor: &mut impl Executor,
        start: Checkpoint,
        sink: Arc<dyn Sink>,
        save: impl Fn(&Checkpoint) -> Result<()> + Clone + Send + Sync + 'static,
    ) -> Result<Segmented> {
        save(&start)?;
        let Checkpoint { metric, counts, mut speeds } = start;
        let processes = executor.budget().processes;
        if speeds.len() != processes {
            speeds = vec![1.0; processes];
        }
        let split = self.split.in_bands(&self.image.extent, &speeds);
        let counts = SegmentCounts::from(counts);
        let slic = Slic { counts: Some(counts.clone()), ..self.slic(&metric) };
        let save = {
            let (metric, counts) = (metric.clone(), counts.clone());
            let mut due = Instant::now();
            move |_| {
                let started = Instant::now();
                if started >= due {
                    save(&Checkpoint {
                        metric: metric.clone(),
                        counts: counts.to_vec(),
                        speeds: Vec::new(),
                    })?;
                    due = started + SAVING_SHARE * started.elapsed();
                }
                Ok(())
            }
        };
        let blocks = sink.blocks_from_first_wanted().placed_like(&split.tiles);
        let first_wanted = blocks.extent().top;
        let first_row = counts.first_row(first_wanted, split.units.tile().rows, split.rounds());
        let split = split.starting_at(first_row);
        let clustered = split.clustered().map(|lookahead| lookahead.window());
        // A resumed run has labels above its first block, which are not stored.
        let labelled = (first_wanted > 0).then(|| split.labelled());
        let stored = split.stored(&blocks).window();
        let plan = self.clone();
        executor.dataflow_to_end("segmenting", self.footprint.cache, move |scope, status| {
            let Split { parameters, windows, tiles, units, .. } = &split;
            let flow = Flow::new(windows, status);
            let mut pixels = read_tiles(scope, windows, &flow, status, plan.pixels().reader());
            if plan.image.extent.striped && units.bands().is_some() {
                pixels = to_bands(pixels, units);
            }
            let labels = match &clustered {
                Some(window) => pixels
                    .cluster(tiles, &slic, status)
                    .report(&flow, window, 1)
                    .enforce_connectivity(tiles, &slic, status),
                None => parameters.strategy.apply(pixels, tiles, &slic, status),
            };
            let labels =
                labelled.iter().fold(labels, |labels, window| labels.report(&flow, window, 1));
            let rows_begun =
                (sink.write(labels.map(|tile| Layers::of(LABELS, tile)), &blocks, status))
                    .report(&flow, &stored, sink.layer_count())
                    .flat_map(|block| (block.rect.left == 0).then_some(()));
            discard::<_, ()>(rows_begun.exchange(|_| 0).work("Note", status, save.clone()))
        })?;
        self.decoded.clear();
        let count = counts.to_vec().pop().unwrap_or_default();
        Ok(Segmented { largest_extent: largest_extent(metric.step()), metric, count, speeds })
    }

    /// Merges each segment under the minimum size into the neighbour nearest in colour, and writes the layer
    /// [`LABELS`] to `sink`. Without a minimum size it does nothing.
    ///
    /// `unmerged` reads what [`label`](Self::label) wrote. Every process holds a table of the segments.
    ///
    /// # Errors
    ///
    /// Fails if a source or the sink does.
    pub fn merge(
        &self,
        executor: &mut impl Executor,
        segmented: Segmented,
        unmerged: Source<Tile<u32>>,
        sink: Arc<dyn Sink>,
    ) -> Result<Segmented> {
        let Some(mut merging) = self.merging.clone() else { return Ok(segmented) };
        merging.pass.share(&segmented.speeds);
        let (pixels, slic) = (self.pixels(), self.slic(&segmented.metric));
        let levels = Source::new(move || {
            let (mut read, slic) = (pixels.reader(), slic.clone());
            Ok(move |rect| {
                let (values, walls) = split_levels(slic.quantise(&read(rect)?)?.view());
                let walls = slic.has_walls.then(|| Tile::from_plane(rect, walls).into());
                Ok([Tile::new(rect, values).into()].into_iter().chain(walls).collect())
            })
        });
        let rule = (merging.criterion.clone(), self.image.zones.is_some());
        let objects = merging.find_over(executor, (unmerged.clone(), levels), rule)?;
        merging.write(executor, unmerged, &objects, sink)?;
        Ok(Segmented {
            count: objects.counts()[0],
            largest_extent: objects.largest_extent,
            ..segmented
        })
    }

    fn slic(&self, metric: &Metric) -> Slic {
        let has_walls = self.image.zones.is_some();
        Slic { simd: self.simd, has_walls, ..self.split.parameters.slic(metric.clone()) }
    }

    /// Returns the source of the image in the space where colours are compared, with any walls in its masks. It
    /// uses up decoded windows.
    fn pixels(&self) -> Source<ImageTile> {
        let (colours, walls) = (self.colours.source(&self.image, self.simd), self.image.walls());
        let decoded = self.decoded.clone();
        Source::new(move || {
            let (mut read, decoded) = (colours.reader(), decoded.clone());
            let mut walls = walls.as_ref().map(Source::reader);
            Ok(move |rect| match (decoded.take(rect), &mut walls) {
                (Some(kept), _) => Ok(kept),
                (None, Some(walls)) => Ok(with_walls(read(rect)?, walls(rect)?)),
                (None, None) => read(rect),
            })
        })
    }
}

/// Puts `walls` into the mask of the pixels of `tile` that have data.
fn with_walls(tile: ImageTile, walls: Tile<u8>) -> ImageTile {
    let mut mask = walls.into_plane() | 1;
    if let Some(valid) = tile.mask_view() {
        mask.zip_mut_with(&valid, |mask, &valid| *mask *= u8::from(valid != 0));
    }
    ImageTile { mask: Some(Tile::from_plane(tile.rect(), mask)), ..tile }
}

/// Sends each part of full-width `strips` to a worker of the band of `units` that it lies in. Pixels are
/// smaller before they are quantised.
fn to_bands<'scope>(
    strips: StreamVec<'scope, u64, ImageTile>,
    units: &Grid,
) -> StreamVec<'scope, u64, ImageTile> {
    let (units, peers) = (units.clone(), strips.scope().peers());
    let parts = strips.flat_map(move |strip| {
        let part = |id| Some((units.owner(id, peers), strip.crop(units.rect(id))?));
        Vec::from_iter(units.overlapping(strip.rect()).filter_map(part))
    });
    parts.exchange(|(worker, _)| *worker as u64).map(|(_, part)| part)
}

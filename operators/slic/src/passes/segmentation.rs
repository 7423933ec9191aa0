use std::sync::Arc;
use std::time::Instant;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use swathflow_tiles::prelude::*;
use swathflow_tiles::{Dispatch, Placed, Workload, slack};
use timely::dataflow::operators::Exchange;

use super::decoded::DecodedWindows;
use super::image::{BLOCK, ImageSource, LABELS};
use super::regions::{RegionPass, RegionRequest};
use super::split::{Spare, Split};
use crate::regions::{Merges, RegionProperties, RegionSummary};
use crate::settings::strip_rows;
use crate::{
    EnforceConnectivity, InstructionSet, Metric, Parameters, SegmentCounts, Slic, SlicSeamless,
    Strategy, SurveyImage, largest_extent,
};

const TILE_BOUND_EDGE: usize = 500;
const MAX_SEAMLESS_EDGE: usize = 1000;

/// The pixels that keep one worker busy while ten rounds of messages pass between processes, and the least and
/// most rows of strips for that.
const SPARE_PIXELS: usize = 4 << 20;
const SPARE_STRIPS: (usize, usize) = (4, 32);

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
    /// Each process's relative speed, for [`RegionPass::share`].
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
    /// The minimum size, and the pass that measures the segments for it.
    merging: Option<(u64, RegionPass)>,
    decoded: DecodedWindows,
}

impl Segmentation {
    /// Chooses the fastest split that fits `budget`, and reads nothing.
    ///
    /// `tile` is the edge of a tile in pixels, which is rounded up to the step. `None` is 500 for the
    /// strategies whose labels depend on it, and suits the workers for the seamless one.
    ///
    /// # Errors
    ///
    /// Fails if the parameters are [invalid](Parameters::check), if the image is empty, or if no split fits.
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
        let step = parameters.step as usize;
        let four_for_each_worker = (size.area() / (4 * budget.peers())).isqrt();
        let edge = tile.unwrap_or(match parameters.strategy {
            Strategy::Seamless => four_for_each_worker.min(MAX_SEAMLESS_EDGE),
            _ => TILE_BOUND_EDGE,
        });
        let tiles = Grid::new(size, Shape::square(edge.max(1).next_multiple_of(step)));
        let colour_bytes =
            if parameters.lab { 3 * size_of::<f32>() + 1 } else { image.bytes_per_pixel };
        let strips = SPARE_PIXELS * budget.peers() / (size.cols * strip_rows(step));
        let strips = (budget.processes > 1).then(|| strips.clamp(SPARE_STRIPS.0, SPARE_STRIPS.1));
        let strips = std::iter::successors(strips, |strips| (*strips > 1).then_some(strips / 2));
        let choices = strips.map(|strips| (1, Spare::Rows(strips * strip_rows(step))));
        let few = [(1, 2 * budget.peers()), (1, 0), (2, 0), (64, 0)];
        let choices = choices.chain(few.map(|(parts, spare)| (parts, Spare::Units(spare))));
        let splits = choices.map(|choice| {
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
        let merging = parameters.merge_below().map(|min_size| {
            let request = merging_request(&image, step, min_size);
            RegionPass::plan(&image, &Extent::stored(size, BLOCK), &request, budget)
                .map(|pass| (min_size, pass))
        });
        let merging = merging.transpose()?;
        let decoded = DecodedWindows::with_room_for(kept);
        Ok(Self { simd: InstructionSet::default(), image, split, footprint, merging, decoded })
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
        let merging = self.merging.as_ref().map_or(0, |(_, pass)| budget.needed(&pass.footprint));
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
        let (plan, parameters) = (self.clone(), self.split.parameters);
        let workload = self.survey_workload(executor.budget().processes);
        let dispatcher = executor.dispatcher(&workload)?;
        let (cache, shared) = (self.footprint.cache, dispatcher.clone());
        let surveys = executor.dataflow_to_end("surveying", cache, move |scope, status| {
            let (windows, dispatch) = Dispatch::new(scope, &shared, 1, status);
            let decoded = plan.decoded.clone();
            (dispatch.release(windows.work("Read", status, plan.reader())))
                .inspect(move |tile| decoded.keep(tile))
                .survey_image(parameters.step as usize, plan.image.bands, status)
        })?;
        let speeds = executor.speeds(&dispatcher)?;
        let metric = surveys.records.first().map(|survey| parameters.metric(survey));
        let metric =
            first_of_members(executor, metric)?.ok_or(Error::failed("no tile was read"))?;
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
            let mut pixels = read_tiles(scope, windows, &flow, status, plan.reader());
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
    /// `unmerged` reads what [`label`](Self::label) wrote. Worker 0 holds a summary of every segment.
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
        let Some((min_size, mut pass)) = self.merging.clone() else { return Ok(segmented) };
        pass.settings.simd = self.simd;
        pass.share(&segmented.speeds);
        let (plan, slic) = (self.clone(), self.slic(&segmented.metric));
        let levels = Source::new(move || {
            let (mut read, slic) = (plan.reader(), slic.clone());
            Ok(move |rect| Ok(vec![slic.quantise(&read(rect)?)?.into()]))
        });
        let sources = (unmerged.clone(), levels);
        let (_, summaries) = pass.run(executor, sources, None, move |_, batches, _| {
            let (done, summaries) =
                batches.fork(move |batch| (batch.tile, batch.summaries(min_size)));
            (done, summaries.exchange(|_| 0))
        })?;
        let merges = (!summaries.is_empty()).then(|| Merges::find(summaries, min_size));
        let merges = Arc::new(first_of_members(executor, merges)?.unwrap_or_default());
        let count = segmented.count - merges.count() as u64;
        let merged = Segmented { count, largest_extent: merges.largest_extent, ..segmented };

        let blocks = sink.blocks_from_first_wanted().placed_like(&pass.windows);
        let windows = pass.windows.clone().from_row(blocks.extent().top);
        let slack = slack(&blocks, &windows, pass.spare().max(2 * executor.budget().peers()));
        let window = Window::new(&windows, &blocks, slack, |rect| rect);
        executor.dataflow_to_end("merging", pass.footprint.cache, move |scope, status| {
            let (flow, merges) = (Flow::new(&windows, status), Arc::clone(&merges));
            let tiles = read_tiles(scope, &windows, &flow, status, unmerged.reader());
            let layers = tiles.work("Relabel", status, move |tile| {
                let labels = merges.relabel(tile.plane_view(0));
                Ok(Layers::of(LABELS, Tile::from_plane(tile.rect(), labels)))
            });
            discard::<_, ()>(sink.write(layers, &blocks, status).report(
                &flow,
                &window,
                sink.layer_count(),
            ))
        })?;
        Ok(merged)
    }

    fn slic(&self, metric: &Metric) -> Slic {
        Slic { simd: self.simd, ..self.split.parameters.slic(metric.clone()) }
    }

    /// Returns a reader of the image in the space where colours are compared. It uses up decoded windows.
    fn reader(&self) -> impl FnMut(Rect) -> Result<ImageTile> + use<> {
        let (plan, mut read) = (self.clone(), self.image.tiles.reader());
        move |rect| {
            let kept = plan.decoded.take(rect);
            kept.map_or_else(|| plan.split.parameters.colours(read(rect)?, plan.image.white), Ok)
        }
    }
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

fn merging_request(image: &ImageSource, step: usize, min_size: u64) -> RegionRequest {
    let segments = image.extent.size().area().div_ceil(step * step) * 9 / 8;
    // A segment's summary and colour in lists that grow, its neighbours, and its way to the other processes.
    let neighbours = if min_size.saturating_mul(4) > (step * step) as u64 { 160 } else { 40 };
    let each = 2 * size_of::<RegionSummary>() + 4 * image.bands + neighbours;
    let reserved = segments * each;
    let properties = RegionProperties { neighbours: true, ..RegionProperties::default() };
    RegionRequest { stage: "measuring", properties, step, reserved, ..RegionRequest::default() }
}

/// Returns to every member the value of the first member that has one.
fn first_of_members<V: Serialize + DeserializeOwned>(
    executor: &mut impl Executor,
    value: Option<V>,
) -> Result<Option<V>> {
    Ok(executor.gather(value)?.into_iter().flatten().next())
}

//! From the scene to its labels: a survey, and then one of the strategies.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use swathflow_kernels::InstructionSet;
use swathflow_kernels::slic::CellPixels;
use swathflow_raster::source::{Scene, SceneReader, read_tiles};
use swathflow_slic::{
    Connect, Metric, SegmentCounts, Slic, SlicCheckerboard, SlicIndependent, SlicRecompute,
    SlicSeamless, Survey, SurveyImage, needs, strips, to_lab,
};
use swathflow_tiles::{Flow, FlowControl, Grid, ImageTile, Rect, Result, Shape, Work};
use timely::dataflow::operators::Exchange;
use timely::dataflow::operators::vec::Filter;

use super::{BLOCK, SegmentJob, Strategy};
use crate::budget::{Footprint, cache_for, first_that_fits, slack};
use crate::sink::discard;
use crate::{Options, Resources, Run};
use swathflow_tiles::Lookahead;

const READ_WINDOW: Shape = Shape::new(256, 1024);
const TILE_BOUND_TILE: usize = 500;
const SEAMLESS_TILE: usize = 1000;

/// What a pixel takes once it has a centre and until it has a label, in a scene with much texture.
const RUN_BYTES: f64 = 4.0;

/// The scene in the space where colours are compared.
#[derive(Clone)]
struct Source {
    scene: Arc<Scene>,
    lab: bool,
}

impl Source {
    fn reader(&self) -> impl FnMut(Rect) -> Result<ImageTile> + use<> {
        let (mut reader, white) =
            (SceneReader::new(&self.scene), self.lab.then(|| self.scene.white()));
        move |rect| {
            reader
                .read(rect)
                .and_then(|tile| white.map_or(Ok(tile.clone()), |white| to_lab(&tile, white)))
        }
    }

    fn bytes_per_pixel(&self) -> usize {
        if self.lab { 3 * size_of::<f32>() + 1 } else { self.scene.bytes_per_pixel() }
    }
}

/// The levels that the segments were made from, for passes that compare their colours.
pub(super) struct Colours(Source, Slic);

impl Colours {
    pub fn reader(&self) -> impl FnMut(Rect) -> Result<Vec<ImageTile>> + use<> {
        let (mut read, slic) = (self.0.reader(), self.1.clone());
        move |rect| Ok(vec![slic.quantise(&read(rect)?)?.into()])
    }
}

/// The windows that are read, and what they are read for.
#[derive(Clone)]
struct Split {
    windows: Grid,
    /// The tiles or strips in which the labels come.
    units: Grid,
    /// How many more of those are in work than must be.
    spare: usize,
}

impl Split {
    /// For the rows that `tiles` cover.
    fn new(job: &SegmentJob, windows: &Grid, tiles: &Grid, spare: usize) -> Self {
        let is_seamless = job.strategy == Strategy::Seamless;
        let units = if is_seamless { strips(tiles, job.step as usize) } else { tiles.clone() };
        Self { windows: windows.clone().from_row(tiles.extent().top), units, spare }
    }

    /// Returns the pixels that the labels of `rect` depend on.
    fn needs(&self, job: &SegmentJob, rect: Rect) -> Rect {
        let units = &self.units;
        match job.strategy {
            Strategy::Seamless => {
                needs::cluster(units, job.iterations as usize, needs::connect(units, rect))
            }
            _ => needs::tile_bound(units, job.rounds(), rect),
        }
    }

    /// Returns how far reading may run ahead of the strips that have chosen their centres, for `seamless`.
    fn clustered(&self, job: &SegmentJob) -> Option<Lookahead<'_, impl Fn(Rect) -> Rect>> {
        let iterations = job.iterations as usize;
        let needs = move |rect| needs::cluster(&self.units, iterations, rect);
        (job.strategy == Strategy::Seamless)
            .then(|| Lookahead::new(&self.windows, &self.units, self.spare, needs))
    }

    /// Returns how far it may run ahead of the labels.
    fn labelled(&self, job: &SegmentJob) -> Lookahead<'_, impl Fn(Rect) -> Rect> {
        Lookahead::new(&self.windows, &self.units, self.spare, move |rect| self.needs(job, rect))
    }

    /// Returns how far it may run ahead of the `blocks` that are stored.
    fn stored<'a>(
        &'a self,
        job: &SegmentJob,
        blocks: &'a Grid,
    ) -> Lookahead<'a, impl Fn(Rect) -> Rect> {
        let slack = slack(blocks, &self.units, self.spare);
        Lookahead::new(&self.windows, blocks, slack, move |rect| self.needs(job, rect))
    }
}

impl SegmentJob {
    /// How many times tiles hear from their neighbours before they are numbered.
    fn rounds(&self) -> usize {
        match self.strategy {
            Strategy::Seamless => needs::seamless_rounds(self.iterations as usize),
            Strategy::Independent => 0,
            Strategy::Checkerboard => 1,
            Strategy::Recompute => 2,
        }
    }
}

/// What a later run needs, to go on without the rows above.
#[derive(Serialize, Deserialize)]
struct Progress {
    metric: Metric,
    counts: Vec<u64>,
}

type Decoded = Arc<Mutex<HashMap<Rect, ImageTile>>>;

pub(super) struct Labelling {
    pub tiles: Grid,
    pub memory: usize,
    job: SegmentJob,
    source: Source,
    split: Split,
    cache: usize,
    simd: InstructionSet,
    /// Where there is room, the survey leaves what it has decoded for the second pass.
    decoded: Option<Decoded>,
}

impl Labelling {
    pub fn plan(
        job: &SegmentJob,
        scene: &Arc<Scene>,
        options: &Options,
        resources: &Resources,
    ) -> Result<Self> {
        let (size, source) =
            (scene.extent.size(), Source { scene: Arc::clone(scene), lab: job.input.lab });
        let edge = options.tile.map(|edge| edge as usize).unwrap_or(match job.strategy {
            Strategy::Seamless => {
                (size.area() / (4 * resources.peers())).isqrt().clamp(1, SEAMLESS_TILE)
            }
            _ => TILE_BOUND_TILE,
        });
        let tiles = Grid::new(size, Shape::square(edge.next_multiple_of(job.step as usize)));
        let choices = [(1, 2 * resources.peers()), (1, 0), (2, 0), (4, 0), (8, 0), (64, 0)];
        let splits =
            choices.into_iter().map(|choice| split(job, &source, &tiles, choice, resources));
        let work =
            format!("{} columns of {} band(s) at step {}", size.cols, scene.bands.len(), job.step);
        let (split, mut footprint) = first_that_fits(splits, resources, &work)?;
        let decoded = size.area() * source.bytes_per_pixel() / resources.processes;
        let keep =
            decoded <= (resources.memory - footprint.total(resources)).min(resources.memory / 4);
        footprint.fixed += if keep { decoded } else { 0 };
        footprint.widen_cache_for(scene, resources);
        let (memory, decoded) = (footprint.total(resources), keep.then(Decoded::default));
        Ok(Self {
            tiles,
            memory,
            job: job.clone(),
            source,
            split,
            cache: footprint.cache,
            simd: resources.simd,
            decoded,
        })
    }

    /// Writes the labels to `output`, and returns their number.
    pub fn run(self, run: &mut Run, output: usize) -> Result<(Colours, u64)> {
        let notes = run.notes(output);
        let Progress { metric, counts } =
            match run.cluster.share(|| Ok(notes.as_ref().and_then(|notes| notes.read())))? {
                Some(earlier) => earlier,
                None => Progress { metric: self.survey(run)?, counts: Vec::new() },
            };
        run.tag("SLIC_COMPACTNESS", serde_json::json!(metric.compactness()));
        run.fact("compactness", metric.compactness());
        let (Self { tiles, job, source, split, cache, simd, decoded, .. }, counts) =
            (self, SegmentCounts::from(counts));
        let slic = Slic {
            metric: metric.clone(),
            iterations: job.iterations as usize,
            tolerance: job.tolerance.unwrap_or_default(),
            simd,
            counts: Some(counts.clone()),
        };
        let (colours, sink) = (Colours(source.clone(), slic.clone()), run.open(output, &tiles)?);
        let tiles = tiles.from_row(counts.first_row(
            sink.blocks.extent().top,
            split.units.tile().rows,
            job.rounds(),
        ));
        let split = Split::new(&job, &split.windows, &tiles, split.spare);
        let clustered = split.clustered(&job).map(|it| it.window());
        // A resumed run has labels above its first block, which are not stored.
        let labelled = (sink.blocks.extent().top > 0).then(|| split.labelled(&job).window());
        let storing = split.stored(&job, &sink.blocks).window();
        let counted = counts.clone();
        let note = move || {
            let progress = Progress { metric: metric.clone(), counts: counted.to_vec() };
            notes.as_ref().map_or(Ok(()), |notes| notes.write(&progress))
        };
        note()?;
        run.dataflow("segmenting", cache, move |scope, status| {
            let (flow, mut read, decoded) =
                (Flow::new(&split.windows, status), source.reader(), decoded.clone());
            let pixels = read_tiles(scope, &split.windows, &flow, status, move |rect| {
                let kept = decoded
                    .as_ref()
                    .and_then(|decoded| decoded.lock().expect("no worker panicked").remove(&rect));
                kept.map_or_else(|| read(rect), Ok)
            });
            let labels = match (&clustered, job.strategy) {
                (Some(window), _) => pixels
                    .cluster(&tiles, &slic, status)
                    .report(&flow, window, 1)
                    .connect(&tiles, &slic, status),
                (None, Strategy::Checkerboard) => pixels.slic_checkerboard(&tiles, &slic, status),
                (None, Strategy::Recompute) => pixels.slic_recompute(&tiles, &slic, status),
                (None, _) => pixels.slic_independent(&tiles, &slic, status),
            };
            let labels =
                labelled.iter().fold(labels, |labels, window| labels.report(&flow, window, 1));
            let (stored, note) =
                (sink.write(labels, status).report(&flow, &storing, 1), note.clone());
            let rows_begun = stored.filter(|block| block.left == 0).exchange(|_| 0);
            discard(rows_begun.work("Note", status, move |_| note()))
        })?;
        let segments = counts.to_vec().pop().expect("every row is counted");
        if segments == 0 {
            run.warn("no pixel has data, so there are no segments".to_owned());
        }
        Ok((colours, segments))
    }

    fn survey(&self, run: &mut Run) -> Result<Metric> {
        let (source, decoded, windows, step) = (
            self.source.clone(),
            self.decoded.clone(),
            self.split.windows.clone(),
            self.job.step as usize,
        );
        let surveyed = run.dataflow("surveying", self.cache, move |scope, status| {
            // Each window is sampled as soon as it is read, so nothing need hold the source back.
            let (flow, mut read, decoded) =
                (Flow::new(&windows, status), source.reader(), decoded.clone());
            let pixels = read_tiles(scope, &windows, &flow, status, move |rect| {
                let tile = read(rect)?;
                decoded.iter().for_each(|decoded| {
                    drop(decoded.lock().expect("no worker panicked").insert(rect, tile.clone()))
                });
                Ok(tile)
            });
            pixels.survey_image(step, source.scene.bands.len(), status)
        })?;
        run.cluster.share(|| {
            let (survey, compactness) = (&surveyed.records[0], self.job.compactness);
            Ok(if self.job.input.standardize {
                survey.standardized_metric(compactness)
            } else {
                survey.metric(compactness)
            })
        })
    }
}

/// Reads each block of the file in `parts`, and keeps `spare` more tiles in work than it must.
fn split(
    job: &SegmentJob,
    source: &Source,
    tiles: &Grid,
    (parts, spare): (usize, usize),
    resources: &Resources,
) -> (Split, Footprint) {
    let (scene, step) = (&source.scene, job.step as usize);
    let (size, bands) = (tiles.size(), scene.bands.len());
    // A window of many bands need not be wide to be worth reading.
    let wanted = Shape::new(READ_WINDOW.rows, READ_WINDOW.cols / bands.div_ceil(16));
    let windows = scene.extent.windows(wanted, parts).placed_like(tiles);
    let split = Split::new(job, &windows, tiles, spare);
    let (units, stored) = (&split.units, split.stored(job, &Grid::new(size, BLOCK)).pixels_ahead());

    let (cell, unit, window) = (
        Shape::square(step).within(size),
        units.tile().within(size),
        windows.tile().within(size).area(),
    );
    // A cell's pixels, and then its centre and sums, which neighbours hold copies of.
    let cell_bytes = CellPixels::bytes_per_cell(step, cell, bands) + 24 * (bands + 3);
    let pixel_bytes = cell_bytes as f64 / cell.area() as f64;
    // A compactness that the user chose may be low, and shatter the centres' pixels into more runs.
    let run_bytes =
        RUN_BYTES * if job.compactness.is_some() { 1.5 } else { 1.0 } + 400.0 / cell.area() as f64;
    let as_pixels = split.clustered(job).map_or(stored, |it| it.pixels_ahead());
    let as_runs = stored.saturating_sub(as_pixels);
    let as_labels = (2 * unit.rows + BLOCK.rows).min(size.rows) * size.cols;
    let footprint = Footprint {
        in_flight: (as_pixels as f64 * pixel_bytes + as_runs as f64 * run_bytes) as usize
            + 4 * as_labels,
        working: scene.reading_bytes(window)
            + 2 * window * (source.bytes_per_pixel() + 2 * bands)
            + unit.area() * (48 + 3 * pixel_bytes as usize)
            + Survey::new(step, bands).max_bytes(),
        cache: cache_for(&scene.extent, &windows, scene.bytes_per_pixel(), resources),
        fixed: 0,
    };
    (split, footprint)
}

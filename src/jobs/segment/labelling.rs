//! From the scene to its labels: a survey, and then one of the strategies.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use swathflow_kernels::InstructionSet;
use swathflow_kernels::slic::CellPixels;
use swathflow_raster::source::{Scene, SceneReader, read_tiles};
use swathflow_slic::{
    Connect, Metric, SEGMENTS, Slic, SlicCheckerboard, SlicIndependent, SlicRecompute,
    SlicSeamless, Survey, SurveyImage, needs, strips, to_lab,
};
use swathflow_tiles::{Flow, FlowControl, Grid, ImageTile, Rect, Result, Shape, Window};

use super::{BLOCK, SegmentJob, Strategy};
use crate::jobs::budget::{Footprint, cache_for, first_that_fits, slack};
use crate::jobs::run::discard;
use crate::jobs::{Options, Resources, Run};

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

/// The windows that are read, and how far reading may run ahead.
#[derive(Clone)]
struct Split {
    windows: Grid,
    /// Ahead of the strips that have chosen their centres, for `seamless`.
    clustered: Option<Window>,
    stored: Window,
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
        let metric = self.survey(run)?;
        let Self { tiles, job, source, split, cache, simd, decoded, .. } = self;
        let slic = Slic {
            metric,
            iterations: job.iterations as usize,
            tolerance: job.tolerance.unwrap_or_default(),
            simd,
        };
        let (colours, sink) = (Colours(source.clone(), slic.clone()), run.open(output, &tiles)?);
        let finished = run.dataflow("segmenting", cache, move |scope, status| {
            let (flow, mut read, decoded) =
                (Flow::new(&split.windows, status), source.reader(), decoded.clone());
            let pixels = read_tiles(scope, &split.windows, &flow, status, move |rect| {
                let kept = decoded
                    .as_ref()
                    .and_then(|decoded| decoded.lock().expect("no worker panicked").remove(&rect));
                kept.map_or_else(|| read(rect), Ok)
            });
            let labels = match (&split.clustered, job.strategy) {
                (Some(window), _) => pixels
                    .cluster(&tiles, &slic, status)
                    .report(&flow, window, 1)
                    .connect(&tiles, &slic, status),
                (None, Strategy::Checkerboard) => pixels.slic_checkerboard(&tiles, &slic, status),
                (None, Strategy::Recompute) => pixels.slic_recompute(&tiles, &slic, status),
                (None, _) => pixels.slic_independent(&tiles, &slic, status),
            };
            discard(sink.write(labels, status).report(&flow, &split.stored, 1))
        })?;
        if finished.totals[SEGMENTS] == 0 {
            run.warn("no pixel has data, so there are no segments".to_owned());
        }
        Ok((colours, finished.totals[SEGMENTS]))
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
        let metric = run.cluster.share(|| {
            let (survey, compactness) = (&surveyed.records[0], self.job.compactness);
            Ok(if self.job.input.standardize {
                survey.standardized_metric(compactness)
            } else {
                survey.metric(compactness)
            })
        })?;
        run.tag("SLIC_COMPACTNESS", serde_json::json!(metric.compactness()));
        run.fact("compactness", metric.compactness());
        Ok(metric)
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
    let (scene, step, iterations) = (&source.scene, job.step as usize, job.iterations as usize);
    let (size, bands) = (tiles.size(), scene.bands.len());
    // A window of many bands need not be wide to be worth reading.
    let wanted = Shape::new(READ_WINDOW.rows, READ_WINDOW.cols / bands.div_ceil(16));
    let (windows, blocks) =
        (scene.extent.windows(wanted, parts).placed_like(tiles), Grid::new(size, BLOCK));
    let (units, clustered, stored) = if job.strategy == Strategy::Seamless {
        let strips = strips(tiles, step);
        let clustered =
            Window::new(&windows, &strips, spare, |rect| needs::cluster(&strips, iterations, rect));
        let needs = |rect| needs::cluster(&strips, iterations, needs::connect(&strips, rect));
        let stored = Window::new(&windows, &blocks, slack(&blocks, &strips, spare), needs);
        (strips, Some(clustered), stored)
    } else {
        let rounds = usize::from(job.strategy == Strategy::Checkerboard)
            + 2 * usize::from(job.strategy == Strategy::Recompute);
        let needs = |rect| needs::tile_bound(tiles, rounds, rect);
        (tiles.clone(), None, Window::new(&windows, &blocks, slack(&blocks, tiles, spare), needs))
    };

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
    let as_pixels = clustered.as_ref().unwrap_or(&stored).pixels_ahead();
    let as_runs = stored.pixels_ahead().saturating_sub(as_pixels);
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
    (Split { windows, clustered, stored }, footprint)
}

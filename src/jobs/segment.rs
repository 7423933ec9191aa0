use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde::Serialize;
use swathflow_kernels::slic::CellPixels;
use swathflow_raster::output::{Destination, Layer, Rasters};
use swathflow_raster::source::{Image, ImageReader, read_tiles};
use swathflow_slic::{
    Connect, MAX_BANDS, SEGMENTS, Slic, SlicCheckerboard, SlicSeamless, SurveyImage, needs, strips,
};
use swathflow_tiles::{Flow, FlowControl, Grid, ImageTile, Rect, Result, Shape, Window, bail};
use timely::dataflow::operators::vec::Map;

use super::budget::{Footprint, cache_for, first_that_fits, slack};
use super::run::discard;
use super::step::{file_name, manifest, positive};
use super::{Job, Options, Resources, Run, Step};

const STEP: u32 = 25;
const ITERATIONS: u32 = 10;
const BLOCK: Shape = Shape::square(256);
const READ_WINDOW: Shape = Shape::new(256, 1024);
const CHECKERBOARD_TILE: usize = 500;
const SEAMLESS_TILE: usize = 1000;

/// What a pixel takes once it has a centre and until it has a label, in a scene with much texture.
const RUN_BYTES: f64 = 4.0;

/// Cut an image into superpixels
#[derive(Clone, Debug, clap::Args, Serialize)]
pub struct SegmentJob {
    /// A raster with any number of bands, of any real type
    #[serde(skip)]
    pub image: PathBuf,
    /// The labels: a UInt32 GeoTIFF, 1 to K, with 0 for no data
    #[arg(short, long, value_name = "FILE")]
    #[serde(skip)]
    pub output: PathBuf,
    /// The distance between seeds, in pixels
    #[arg(long, default_value_t = STEP, value_name = "PIXELS", value_parser = clap::value_parser!(u32).range(2..=10_000))]
    pub step: u32,
    /// How many times pixels choose their nearest centre
    #[arg(long, default_value_t = ITERATIONS, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100))]
    pub iterations: u32,
    /// The difference in colour, in the image's units, that counts as one step of distance; higher
    /// gives squarer segments [default: from the image's texture]
    #[arg(long, value_name = "M", value_parser = positive)]
    pub compactness: Option<f64>,
    /// What happens at the borders of tiles
    #[arg(long, value_enum, default_value_t)]
    pub strategy: Strategy,
}

/// What happens at the borders of tiles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    /// The labels of the whole image, whatever the tiles
    #[default]
    Seamless,
    /// Even tiles first, then odd ones that extend their segments
    Checkerboard,
}

/// The windows that are read, and how far reading may run ahead.
#[derive(Clone)]
struct Split {
    windows: Grid,
    /// Ahead of the strips that have chosen their centres, for `seamless`.
    clustered: Option<Window>,
    stored: Window,
}

impl Job for SegmentJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let image = Arc::new(Image::open(&self.image, options.crop)?);
        if image.bands() > MAX_BANDS {
            bail!(
                "{} has {} bands, and the limit is {MAX_BANDS}",
                self.image.display(),
                image.bands()
            );
        }
        let size = image.extent.size();
        let edge = options.tile.map(|edge| edge as usize).unwrap_or(match self.strategy {
            Strategy::Checkerboard => CHECKERBOARD_TILE,
            Strategy::Seamless => {
                (size.area() / (4 * resources.peers())).isqrt().clamp(1, SEAMLESS_TILE)
            }
        });
        let tiles = Grid::new(size, Shape::square(edge.next_multiple_of(self.step as usize)));
        let rasters = Rasters {
            size,
            block: BLOCK,
            georeferencing: image.georeferencing.clone(),
            tags: Vec::new(),
            layers: vec![Layer::new::<u32>(file_name(&self.output)?, "superpixel labels, from 1")],
        };
        let splits = [(1, 2 * resources.peers()), (1, 0), (2, 0), (4, 0), (8, 0)].into_iter().map(
            |(parts, spare)| {
                self.split(&image, &tiles, &rasters.blocks(), (parts, spare), resources)
            },
        );
        let work =
            format!("{} columns of {} band(s) at step {}", size.cols, image.bands(), self.step);
        let (split, footprint) = first_that_fits(splits, resources, &work)?;

        // Where there is room, the survey leaves what it has decoded for the second pass.
        let decoded = size.area() * image.bytes_per_pixel() / resources.processes;
        let keep =
            decoded <= (resources.memory - footprint.total(resources)).min(resources.memory / 4);
        let mut manifest = manifest("segment", self, options, &image.file.files);
        if self.strategy != Strategy::Seamless {
            manifest.parameters.insert("tile".to_owned(), tiles.tile().rows.into());
        }
        let (job, simd) = (self.clone(), resources.simd);
        Ok(Step {
            manifest,
            destination: Destination::File(self.output.clone()),
            rasters,
            tiles: tiles.clone(),
            memory: footprint.total(resources) + if keep { decoded } else { 0 },
            cache: footprint.cache,
            resumable: false,
            facts: [("bands".to_owned(), image.bands().into())].into(),
            warnings: Vec::new(),
            work: Box::new(move |run| {
                let source = Source { image, kept: keep.then(Arc::default) };
                let slic = Slic {
                    metric: job.survey(run, &source, &split.windows)?,
                    iterations: job.iterations as usize,
                    simd,
                };
                segment(run, source, slic, tiles, split)
            }),
        })
    }
}

impl SegmentJob {
    /// With the command's defaults.
    pub fn new(image: PathBuf, output: PathBuf) -> Self {
        Self {
            image,
            output,
            step: STEP,
            iterations: ITERATIONS,
            compactness: None,
            strategy: Strategy::default(),
        }
    }

    fn split(
        &self,
        image: &Image,
        tiles: &Grid,
        blocks: &Grid,
        (parts, spare): (usize, usize),
        resources: &Resources,
    ) -> (Split, Footprint) {
        let (step, iterations, bands) =
            (self.step as usize, self.iterations as usize, image.bands());
        let windows = image.extent.windows(READ_WINDOW, parts).placed_like(tiles);
        let cell = Shape::square(step).within(tiles.size());
        // A cell's pixels, and then its centre and sums, which neighbours hold copies of.
        let cell_bytes = CellPixels::bytes_per_cell(step, cell, bands) + 24 * (bands + 3);
        let pixel_bytes = cell_bytes as f64 / cell.area() as f64;
        let run_bytes = RUN_BYTES + 400.0 / cell.area() as f64;
        let (units, clustered, stored) = match self.strategy {
            Strategy::Seamless => {
                let strips = strips(tiles, step);
                let clustered = Window::new(&windows, &strips, spare, |rect| {
                    needs::cluster(&strips, iterations, rect)
                });
                let needs =
                    |rect| needs::cluster(&strips, iterations, needs::connect(&strips, rect));
                let stored = Window::new(&windows, blocks, slack(blocks, &strips, spare), needs);
                (strips, Some(clustered), stored)
            }
            Strategy::Checkerboard => {
                let needs = |rect| needs::checkerboard(tiles, rect);
                (
                    tiles.clone(),
                    None,
                    Window::new(&windows, blocks, slack(blocks, tiles, spare), needs),
                )
            }
        };
        let as_pixels = clustered.as_ref().unwrap_or(&stored).pixels_ahead();
        let as_runs = stored.pixels_ahead().saturating_sub(as_pixels);
        let unit = units.tile().within(tiles.size());
        let as_labels = (2 * unit.rows + BLOCK.rows).min(tiles.size().rows) * tiles.size().cols;
        let window = windows.tile().within(tiles.size()).area();
        let footprint = Footprint {
            in_flight: (as_pixels as f64 * pixel_bytes + as_runs as f64 * run_bytes) as usize
                + 4 * as_labels,
            working: 2 * window * (image.bytes_per_pixel() + 2 * bands)
                + unit.area() * (24 + pixel_bytes as usize),
            cache: cache_for(&image.extent, &windows, image.bytes_per_pixel(), resources),
        };
        (Split { windows, clustered, stored }, footprint)
    }

    fn survey(
        &self,
        run: &mut Run,
        source: &Source,
        windows: &Grid,
    ) -> Result<swathflow_slic::Metric> {
        let (source, windows, step) = (source.clone(), windows.clone(), self.step as usize);
        let surveyed = run.dataflow("surveying", move |scope, status| {
            // Each window is sampled as soon as it is read, so nothing need hold the source back.
            let (flow, mut reader, kept) =
                (Flow::new(&windows, status), ImageReader::new(&source.image), source.kept.clone());
            let read = move |rect| {
                let tile = reader.read(rect)?;
                kept.iter().for_each(|kept| {
                    drop(kept.lock().expect("no worker panicked").insert(rect, tile.clone()))
                });
                Ok(tile)
            };
            read_tiles(scope, &windows, &flow, status, read).survey_image(
                step,
                source.image.bands(),
                status,
            )
        })?;
        let metric = run.cluster.share(|| Ok(surveyed.records[0].metric(self.compactness)))?;
        run.tag("SLIC_COMPACTNESS", metric.compactness());
        run.fact("compactness", metric.compactness());
        Ok(metric)
    }
}

#[derive(Clone)]
struct Source {
    image: Arc<Image>,
    kept: Option<Arc<Mutex<HashMap<Rect, ImageTile>>>>,
}

fn segment(run: &mut Run, source: Source, slic: Slic, tiles: Grid, split: Split) -> Result<()> {
    let sink = run.open(&tiles)?;
    let finished = run.dataflow("segmenting", move |scope, status| {
        let (flow, mut reader, kept) = (
            Flow::new(&split.windows, status),
            ImageReader::new(&source.image),
            source.kept.clone(),
        );
        let read = move |rect| {
            let decoded = kept
                .as_ref()
                .and_then(|kept| kept.lock().expect("no worker panicked").remove(&rect));
            decoded.map_or_else(|| reader.read(rect), Ok)
        };
        let pixels = read_tiles(scope, &split.windows, &flow, status, read);
        let labels = match &split.clustered {
            Some(window) => pixels
                .cluster(&tiles, &slic, status)
                .report(&flow, window, 1)
                .connect(&tiles, &slic, status),
            None => pixels.slic_checkerboard(&tiles, &slic, status),
        };
        discard(sink.store(sink.encode(labels.map(|tile| (0, tile)), status), status).report(
            &flow,
            &split.stored,
            1,
        ))
    })?;
    run.fact("segments", finished.totals[SEGMENTS]);
    Ok(())
}

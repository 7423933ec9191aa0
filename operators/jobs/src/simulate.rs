//! `simulate scene` and `simulate stack`.

use std::f64::consts::PI;
use std::path::{Path, PathBuf};

use jiff::ToSpan;
use ndarray::Axis;
use serde::Serialize;
use swathflow_insar::Complex32;
use swathflow_kernels::simulate;
use swathflow_raster::output::{Block, Destination, Layer, Manifest, Rasters};
use swathflow_raster::source::{Date, MAX_DATES, MAX_EDGE, read_tiles};
use swathflow_tiles::{
    Error, Flow, FlowControl, Fork, Rect, Result, Shape, Status, Tile, Window, Work,
};
use timely::dataflow::StreamVec;
use timely::dataflow::operators::Concat;

use super::budget::{Footprint, first_that_fits};
use super::sink::{discard, planes};
use super::step::{as_text, manifest, radar_tags, raster_name};
use super::{Contents, Job, Options, Output, Resources, Sink, Step};

const FIRST_DATE: jiff::civil::Date = jiff::civil::date(2020, 1, 1);

/// An image of fields under noise, and beside it NAME.truth.tif with each pixel's field
#[derive(Clone, Debug, clap::Args, Serialize)]
pub struct SimulateScene {
    /// The image: an 8-bit GeoTIFF
    #[arg(short, long, value_name = "FILE")]
    #[serde(skip)]
    pub output: PathBuf,
    /// The size in pixels
    #[arg(long, value_name = "ROWSxCOLS", default_value = "1024x1024")]
    #[serde(serialize_with = "as_text")]
    pub size: Shape,
    /// The number of bands
    #[arg(long, default_value_t = 3, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    pub bands: u32,
    /// The same seed gives the same pixels
    #[arg(long, default_value_t = 0, value_name = "N")]
    pub seed: u64,
}

impl Job for SimulateScene {
    fn memory_remedy(&self) -> &'static str {
        "a smaller --size"
    }

    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let scene =
            simulate::Scene { size: self.size, bands: self.bands as usize, seed: self.seed };
        let name = raster_name(&self.output)?;
        let layers = vec![
            Layer {
                bands: scene.bands,
                nodata: None,
                ..Layer::new::<u8>(name, "simulated fields under noise")
            },
            Layer::new::<u32>(
                Path::new(name).with_extension("truth.tif").to_string_lossy(),
                "the field of each pixel",
            ),
        ];
        let output = (
            manifest("simulate scene", self, options, &[]),
            Destination::File(self.output.clone()),
        );
        step(
            output,
            rasters(self.size, 256, layers, options)?,
            resources,
            move |rects, sink, status| {
                let (pixels, fields) = (rects.work("Simulate", status, move |rect| {
                    Ok((rect, scene.pixels(rect), scene.fields(rect)))
                }))
                .fork(|(rect, pixels, fields)| {
                    (Some((0, Tile::new(rect, pixels))), Some((1, Tile::from_plane(rect, fields))))
                });
                sink.encode(pixels, status).concat(sink.encode(fields, status))
            },
        )
    }
}

/// A stack of SLCs with fields, point targets and a subsidence bowl, and its true velocity and phases
#[derive(Clone, Debug, clap::Args, Serialize)]
pub struct SimulateStack {
    /// The folder to write: D.slc.tif, truth/velocity.tif and truth/D.phase.tif
    #[arg(short, long, value_name = "DIR")]
    #[serde(skip)]
    pub output: PathBuf,
    /// The size in pixels
    #[arg(long, value_name = "ROWSxCOLS", default_value = "256x384")]
    #[serde(serialize_with = "as_text")]
    pub size: Shape,
    /// The number of dates, 12 days apart
    #[arg(long, default_value_t = 32, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MAX_DATES as i64))]
    pub dates: u32,
    /// The standard deviation of each date's atmospheric delay
    #[arg(long, default_value_t = Self::ATMOSPHERE, value_name = "METRES", value_parser = up_to_a_metre)]
    #[serde(skip_serializing_if = "is_zero")]
    pub atmosphere: f64,
    /// The same seed gives the same pixels
    #[arg(long, default_value_t = 0, value_name = "N")]
    pub seed: u64,
}

impl SimulateStack {
    /// The default `atmosphere`.
    pub const ATMOSPHERE: f64 = 0.001;
}

fn up_to_a_metre(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|metres| (0.0..=1.0).contains(metres))
        .ok_or("expected metres, from 0 to 1")
}

fn is_zero(metres: &f64) -> bool {
    *metres == 0.0
}

impl Job for SimulateStack {
    fn memory_remedy(&self) -> &'static str {
        "a smaller --size, fewer --dates"
    }

    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let (count, repeat) = (self.dates as usize, i64::from(simulate::Stack::REPEAT_DAYS));
        let stack = simulate::Stack { size: self.size, dates: count, seed: self.seed };
        let deviation = (4.0 * PI / simulate::Stack::WAVELENGTH * self.atmosphere) as f32;
        let atmosphere = simulate::Atmosphere { deviation, seed: self.seed };
        let dates =
            || FIRST_DATE.series(repeat.days()).take(count).map(|day| Date { day, time: None });
        let slcs = dates().map(|date| {
            Layer::new::<Complex32>(
                format!("{date}.slc.tif"),
                "simulated single-look complex image",
            )
            .tag("DATE", date)
        });
        let phases = dates().map(|date| {
            let layer = Layer::new::<f32>(
                format!("truth/{date}.phase.tif"),
                "true unwrapped phase, of motion and atmosphere",
            );
            layer.tag("UNITS", "radians").tag("SIGN", "date x conj(first date)")
        });
        let velocity = Layer::new::<f32>("truth/velocity.tif", "true velocity")
            .tag("UNITS", "m/yr")
            .tag("SIGN", "positive toward the sensor");
        let mut rasters =
            rasters(self.size, 128, slcs.chain(phases).chain([velocity]).collect(), options)?;
        rasters.tags.extend(radar_tags(Some(simulate::Stack::WAVELENGTH), false));
        let output = (
            manifest("simulate stack", self, options, &[]),
            Destination::Folder(self.output.clone()),
        );
        step(output, rasters, resources, move |rects, sink, status| {
            let (slcs, truth) = (rects.work("Simulate", status, move |rect| {
                let (mut samples, velocity) = (stack.samples(rect), stack.velocity(rect));
                let (first, mut truth) = (atmosphere.delay(0, rect), Vec::new());
                for (date, mut samples) in samples.axis_iter_mut(Axis(0)).enumerate() {
                    let delay = atmosphere.delay(date, rect);
                    samples
                        .zip_mut_with(&delay, |sample, &delay| *sample *= Complex32::cis(-delay));
                    truth.push(
                        velocity.mapv(|velocity| simulate::Stack::phase(velocity, date))
                            - (delay - &first),
                    );
                }
                truth.push(velocity);
                Ok((rect, samples, truth))
            }))
            .fork(move |(rect, samples, truth)| {
                let truth = truth.into_iter().map(|plane| Tile::from_plane(rect, plane));
                (planes(0, Tile::new(rect, samples)), (count..).zip(truth).collect::<Vec<_>>())
            });
            sink.encode(slcs, status).concat(sink.encode(truth, status))
        })
    }
}

fn rasters(size: Shape, block: usize, layers: Vec<Layer>, options: &Options) -> Result<Rasters> {
    if size.rows.max(size.cols) > MAX_EDGE {
        return Err(Error::usage(format!("--size is {size}, and the limit is {MAX_EDGE} a side")));
    }
    if options.crop.is_some() || options.bbox.is_some() {
        return Err(Error::usage("there is no input to --crop or --bbox; use --size"));
    }
    Ok(Rasters {
        size,
        block: Shape::square(block),
        georeferencing: Default::default(),
        tags: Vec::new(),
        layers,
    })
}

/// The step that fills each storage block by itself.
fn step<F>(
    (manifest, destination): (Manifest, Destination),
    rasters: Rasters,
    resources: &Resources,
    fill: F,
) -> Result<Step>
where
    F: for<'scope> Fn(
            StreamVec<'scope, u64, Rect>,
            &Sink,
            &Status,
        ) -> StreamVec<'scope, u64, Block>
        + Send
        + Sync
        + 'static,
{
    let (tiles, block_bytes) = (rasters.blocks(), rasters.block.area() * rasters.bytes_per_pixel());
    let splits = [2 * resources.peers(), 0].map(|spare| {
        (spare, Footprint { in_flight: 2 * (spare + 1) * block_bytes, ..Footprint::default() })
    });
    let (spare, footprint) =
        first_that_fits(splits, resources, &format!("{} output files", rasters.layers.len()))?;
    Ok(Step {
        manifest,
        outputs: vec![Output { destination, contents: Contents::Rasters(rasters) }],
        tiles: tiles.clone(),
        memory: footprint.total(resources),
        resumable: true,
        facts: Default::default(),
        warnings: Vec::new(),
        work: Box::new(move |run| {
            let sink = run.open(0, &tiles)?;
            let window = Window::new(&sink.blocks, &sink.blocks, spare, |rect| rect);
            let finished = run.dataflow("simulating", 0, move |scope, status| {
                let flow = Flow::new(&sink.blocks, status);
                let blocks =
                    fill(read_tiles(scope, &sink.blocks, &flow, status, Ok), &sink, status);
                discard(sink.store(blocks, status).report(&flow, &window, sink.layers()))
            });
            finished.map(drop)
        }),
    })
}

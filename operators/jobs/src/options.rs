//! The options and the resources that every job takes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jiff::civil::Time;
use serde::Serialize;
use serde_json::{Value, json};
use swathflow_formats::{FinishedResult, geometry_beside, geometry_in};
use swathflow_kernels::InstructionSet;
use swathflow_raster::output::{Format, Manifest, shard_bytes};
use swathflow_raster::source::{Bbox, GeoGrid, Geometry, Labels, is_vector_file};
use swathflow_tiles::prelude::*;

/// The options that every job takes.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Work and output")]
pub struct Options {
    /// The edge of a unit of work [default: suits the job]
    #[arg(long, value_name = "PIXELS", value_parser = clap::value_parser!(u32).range(1..))]
    pub tile: Option<u32>,
    /// Work on this part of an input, in pixels
    #[arg(long, value_name = "ROW,COL,ROWS,COLS")]
    pub crop: Option<Rect>,
    /// Work on this part, in degrees: the least rectangle of pixels that holds this box
    #[arg(long, value_name = "W,S,E,N", conflicts_with = "crop", allow_hyphen_values = true)]
    pub bbox: Option<Bbox>,
    /// A radar input's places, heights and look angles [default: ISCE2's or OPERA's, beside it]
    #[arg(long, value_name = "DIR")]
    pub geometry: Option<PathBuf>,
    /// Look for no geometry beside the input
    #[arg(long, conflicts_with = "geometry")]
    pub no_geometry: bool,
    /// The format of rasters
    #[arg(long, value_name = "FORMAT", default_value = "GTiff", help = Format::help())]
    pub format: Format,
    /// GDAL creation option; may be repeated [default: tiled GeoTIFF with ZSTD]
    #[arg(long = "co", value_name = "KEY=VALUE", value_parser = key_and_value)]
    pub creation_options: Vec<(String, String)>,
    /// Where SHPs, filtering, linking and region growing run. A GPU's results differ by rounding
    #[arg(long, value_enum, default_value_t)]
    pub device: DeviceChoice,
    /// Replace an earlier result
    #[arg(long)]
    pub overwrite: bool,
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        text.split_once('=').ok_or("expected KEY=VALUE, such as COMPRESS=DEFLATE")?;
    Ok((key.to_uppercase(), value.to_owned()))
}

/// The threads and the memory that a step may use. None of it changes a result.
#[derive(Clone, Copy, Debug)]
pub struct Resources {
    /// The worker threads in each process.
    pub workers: usize,
    /// The number of processes.
    pub processes: usize,
    /// The bytes that each process may use.
    pub memory: usize,
    /// The kernels' instruction set.
    pub simd: InstructionSet,
}

impl Resources {
    /// Returns the budget that a stage is planned within.
    pub fn budget(&self) -> Budget {
        /// The program, GDAL's libraries and the allocator's own.
        const PROGRAM: usize = 72 << 20;
        let Self { workers, processes, memory, .. } = *self;
        let reserved = PROGRAM + swathflow_raster::vsi::store_bytes() + shard_bytes(workers);
        Budget { workers, processes, memory, reserved }
    }
}

/// The device that selects SHPs, filters, links and grows regions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DeviceChoice {
    /// The same bits on any host
    #[default]
    Cpu,
    /// A GPU if it agrees with the CPU in a short trial and is faster, and for as long as it works
    Auto,
    /// A GPU, or an error
    Gpu,
}

impl Options {
    /// Opens all that is known of the ground of `frame`.
    ///
    /// # Errors
    ///
    /// Fails if the geometry cannot be read, or is on another grid.
    pub fn geometry_of(&self, frame: &GeoGrid) -> Result<Geometry> {
        match &self.geometry {
            _ if self.no_geometry => Ok(Geometry::of(frame)),
            Some(folder) => geometry_in(folder, frame),
            None => geometry_beside(frame).context(|| "the geometry beside the input cannot be used; mend it, or give --geometry DIR or --no-geometry"),
        }
    }

    /// Opens the geometry that `result` has for its `frame`, unless the options give another.
    pub(super) fn geometry_of_result(
        &self,
        result: &FinishedResult,
        frame: &GeoGrid,
    ) -> Result<Geometry> {
        let is_overridden = self.geometry.is_some() || self.no_geometry;
        let own = if is_overridden { None } else { result.geometry(frame)? };
        own.map_or_else(|| self.geometry_of(frame), Ok)
    }

    /// Opens enough of the geometry to place the pixels of `frame`. A map needs no files.
    pub(super) fn places_of(&self, frame: &GeoGrid) -> Result<Geometry> {
        if frame.is_on_map() { Ok(Geometry::of(frame)) } else { self.geometry_of(frame) }
    }

    /// Returns the pixels of `geometry` that are to be worked on.
    pub(super) fn part_of(&self, geometry: &Geometry) -> Result<Rect> {
        let frame = geometry.frame();
        match self.bbox {
            Some(bbox) => pixels_in(&bbox, geometry),
            None => Ok(frame.extent(frame.size, self.crop)?.crop),
        }
    }

    /// Applies any `--bbox` to an `extent` of `frame` that was opened with `--crop`.
    pub(super) fn narrow(&self, extent: &mut Extent, frame: &GeoGrid) -> Result<()> {
        if let Some(bbox) = self.bbox {
            extent.crop = pixels_in(&bbox, &self.places_of(frame)?)?;
        }
        Ok(())
    }

    /// Returns the options of a hidden stage, which needs none of the user's choices of format.
    pub(super) fn hidden(&self) -> Self {
        Self { format: Format::GeoTiff, creation_options: Vec::new(), ..self.with_crop(None) }
    }

    /// Returns the options of a stage that works on `crop` of its input, or on all.
    pub(super) fn with_crop(&self, crop: Option<Rect>) -> Self {
        Self { crop, bbox: None, ..self.clone() }
    }
}

fn pixels_in(bbox: &Bbox, geometry: &Geometry) -> Result<Rect> {
    geometry.check_placed("--bbox")?;
    match geometry.within(bbox)? {
        Some(pixels) => Ok(pixels),
        None => bail!(
            "--bbox {bbox} has no pixel of {}, which spans about {:.4}",
            geometry.frame().name,
            geometry.bounds()?
        ),
    }
}

/// Parses a time of day.
pub(super) fn time_of_day(text: &str) -> Result<Time, &'static str> {
    let time = ["%H:%M:%S%.f", "%H:%M"].iter().find_map(|format| Time::strptime(format, text).ok());
    time.ok_or("expected a time in UTC, such as 17:05:30")
}

/// Parses a direction of flight.
pub(super) fn heading(text: &str) -> Result<f64, &'static str> {
    let degrees = text.parse().ok().filter(|it| (-360.0..=360.0).contains(it));
    degrees.ok_or("expected degrees, such as -12 or -168 for Sentinel-1")
}

/// Fails unless `degrees` can be an incidence. Radians are the likely slip.
pub(super) fn check_incidence(degrees: f64) -> Result<f64> {
    match (5.0..85.0).contains(&degrees) {
        true => Ok(degrees),
        false => {
            Err(Error::failed(format!("--incidence is in degrees, and {degrees} does not look so")))
        }
    }
}

/// Opens the part of the labels at `path` that `options` ask for, at any `level`.
pub(super) fn open_labels(path: &Path, level: Option<usize>, options: &Options) -> Result<Labels> {
    if is_vector_file(path) {
        bail!(in path, "{} is a vector file, and these labels must be a raster", path.display());
    }
    let labels = match level {
        Some(level) => Labels::open_level(path, options.crop, level),
        None => Labels::open(path, options.crop),
    };
    let mut labels = labels?.with_zero_as_segment();
    let frame = labels.frame().clone();
    options.narrow(&mut labels.extent, &frame).map(|()| labels)
}

/// Creates the manifest of `command`, whose `parameters` serialise to all that shapes its output.
pub(crate) fn manifest(
    command: &str,
    parameters: &impl Serialize,
    options: &Options,
    inputs: &[PathBuf],
) -> Manifest {
    let mut all: BTreeMap<String, Value> =
        serde_json::from_value(json!(parameters)).expect("parameters are a struct");
    let crop = |crop: Rect| {
        format!("{},{},{},{}", crop.top, crop.left, crop.shape().rows, crop.shape().cols)
    };
    let creation = Vec::from_iter(
        options.creation_options.iter().map(|(key, value)| format!("{key}={value}")),
    );
    let shared = [
        ("crop", json!(options.crop.map(crop))),
        ("bbox", json!(options.bbox.map(|bbox| bbox.to_string()))),
        ("format", json!((options.format != Format::default()).then(|| options.format.name()))),
        ("co", json!(Some(creation).filter(|all| !all.is_empty()))),
    ];
    all.extend(shared.map(|(key, value)| (key.to_owned(), value)));
    all.retain(|_, value| !value.is_null());
    Manifest::new(command, all, inputs)
}

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;
use swathflow_kernels::InstructionSet;
use swathflow_raster::output::{Destination, Format, Manifest, Rasters};
use swathflow_raster::source::Bbox;
use swathflow_raster::source::LOOK_SIDE;
use swathflow_tiles::{Error, Grid, LayerId, Rect, Result};

use super::{DeviceChoice, Run};

/// The parameters of one command.
pub trait Job {
    /// Opens and checks the inputs, and writes nothing.
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step>;

    /// Names the options that make the job need less memory, for a refusal of the budget.
    fn memory_remedy(&self) -> &'static str {
        "a narrower --crop, a smaller --tile"
    }
}

impl<F: Fn(&Options, &Resources) -> Result<Step>> Job for F {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        self(options, resources)
    }
}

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
    /// The same in degrees: the least rectangle of pixels that holds this box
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

/// What a step may use. None of it changes a result.
#[derive(Clone, Copy, Debug)]
pub struct Resources {
    /// Threads in each process.
    pub workers: usize,
    /// Processes in all.
    pub processes: usize,
    /// Bytes for each process.
    pub memory: usize,
    /// The kernels' instruction set.
    pub simd: InstructionSet,
}

impl Resources {
    /// Returns the budget that a stage is planned within.
    pub fn budget(&self) -> swathflow_tiles::Budget {
        /// The program, GDAL's libraries and the allocator's own.
        const PROGRAM: usize = 72 << 20;
        let Self { workers, processes, memory, .. } = *self;
        let reserved = PROGRAM + swathflow_raster::vsi::store_bytes();
        swathflow_tiles::Budget { workers, processes, memory, reserved }
    }

    /// Workers in all.
    pub fn peers(&self) -> usize {
        self.workers * self.processes
    }
}

/// A job that is ready to run.
pub struct Step {
    /// Its command, parameters and inputs.
    pub manifest: Manifest,
    /// What it writes, the main result first.
    pub outputs: Vec<Output>,
    /// How the work is split.
    pub tiles: Grid,
    /// The most memory that a process should need.
    pub memory: usize,
    /// Whether it can start at any row, and so continue an unfinished run.
    pub resumable: bool,
    /// What its summary says beside the above.
    pub facts: BTreeMap<String, Value>,
    /// What the user should know of its result.
    pub warnings: Vec<String>,
    /// Runs its dataflows, on every process.
    pub work: Work,
}

/// One of the places that a step writes to.
pub struct Output {
    /// Where.
    pub destination: Destination,
    /// What.
    pub contents: Contents,
}

/// What an output holds.
pub enum Contents {
    /// Rasters, written block by block.
    Rasters(Rasters),
    /// The same in a folder, with more files of these names that the step [attaches](Run::attach).
    Annotated(Rasters, Vec<String>),
    /// A folder of only such files.
    Attached(Vec<String>),
    /// Rasters of several images, each with a grid of its own, written image by image.
    Images(Vec<Rasters>),
    /// GeoTIFFs for the step itself to read back. They are never published.
    Scratch(Rasters),
    /// One file of another kind.
    Other,
}

impl Output {
    /// Creates the output that is the folder `path`.
    pub fn folder(path: &Path, contents: Contents) -> Self {
        Self { destination: Destination::Folder(path.to_owned()), contents }
    }

    /// The file `path`, and any more rasters beside it.
    pub fn file(path: &Path, contents: Contents) -> Self {
        Self { destination: Destination::File(path.to_owned()), contents }
    }

    pub(super) fn rasters(&self) -> &[Rasters] {
        match &self.contents {
            Contents::Rasters(rasters)
            | Contents::Annotated(rasters, _)
            | Contents::Scratch(rasters) => std::slice::from_ref(rasters),
            Contents::Images(images) => images,
            Contents::Attached(_) | Contents::Other => &[],
        }
    }

    /// The files that it publishes, by their paths within its destination's folder.
    pub(super) fn names(&self) -> Vec<String> {
        let layers =
            self.rasters().iter().flat_map(|rasters| &rasters.layers).map(|layer| &layer.name[..]);
        let names = match &self.contents {
            Contents::Rasters(_) | Contents::Images(_) => layers.collect(),
            Contents::Annotated(_, names) | Contents::Attached(names) => {
                layers.chain(names.iter().map(String::as_str)).collect()
            }
            Contents::Scratch(_) => Vec::new(),
            Contents::Other => {
                Vec::from_iter(self.destination.path().file_name().and_then(|name| name.to_str()))
            }
        };
        names.into_iter().flat_map(Format::files_of).collect()
    }

    /// Lists the file that each of its layers is published as.
    pub(super) fn layer_paths(&self) -> impl Iterator<Item = (LayerId, PathBuf)> {
        let layers = self.rasters().iter().flat_map(|rasters| &rasters.layers);
        layers.map(|layer| (layer.id, self.destination.folder().join(&layer.name)))
    }

    /// Lists the files that it publishes.
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.names().into_iter().map(|name| self.destination.folder().join(name))
    }
}

pub(super) type Work = Box<dyn FnOnce(&mut Run) -> Result<()>>;

impl Step {
    /// Creates a resumable step with one output, which is split into that output's storage blocks.
    ///
    /// # Panics
    ///
    /// Panics if `output` has no rasters.
    pub fn new(
        manifest: Manifest,
        output: Output,
        memory: usize,
        work: impl FnOnce(&mut Run) -> Result<()> + 'static,
    ) -> Self {
        Self {
            manifest,
            tiles: output.rasters()[0].blocks(),
            outputs: vec![output],
            memory,
            resumable: true,
            facts: BTreeMap::new(),
            warnings: Vec::new(),
            work: Box::new(work),
        }
    }

    /// Adds `key` to what its summary says.
    pub fn with_fact(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.facts.insert(key.to_owned(), value.into());
        self
    }

    /// The same for two runs exactly when their blocks may be mixed.
    pub fn fingerprint(&self) -> String {
        blake3::hash(&serde_json::to_vec(&self.manifest).expect("a manifest is plain data"))
            .to_string()
    }

    /// What the processes of a run must agree on. Paths and file times may differ between hosts.
    pub(super) fn outline(&self) -> String {
        let names: Vec<_> = self.outputs.iter().flat_map(Output::names).collect();
        let inputs: Vec<_> =
            self.manifest.inputs.iter().map(|input| (input.bytes, &input.sample)).collect();
        let files =
            blake3::hash(format!("{names:?}{inputs:?}{:?}", self.facts).as_bytes()).to_hex();
        let parameters = serde_json::json!(self.manifest.parameters);
        format!(
            "`{} {parameters}` on {} in tiles of {} (checksum of its files {})",
            self.manifest.command,
            self.tiles.size(),
            self.tiles.tile(),
            &files[..8]
        )
    }
}

/// The manifest of `command`, whose `parameters` serialise to all that shapes its output.
pub(super) fn manifest(
    command: &str,
    parameters: &impl Serialize,
    options: &Options,
    inputs: &[PathBuf],
) -> Manifest {
    let mut all: BTreeMap<String, Value> = serde_json::to_value(parameters)
        .and_then(serde_json::from_value)
        .expect("parameters are a struct");
    if let Some(crop) = options.crop {
        all.insert(
            "crop".to_owned(),
            format!("{},{},{},{}", crop.top, crop.left, crop.shape().rows, crop.shape().cols)
                .into(),
        );
    }
    all.extend(options.bbox.map(|bbox| ("bbox".to_owned(), bbox.to_string().into())));
    if options.format != Format::default() {
        all.insert("format".to_owned(), options.format.name().into());
    }
    if !options.creation_options.is_empty() {
        all.insert(
            "co".to_owned(),
            options.creation_options.iter().map(|(key, value)| format!("{key}={value}")).collect(),
        );
    }
    all.retain(|_, value| !value.is_null());
    Manifest::new(command, all, inputs)
}

/// The same for one that need not be given.
pub(super) fn as_optional_text<S: serde::Serializer>(
    value: &Option<impl ToString>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    value.as_ref().map(ToString::to_string).serialize(serializer)
}

pub use swathflow_tiles::text::positive;

/// Serialises whether a file was given. The file counts among the inputs, and its path is no parameter.
pub(super) fn as_flag<S: serde::Serializer>(
    file: &Option<PathBuf>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    file.as_ref().map(|_| "given").serialize(serializer)
}

/// The last part of an output file's path, which may not end in another format's extension.
pub(super) fn file_name<'a>(output: &'a Path, extension: &str) -> Result<&'a str> {
    let name = output
        .file_name()
        .and_then(|name| name.to_str())
        .filter(|_| !output.to_string_lossy().ends_with('/'));
    let suits = output
        .extension()
        .is_none_or(|given| given.to_string_lossy().to_lowercase().starts_with(extension));
    name.filter(|_| suits).ok_or_else(|| {
        Error::usage(format!("{} must name a file that ends in .{extension}", output.display()))
    })
}

/// The same for a raster, whose extension the executor checks against `--format`.
pub(super) fn raster_name(output: &Path) -> Result<&str> {
    file_name(output, Format::of(&output.to_string_lossy()).extension())
}

/// The tags that give what is known of an output's radar.
pub(super) fn radar_tags(wavelength: Option<f64>, looks_left: bool) -> Vec<(String, String)> {
    let wavelength = wavelength.map(|metres| ("WAVELENGTH_METRES".to_owned(), metres.to_string()));
    wavelength
        .into_iter()
        .chain(looks_left.then(|| (LOOK_SIDE.to_owned(), "left".to_owned())))
        .collect()
}

/// Fails unless a radar can have a wavelength of so many `metres`. Centimetres are the likely slip.
pub(super) fn check_wavelength(metres: f64) -> Result<f64, String> {
    match (0.003..=1.0).contains(&metres) {
        true => Ok(metres),
        false => {
            Err(format!("a wavelength is in metres, and no imaging radar has one of {metres}"))
        }
    }
}

/// Parses `--wavelength`.
pub(super) fn wavelength(text: &str) -> Result<f64, String> {
    check_wavelength(positive(text)?)
}

//! `invert`: from unwrapped pairs to time series and velocity.

mod coverage;
mod ground;
mod layers;
mod mapping;
mod model;
mod options;
mod point_files;
mod reference;
mod report;
mod solving;
mod surveys;
mod ties;

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use swathflow_formats::open_pairs;
use swathflow_kernels::series::SmoothingBias;
use swathflow_raster::output::Destination;
use swathflow_raster::source::{ANY_COVERAGE, Date, FillSearch, Mask, Nodata, RealRaster};
use swathflow_tiles::{Result, Shape};

use super::choice::as_set;
use super::stack::overriding;
use super::step::{as_flag, manifest, share, wavelength};
use super::{Contents, Job, Options, Output, Resources, Step};
use coverage::Coverage;
pub(super) use model::{Facts, Model, NETWORK, REPORT};
use options::odd_window;
pub use options::{CorrectionKind, CorrectionSign, InvertOptions};
pub(super) use point_files::PointFiles;
pub(super) use solving::{Inputs, Solving};
use ties::Connection;

/// How each pixel's pairs are solved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum InvertMethod {
    /// Weighted by coherence, with whole cycles repaired
    #[default]
    Robust,
    /// Unweighted least squares
    L2,
}

/// Solve a network of unwrapped pairs for time series and velocity
#[derive(Clone, Debug, Default, clap::Args, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct InvertJob {
    /// Unwrapped phases in radians, or the folder that a processor wrote
    #[arg(value_name = "INPUT", required = true)]
    #[serde(skip)]
    pub inputs: Vec<PathBuf>,
    /// The folder to write
    #[arg(short, long, value_name = "DIR")]
    #[serde(skip)]
    pub output: PathBuf,
    /// The solver
    #[arg(long, value_enum, default_value_t)]
    pub method: InvertMethod,
    /// The pairs' coherence: folders, or files named after their dates [default: any beside the inputs]
    #[arg(long, value_name = "PATH", num_args = 1..)]
    #[serde(skip)]
    pub coherence: Vec<PathBuf>,
    /// `link`'s temporal coherence [default: that of the pairs' residuals]
    #[arg(long, value_name = "FILE")]
    #[serde(serialize_with = "as_flag")]
    pub temporal_coherence: Option<PathBuf>,
    /// The window that `link` or `filter` averaged over, for velocity_std to allow for what it blurs
    #[arg(long, value_name = "ROWSxCOLS", value_parser = odd_window)]
    pub averaged_over: Option<Shape>,
    /// Leave out the pairs with these dates
    #[arg(long, value_name = "D,...", value_delimiter = ',')]
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "as_set")]
    pub exclude: Vec<Date>,
    /// Refuse a date whose pairs have data on less than this share of the others' ground; 0 skips the check [default: only a date with none]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    #[serde(skip)]
    pub min_coverage: Option<f64>,
    /// The radar's wavelength [default: from the files; without one, results are in radians]
    #[arg(long, value_name = "METRES", value_parser = wavelength)]
    pub wavelength: Option<f64>,
    /// A list with a date and its perpendicular baseline in metres on each line
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    pub baselines: Option<PathBuf>,
    /// Keep only the pixels where this raster is not 0
    #[arg(long, value_name = "FILE")]
    #[serde(serialize_with = "as_flag")]
    pub mask: Option<PathBuf>,
    /// A value that is no data, beside any that the files name; or none, to take untagged fills for data
    #[arg(long, value_name = "V|none", allow_hyphen_values = true)]
    pub nodata: Option<Nodata>,
    /// The reference and the corrections.
    #[command(flatten)]
    #[serde(flatten)]
    pub series: InvertOptions,
}

impl Job for InvertJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let mut pairs = open_pairs(&self.inputs, &self.coherence, &self.exclude)?;
        pairs.choose_extent(options.crop)?;
        let fills = FillSearch::new(self.nodata);
        pairs.survey(&fills, resources.workers)?;
        options.narrow(&mut pairs.extent, &pairs.frame)?;
        pairs.mask =
            self.mask.as_ref().map(|mask| Mask::open(mask, &[], &pairs.frame)).transpose()?;
        let quality = self
            .temporal_coherence
            .as_ref()
            .map(|path| RealRaster::open(path, "a temporal coherence"))
            .transpose()?;
        quality.iter().try_for_each(|quality| quality.frame().check_same_grid(&pairs.frame))?;
        let facts = Facts {
            dates: pairs.dates.clone(),
            pairs: pairs.pairs.clone(),
            geometry: options
                .geometry_of(&pairs.frame)?
                .on(&pairs.frame.part(pairs.extent.crop, Shape::square(1)))?,
            own_baselines: pairs.baselines(),
            wavelength: self.wavelength.or(pairs.wavelength().map(|it| it.value)),
            looks_left: pairs.files[0].looks_left,
            baselines: self.baselines.as_deref(),
            tagged_in: &pairs.files[0].phase.file().path,
            is_linked: quality.is_some(),
            blur: self
                .averaged_over
                .map(|window| SmoothingBias { reach: window.over(Shape::square(2)) }),
        };
        let model = Arc::new(Model::new(facts, self.method, &self.series)?);
        let mut solving =
            Solving::plan(&model, pairs.extent, pairs.files[0].coherence.is_some(), resources)?;
        let of_sample =
            pairs.check_coverage(self.min_coverage.unwrap_or(ANY_COVERAGE), resources.workers)?;
        let mut files = [pairs.inputs(), model.ground.files()].concat();
        files.extend(
            self.baselines
                .iter()
                .chain(quality.iter().flat_map(|quality| &quality.file().files))
                .cloned(),
        );
        let rasters = model.rasters();
        let map = solving.plan_map(&self.output, &rasters, Vec::new())?;
        let of_model =
            overriding(self.wavelength, pairs.wavelength()).into_iter().chain(model.warnings());
        let warnings = pairs.warnings.iter().cloned().chain(of_sample).chain(of_model).collect();
        let inputs = Inputs { pairs: Arc::new(pairs), quality, points: None };
        ties::Ties::given(&inputs, &model)?;
        let contents = Contents::Annotated(rasters, [NETWORK, REPORT].map(str::to_owned).into());
        let output = Output { destination: Destination::Folder(self.output.clone()), contents };
        Ok(Step {
            manifest: manifest("invert", self, options, &files),
            outputs: [output].into_iter().chain(map).collect(),
            tiles: solving.windows.clone(),
            memory: solving.memory(),
            resumable: true,
            facts: solving.facts(),
            warnings,
            work: Box::new(move |run| solving.run(run, inputs, &[])),
        }
        .reporting_fills(fills))
    }
}

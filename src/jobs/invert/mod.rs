//! `invert`: from unwrapped pairs to time series and velocity.

mod layers;
mod model;
mod reference;
mod solving;
mod surveys;
mod ties;

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use swathflow_kernels::series::Blur;
use swathflow_raster::output::Destination;
use swathflow_raster::source::{Date, LEAST_COVERAGE, Mask, RealRaster, UnwrappedPairs};
use swathflow_tiles::{Result, Shape};

use super::choice::as_set;
use super::stack::overriding;
use super::step::{as_flag, as_text, manifest, positive, share};
use super::{Contents, Job, Options, Output, Resources, Step};
pub(super) use model::{Facts, Model, NETWORK, REPORT};
pub(super) use solving::{Inputs, Solving};
use ties::Connection;

/// How the pairs become time series, and what is corrected.
#[derive(Clone, Debug, clap::Args, Serialize)]
#[command(next_help_heading = "Time series")]
#[serde(rename_all = "kebab-case")]
pub struct InvertOptions {
    /// The output pixel that all motion is relative to [default: a good one on typical ground]
    #[arg(long, value_name = "ROW,COL", value_parser = row_and_col)]
    pub reference_pixel: Option<(usize, usize)>,
    /// Leave out pixels with less temporal coherence [default: 0.5 for that of linking, and else 0]
    #[arg(long, value_name = "T", value_parser = share)]
    pub min_temporal_coherence: Option<f64>,
    /// Guess the offset of ground that unwrapping could not tie to the reference, and mark it
    #[arg(long)]
    pub bridge: bool,
    /// Estimate and remove an error of the DEM; needs --baselines, the slant range and the incidence
    #[arg(long, requires = "baselines")]
    pub dem_error: bool,
    /// For --dem-error [default: the tag SLANT_RANGE_METRES]
    #[arg(long, value_name = "METRES", value_parser = positive)]
    pub slant_range: Option<f64>,
    /// For --dem-error [default: the tag INCIDENCE_DEGREES]
    #[arg(long, value_name = "DEGREES", value_parser = positive)]
    pub incidence: Option<f64>,
    /// Remove a plane from each date. Wide motion goes with it
    #[arg(long)]
    pub deramp: bool,
    /// Remove from the time series what is smooth in space and not in time
    #[arg(long)]
    pub atmosphere_filter: bool,
    /// That filter's window; both edges odd, up to 255
    #[arg(long, value_name = "ROWSxCOLS", default_value_t = Self::default().atmosphere_window, value_parser = odd_window, requires = "atmosphere_filter")]
    #[serde(serialize_with = "as_text")]
    pub atmosphere_window: Shape,
    /// That filter keeps motion that is slower than this: a Gaussian's deviation
    #[arg(long, value_name = "DAYS", default_value_t = Self::default().atmosphere_days, value_parser = positive, requires = "atmosphere_filter")]
    pub atmosphere_days: f64,
}

impl Default for InvertOptions {
    fn default() -> Self {
        Self {
            reference_pixel: None,
            min_temporal_coherence: None,
            bridge: false,
            dem_error: false,
            slant_range: None,
            incidence: None,
            deramp: false,
            atmosphere_filter: false,
            atmosphere_window: Shape::square(33),
            atmosphere_days: 36.0,
        }
    }
}

fn row_and_col(text: &str) -> Result<(usize, usize), &'static str> {
    let both = text
        .split_once(',')
        .and_then(|(row, col)| row.trim().parse::<u32>().ok().zip(col.trim().parse::<u32>().ok()));
    both.map(|(row, col)| (row as usize, col as usize)).ok_or("expected ROW,COL, counted from 0")
}

fn odd_window(text: &str) -> Result<Shape, &'static str> {
    let suits = |window: &Shape| window.area() % 2 == 1 && window.rows.max(window.cols) <= 255;
    text.parse().ok().filter(suits).ok_or("expected ROWSxCOLS, with both odd and at most 255")
}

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
    /// Refuse a date whose pairs have data on less than this share of the others' ground; 0 skips the check [default: 0.7]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    #[serde(skip)]
    pub min_coverage: Option<f64>,
    /// The radar's wavelength [default: from the files; without one, results are in radians]
    #[arg(long, value_name = "METRES", value_parser = positive)]
    pub wavelength: Option<f64>,
    /// A list with a date and its perpendicular baseline in metres on each line
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    pub baselines: Option<PathBuf>,
    /// Keep only the pixels where this raster is not 0
    #[arg(long, value_name = "FILE")]
    #[serde(serialize_with = "as_flag")]
    pub mask: Option<PathBuf>,
    /// The reference and the corrections.
    #[command(flatten)]
    #[serde(flatten)]
    pub series: InvertOptions,
}

impl Job for InvertJob {
    fn plan(&self, options: &Options, resources: &Resources) -> Result<Step> {
        let mut pairs =
            UnwrappedPairs::open(&self.inputs, &self.coherence, &self.exclude, options.crop)?;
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
            size: pairs.extent.size(),
            wavelength: self.wavelength.or(pairs.wavelength().map(|it| it.value)),
            baselines: self.baselines.as_deref(),
            tagged_in: &pairs.files[0].phase.file().path,
            is_linked: quality.is_some(),
            blur: self.averaged_over.map(|window| Blur { reach: window.over(Shape::square(2)) }),
        };
        let model = Arc::new(Model::new(facts, self.method, &self.series)?);
        let solving =
            Solving::plan(&model, pairs.extent, pairs.files[0].coherence.is_some(), resources)?;
        let of_sample =
            pairs.check_coverage(self.min_coverage.unwrap_or(LEAST_COVERAGE), resources.workers)?;
        let mut files = pairs.inputs();
        files.extend(
            self.baselines
                .iter()
                .chain(quality.iter().flat_map(|quality| &quality.file().files))
                .cloned(),
        );
        let rasters = model.rasters(pairs.frame.georeferencing.cropped(pairs.extent.crop));
        let of_wavelength = overriding(self.wavelength, pairs.wavelength()).or(model.warnings());
        let warnings =
            pairs.warnings.iter().cloned().chain(of_sample).chain(of_wavelength).collect();
        let inputs = Inputs { pairs: Arc::new(pairs), quality };
        if let Some(pixel) = self.series.reference_pixel {
            ties::Ties::at(&inputs, &model, pixel, &[])?;
        }
        Ok(Step {
            manifest: manifest("invert", self, options, &files),
            outputs: vec![Output {
                destination: Destination::Folder(self.output.clone()),
                contents: Contents::Annotated(rasters, [NETWORK, REPORT].map(str::to_owned).into()),
            }],
            tiles: solving.windows.clone(),
            memory: solving.memory(),
            resumable: true,
            facts: model.facts(),
            warnings,
            work: Box::new(move |run| solving.run(run, inputs, &[])),
        })
    }
}

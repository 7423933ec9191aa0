//! The options that `invert` and `displacement` share.

use std::ops::Not;
use std::path::PathBuf;

use serde::Serialize;
use swathflow_raster::source::LonLat;
use swathflow_tiles::Shape;

use crate::MapOptions;
use crate::place::{metres, row_and_col};
use crate::step::{as_flag, as_optional_text, as_text, positive, share};

/// How the pairs become time series, and what is corrected.
#[derive(Clone, Debug, clap::Args, Serialize)]
#[command(next_help_heading = "Time series")]
#[serde(rename_all = "kebab-case")]
pub struct InvertOptions {
    /// The output pixel that all motion is relative to [default: a good one on typical ground]
    #[arg(long, value_name = "ROW,COL", value_parser = row_and_col, group = "reference")]
    pub reference_pixel: Option<(usize, usize)>,
    /// The same as a place
    #[arg(long, value_name = "LON,LAT", group = "reference", allow_hyphen_values = true)]
    #[serde(serialize_with = "as_optional_text")]
    pub reference_lonlat: Option<LonLat>,
    /// Take the mean of the good pixels this near to the reference
    #[arg(long, value_name = "METRES", value_parser = metres, requires = "reference")]
    pub reference_radius: Option<f64>,
    /// Also write velocity_up.tif, which takes all motion to be vertical
    #[arg(long)]
    #[serde(skip_serializing_if = "Not::not")]
    pub vertical: bool,
    /// Keep the pixels that the geometry marks as layover or shadow
    #[arg(long)]
    #[serde(skip_serializing_if = "Not::not")]
    pub keep_layover: bool,
    /// Subtract the delays in this folder: a raster in metres for each date, such as GACOS's
    #[arg(long, value_name = "DIR")]
    #[serde(serialize_with = "as_flag")]
    pub correction: Option<PathBuf>,
    /// The way that they are measured [default: zenith for GACOS]
    #[arg(long, value_enum, value_name = "KIND", requires = "correction")]
    pub correction_kind: Option<CorrectionKind>,
    /// What a positive value is [default: delay for GACOS]
    #[arg(long, value_enum, value_name = "SIGN", requires = "correction")]
    pub correction_sign: Option<CorrectionSign>,
    /// Leave out pixels with less temporal coherence [default: 0.5 for that of linking, and else 0]
    #[arg(long, value_name = "T", value_parser = share)]
    pub min_temporal_coherence: Option<f64>,
    /// Guess the offset of ground that unwrapping could not tie to the reference, and mark it
    #[arg(long)]
    pub bridge: bool,
    /// Estimate and remove an error of the DEM; needs baselines, the slant range and the incidence
    #[arg(long)]
    pub dem_error: bool,
    /// For --dem-error, in the middle of the scene [default: from the geometry, or the tag SLANT_RANGE_METRES]
    #[arg(long, value_name = "METRES", value_parser = positive)]
    pub slant_range: Option<f64>,
    /// One incidence for all pixels [default: from the geometry, or the tag INCIDENCE_DEGREES]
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
    /// The grid of `geo/`.
    #[command(flatten)]
    #[serde(flatten)]
    pub map: MapOptions,
}

/// The way that a correction is measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CorrectionKind {
    /// Straight up; it is divided by the cosine of the incidence
    Zenith,
    /// Along the line of sight
    Slant,
}

/// What a positive correction is. Either is one way, and not there and back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CorrectionSign {
    /// A longer path
    Delay,
    /// Apparent motion toward the sensor
    Motion,
}

impl Default for InvertOptions {
    fn default() -> Self {
        Self {
            reference_pixel: None,
            reference_lonlat: None,
            reference_radius: None,
            vertical: false,
            keep_layover: false,
            correction: None,
            correction_kind: None,
            correction_sign: None,
            map: MapOptions::default(),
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

pub(super) fn odd_window(text: &str) -> Result<Shape, &'static str> {
    let suits = |window: &Shape| window.area() % 2 == 1 && window.rows.max(window.cols) <= 255;
    text.parse().ok().filter(suits).ok_or("expected ROWSxCOLS, with both odd and at most 255")
}

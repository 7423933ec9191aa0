//! The options that `invert` and `displacement` share.

use std::ops::Not;

use swathflow_insar::GivenReference;
use swathflow_insar::options::SeriesOptions;
use swathflow_raster::source::{Geometry, LonLat};
use swathflow_tiles::text::{metres, positive};

use super::corrections::CorrectionOptions;
use crate::geocode::MapOptions;
use crate::prelude::*;

/// The reference, the corrections and the map of a time series.
#[derive(Clone, Debug, Default, clap::Args, Serialize)]
#[command(next_help_heading = "Time series")]
#[serde(rename_all = "kebab-case")]
pub struct InvertOptions {
    /// The place that all motion is relative to
    #[arg(long, value_name = "LON,LAT", group = "reference", allow_hyphen_values = true)]
    #[serde(serialize_with = "as_optional_text")]
    pub reference_lonlat: Option<LonLat>,
    /// Take the mean of the good pixels this near to the reference
    #[arg(long, value_name = "METRES", value_parser = metres, requires = "reference")]
    pub reference_radius: Option<f64>,
    /// The options that need no file.
    #[command(flatten)]
    #[serde(flatten)]
    pub series: SeriesOptions,
    /// For --dem-error, in the middle of the scene [default: from the geometry, or the tag SLANT_RANGE_METRES]
    #[arg(long, value_name = "METRES", value_parser = positive)]
    pub slant_range: Option<f64>,
    /// One incidence for all pixels [default: from the geometry, or the tag INCIDENCE_DEGREES]
    #[arg(long, value_name = "DEGREES", value_parser = positive)]
    pub incidence: Option<f64>,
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
    /// Tides, the ionosphere and the troposphere.
    #[command(flatten)]
    #[serde(flatten)]
    pub delays: CorrectionOptions,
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

/// The meaning of a positive correction. Either is one way, and not there and back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CorrectionSign {
    /// A longer path
    Delay,
    /// Apparent motion toward the sensor
    Motion,
}

impl InvertOptions {
    /// Returns the pixels that the user's reference stands for. `pixel` is the one that `--reference-pixel` gives.
    pub(super) fn reference_area(
        &self,
        geometry: &Geometry,
        pixel: Option<GivenReference>,
    ) -> Result<Option<GivenReference>> {
        let (place, name) = match (pixel, self.reference_lonlat) {
            (Some(given), _) if self.reference_radius.is_some() => {
                geometry.check_placed("--reference-radius")?;
                let (row, col) = given.pixels[0];
                (geometry.place_of((row, col))?, format!("the reference around {row},{col}"))
            }
            (None, Some(place)) => {
                geometry.check_placed("--reference-lonlat")?;
                (Some(place), format!("the reference at {place}"))
            }
            (pixel, _) => return Ok(pixel),
        };
        let around = |place| geometry.around(place, self.reference_radius.unwrap_or(0.0));
        let pixels = place.map(around).transpose()?.unwrap_or_default();
        if pixels.is_empty() {
            bail!("{name} is outside the scene, which spans about {:.4}", geometry.bounds()?);
        }
        Ok(Some(GivenReference { pixels, name }))
    }
}

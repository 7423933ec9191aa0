use serde::Serialize;
use swathflow_insar::{Shp, Statistic};
use swathflow_raster::source::GeoGrid;
use swathflow_tiles::{Error, Result, Shape};

use crate::Options;
use crate::place::metres;
use crate::step::as_text;

/// How each pixel's statistically homogeneous pixels (SHPs) are chosen.
#[derive(Clone, Debug, clap::Args, Serialize)]
#[command(next_help_heading = "SHP")]
#[serde(rename_all = "kebab-case")]
pub struct ShpOptions {
    /// The window to search, and the largest to link over; both edges odd, up to 63. Or its width on the ground, as 200m
    #[arg(long, value_name = "ROWSxCOLS", default_value_t = Self::default().window)]
    #[serde(serialize_with = "as_text")]
    pub window: Window,
    /// The test of two pixels' amplitudes over time
    #[arg(long, value_enum, default_value_t)]
    pub test: Test,
    /// Accept a neighbour when the test's p-value is above this
    #[arg(long, value_name = "A", default_value_t = Shp::ALPHA)]
    pub alpha: f64,
    /// Whether SHPs must be connected to the centre
    #[arg(long, value_enum, default_value_t)]
    pub connectivity: Connectivity,
    /// With fewer SHPs than this, itself included, a pixel keeps its own value
    #[arg(long, value_name = "N", default_value_t = Shp::default().min_count)]
    pub min_shp: usize,
}

/// The size of the window that SHPs are searched in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Window {
    /// In pixels.
    Pixels(Shape),
    /// The edge of a square on the ground.
    Metres(f64),
}

impl std::str::FromStr for Window {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = match text.ends_with('m') {
            true => metres(text).ok().map(Self::Metres),
            false => text.parse().ok().map(Self::Pixels),
        };
        parsed.ok_or("expected ROWSxCOLS, as 15x21, or metres, as 200m")
    }
}

impl std::fmt::Display for Window {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Pixels(window) => window.fmt(f),
            Self::Metres(metres) => write!(f, "{metres}m"),
        }
    }
}

/// The test of two pixels' amplitudes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Test {
    /// Kolmogorov-Smirnov, with the exact distribution
    #[default]
    Ks,
    /// The likelihood ratio of two Rayleigh distributions, which compares mean powers
    Glrt,
    /// Accept the whole window
    None,
}

/// Whether SHPs must be connected to the centre.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Connectivity {
    /// Through other SHPs, by edges or corners
    #[default]
    #[value(name = "8")]
    #[serde(rename = "8")]
    Eight,
    /// Anywhere in the window
    None,
}

impl Default for ShpOptions {
    fn default() -> Self {
        let Shp { window, min_count, .. } = Shp::default();
        Self {
            window: Window::Pixels(window),
            test: Test::Ks,
            alpha: Shp::ALPHA,
            connectivity: Connectivity::Eight,
            min_shp: min_count,
        }
    }
}

impl ShpOptions {
    /// The window in the pixels of `frame`.
    pub(crate) fn window_on(&self, frame: &GeoGrid, options: &Options) -> Result<Shape> {
        let metres = match self.window {
            Window::Pixels(window) => return Ok(window),
            Window::Metres(metres) => metres,
        };
        let geometry = options.places_of(frame)?;
        geometry.check_placed("a --window in metres")?;
        let [down, across] = geometry.spacing()?;
        let [rows, cols] =
            [down, across].map(|pixel| (metres / pixel / 2.0 + 0.05).min(1e6) as usize * 2 + 1);
        let window = Shape::new(rows, cols);
        let in_pixels = |fault| {
            Error::usage(format!(
                "--window {metres}m is {window} pixels of {down:.1} by {across:.1} m: {fault}"
            ))
        };
        Shp { window, ..Shp::default() }.validate().map(|()| window).map_err(in_pixels)
    }

    pub(super) fn settings(&self, frame: &GeoGrid, options: &Options) -> Result<Shp> {
        let connected = self.connectivity == Connectivity::Eight;
        let shp = Shp {
            window: self.window_on(frame, options)?,
            statistic: if self.test == Test::Glrt { Statistic::Glrt } else { Statistic::Ks },
            alpha: Some(self.alpha),
            connected,
            min_count: self.min_shp,
        };
        shp.validate().map_err(Error::usage)?;
        Ok(Shp { alpha: shp.alpha.filter(|_| self.test != Test::None), ..shp })
    }
}

use serde::{Deserialize, Serialize};
use swathflow_tiles::Shape;
#[cfg(feature = "clap")]
use swathflow_tiles::text::{odd_window, positive, row_and_col, share};

/// The algorithm that finds the whole cycles of wrapped phase.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum UnwrapMethod {
    /// Regions merge by vote; any size of image
    #[default]
    Merge,
    /// Regions grow from seeds; an image must fit in memory
    Grow,
}

/// The solver of each pixel's network of pairs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum InvertMethod {
    /// Weighted by coherence, with whole cycles repaired
    #[default]
    Robust,
    /// Unweighted least squares
    L2,
}

/// The reference and the corrections of a time series.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::Args), command(next_help_heading = "Time series"))]
#[serde(default, rename_all = "kebab-case")]
pub struct SeriesOptions {
    /// The output pixel that all motion is relative to (default: a good one on typical ground)
    #[cfg_attr(feature = "clap", arg(long, value_name = "ROW,COL", value_parser = row_and_col, group = "reference"))]
    pub reference_pixel: Option<(usize, usize)>,
    /// Leave out pixels with less temporal coherence (default: 0.5 for that of linking, and else 0)
    #[cfg_attr(feature = "clap", arg(long, value_name = "T", value_parser = share))]
    pub min_temporal_coherence: Option<f64>,
    /// Guess the offset of ground that unwrapping could not connect to the reference, and mark it
    #[cfg_attr(feature = "clap", arg(long))]
    pub bridge: bool,
    /// Also give the vertical velocity, velocity_up, which takes all motion to be vertical
    #[cfg_attr(feature = "clap", arg(long))]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub vertical: bool,
    /// Estimate and remove an error of the DEM; needs baselines, the slant range and the incidence
    #[cfg_attr(feature = "clap", arg(long))]
    pub dem_error: bool,
    /// Remove a plane from each date. Wide motion goes with it
    #[cfg_attr(feature = "clap", arg(long))]
    pub deramp: bool,
    /// Remove from the time series what is smooth in space and not in time
    #[cfg_attr(feature = "clap", arg(long))]
    pub atmosphere_filter: bool,
    /// The atmosphere filter's window; both edges odd, up to 255
    #[cfg_attr(feature = "clap", arg(long, value_name = "ROWSxCOLS", default_value_t = Self::default().atmosphere_window, value_parser = odd_window, requires = "atmosphere_filter"))]
    #[serde(with = "swathflow_tiles::text")]
    pub atmosphere_window: Shape,
    /// The atmosphere filter keeps motion that is slower than this: a Gaussian's deviation, in days
    #[cfg_attr(feature = "clap", arg(long, value_name = "DAYS", default_value_t = Self::default().atmosphere_days, value_parser = positive, requires = "atmosphere_filter"))]
    pub atmosphere_days: f64,
    /// The function that is fitted to each series.
    #[cfg_attr(feature = "clap", command(flatten))]
    #[serde(flatten)]
    pub terms: super::TermOptions,
}

impl Default for SeriesOptions {
    fn default() -> Self {
        Self {
            reference_pixel: None,
            min_temporal_coherence: None,
            bridge: false,
            vertical: false,
            dem_error: false,
            deramp: false,
            atmosphere_filter: false,
            atmosphere_window: Shape::square(33),
            atmosphere_days: 36.0,
            terms: super::TermOptions::default(),
        }
    }
}

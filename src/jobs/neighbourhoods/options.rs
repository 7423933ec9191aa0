use serde::Serialize;
use swathflow_insar::{Shp, Statistic};
use swathflow_tiles::{Error, Result, Shape};

use crate::jobs::step::as_text;

/// How each pixel's statistically homogeneous pixels (SHPs) are chosen.
#[derive(Clone, Debug, clap::Args, Serialize)]
#[command(next_help_heading = "SHP")]
#[serde(rename_all = "kebab-case")]
pub struct ShpOptions {
    /// The window to search; both edges odd, up to 63
    #[arg(long, value_name = "ROWSxCOLS", default_value_t = Shp::default().window)]
    #[serde(serialize_with = "as_text")]
    pub window: Shape,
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
            window,
            test: Test::Ks,
            alpha: Shp::ALPHA,
            connectivity: Connectivity::Eight,
            min_shp: min_count,
        }
    }
}

impl ShpOptions {
    pub(super) fn settings(&self) -> Result<Shp> {
        let connected = self.connectivity == Connectivity::Eight;
        let shp = Shp {
            window: self.window,
            statistic: if self.test == Test::Glrt { Statistic::Glrt } else { Statistic::Ks },
            alpha: Some(self.alpha),
            connected,
            min_count: self.min_shp,
        };
        shp.validate().map_err(Error::Usage)?;
        Ok(Shp { alpha: shp.alpha.filter(|_| self.test != Test::None), ..shp })
    }
}

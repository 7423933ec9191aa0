use serde::{Deserialize, Serialize};
use swathflow_kernels::stack::{Linking, Method};
use swathflow_tiles::{Error, Result, Shape};

/// The parameters of phase linking.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::Args), command(next_help_heading = "Linking"))]
#[serde(default, rename_all = "kebab-case")]
pub struct LinkOptions {
    /// The estimator
    #[cfg_attr(feature = "clap", arg(long, value_enum, default_value_t))]
    pub method: LinkMethod,
    /// Link one pixel in each cell of this size: a point target if it has one, or else its middle
    #[cfg_attr(feature = "clap", arg(long, value_name = "ROWSxCOLS", default_value_t = Self::default().stride))]
    #[serde(with = "swathflow_tiles::text", skip_serializing_if = "is_every_pixel")]
    pub stride: Shape,
    /// Link this many dates together. Later dates never change a complete ministack
    #[cfg_attr(feature = "clap", arg(long, value_name = "DATES", default_value_t = Linking::MINISTACK))]
    #[serde(skip_serializing_if = "is_usual_ministack")]
    pub ministack: usize,
    /// Use the whole window everywhere, and not only the part that moves as its centre does
    #[cfg_attr(feature = "clap", arg(long))]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fixed_window: bool,
}

// These defaults are not serialised, so that a folder made without the options can be brought up to date.
fn is_every_pixel(stride: &Shape) -> bool {
    stride.area() == 1
}

fn is_usual_ministack(dates: &usize) -> bool {
    *dates == Linking::MINISTACK
}

/// The estimator of the phases from the coherence matrix C.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum LinkMethod {
    /// The least eigenvector of inverse(|C|) o C
    #[default]
    Emi,
    /// The greatest eigenvector of C
    Evd,
    /// Phase triangulation: EMI's likelihood, maximised over unit phasors
    Pta,
}

impl Default for LinkOptions {
    fn default() -> Self {
        let (method, fixed_window) = Default::default();
        Self { method, stride: Shape::square(1), ministack: Linking::MINISTACK, fixed_window }
    }
}

impl LinkOptions {
    /// Returns the kernels' settings for a stack whose dates are on `days`, counted from any origin.
    ///
    /// # Errors
    ///
    /// Fails if there are under two dates, or if a parameter is out of its range.
    pub fn settings(&self, days: impl IntoIterator<Item = i64>) -> Result<Linking> {
        let method = match self.method {
            LinkMethod::Emi => Method::Emi,
            LinkMethod::Evd => Method::Evd,
            LinkMethod::Pta => Method::Pta,
        };
        let Self { stride, ministack, fixed_window, .. } = *self;
        let linking = Linking { method, stride, ministack, fixed_window, ..Linking::new(days) };
        linking.validate().map(|()| linking).map_err(Error::usage)
    }
}

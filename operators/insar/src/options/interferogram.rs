use std::ops::Not;

use serde::{Deserialize, Serialize};
use swathflow_kernels::interferogram::Multilook;
use swathflow_tiles::{Error, Result, Shape};

/// The longest edge of the looks and of the window. Each sum is then exact enough, and has a small halo.
const MAX_EDGE: usize = 64;

/// The parameters of interferograms and their coherence.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[serde(default, rename_all = "kebab-case")]
pub struct InterferogramOptions {
    /// The input pixels to average into one output pixel
    #[cfg_attr(feature = "clap", arg(long, value_name = "ROWSxCOLS", default_value_t = Self::default().looks))]
    #[serde(with = "swathflow_tiles::text")]
    pub looks: Shape,
    /// The output pixels to measure coherence over; both edges odd
    #[cfg_attr(feature = "clap", arg(long, value_name = "ROWSxCOLS", default_value_t = Self::default().coherence_window))]
    #[serde(with = "swathflow_tiles::text")]
    pub coherence_window: Shape,
    /// Estimate each pair's dominant fringes from its data, and remove them before the looks
    #[cfg_attr(feature = "clap", arg(long))]
    #[serde(skip_serializing_if = "Not::not")]
    pub remove_ramp: bool,
}

impl Default for InterferogramOptions {
    fn default() -> Self {
        Self { looks: Shape::square(1), coherence_window: Shape::square(7), remove_ramp: false }
    }
}

impl InterferogramOptions {
    /// Returns the kernels' settings.
    ///
    /// # Errors
    ///
    /// Fails if an edge is out of its range.
    pub fn settings(&self) -> Result<Multilook> {
        let Self { looks, coherence_window: window, .. } = *self;
        if [looks, window].iter().any(|shape| shape.rows.max(shape.cols) > MAX_EDGE) {
            let rule =
                format!("the edges of `looks` and `coherence_window` may be at most {MAX_EDGE}");
            return Err(Error::usage(rule));
        }
        let multilook = Multilook { looks, window };
        multilook.validate().map(|()| multilook).map_err(Error::usage)
    }
}

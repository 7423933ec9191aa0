use serde::{Deserialize, Serialize};
use swathflow_kernels::stack::{Shp, Statistic};
use swathflow_tiles::{Error, Result, Shape};

/// The choice of each pixel's statistically homogeneous pixels (SHPs), after Ferretti et al. (2011).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::Args), command(next_help_heading = "SHP"))]
#[serde(default, rename_all = "kebab-case")]
pub struct ShpOptions {
    /// The window to search, and the largest to link over; both edges odd, up to 63. Or its width on the ground, as 200m
    #[cfg_attr(feature = "clap", arg(long, value_name = "ROWSxCOLS", default_value_t))]
    #[serde(with = "swathflow_tiles::text")]
    pub window: ShpWindow,
    /// The test of two pixels' amplitudes over time
    #[cfg_attr(feature = "clap", arg(long, value_enum, default_value_t))]
    pub test: ShpTest,
    /// Accept a neighbour when the test's p-value is above this
    #[cfg_attr(feature = "clap", arg(long, value_name = "A", default_value_t = Shp::ALPHA))]
    pub alpha: f64,
    /// Whether SHPs must be connected to the centre
    #[cfg_attr(feature = "clap", arg(long, value_enum, default_value_t))]
    pub connectivity: Connectivity,
    /// With fewer SHPs than this, itself included, a pixel keeps its own value
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", default_value_t = Shp::default().min_count))]
    pub min_shp: usize,
}

/// The size of the window that SHPs are searched in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ShpWindow {
    /// Rows and columns.
    Pixels(Shape),
    /// The edge of a square on the ground, in metres.
    Metres(f64),
}

impl Default for ShpWindow {
    fn default() -> Self {
        Self::Pixels(Shp::default().window)
    }
}

impl std::str::FromStr for ShpWindow {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = match text.strip_suffix('m').map(str::parse::<f64>) {
            Some(metres) => metres.ok().filter(|it| it.is_finite() && *it > 0.0).map(Self::Metres),
            None => text.parse().ok().map(Self::Pixels),
        };
        parsed.ok_or("expected ROWSxCOLS, as 15x21, or metres, as 200m")
    }
}

impl std::fmt::Display for ShpWindow {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Pixels(window) => window.fmt(formatter),
            Self::Metres(metres) => write!(formatter, "{metres}m"),
        }
    }
}

/// The test of whether two pixels' amplitudes have one distribution.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum ShpTest {
    /// Kolmogorov-Smirnov, with the exact distribution
    #[default]
    Ks,
    /// The likelihood ratio of two Rayleigh distributions, which compares mean powers
    Glrt,
    /// Accept the whole window
    None,
}

/// The rule for where in the window an SHP may lie.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Connectivity {
    /// Through other SHPs, by edges or corners
    #[default]
    #[cfg_attr(feature = "clap", value(name = "8"))]
    #[serde(rename = "8")]
    Eight,
    /// Anywhere in the window
    None,
}

impl Default for ShpOptions {
    fn default() -> Self {
        let (window, test, connectivity) = Default::default();
        Self { window, test, alpha: Shp::ALPHA, connectivity, min_shp: Shp::default().min_count }
    }
}

impl ShpOptions {
    /// Returns the kernels' settings. For a window in metres, `spacing` is asked for a pixel's height and
    /// width on the ground.
    ///
    /// # Errors
    ///
    /// Fails if a parameter is out of its range, or if `spacing` fails.
    pub fn settings(&self, spacing: impl FnOnce() -> Result<[f64; 2]>) -> Result<Shp> {
        let window = match self.window {
            ShpWindow::Pixels(window) => window,
            ShpWindow::Metres(metres) => window_of(metres, spacing()?)?,
        };
        let shp = Shp {
            window,
            statistic: if self.test == ShpTest::Glrt { Statistic::Glrt } else { Statistic::Ks },
            alpha: Some(self.alpha),
            connected: self.connectivity == Connectivity::Eight,
            min_count: self.min_shp,
        };
        shp.validate().map_err(Error::usage)?;
        Ok(Shp { alpha: shp.alpha.filter(|_| self.test != ShpTest::None), ..shp })
    }
}

fn window_of(metres: f64, [down, across]: [f64; 2]) -> Result<Shape> {
    let edge = |pixel: f64| (metres / pixel / 2.0 + 0.05).min(1e6) as usize * 2 + 1;
    let window = Shape::new(edge(down), edge(across));
    Shp { window, ..Shp::default() }.validate().map(|()| window).map_err(|fault| {
        Error::usage(format!(
            "`window` {metres}m is {window} pixels of {down:.1} by {across:.1} m: {fault}"
        ))
    })
}

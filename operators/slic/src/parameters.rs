use std::ops::{Not, RangeInclusive};

use serde::{Deserialize, Serialize};
use swathflow_tiles::prelude::*;

use crate::settings::ITERATIONS;
use crate::{Metric, Slic, Strategy};

const STEP: u32 = 25;
const STEPS: RangeInclusive<i64> = 2..=100_000;
const SMOOTHINGS: RangeInclusive<f64> = 0.0..=20.0;
const ITERATION_COUNTS: RangeInclusive<i64> = 1..=100;

/// The parameters of a segmentation. With the feature `clap`, they are also options of a command line.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Parameters {
    /// The distance between seeds, in pixels
    #[cfg_attr(feature = "clap", arg(long, default_value_t = STEP, value_name = "PIXELS"))]
    #[cfg_attr(feature = "clap", arg(value_parser = clap::value_parser!(u32).range(STEPS)))]
    pub step: u32,
    /// The number of times that pixels are assigned to their nearest centre
    #[cfg_attr(feature = "clap", arg(long, default_value_t = ITERATIONS, value_name = "N"))]
    #[cfg_attr(feature = "clap", arg(value_parser = clap::value_parser!(u32).range(ITERATION_COUNTS)))]
    pub iterations: u32,
    /// The difference in colour, in the image's units, that counts as one step of distance; higher
    /// gives squarer segments [default: from the image's texture]
    #[cfg_attr(feature = "clap", arg(long, value_name = "M", value_parser = |text: &str| parse(text, is_compactness)))]
    pub compactness: Option<f64>,
    /// The treatment of tile borders. All but seamless depend on the size of the tiles, which is then 500
    /// by default and is rounded up to the step
    #[cfg_attr(feature = "clap", arg(long, value_enum, default_value_t))]
    pub strategy: Strategy,
    /// Stop a tile's iterations once its centres together move by less than this; not for seamless
    #[cfg_attr(feature = "clap", arg(long, value_name = "E", value_parser = |text: &str| parse(text, is_tolerance)))]
    pub tolerance: Option<f64>,
    /// Join each smaller segment to the neighbour nearest in colour
    #[cfg_attr(feature = "clap", arg(long, value_name = "PIXELS"))]
    pub min_size: Option<u64>,
    /// Measure colour in CIELAB; the three bands are red, green and blue
    #[cfg_attr(feature = "clap", arg(long))]
    #[serde(skip_serializing_if = "Not::not")]
    pub lab: bool,
    /// Divide each band by its standard deviation, so that all weigh alike
    #[cfg_attr(feature = "clap", arg(long))]
    #[serde(skip_serializing_if = "Not::not")]
    pub standardize: bool,
    /// Segment the decibels of the values, as suits radar [default: for complex or speckled input]
    #[cfg_attr(feature = "clap", arg(long, conflicts_with = "lab"))]
    #[serde(skip_serializing_if = "Not::not")]
    pub db: bool,
    /// Smooth first, with a Gaussian of this many pixels [default: 2 for complex or speckled input]
    #[cfg_attr(feature = "clap", arg(long, value_name = "SIGMA", value_parser = parse_smoothing))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub smooth: Option<f64>,
    /// Take the values as they are, also those of a photograph or of radar
    #[cfg_attr(feature = "clap", arg(long, conflicts_with_all = ["lab", "db"]))]
    #[serde(skip_serializing_if = "Not::not")]
    pub raw: bool,
}

impl Default for Parameters {
    fn default() -> Self {
        Self {
            step: STEP,
            iterations: ITERATIONS,
            compactness: None,
            strategy: Strategy::default(),
            tolerance: None,
            min_size: None,
            lab: false,
            standardize: false,
            db: false,
            smooth: None,
            raw: false,
        }
    }
}

fn is_compactness(value: f64) -> bool {
    value.is_finite() && value > 0.0
}

fn is_tolerance(value: f64) -> bool {
    value.is_finite() && value >= 0.0
}

#[cfg(feature = "clap")]
fn parse(text: &str, is_valid: fn(f64) -> bool) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|&value| is_valid(value));
    number.map(f64::abs).ok_or("expected a number above 0")
}

#[cfg(feature = "clap")]
fn parse_smoothing(text: &str) -> Result<f64, &'static str> {
    parse(text, |sigma| SMOOTHINGS.contains(&sigma)).or(Err("expected pixels, from 0 to 20"))
}

impl Parameters {
    /// Checks that the parameters make sense together.
    ///
    /// # Errors
    ///
    /// Fails with a usage error if one is out of range, or if the seamless strategy has a tolerance.
    pub fn check(&self) -> Result<()> {
        let has_tiles = self.strategy != Strategy::Seamless;
        let iterations = self.iterations.into();
        let rules = [
            (STEPS.contains(&self.step.into()), "the step must be from 2 to 100000"),
            (ITERATION_COUNTS.contains(&iterations), "iterations must be from 1 to 100"),
            (self.compactness.is_none_or(is_compactness), "the compactness must be above 0"),
            (self.tolerance.is_none_or(is_tolerance), "the tolerance must be 0 or more"),
            (has_tiles || self.tolerance.is_none(), "the seamless strategy takes no tolerance"),
            (
                self.smooth.is_none_or(|it| SMOOTHINGS.contains(&it)),
                "`smooth` must be from 0 to 20",
            ),
            (!(self.db && self.lab), "`db` and `lab` exclude each other"),
            (!self.raw || !(self.db || self.lab), "`raw` excludes `db` and `lab`"),
        ];
        rules.iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, rule)| Err(Error::usage(*rule)))
    }

    /// Returns the minimum size, if any segment could be under it.
    pub(crate) fn merge_below(&self) -> Option<u64> {
        self.min_size.filter(|&pixels| pixels > 1)
    }

    pub(crate) fn slic(&self, metric: Metric) -> Slic {
        let tolerance = self.tolerance.unwrap_or_default();
        Slic { iterations: self.iterations as usize, tolerance, ..Slic::new(metric) }
    }
}

//! The terms of a time function.

use std::f64::consts::TAU;
use std::ops::Range;

use ndarray::{ArrayViewMut3, Zip, s};

use crate::angle::angle;

/// The length of a year, in days.
pub const DAYS_IN_YEAR: f64 = 365.25;

/// One term of a time function, beside its offset and its velocity. Times are in years on the stack's own axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Term {
    /// `t^n / n!`, with `t` from the first date that is fitted. The acceleration has `n` = 2.
    Power(u8),
    /// A cosine and a sine.
    Cycle {
        /// The cycles in a year.
        per_year: u8,
        /// The time of any 1 January, which the day of the peak counts from.
        new_year: f64,
    },
    /// 0 before this time, and 1 from it on.
    Step(f64),
    /// `ln(1 + (t - onset) / scale)` after the onset, as afterslip is.
    Logarithm {
        /// The time of the event.
        onset: f64,
        /// The time constant.
        scale: f64,
    },
    /// `1 - exp(-(t - onset) / scale)` after the onset, as viscous relaxation and consolidation are.
    Exponential {
        /// The time of the event.
        onset: f64,
        /// The time constant.
        scale: f64,
    },
}

impl Term {
    /// Returns the number of its columns in the design matrix.
    pub fn width(self) -> usize {
        if matches!(self, Self::Cycle { .. }) { 2 } else { 1 }
    }

    /// Evaluates its columns at `years`, of which there is at least one.
    pub(super) fn columns(self, years: &[f64]) -> Vec<Vec<f64>> {
        let value = |column: usize, time: f64| match self {
            Self::Power(degree) => (1..=degree).map(|n| (time - years[0]) / f64::from(n)).product(),
            Self::Cycle { per_year, new_year } => {
                let (sin, cos) = (TAU * f64::from(per_year) * (time - new_year)).sin_cos();
                [cos, sin][column]
            }
            Self::Step(onset) => f64::from(time >= onset),
            Self::Logarithm { onset, scale } => ((time - onset).max(0.0) / scale).ln_1p(),
            Self::Exponential { onset, scale } => -(-(time - onset).max(0.0) / scale).exp_m1(),
        };
        let column = |column| years.iter().map(|&time| value(column, time)).collect();
        (0..self.width()).map(column).collect()
    }
}

/// The function of time that is fitted to each pixel's series. The default is a line through all dates.
///
/// Its estimates are planes: the velocity and then each column of each term, each followed by its standard error.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TimeFunction {
    /// The terms beside the offset and the velocity.
    pub terms: Vec<Term>,
    /// The dates that are fitted, or `None` for all.
    pub span: Option<Range<usize>>,
}

impl TimeFunction {
    /// Returns the dates that are fitted, of so many.
    pub fn dates(&self, count: usize) -> Range<usize> {
        self.span.clone().unwrap_or(0..count)
    }

    /// Returns the number of estimates, with the velocity.
    pub fn width(&self) -> usize {
        1 + self.terms.iter().map(|term| term.width()).sum::<usize>()
    }

    /// Lists each cycle's first estimate, with its period in days.
    pub(super) fn cycles(&self) -> Vec<(usize, f32)> {
        let mut next = 1;
        let cycle = |term: &Term| {
            let first = next;
            next += term.width();
            let Term::Cycle { per_year, .. } = *term else { return None };
            Some((first, DAYS_IN_YEAR as f32 / f32::from(per_year)))
        };
        self.terms.iter().filter_map(cycle).collect()
    }

    /// Turns each cycle's cosine and sine among `estimates` into its amplitude and the day of the year of its first
    /// peak, from 1. Their standard errors are those of the amplitude and the day already.
    pub fn to_amplitudes(&self, mut estimates: ArrayViewMut3<f32>) {
        for (first, days) in self.cycles() {
            let (cos, sin) =
                estimates.multi_slice_mut((s![2 * first, .., ..], s![2 * first + 2, .., ..]));
            Zip::from(cos).and(sin).for_each(|cos: &mut f32, sin: &mut f32| {
                let (amplitude, turns) =
                    ((*cos * *cos + *sin * *sin).sqrt(), angle(*cos, *sin) / TAU as f32);
                let day = 1.0 + days * (turns + f32::from(turns < 0.0));
                (*cos, *sin) = (amplitude, if amplitude > 0.0 { day } else { f32::NAN });
            });
        }
    }
}

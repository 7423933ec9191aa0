//! The times and baselines of a stack, with the search grids and noise limits that follow from
//! them.
//!
//! Times are in *intervals*: multiples of the median time between successive dates.

use std::f32::consts::{PI, TAU};

use crate::lanes::phasor;

/// The number of rates that are tried on short pairs. They span half a cycle an interval either
/// way.
const RATES: usize = 32;
pub(super) const RATE_STEP: f32 = TAU / RATES as f32;

/// The number of heights that are tried.
const HEIGHTS: usize = 63;
/// The step between those heights, in radians for a baseline of one standard deviation.
const HEIGHT_STEP: f32 = 0.35;

/// The largest difference between a line's rate and that of the short pairs, in radians an
/// interval.
const LINE_REACH: f32 = 0.5;
/// The maximum number of rates that are tried within that reach, each way.
const LINE_STEPS: usize = 32;

/// The longest span of a short pair, in intervals. A longer one crosses a hole in the stack.
pub(super) const MAX_SHORT_SPAN: f32 = 8.0;

/// The odds against noise reaching the coherence that is asked of an arc without rate or height.
const FALSE_ALARM_ODDS: f64 = 80.0;

/// The number of significance levels. Each has three times the odds of the one before.
const LEVELS: usize = 20;

/// The level at which an arc confirms a point. It is high, since all candidates are tried and most
/// are noise.
pub(super) const POINT_LEVEL: usize = 5;

/// The values that a periodogram tries, from 0 outward. Each has the phasors, as cosine and sine,
/// that remove it from the samples.
pub(super) type SearchGrid = Vec<(f32, Vec<[f32; 2]>)>;

/// A model of an arc's phase over time.
#[derive(Clone, Copy)]
pub(super) enum Model {
    /// A constant rate.
    Line,
    /// A smoothed series about a constant rate.
    Track,
}

/// The acquisition times and perpendicular baselines of a stack, prepared for unwrapping arcs.
#[derive(Clone, Debug)]
pub struct Acquisitions {
    /// The times, in intervals from their mean.
    pub(super) times: Vec<f32>,
    /// The baselines, in standard deviations from their mean. Empty if they are unknown or all
    /// equal.
    pub(super) baselines: Vec<f32>,
    /// The grid of rates, for the pairs of up to three steps, by their steps and then their first
    /// date.
    pub(super) rates: SearchGrid,
    /// The grid of heights, for the pairs of up to two steps, in the same order.
    pub(super) heights: SearchGrid,
    /// The grid of small corrections to a rate, for the dates themselves.
    pub(super) line_rates: SearchGrid,
    /// The coherence that noise seldom reaches, by number of dates, level and [`Model`].
    noise_limits: Vec<[[f32; 2]; LEVELS]>,
}

fn centred(values: &[f64]) -> Vec<f64> {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    values.iter().map(|value| value - mean).collect()
}

/// Lists `count` multiples of `step`, from 0 outward, for samples at the times or baselines
/// `positions`. A sample without one gets no weight.
fn search_grid(count: usize, step: f32, positions: &[Option<f32>]) -> SearchGrid {
    let trial = |at: usize| {
        let value = at.div_ceil(2) as f32 * if at.is_multiple_of(2) { step } else { -step };
        let at_position = |position: &Option<f32>| {
            position.map_or([0.0; 2], |position| phasor(-value * position))
        };
        (value, positions.iter().map(at_position).collect())
    };
    (0..count).map(trial).collect()
}

/// Returns the mean resultant length that `samples` random phases exceed once in `odds` times.
fn noise_limit(samples: f64, odds: f64) -> f32 {
    // The exponential rate at which that probability falls with the samples, to within a tenth.
    let rate = |length: f64| 0.5 * (length * length - (1.0 - length * length).ln());
    let hundredths: [f64; 99] = std::array::from_fn(|at| (at + 1) as f64 / 100.0);
    let least = hundredths.partition_point(|&length| samples * rate(length) < odds.ln());
    hundredths.get(least).map_or(f32::INFINITY, |&length| length as f32)
}

impl Acquisitions {
    /// Prepares the tables from each date's time and perpendicular baseline, in any units. Heights
    /// are estimated only if `baselines` are given.
    ///
    /// # Panics
    ///
    /// If there are fewer than two dates.
    pub fn new(times: &[f64], baselines: Option<&[f64]>) -> Self {
        let dates = times.len();
        let mut intervals = Vec::from_iter(times.windows(2).map(|two| two[1] - two[0]));
        intervals.sort_by(f64::total_cmp);
        let median = intervals[intervals.len() / 2].max(f64::MIN_POSITIVE);
        let times = Vec::from_iter(centred(times).iter().map(|time| (time / median) as f32));
        let baselines = baselines.map(centred).unwrap_or_default();
        let squares: f64 = baselines.iter().map(|baseline| baseline * baseline).sum();
        let deviation = (squares / dates as f64).sqrt();
        let varying = baselines.iter().filter(|_| deviation > 1e-9);
        let baselines = Vec::from_iter(varying.map(|baseline| (baseline / deviation) as f32));
        let short_pairs = |axis: &[f32], longest: usize| {
            let pairs = (1..=longest)
                .flat_map(|steps| (steps..axis.len()).map(move |later| (later - steps, later)));
            let span = |(first, second): (usize, usize)| {
                (times[second] - times[first] <= MAX_SHORT_SPAN).then(|| axis[second] - axis[first])
            };
            Vec::from_iter(pairs.map(span))
        };
        let line_step = 0.5 * PI / (times[dates - 1] - times[0]).max(1.0);
        let line_count = 2 * LINE_STEPS.min((LINE_REACH / line_step) as usize + 1) + 1;
        let limits = |dates: usize| {
            let freedom = dates as f64 - 2.0 - f64::from(!baselines.is_empty());
            // A track uses up half of the degrees of freedom.
            std::array::from_fn(|level| {
                [1.0, 0.5].map(|share| {
                    noise_limit(share * freedom, FALSE_ALARM_ODDS * 3f64.powi(level as i32))
                })
            })
        };
        let heights = if baselines.is_empty() { 0 } else { HEIGHTS };
        let all_dates = Vec::from_iter(times.iter().copied().map(Some));
        let rates = search_grid(RATES, RATE_STEP, &short_pairs(&times, 3));
        let heights = search_grid(heights, HEIGHT_STEP, &short_pairs(&baselines, 2));
        let line_rates = search_grid(line_count, line_step, &all_dates);
        let noise_limits = (0..=dates).map(limits).collect();
        Self { times, baselines, rates, heights, line_rates, noise_limits }
    }

    /// Returns the number of dates.
    pub fn dates(&self) -> usize {
        self.times.len()
    }

    /// Returns the half cycles that `rate` adds up to over the stack.
    #[inline(always)]
    pub(super) fn drift(&self, rate: f32) -> f32 {
        rate.abs() * (self.times[self.dates() - 1] - self.times[0]) / PI
    }

    /// Returns the coherence about `model` that noise on so many `dates` seldom reaches, at a
    /// `level` of significance.
    #[inline(always)]
    pub(super) fn noise_limit(&self, dates: usize, level: usize, model: Model) -> f32 {
        self.noise_limits[dates][level.min(LEVELS - 1)][model as usize]
    }

    /// Returns the lowest coherence that can confirm a point. It is above 1 if the dates are too
    /// few.
    pub(super) fn min_point_coherence(&self) -> f32 {
        self.noise_limit(self.dates(), POINT_LEVEL, Model::Line)
    }
}

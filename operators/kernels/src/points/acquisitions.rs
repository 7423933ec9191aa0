//! The dates and baselines of a stack, as the tables that unwrapping its arcs needs.

use std::f32::consts::{PI, TAU};

use crate::lanes::phasor;

/// The rates that are tried on short pairs, up to half a cycle in the usual interval either way.
const RATES: usize = 32;
pub(super) const RATE_STEP: f32 = TAU / RATES as f32;

/// The heights that are tried, and their step in radians for a baseline of one standard deviation.
const HEIGHTS: usize = 63;
const HEIGHT_STEP: f32 = 0.35;

/// A line's rate is sought this far from that of the short pairs, in at most so many steps each way.
const LINE_REACH: f32 = 0.5;
const LINE_STEPS: usize = 32;

/// A pair of over so many usual intervals spans a hole in the stack, and is not short.
pub(super) const HOLE: f32 = 8.0;

/// Noise reaches the coherence that a still and level arc needs at most once in so many arcs.
const RARITY: f64 = 80.0;

/// Each level asks for three times the rarity of the one before.
const LEVELS: usize = 20;

/// The levels that an arc needs more to vouch for a point, since all candidates are tried and most are noise.
pub(super) const TO_VOUCH: usize = 5;

/// Values to try, the smallest first, each with the phasors that take it out of some samples.
pub(super) type Trials = Vec<(f32, Vec<[f32; 2]>)>;

/// What an arc's phase follows.
#[derive(Clone, Copy)]
pub(super) enum Model {
    Line,
    Track,
}

/// When the dates of a stack were taken, and from where.
#[derive(Clone, Debug)]
pub struct Acquisitions {
    /// In usual intervals between dates, from the mean.
    pub(super) times: Vec<f32>,
    /// In standard deviations from the mean. It is empty if they are not known, or all alike.
    pub(super) baselines: Vec<f32>,
    /// For the pairs of up to three steps, by their steps and then their first date.
    pub(super) rates: Trials,
    /// For those of up to two steps.
    pub(super) heights: Trials,
    /// Small changes of the rate, for the dates.
    pub(super) line_rates: Trials,
    /// For each number of dates, level and model.
    noise_limits: Vec<[[f32; 2]; LEVELS]>,
}

fn centred(values: &[f64]) -> Vec<f64> {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    values.iter().map(|value| value - mean).collect()
}

/// Lists `count` multiples of `step`, from 0 outward, for samples at `places`. One without a place counts for nothing.
fn trials(count: usize, step: f32, places: &[Option<f32>]) -> Trials {
    let trial = |at: usize| {
        let value = at.div_ceil(2) as f32 * if at.is_multiple_of(2) { step } else { -step };
        (
            value,
            places.iter().map(|place| place.map_or([0.0; 2], |it| phasor(-value * it))).collect(),
        )
    };
    (0..count).map(trial).collect()
}

/// Returns the mean resultant length that `samples` random phases exceed once in `odds` times.
fn noise_limit(samples: f64, odds: f64) -> f32 {
    // The rate at which that chance falls with the samples, within a tenth.
    let rate = |length: f64| 0.5 * (length * length - (1.0 - length * length).ln());
    let hundredths: [f64; 99] = std::array::from_fn(|at| (at + 1) as f64 / 100.0);
    let least = hundredths.partition_point(|&length| samples * rate(length) < odds.ln());
    hundredths.get(least).map_or(f32::INFINITY, |&length| length as f32)
}

impl Acquisitions {
    /// Takes each date's time and any perpendicular baselines, in any units. With baselines, heights are estimated.
    ///
    /// # Panics
    ///
    /// With under two dates.
    pub fn new(times: &[f64], baselines: Option<&[f64]>) -> Self {
        let (dates, mut intervals) =
            (times.len(), Vec::from_iter(times.windows(2).map(|two| two[1] - two[0])));
        intervals.sort_by(f64::total_cmp);
        let usual = intervals[intervals.len() / 2].max(f64::MIN_POSITIVE);
        let times = Vec::from_iter(centred(times).iter().map(|time| (time / usual) as f32));
        let baselines = baselines.map(centred).unwrap_or_default();
        let deviation = (baselines.iter().map(|it| it * it).sum::<f64>() / dates as f64).sqrt();
        let baselines = Vec::from_iter(
            baselines.iter().filter(|_| deviation > 1e-9).map(|it| (it / deviation) as f32),
        );
        let short_pairs = |axis: &[f32], longest: usize| {
            let pairs = (1..=longest)
                .flat_map(|steps| (steps..axis.len()).map(move |later| (later - steps, later)));
            let span = |(first, second): (usize, usize)| {
                (times[second] - times[first] <= HOLE).then(|| axis[second] - axis[first])
            };
            Vec::from_iter(pairs.map(span))
        };
        let line_step = 0.5 * PI / (times[dates - 1] - times[0]).max(1.0);
        let line_count = 2 * LINE_STEPS.min((LINE_REACH / line_step) as usize + 1) + 1;
        let limits = |dates: usize| {
            let freedom = dates as f64 - 2.0 - f64::from(!baselines.is_empty());
            // A track spends half of the dates on following them.
            std::array::from_fn(|level| {
                [1.0, 0.5]
                    .map(|share| noise_limit(share * freedom, RARITY * 3f64.powi(level as i32)))
            })
        };
        Self {
            rates: trials(RATES, RATE_STEP, &short_pairs(&times, 3)),
            heights: trials(
                if baselines.is_empty() { 0 } else { HEIGHTS },
                HEIGHT_STEP,
                &short_pairs(&baselines, 2),
            ),
            line_rates: trials(
                line_count,
                line_step,
                &Vec::from_iter(times.iter().copied().map(Some)),
            ),
            noise_limits: (0..=dates).map(limits).collect(),
            times,
            baselines,
        }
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

    /// Returns the coherence about `model` that noise on so many `dates` seldom reaches, at a `level` of rarity.
    #[inline(always)]
    pub(super) fn noise_limit(&self, dates: usize, level: usize, model: Model) -> f32 {
        self.noise_limits[dates][level.min(LEVELS - 1)][model as usize]
    }

    /// Returns the least coherence that can vouch for a point. Above 1, the dates are too few for any.
    pub(super) fn least_to_vouch(&self) -> f32 {
        self.noise_limit(self.dates(), TO_VOUCH, Model::Line)
    }
}

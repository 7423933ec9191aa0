//! Unwraps the phase difference of two nodes in time, with one arc in each lane.
//!
//! The height and the rate are first found from short pairs, which any motion leaves coherent. Two models
//! then compete: a straight line, which bears the most noise, and a smooth track about that rate, which
//! follows seasons and steps. Each date takes the cycle nearest the winner.

use std::f32::consts::{PI, TAU};

use fearless_simd::dispatch;

use super::{BAD_DATE, Sample};
use crate::InstructionSet;
use crate::angle::{STEP, angle, nearest};
use crate::lanes::{LANES, Lanes, each, phasor};

/// The rates that are tried, up to half a cycle in the usual interval either way.
const RATES: usize = 32;

/// The heights that are tried, and their step in radians for a baseline of one standard deviation.
const HEIGHTS: usize = 63;
const HEIGHT_STEP: f32 = 0.35;

/// The share of the track that one date passes on to the next.
const TRACK_MEMORY: f32 = 0.6;

/// Noise reaches the coherence that a still and level arc needs at most once in so many arcs.
const RARITY: f64 = 20_000.0;

/// How often the rate or the height of an arc can double, from about half a cycle over the stack. Noise peaks
/// anywhere and real arcs near 0, so each doubling asks for three times the rarity.
const DOUBLINGS: usize = 12;

/// An arc with less coherence has no vote.
pub(super) const ARC_COHERENCE: f32 = 0.55;

/// A track can follow noise, or a scatterer that slowly changes, around a cycle. So it needs the first of
/// these coherences where no line fits, and the second to overrule a line or to vouch for a point.
const USABLE_TRACK: f32 = 0.8;
const STEADY_TRACK: f32 = 0.92;

/// A steep line also fits a wandering phase, so one that drifts by half a cycle vouches with so much less.
const DRIFT_PENALTY: f32 = 0.12;

/// A jump counts only beyond so many deviations of the arc's noise.
const JUMP_OVER_NOISE: f32 = 2.2;

/// A jump in an arc of so many radians is an event, and of so many could as well be the other way round.
const JUMPS: [f32; 2] = [1.0, 2.2];

/// When the dates of a stack were taken, and from where.
#[derive(Clone, Debug)]
pub struct Acquisitions {
    /// In usual intervals between dates, from the mean.
    times: Vec<f32>,
    /// In standard deviations from the mean. It is empty if they are not known, or all alike.
    baselines: Vec<f32>,
    /// For each rate and each pair of up to three steps, the phasor that takes the rate out.
    rate_turns: Vec<Vec<[f32; 2]>>,
    /// The same for each height and each pair of up to two steps.
    height_turns: Vec<Vec<[f32; 2]>>,
    /// For each number of dates and of doublings, the coherence that noise seldom reaches about a line, and about a track.
    noise_limits: Vec<[[f32; 2]; DOUBLINGS]>,
}

/// The pairs of up to `longest` steps, by their steps and then their first date.
fn short_pairs(dates: usize, longest: usize) -> impl Iterator<Item = (usize, usize)> {
    (1..=longest).flat_map(move |steps| (steps..dates).map(move |later| (later - steps, later)))
}

/// Counts 0, -1, 1, -2 and so on, so that the smallest of equally good values is found first.
fn outward(count: usize) -> f32 {
    count.div_ceil(2) as f32 * if count % 2 == 0 { 1.0 } else { -1.0 }
}

fn centred(values: &[f64]) -> Vec<f64> {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    values.iter().map(|value| value - mean).collect()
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
        let mut intervals = Vec::from_iter(times.windows(2).map(|two| two[1] - two[0]));
        intervals.sort_by(f64::total_cmp);
        let usual = intervals[intervals.len() / 2].max(f64::MIN_POSITIVE);
        let times = Vec::from_iter(centred(times).iter().map(|time| (time / usual) as f32));
        let baselines = baselines.map(centred).unwrap_or_default();
        let deviation =
            (baselines.iter().map(|it| it * it).sum::<f64>() / times.len() as f64).sqrt();
        let baselines = Vec::from_iter(
            baselines.iter().filter(|_| deviation > 1e-9).map(|it| (it / deviation) as f32),
        );
        let turns =
            |axis: &[f32], count: usize, step: f32, longest: usize| {
                let turn = |at, (first, second): (usize, usize)| {
                    phasor(outward(at) * step * (axis[first] - axis[second]))
                };
                Vec::from_iter((0..count).map(|at| {
                    short_pairs(axis.len(), longest).map(|pair| turn(at, pair)).collect()
                }))
            };
        let heights = if baselines.is_empty() { 0 } else { HEIGHTS };
        let limits = |dates: usize| {
            let freedom = dates as f64 - 2.0 - f64::from(heights > 0);
            // A track spends half of the dates on following them.
            let odds = |doublings| RARITY * 3f64.powi(doublings as i32);
            std::array::from_fn(|doublings| {
                [1.0, 0.5].map(|share| noise_limit(share * freedom, odds(doublings)))
            })
        };
        Self {
            rate_turns: turns(&times, RATES, TAU / RATES as f32, 3),
            height_turns: turns(&baselines, heights, HEIGHT_STEP, 2),
            noise_limits: (0..=times.len()).map(limits).collect(),
            times,
            baselines,
        }
    }

    /// Returns the number of dates.
    pub fn dates(&self) -> usize {
        self.times.len()
    }

    /// Returns the coherence that noise seldom reaches on a still arc with all dates.
    pub(super) fn noise_limit(&self) -> f32 {
        self.noise_limits[self.dates()][0][0]
    }
}

#[derive(Clone, Copy)]
struct Phasors {
    re: Lanes,
    im: Lanes,
}

impl Phasors {
    const ZERO: Self = Self { re: [0.0; LANES], im: [0.0; LANES] };

    #[inline(always)]
    fn of(value: impl Fn(usize) -> [f32; 2]) -> Self {
        let mut all = Self::ZERO;
        for lane in 0..LANES {
            [all.re[lane], all.im[lane]] = value(lane);
        }
        all
    }

    #[inline(always)]
    fn plus(&self, other: &Self) -> Self {
        Self::of(
            #[inline(always)]
            |lane| [self.re[lane] + other.re[lane], self.im[lane] + other.im[lane]],
        )
    }

    #[inline(always)]
    fn times_conjugate(&self, other: &Self) -> Self {
        Self::of(
            #[inline(always)]
            |lane| {
                let (a, b, c, d) = (self.re[lane], self.im[lane], other.re[lane], other.im[lane]);
                [a * c + b * d, b * c - a * d]
            },
        )
    }

    #[inline(always)]
    fn angles(&self) -> Lanes {
        each(
            #[inline(always)]
            |lane| angle(self.re[lane], self.im[lane]),
        )
    }

    #[inline(always)]
    fn moduli(&self) -> Lanes {
        each(
            #[inline(always)]
            |lane| (self.re[lane] * self.re[lane] + self.im[lane] * self.im[lane]).sqrt(),
        )
    }
}

/// Returns the sum of `values`, each turned by its phasor in `turns`.
#[inline(always)]
fn turned_sum(values: &[Phasors], turns: &[[f32; 2]]) -> Phasors {
    let mut sum = Phasors::ZERO;
    for (value, &[cos, sin]) in values.iter().zip(turns) {
        sum = sum.plus(&Phasors::of(
            #[inline(always)]
            |lane| {
                [
                    value.re[lane] * cos - value.im[lane] * sin,
                    value.re[lane] * sin + value.im[lane] * cos,
                ]
            },
        ));
    }
    sum
}

/// A rate in radians an interval, and a height in radians a standard baseline.
#[derive(Clone, Copy, Default)]
struct Trend {
    rate: Lanes,
    height: Lanes,
}

/// One arc, unwrapped.
pub(super) struct UnwrappedArc<'a> {
    /// The mean cosine of its residuals, or 0 if noise could have given as much.
    pub coherence: f32,
    /// The same about a straight line, or about a track that is beyond doubt. Only this vouches for a point.
    pub steadiness: f32,
    solver: &'a ArcSolver<'a>,
    lane: usize,
}

/// One date of an arc.
pub(super) struct ArcDate {
    /// What unwraps the first node's phase less the second's. It wraps around, and only differences matter.
    pub cycles: i8,
    /// The cosine of the residual, if both nodes have the date.
    pub fit: Option<f32>,
    /// How many of [`JUMPS`] the change from the dates before exceeds.
    pub jump: u8,
}

impl UnwrappedArc<'_> {
    pub fn dates(&self) -> impl Iterator<Item = ArcDate> {
        let (ArcSolver { cycles, fits, jumps, weights, .. }, lane) = (self.solver, self.lane);
        // For small noise, its variance is twice what the coherence lacks.
        let noise = JUMP_OVER_NOISE * (2.0 * (1.0 - self.coherence)).sqrt();
        (0..cycles.len()).map(move |date| ArcDate {
            cycles: cycles[date][lane] as i32 as i8,
            fit: (weights[date][lane] > 0.0).then_some(fits[date][lane]),
            jump: JUMPS.iter().filter(|&&limit| jumps[date][lane] > limit.max(noise)).count() as u8,
        })
    }
}

/// Unwraps arcs, a vector at a time, in the same memory. Each list has an entry for each date.
pub(super) struct ArcSolver<'a> {
    simd: InstructionSet,
    acquisitions: &'a Acquisitions,
    differences: Vec<Lanes>,
    /// 1 where both nodes have the date, and else 0.
    weights: Vec<Lanes>,
    /// The weighted differences, less a trend.
    residuals: Vec<Phasors>,
    products: Vec<Phasors>,
    /// Fading sums of the residuals before each date, and from it on. They have one more entry.
    before: Vec<Phasors>,
    after: Vec<Phasors>,
    cycles: Vec<Lanes>,
    fits: Vec<Lanes>,
    jumps: Vec<Lanes>,
}

impl<'a> ArcSolver<'a> {
    pub fn new(simd: InstructionSet, acquisitions: &'a Acquisitions) -> Self {
        let dates = acquisitions.dates();
        let [differences, weights, cycles, fits, jumps] =
            [(); 5].map(|()| vec![[0.0; LANES]; dates]);
        let [residuals, before, after] = [0, 1, 1].map(|more| vec![Phasors::ZERO; dates + more]);
        let products = Vec::new();
        Self {
            simd,
            acquisitions,
            differences,
            weights,
            residuals,
            products,
            before,
            after,
            cycles,
            fits,
            jumps,
        }
    }

    /// Unwraps each of `arcs`, whose nodes' samples `series` gives, and passes it to `each`.
    pub fn unwrap<'s, A>(
        &mut self,
        arcs: &[A],
        series: impl Fn(&A) -> [&'s [Sample]; 2],
        mut each: impl FnMut(&A, UnwrappedArc),
    ) {
        for arcs in arcs.chunks(LANES) {
            for (lane, [one, other]) in arcs.iter().map(&series).enumerate() {
                for (date, (&one, &other)) in one.iter().zip(other).enumerate() {
                    self.differences[date][lane] = (f32::from(one) - f32::from(other)) * STEP;
                    self.weights[date][lane] = f32::from(one | other < BAD_DATE);
                }
            }
            let [coherence, steadiness] = dispatch!(self.simd.level, _ => self.solve());
            for (lane, arc) in arcs.iter().enumerate() {
                each(
                    arc,
                    UnwrappedArc {
                        coherence: coherence[lane],
                        steadiness: steadiness[lane],
                        solver: self,
                        lane,
                    },
                );
            }
        }
    }

    #[inline(always)]
    fn solve(&mut self) -> [Lanes; 2] {
        let mut dates = [0.0; LANES];
        self.weights.iter().for_each(|weight| dates = each(|lane| dates[lane] + weight[lane]));
        let rough = self.search();
        let (line, about_line) = self.fit_line(rough, dates);
        self.detrend(&rough);
        self.track();
        let mut about_track = [0.0; LANES];
        for date in 0..self.weights.len() {
            let fit = self.fit_to(date, &self.before[date].plus(&self.after[date + 1]));
            about_track = each(|lane| about_track[lane] + fit[lane] / dates[lane].max(1.0));
        }

        let (about_line, about_track) = (
            self.above_noise(about_line, &line, dates, 0),
            self.above_noise(about_track, &rough, dates, 1),
        );
        let least_track =
            each(|lane| if about_line[lane] < ARC_COHERENCE { USABLE_TRACK } else { STEADY_TRACK });
        let is_straight = |lane: usize| about_track[lane] < least_track[lane].max(about_line[lane]);
        let pick = |straight: &Lanes, other: &Lanes| {
            each(|lane| if is_straight(lane) { straight[lane] } else { other[lane] })
        };
        let trend = Trend {
            rate: pick(&line.rate, &rough.rate),
            height: pick(&line.height, &rough.height),
        };
        let total = self.detrend(&trend);
        self.track();
        let (offset, mut level) = (total.angles(), self.after[0].angles());
        for date in 0..self.weights.len() {
            let here = self.before[date].plus(&self.after[date]).angles();
            level =
                each(|lane| here[lane] + TAU * nearest((level[lane] - here[lane]) / TAU) as f32);
            let (about, model) = (pick(&offset, &level), self.model(&trend, date));
            self.cycles[date] = each(|lane| {
                nearest((model[lane] + about[lane] - self.differences[date][lane]) / TAU) as f32
            });
            let others = self.before[date].plus(&self.after[date + 1]);
            self.fits[date] = pick(&self.fit_to(date, &total), &self.fit_to(date, &others));
            self.jumps[date] =
                self.after[date].times_conjugate(&self.before[date]).angles().map(f32::abs);
        }
        let span = self.acquisitions.times[self.weights.len() - 1] - self.acquisitions.times[0];
        let steadiness = each(|lane| {
            let of_line =
                about_line[lane] - DRIFT_PENALTY * (line.rate[lane].abs() * span / PI).min(1.0);
            if about_track[lane] >= STEADY_TRACK { of_line.max(about_track[lane]) } else { of_line }
        });
        [pick(&about_line, &about_track), steadiness]
    }

    /// Returns 0 for each `coherence` that noise could give on so many `dates`, about the line or the track.
    #[inline(always)]
    fn above_noise(&self, coherence: Lanes, trend: &Trend, dates: Lanes, model: usize) -> Lanes {
        let limit = |lane: usize| {
            let sizes = [trend.rate[lane] * dates[lane] / PI, trend.height[lane]];
            let doublings: u32 =
                sizes.iter().map(|size| (1 + size.abs().min(1e3) as u32).ilog2()).sum();
            self.acquisitions.noise_limits[dates[lane] as usize]
                [(doublings as usize).min(DOUBLINGS - 1)][model]
        };
        each(|lane| if coherence[lane] >= limit(lane) { coherence[lane].min(1.0) } else { 0.0 })
    }

    #[inline(always)]
    fn model(&self, trend: &Trend, date: usize) -> Lanes {
        let Acquisitions { times, baselines, .. } = self.acquisitions;
        let (time, baseline) = (times[date], baselines.get(date).copied().unwrap_or(0.0));
        each(
            #[inline(always)]
            |lane| trend.rate[lane] * time + trend.height[lane] * baseline,
        )
    }

    /// Takes `trend` out of the differences, and returns the sum of the residuals.
    #[inline(always)]
    fn detrend(&mut self, trend: &Trend) -> Phasors {
        let mut sum = Phasors::ZERO;
        for date in 0..self.residuals.len() {
            let (model, difference, weight) =
                (self.model(trend, date), self.differences[date], self.weights[date]);
            self.residuals[date] = Phasors::of(
                #[inline(always)]
                |lane| {
                    let [cos, sin] = phasor(difference[lane] - model[lane]);
                    [cos * weight[lane], sin * weight[lane]]
                },
            );
            sum = sum.plus(&self.residuals[date]);
        }
        sum
    }

    #[inline(always)]
    fn multiply_short_pairs(&mut self, longest: usize) {
        self.products.clear();
        for steps in 1..=longest.min(self.residuals.len()) {
            for (earlier, later) in self.residuals.iter().zip(&self.residuals[steps..]) {
                self.products.push(later.times_conjugate(earlier));
            }
        }
    }

    /// Finds the height and then the rate by periodograms of short pairs.
    #[inline(always)]
    fn search(&mut self) -> Trend {
        let (mut trend, single_steps) = (Trend::default(), self.residuals.len() - 1);
        if !self.acquisitions.height_turns.is_empty() {
            self.detrend(&trend);
            self.multiply_short_pairs(2);
            let mut best = [0.0; LANES];
            for (at, turns) in self.acquisitions.height_turns.iter().enumerate() {
                // A rate turns all pairs of one length alike, and so leaves their sum's modulus.
                let one = turned_sum(&self.products[..single_steps], turns).moduli();
                let two =
                    turned_sum(&self.products[single_steps..], &turns[single_steps..]).moduli();
                keep_best(
                    each(|lane| one[lane] + two[lane]),
                    outward(at) * HEIGHT_STEP,
                    &mut best,
                    &mut trend.height,
                );
            }
        }
        self.detrend(&trend);
        self.multiply_short_pairs(3);
        let mut best = [f32::MIN; LANES];
        for (at, turns) in self.acquisitions.rate_turns.iter().enumerate() {
            let rate = outward(at) * TAU / RATES as f32;
            keep_best(turned_sum(&self.products, turns).re, rate, &mut best, &mut trend.rate);
        }
        self.refine_rate(&mut trend, 3, PI / RATES as f32);
        trend
    }

    /// Corrects the rate, by at most `most`, from the mean phase of the pairs of so many `steps`.
    #[inline(always)]
    fn refine_rate(&mut self, trend: &mut Trend, steps: usize, most: f32) {
        self.detrend(trend);
        let (times, mut sum, mut span) = (&self.acquisitions.times, Phasors::ZERO, 0.0);
        for later in steps..times.len() {
            sum = sum.plus(&self.residuals[later].times_conjugate(&self.residuals[later - steps]));
            span += (times[later] - times[later - steps]) / (times.len() - steps) as f32;
        }
        let turn = sum.angles();
        trend.rate =
            each(|lane| trend.rate[lane] + (turn[lane] / span.max(1.0)).clamp(-most, most));
    }

    /// Fits a straight line from `trend` on, by ever longer pairs and then by Newton's method. Also returns
    /// the coherence about it.
    #[inline(always)]
    fn fit_line(&mut self, mut trend: Trend, dates: Lanes) -> (Trend, Lanes) {
        let Acquisitions { times, baselines, .. } = self.acquisitions;
        let mut steps = 7;
        while 3 * steps < 2 * times.len() {
            self.refine_rate(&mut trend, steps, PI);
            steps *= 2;
        }
        for round in 0..4 {
            let axis = if round % 2 == 0 { baselines } else { times };
            if axis.is_empty() {
                continue;
            }
            let total = self.detrend(&trend);
            let (mut slope, mut curvature) = ([0.0; LANES], [0.0; LANES]);
            for ((residual, weight), &place) in self.residuals.iter().zip(&self.weights).zip(axis) {
                let turned = residual.times_conjugate(&total);
                slope = each(|lane| slope[lane] + turned.im[lane] * place);
                curvature = each(|lane| curvature[lane] + weight[lane] * place * place);
            }
            let (sum, value) =
                (total.moduli(), if round % 2 == 0 { &mut trend.height } else { &mut trend.rate });
            *value = each(|lane| {
                let coherence = (sum[lane] / dates[lane].max(1.0)).max(0.5);
                value[lane] + slope[lane] / (sum[lane] * coherence * curvature[lane] + 1e-6)
            });
        }
        let sum = self.detrend(&trend).moduli();
        (trend, each(|lane| sum[lane] / dates[lane].max(1.0)))
    }

    /// Fills `before` and `after`. A missing date fades nothing, so the track carries over gaps.
    #[inline(always)]
    fn track(&mut self) {
        let dates = self.residuals.len();
        for count in 0..dates {
            let back = dates - 1 - count;
            self.before[count + 1] =
                faded(&self.before[count], &self.weights[count]).plus(&self.residuals[count]);
            self.after[back] =
                faded(&self.after[back + 1], &self.weights[back]).plus(&self.residuals[back]);
        }
    }

    /// Returns the cosine between the residual on `date` and `expected`, or 0 without the date.
    #[inline(always)]
    fn fit_to(&self, date: usize, expected: &Phasors) -> Lanes {
        let (product, size) = (self.residuals[date].times_conjugate(expected), expected.moduli());
        each(
            #[inline(always)]
            |lane| product.re[lane] / (size[lane] + 1e-6),
        )
    }
}

#[inline(always)]
fn faded(sum: &Phasors, weight: &Lanes) -> Phasors {
    Phasors::of(
        #[inline(always)]
        |lane| {
            let kept = 1.0 - weight[lane] * (1.0 - TRACK_MEMORY);
            [sum.re[lane] * kept, sum.im[lane] * kept]
        },
    )
}

/// Where `score` beats `best`, notes it and its `value`.
#[inline(always)]
fn keep_best(score: Lanes, value: f32, best: &mut Lanes, chosen: &mut Lanes) {
    *chosen = each(
        #[inline(always)]
        |lane| if score[lane] > best[lane] { value } else { chosen[lane] },
    );
    *best = each(
        #[inline(always)]
        |lane| best[lane].max(score[lane]),
    );
}

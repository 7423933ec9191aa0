//! Temporal unwrapping of the phase difference between two nodes, with one arc in each lane.
//!
//! The height and the rate are first found by periodograms of short pairs, which stay coherent
//! under any motion. Two models then compete: a straight *line*, which tolerates the most noise,
//! and a smooth *track* about that rate, which follows seasons and steps. Each date takes the cycle
//! nearest the winner.

use std::f32::consts::{PI, TAU};

use fearless_simd::dispatch;

use super::acquisitions::{Acquisitions, MAX_SHORT_SPAN, Model, POINT_LEVEL, RATE_STEP};
use super::phasors::{Phasors, rotated_sum};
use super::{BAD_DATE, Sample};
use crate::InstructionSet;
use crate::angle::{STEP, nearest};
use crate::lanes::{LANES, Lanes, each, lanes, phasor};

/// The share of the track that one date passes on to the next.
const TRACK_MEMORY: f32 = 0.6;

/// The coherence about a line from which an arc votes.
const ARC_COHERENCE: f32 = 0.55;
/// The coherence from which an arc without a vote still counts against others. A jump may be what
/// spoils it, and the arcs that remain would then be just those that alias.
const INFORMATIVE_COHERENCE: f32 = 0.5;

/// The largest share of its score that a steep rate loses. A hole in the stack makes several rates
/// fit equally well.
const STEEPNESS_COST: f32 = 0.08;

/// The coherence about a track from which an arc votes. It is high, since a track can follow noise,
/// or a slowly changing scatterer, around a cycle.
const USABLE_TRACK: f32 = 0.8;
/// The coherence about a track from which it overrules a line, or confirms a point.
const STEADY_TRACK: f32 = 0.92;

/// The steadiness that a line loses if it drifts by half a cycle or more, since a steep line also
/// fits a wandering phase.
const DRIFT_PENALTY: f32 = 0.12;

/// The deviations of an arc's noise that a jump must exceed: on an arc with a point, and between
/// anchors. The second is higher, since one false jump from the weather disconnects all the ground
/// behind it.
const JUMP_OVER_NOISE: [f32; 2] = [2.0, 2.6];

/// The factor on the noise of a jump right after the first date, which is measured from that date
/// alone.
const FIRST_JUMP_NOISE: f32 = 1.6;

/// The sizes of a jump, in radians, from which it is an event, and from which its sign is
/// ambiguous.
const JUMPS: [f32; 2] = [1.0, 2.2];

/// A rate in radians an interval, and a height in radians for a baseline of one standard deviation.
#[derive(Clone, Copy, Default)]
struct Trend {
    rate: Lanes,
    height: Lanes,
}

/// One arc, unwrapped.
pub(super) struct UnwrappedArc<'a> {
    /// The mean cosine of the residuals.
    pub coherence: f32,
    /// A flag for an arc that is coherent enough to join its nodes.
    pub has_vote: bool,
    /// The coherence about a line, or about a very steady track, if that is significant at
    /// [`POINT_LEVEL`]. Only this measure confirms a point.
    pub steadiness: f32,
    solver: &'a ArcSolver<'a>,
    lane: usize,
}

/// One date of an arc.
pub(super) struct ArcDate {
    /// The cycles that unwrap the first node's phase minus the second's. The count may overflow,
    /// since only differences between dates matter.
    pub cycles: i8,
    /// The cosine of the residual, if both nodes have the date.
    pub fit: Option<f32>,
    /// The number of [`JUMPS`] that the change from the preceding dates exceeds.
    pub jump: u8,
}

impl UnwrappedArc<'_> {
    /// Tells whether the arc carries any information, if only against other arcs.
    pub fn is_informative(&self) -> bool {
        self.has_vote || self.coherence >= INFORMATIVE_COHERENCE
    }

    /// Lists the result for each date.
    pub fn dates(&self, is_between_anchors: bool) -> impl Iterator<Item = ArcDate> {
        let ArcSolver { cycles, fits, jumps, weights, .. } = self.solver;
        let lane = self.lane;
        // For small noise, the variance of phase is 2 (1 - coherence).
        let noise = JUMP_OVER_NOISE[usize::from(is_between_anchors)]
            * (2.0 * (1.0 - self.coherence)).sqrt();
        let noise = move |date| if date == 1 { FIRST_JUMP_NOISE * noise } else { noise };
        (0..cycles.len()).map(move |date| ArcDate {
            cycles: cycles[date][lane] as i32 as i8,
            fit: (weights[date][lane] > 0.0).then_some(fits[date][lane]),
            jump: JUMPS.iter().filter(|&&limit| jumps[date][lane] > limit.max(noise(date))).count()
                as u8,
        })
    }
}

/// The temporal unwrapper, with scratch space for one vector of arcs. The lists are indexed by
/// date.
pub(super) struct ArcSolver<'a> {
    simd: InstructionSet,
    acquisitions: &'a Acquisitions,
    differences: Vec<Lanes>,
    /// The weights: 1 where both nodes have the date, and else 0.
    weights: Vec<Lanes>,
    /// The weighted differences, less a trend.
    residuals: Vec<Phasors>,
    products: Vec<Phasors>,
    /// Exponentially fading sums of the residuals before each date, with one more entry at the end.
    before: Vec<Phasors>,
    /// Exponentially fading sums of the residuals from each date on.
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

    /// Unwraps each of `arcs`, and passes its ends and the result to `visit`. `series` returns a
    /// node's samples.
    pub fn unwrap<'s, N: Copy>(
        &mut self,
        arcs: &[[N; 2]],
        series: impl Fn(N) -> &'s [Sample],
        mut visit: impl FnMut([N; 2], UnwrappedArc),
    ) {
        for arcs in arcs.chunks(LANES) {
            for (lane, [one, other]) in arcs.iter().map(|ends| ends.map(&series)).enumerate() {
                for (date, (&one, &other)) in one.iter().zip(other).enumerate() {
                    self.differences[date][lane] = (f32::from(one) - f32::from(other)) * STEP;
                    self.weights[date][lane] = f32::from(one | other < BAD_DATE);
                }
            }
            let [coherence, votes, steadiness] = dispatch!(self.simd.level, _ => self.solve());
            for (lane, &ends) in arcs.iter().enumerate() {
                let (coherence, steadiness) = (coherence[lane], steadiness[lane]);
                let has_vote = votes[lane] > 0.0;
                visit(ends, UnwrappedArc { coherence, has_vote, steadiness, solver: self, lane });
            }
        }
    }

    /// Returns each arc's coherence, 1 if it has a vote, and its steadiness.
    #[inline(always)]
    fn solve(&mut self) -> [Lanes; 3] {
        let mut dates = [0.0; LANES];
        self.weights.iter().for_each(|weight| dates = each(|lane| dates[lane] + weight[lane]));
        let rough = self.search();
        let (line, about_line) = self.fit_line(rough, dates);
        let line_votes = self
            .above_noise(about_line, &line, dates, Model::Line, 0)
            .map(|fit| f32::from(fit >= ARC_COHERENCE));
        // A line that fits has the better rate, which matters across a gap.
        let better = |of_line: Lanes, rough: Lanes| {
            each(|lane| if line_votes[lane] > 0.0 { of_line[lane] } else { rough[lane] })
        };
        let trend = Trend {
            rate: better(line.rate, rough.rate),
            height: better(line.height, rough.height),
        };
        let total = self.detrend(&trend);
        self.track();
        let mut about_track = [0.0; LANES];
        for date in 0..self.weights.len() {
            let fit = self.fit_to(date, &self.before[date].plus(&self.after[date + 1]));
            about_track = each(|lane| about_track[lane] + fit[lane] / dates[lane].max(1.0));
        }

        let is_straight = |lane: usize| {
            line_votes[lane] > 0.0 && about_track[lane] < STEADY_TRACK.max(about_line[lane])
        };
        let pick = |straight: &Lanes, other: &Lanes| {
            each(|lane| if is_straight(lane) { straight[lane] } else { other[lane] })
        };
        let (offset, mut level) = (total.angles(), self.after[0].angles());
        for date in 0..self.weights.len() {
            let here = self.before[date].plus(&self.after[date]).angles();
            level =
                each(|lane| here[lane] + TAU * nearest((level[lane] - here[lane]) / TAU) as f32);
            let about = pick(&offset, &level);
            let model = self.model(&trend, date);
            self.cycles[date] = each(|lane| {
                nearest((model[lane] + about[lane] - self.differences[date][lane]) / TAU) as f32
            });
            let others = self.before[date].plus(&self.after[date + 1]);
            self.fits[date] = pick(&self.fit_to(date, &total), &self.fit_to(date, &others));
            self.jumps[date] =
                self.after[date].times_conjugate(&self.before[date]).angles().map(f32::abs);
            let times = &self.acquisitions.times;
            if date > 0 && times[date] - times[date - 1] > MAX_SHORT_SPAN {
                // Without a line, nothing says what happened in the hole.
                self.jumps[date] =
                    each(|lane| if line_votes[lane] > 0.0 { self.jumps[date][lane] } else { PI });
            }
        }
        let track_votes = self
            .above_noise(about_track, &trend, dates, Model::Track, 0)
            .map(|fit| f32::from(fit >= USABLE_TRACK));
        let steady_line = self.above_noise(about_line, &line, dates, Model::Line, POINT_LEVEL);
        let steady_track = self.above_noise(about_track, &trend, dates, Model::Track, POINT_LEVEL);
        let steadiness = each(|lane| {
            let of_line = steady_line[lane]
                - DRIFT_PENALTY * self.acquisitions.drift(line.rate[lane]).min(1.0);
            if steady_track[lane] >= STEADY_TRACK {
                of_line.max(steady_track[lane])
            } else {
                of_line
            }
        });
        let coherence =
            each(|lane| about_track[lane].max(about_line[lane] * line_votes[lane]).min(1.0));
        [coherence, each(|lane| line_votes[lane].max(track_votes[lane])), steadiness]
    }

    /// Replaces each `coherence` that noise could reach on so many `dates` by 0.
    ///
    /// Noise peaks at any rate and height, and real arcs near 0. So each doubling of either raises
    /// the `level` by one. To confirm a point it rises by two, since noise with a wild velocity
    /// would stand out on a map.
    #[inline(always)]
    fn above_noise(
        &self,
        coherence: Lanes,
        trend: &Trend,
        dates: Lanes,
        model: Model,
        level: usize,
    ) -> Lanes {
        let each_doubling = if level == POINT_LEVEL { 2 } else { 1 };
        let limit = |lane: usize| {
            let sizes = [self.acquisitions.drift(trend.rate[lane]), trend.height[lane].abs()];
            let doublings: u32 = sizes.iter().map(|size| (1 + size.min(1e3) as u32).ilog2()).sum();
            let level = level + each_doubling * doublings as usize;
            self.acquisitions.noise_limit(dates[lane] as usize, level, model)
        };
        each(|lane| if coherence[lane] >= limit(lane) { coherence[lane] } else { 0.0 })
    }

    /// Returns the phase of `trend` on `date`, in radians.
    #[inline(always)]
    fn model(&self, trend: &Trend, date: usize) -> Lanes {
        let Acquisitions { times, baselines, .. } = self.acquisitions;
        let (time, baseline) = (times[date], baselines.get(date).copied().unwrap_or(0.0));
        lanes!(|lane| trend.rate[lane] * time + trend.height[lane] * baseline)
    }

    /// Removes `trend` from the differences, and returns the sum of the residuals.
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

    /// Fills `products` with the residuals' pairs of up to `longest` steps.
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
        let mut trend = Trend::default();
        let single_steps = self.residuals.len() - 1;
        if !self.acquisitions.heights.is_empty() {
            self.detrend(&trend);
            self.multiply_short_pairs(2);
            let mut best = [0.0; LANES];
            for (height, rotations) in &self.acquisitions.heights {
                // A rate rotates all pairs of one lag equally, and so keeps the modulus of their
                // sum.
                let one = rotated_sum(&self.products[..single_steps], rotations).moduli();
                let two = rotated_sum(&self.products[single_steps..], &rotations[single_steps..])
                    .moduli();
                let score = each(|lane| one[lane] + two[lane]);
                keep_best(score, *height, &mut best, &mut trend.height);
            }
        }
        self.detrend(&trend);
        self.multiply_short_pairs(3);
        let mut best = [f32::MIN; LANES];
        for (rate, rotations) in &self.acquisitions.rates {
            keep_best(rotated_sum(&self.products, rotations).re, *rate, &mut best, &mut trend.rate);
        }
        self.refine_rate(&mut trend);
        trend
    }

    /// Refines the rate between the periodogram's steps, by the mean phase of the pairs of three
    /// steps.
    #[inline(always)]
    fn refine_rate(&mut self, trend: &mut Trend) {
        self.detrend(trend);
        let times = &self.acquisitions.times;
        let mut sum = Phasors::ZERO;
        let mut spans = 0.0;
        let mut count = 0.0;
        for later in
            (3..times.len()).filter(|&later| times[later] - times[later - 3] <= MAX_SHORT_SPAN)
        {
            sum = sum.plus(&self.residuals[later].times_conjugate(&self.residuals[later - 3]));
            (spans, count) = (spans + times[later] - times[later - 3], count + 1.0);
        }
        let mean_phase = sum.angles();
        let most = 0.5 * RATE_STEP;
        trend.rate = each(|lane| {
            trend.rate[lane] + (mean_phase[lane] * count / f32::max(spans, 1.0)).clamp(-most, most)
        });
    }

    /// Fits a straight line near `trend`, by a periodogram of the dates and then by Newton's method. Also returns
    /// the coherence about it.
    #[inline(always)]
    fn fit_line(&mut self, mut trend: Trend, dates: Lanes) -> (Trend, Lanes) {
        let Acquisitions { times, baselines, line_rates, .. } = self.acquisitions;
        self.detrend(&trend);
        let (mut best, mut chosen) = ([0.0; LANES], [0.0; LANES]);
        for (change, rotations) in line_rates {
            let sum = rotated_sum(&self.residuals, rotations).moduli();
            let score = lanes!(|lane| {
                let drift = self.acquisitions.drift(trend.rate[lane] + change);
                sum[lane] * (1.0 - STEEPNESS_COST * drift / (drift + 2.0))
            });
            keep_best(score, *change, &mut best, &mut chosen);
        }
        trend.rate = each(|lane| trend.rate[lane] + chosen[lane]);
        for round in 0..4 {
            let axis = if round % 2 == 0 { baselines } else { times };
            if axis.is_empty() {
                continue;
            }
            let total = self.detrend(&trend);
            let (mut slope, mut curvature) = ([0.0; LANES], [0.0; LANES]);
            for ((residual, weight), &position) in
                self.residuals.iter().zip(&self.weights).zip(axis)
            {
                let rotated = residual.times_conjugate(&total);
                slope = each(|lane| slope[lane] + rotated.im[lane] * position);
                curvature = each(|lane| curvature[lane] + weight[lane] * position * position);
            }
            let sum = total.moduli();
            let value = if round % 2 == 0 { &mut trend.height } else { &mut trend.rate };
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
        lanes!(|lane| product.re[lane] / (size[lane] + 1e-6))
    }
}

/// Fades `sum` by one date, in the lanes that have that date.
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

/// Updates `best` to `score`, and `chosen` to `value`, in the lanes where `score` is higher.
#[inline(always)]
fn keep_best(score: Lanes, value: f32, best: &mut Lanes, chosen: &mut Lanes) {
    *chosen = lanes!(|lane| if score[lane] > best[lane] { value } else { chosen[lane] });
    *best = lanes!(|lane| best[lane].max(score[lane]));
}

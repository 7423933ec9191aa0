//! Unwraps the phase difference of two nodes in time, with one arc in each lane.
//!
//! The height and the rate are first found from short pairs, which any motion leaves coherent. Two models
//! then compete: a straight line, which bears the most noise, and a smooth track about that rate, which
//! follows seasons and steps. Each date takes the cycle nearest the winner.

use std::f32::consts::{PI, TAU};

use fearless_simd::dispatch;

use super::acquisitions::{Acquisitions, HOLE, Model, RATE_STEP, TO_VOUCH};
use super::phasors::{Phasors, turned_sum};
use super::{BAD_DATE, Sample};
use crate::InstructionSet;
use crate::angle::{STEP, nearest};
use crate::lanes::{LANES, Lanes, each, phasor};

/// The share of the track that one date passes on to the next.
const TRACK_MEMORY: f32 = 0.6;

/// An arc with less coherence has no vote. With the second it is still a witness: a jump may be what spoils it,
/// and the arcs that remain would then be just those that alias.
const ARC_COHERENCE: f32 = 0.55;
const WITNESS_COHERENCE: f32 = 0.5;

/// Among a line's rates, a steep one loses up to this share. A hole in the stack makes several fit alike.
const STEEPNESS_COST: f32 = 0.08;

/// A track can follow noise, or a scatterer that slowly changes, around a cycle. So it needs the first of
/// these coherences where no line fits, and the second to overrule a line or to vouch for a point.
const USABLE_TRACK: f32 = 0.8;
const STEADY_TRACK: f32 = 0.92;

/// A steep line also fits a wandering phase, so one that drifts by half a cycle vouches with so much less.
const DRIFT_PENALTY: f32 = 0.12;

/// A jump counts only beyond so many deviations of the arc's noise: on a point's arc, and between anchors, where
/// one jump that the weather feigns parts all the ground behind it.
const JUMP_OVER_NOISE: [f32; 2] = [2.0, 2.6];

/// A jump after the first date is measured from that date alone, and so has this many times the noise.
const FIRST_JUMP_NOISE: f32 = 1.6;

/// A jump in an arc of so many radians is an event, and of so many could as well be the other way round.
const JUMPS: [f32; 2] = [1.0, 2.2];

/// A rate in radians an interval, and a height in radians a standard baseline.
#[derive(Clone, Copy, Default)]
struct Trend {
    rate: Lanes,
    height: Lanes,
}

/// One arc, unwrapped.
pub(super) struct UnwrappedArc<'a> {
    /// The mean cosine of its residuals.
    pub coherence: f32,
    /// Whether it may join its nodes.
    pub has_vote: bool,
    /// The coherence about a straight line, or about a track that is beyond doubt. Only this vouches for a point.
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
    /// Tells whether it says anything of its nodes, if only against other arcs.
    pub fn is_witness(&self) -> bool {
        self.has_vote || self.coherence >= WITNESS_COHERENCE
    }

    pub fn dates(&self, is_between_anchors: bool) -> impl Iterator<Item = ArcDate> {
        let (ArcSolver { cycles, fits, jumps, weights, .. }, lane) = (self.solver, self.lane);
        // For small noise, its variance is twice what the coherence lacks.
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
            let [coherence, votes, steadiness] = dispatch!(self.simd.level, _ => self.solve());
            for (lane, arc) in arcs.iter().enumerate() {
                each(
                    arc,
                    UnwrappedArc {
                        coherence: coherence[lane],
                        has_vote: votes[lane] > 0.0,
                        steadiness: steadiness[lane],
                        solver: self,
                        lane,
                    },
                );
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
            .map(|it| f32::from(it >= ARC_COHERENCE));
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
            let (about, model) = (pick(&offset, &level), self.model(&trend, date));
            self.cycles[date] = each(|lane| {
                nearest((model[lane] + about[lane] - self.differences[date][lane]) / TAU) as f32
            });
            let others = self.before[date].plus(&self.after[date + 1]);
            self.fits[date] = pick(&self.fit_to(date, &total), &self.fit_to(date, &others));
            self.jumps[date] =
                self.after[date].times_conjugate(&self.before[date]).angles().map(f32::abs);
            let times = &self.acquisitions.times;
            if date > 0 && times[date] - times[date - 1] > HOLE {
                // Without a line, nothing says what happened in the hole.
                self.jumps[date] =
                    each(|lane| if line_votes[lane] > 0.0 { self.jumps[date][lane] } else { PI });
            }
        }
        let track_votes = self
            .above_noise(about_track, &trend, dates, Model::Track, 0)
            .map(|it| f32::from(it >= USABLE_TRACK));
        let steady_line = self.above_noise(about_line, &line, dates, Model::Line, TO_VOUCH);
        let steady_track = self.above_noise(about_track, &trend, dates, Model::Track, TO_VOUCH);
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

    /// Returns 0 for each `coherence` that noise could give on so many `dates`.
    ///
    /// Noise peaks at any rate and height, and real arcs near 0. So each doubling of either raises the `level`,
    /// and twice as fast to vouch for a point, since noise with a wild velocity would stand out on a map.
    #[inline(always)]
    fn above_noise(
        &self,
        coherence: Lanes,
        trend: &Trend,
        dates: Lanes,
        model: Model,
        level: usize,
    ) -> Lanes {
        let each_doubling = if level == TO_VOUCH { 2 } else { 1 };
        let limit = |lane: usize| {
            let sizes = [self.acquisitions.drift(trend.rate[lane]), trend.height[lane].abs()];
            let doublings: u32 = sizes.iter().map(|size| (1 + size.min(1e3) as u32).ilog2()).sum();
            self.acquisitions.noise_limit(
                dates[lane] as usize,
                level + each_doubling * doublings as usize,
                model,
            )
        };
        each(|lane| if coherence[lane] >= limit(lane) { coherence[lane] } else { 0.0 })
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
        if !self.acquisitions.heights.is_empty() {
            self.detrend(&trend);
            self.multiply_short_pairs(2);
            let mut best = [0.0; LANES];
            for (height, turns) in &self.acquisitions.heights {
                // A rate turns all pairs of one length alike, and so leaves their sum's modulus.
                let one = turned_sum(&self.products[..single_steps], turns).moduli();
                let two =
                    turned_sum(&self.products[single_steps..], &turns[single_steps..]).moduli();
                keep_best(
                    each(|lane| one[lane] + two[lane]),
                    *height,
                    &mut best,
                    &mut trend.height,
                );
            }
        }
        self.detrend(&trend);
        self.multiply_short_pairs(3);
        let mut best = [f32::MIN; LANES];
        for (rate, turns) in &self.acquisitions.rates {
            keep_best(turned_sum(&self.products, turns).re, *rate, &mut best, &mut trend.rate);
        }
        self.refine_rate(&mut trend);
        trend
    }

    /// Moves the rate between the periodogram's steps, by the mean phase of the pairs of three steps.
    #[inline(always)]
    fn refine_rate(&mut self, trend: &mut Trend) {
        self.detrend(trend);
        let (times, mut sum, mut spans, mut count) =
            (&self.acquisitions.times, Phasors::ZERO, 0.0, 0.0);
        for later in (3..times.len()).filter(|&later| times[later] - times[later - 3] <= HOLE) {
            sum = sum.plus(&self.residuals[later].times_conjugate(&self.residuals[later - 3]));
            (spans, count) = (spans + times[later] - times[later - 3], count + 1.0);
        }
        let (turn, most) = (sum.angles(), 0.5 * RATE_STEP);
        trend.rate = each(|lane| {
            trend.rate[lane] + (turn[lane] * count / f32::max(spans, 1.0)).clamp(-most, most)
        });
    }

    /// Fits a straight line near `trend`, by a periodogram of the dates and then by Newton's method. Also returns
    /// the coherence about it.
    #[inline(always)]
    fn fit_line(&mut self, mut trend: Trend, dates: Lanes) -> (Trend, Lanes) {
        let Acquisitions { times, baselines, line_rates, .. } = self.acquisitions;
        self.detrend(&trend);
        let (mut best, mut chosen) = ([0.0; LANES], [0.0; LANES]);
        for (change, turns) in line_rates {
            let sum = turned_sum(&self.residuals, turns).moduli();
            let score = each(
                #[inline(always)]
                |lane| {
                    let drift = self.acquisitions.drift(trend.rate[lane] + change);
                    sum[lane] * (1.0 - STEEPNESS_COST * drift / (drift + 2.0))
                },
            );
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

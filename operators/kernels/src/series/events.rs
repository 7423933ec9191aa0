//! Finds what a time function leaves out of each pixel's series: a step, a cycle or a bend, and newest dates that depart.
//!
//! Three nested models compete: the function, that with a yearly cycle, and that with a half-yearly one and a higher
//! power too. Each pays for its parameters. A step is found where the best of them with a step beats the best without
//! one by a t test, with Bonferroni's allowance for the dates that were tried. So seasons are not taken for steps, and
//! steady ground does not lose power to seasons that it lacks.

use std::ops::Range;

use fearless_simd::dispatch;
use ndarray::{Array2, ArrayView3, s};
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::basis::{Basis, Orthonormal, add_scaled, correlation, dot, persistence};
use super::design::LEAST_SHARE;
use super::{Design, Term, TimeFunction};
use crate::InstructionSet;
use crate::lanes::{LANES, Lanes, accumulate, each, for_each_run, lanes};

/// The price of a parameter, in variances of the noise.
const PENALTY: f32 = 3.0;
/// The fewest degrees of freedom that a model must leave. The richest needs three dates for each parameter.
const LEAST_FREEDOM: usize = 5;
/// The fewest dates on each side of a step. One alone is more likely weather.
const LEAST_SIDE: f32 = 2.0;
/// The newest dates, from any of which a departure may begin.
const NEWEST: usize = 3;
/// The share of steady pixels whose newest dates depart by chance, and that for which a term is suggested.
const FALSE_DEPARTURES: f64 = 1e-4;
const FALSE_SUGGESTIONS: f64 = 1e-3;
/// Residuals under this share of a series' power may be rounding.
const ROUNDING: f32 = 1e-10;

/// The term that a pixel's series needs most, beside those that were fitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum MissingTerm {
    /// The function fits, as far as the noise shows.
    None = 1,
    /// A yearly cycle, or a half-yearly one if the function has that.
    Seasons,
    /// The next power of time.
    Bend,
    /// A step.
    Step,
}

impl MissingTerm {
    /// All, in the order of their numbers from 1.
    pub const ALL: [Self; 4] = [Self::None, Self::Seasons, Self::Bend, Self::Step];

    /// Returns a word for a legend.
    pub fn name(self) -> &'static str {
        ["none", "seasons", "a bend", "a step"][self as usize - 1]
    }
}

/// The findings for a rectangle of pixels, by (row, column). Sizes are in the unit of the series.
#[derive(Clone, Debug)]
pub struct Events {
    /// The [`MissingTerm`], or 0 where the series is too short to tell.
    pub missing_term: Array2<u8>,
    /// The index of the first date after the step, or 0 without one.
    pub step_date: Array2<u16>,
    /// The size of the step, or NaN without one.
    pub step_size: Array2<f32>,
    /// The standard error of that size, if the date is right.
    pub step_std: Array2<f32>,
    /// The amount by which the newest dates have left the model of the others. It is 0 unless noise can hardly do that.
    pub departure: Array2<f32>,
}

/// A detector of what one [`TimeFunction`] leaves out.
#[derive(Clone, Debug)]
pub struct EventDetector {
    columns: Orthonormal,
    span: Range<usize>,
    /// The number of columns of each model.
    widths: [usize; 3],
    /// The next power of time, if the richest model has it.
    bend: Vec<f64>,
    /// The least squared t of a step, a departure and a suggestion, by the degrees of freedom.
    thresholds: [Vec<f32>; 3],
}

impl EventDetector {
    /// Creates the detector for dates at `years`, unless they are too few.
    ///
    /// Independent Gaussian noise on steady or seasonal ground gives a step at under the share `false_alarms` of pixels.
    pub fn new(years: &[f64], function: &TimeFunction, false_alarms: f64) -> Option<Self> {
        let Design { mut columns, span, years, .. } = Design::new(years, function, None).ok()?;
        let (dates, own) = (years.len(), columns.len());
        let degree =
            function.terms.iter().filter(|term| matches!(term, Term::Power(_))).count() + 2;
        let bend = Term::Power(degree as u8).columns(&years).pop()?;
        let mut cycles = [1, 2]
            .into_iter()
            .map(|per_year| Term::Cycle { per_year, new_year: 0.0 }.columns(&years));
        let mut add = |more: Vec<Vec<f64>>, least_dates: usize| {
            more.into_iter()
                .filter(|_| dates >= least_dates)
                .for_each(|it| _ = columns.push(it, LEAST_SHARE));
            columns.len()
        };
        let seasonal = cycles
            .by_ref()
            .map(|cycle| add(cycle, own + 3 + LEAST_FREEDOM))
            .find(|&width| width > own);
        let richest = add(cycles.flatten().chain([bend.clone()]).collect(), 3 * (own + 6));
        let thresholds = |chance: f64| {
            let of = |freedom| {
                StudentsT::new(0.0, 1.0, freedom as f64)
                    .map_or(f64::INFINITY, |t| t.inverse_cdf(chance / 2.0))
            };
            (0..dates)
                .map(|freedom| {
                    if freedom < LEAST_FREEDOM { f32::INFINITY } else { of(freedom).powi(2) as f32 }
                })
                .collect()
        };
        // Half of the chance is kept for seasons that are too faint to be chosen.
        let chances = [
            false_alarms / 2.0 / dates.saturating_sub(3) as f64,
            FALSE_DEPARTURES / NEWEST as f64,
            FALSE_SUGGESTIONS,
        ];
        let widths = [own, seasonal.unwrap_or(own), richest];
        (dates > own + LEAST_FREEDOM).then(|| Self {
            columns,
            span,
            widths,
            bend,
            thresholds: chances.map(thresholds),
        })
    }

    /// Examines each pixel of `series`, which has the axes (date, row, column) and NaN for no data.
    ///
    /// # Panics
    ///
    /// Panics unless there is a plane for each date, with contiguous rows.
    pub fn detect(&self, simd: InstructionSet, series: ArrayView3<f32>) -> Events {
        let (_, rows, cols) = series.dim();
        let blank = || Array2::from_elem((rows, cols), f32::NAN);
        let (missing_term, step_date) = (Array2::zeros((rows, cols)), Array2::zeros((rows, cols)));
        let mut all = Events {
            missing_term,
            step_date,
            step_size: blank(),
            step_std: blank(),
            departure: blank(),
        };
        let mut search = Search::new(self);
        for_each_run(series.slice(s![self.span.clone(), .., ..]), |row, run, values| {
            let (terms, step, departure) = dispatch!(simd.level, _ => search.examine(values));
            for (lane, col) in run.enumerate().filter(|&(lane, _)| terms[lane] > 0.0) {
                all.missing_term[(row, col)] = terms[lane] as u8;
                all.departure[(row, col)] =
                    if departure.is_found[lane] > 0.0 { departure.size[lane] } else { 0.0 };
                if step.is_found[lane] > 0.0 {
                    all.step_date[(row, col)] = (self.span.start + step.date[lane] as usize) as u16;
                    (all.step_size[(row, col)], all.step_std[(row, col)]) =
                        (step.size[lane], step.std[lane]);
                }
            }
        });
        all
    }
}

/// The best step of each lane, among some dates.
#[derive(Clone, Copy, Default)]
struct Step {
    is_found: Lanes,
    date: Lanes,
    size: Lanes,
    std: Lanes,
}

/// The workspace for one pixel in each lane.
struct Search<'a> {
    detector: &'a EventDetector,
    basis: Basis<'a>,
    /// For each model and date, 1 over the power that the model leaves of a step there, or 0 if there can be none.
    inverse_powers: [Vec<Lanes>; 3],
    /// 1 on the dates that have enough others on both sides.
    is_inner: Vec<Lanes>,
    /// The share of each vector beyond the first model's in the bend.
    bend: Vec<Lanes>,
    residuals: [Vec<Lanes>; 3],
    /// The sum of each model's squared residuals, and the least that is not rounding.
    squares: [Lanes; 3],
    floor: Lanes,
    scratch: Vec<Lanes>,
}

impl<'a> Search<'a> {
    fn new(detector: &'a EventDetector) -> Self {
        let by_date = || vec![[0.0; LANES]; detector.span.len()];
        Self {
            detector,
            basis: Basis::new(&detector.columns),
            inverse_powers: [(); 3].map(|()| by_date()),
            is_inner: by_date(),
            bend: Vec::new(),
            residuals: [(); 3].map(|()| by_date()),
            squares: Default::default(),
            floor: Default::default(),
            scratch: by_date(),
        }
    }

    /// Returns each lane's [`MissingTerm`], its step and its departure.
    #[inline(always)]
    fn examine(&mut self, series: &[Lanes]) -> (Lanes, Step, Step) {
        if self.basis.load(series) {
            self.prepare();
        }
        let power = dot(&self.basis.values, &self.basis.values);
        self.floor = lanes!(|lane| ROUNDING * power[lane] + f32::MIN_POSITIVE);
        self.scratch.copy_from_slice(&self.basis.values);
        let mut done = 0;
        for (model, width) in self.detector.widths.into_iter().enumerate() {
            self.basis.subtract(std::mem::replace(&mut done, width)..width, &mut self.scratch);
            self.residuals[model].copy_from_slice(&self.scratch);
            self.squares[model] = dot(&self.scratch, &self.scratch);
        }
        let (step, departure) = (self.best_step::<false>(), self.best_step::<true>());
        (self.missing_terms(&step), step, departure)
    }

    /// Works out all that follows from the lanes' dates alone.
    #[inline(always)]
    fn prepare(&mut self) {
        let (basis, EventDetector { widths, bend, .. }) = (&self.basis, self.detector);
        let (mut after, mut sums) = ([0.0; LANES], vec![[0.0; LANES]; widths[2]]);
        for (date, mask) in basis.mask.iter().enumerate().rev() {
            accumulate!(&mut after, |lane| mask[lane]);
            for (sum, vector) in sums.iter_mut().zip(&basis.vectors) {
                accumulate!(sum, |lane| vector[date][lane]);
            }
            self.is_inner[date] = lanes!(|lane| f32::from(
                after[lane].min(basis.count[lane] - after[lane]) >= LEAST_SIDE
            ));
            for (inverse, &width) in self.inverse_powers.iter_mut().zip(widths) {
                let explained = dot(&sums[..width], &sums[..width]);
                inverse[date] = lanes!(|lane| {
                    let left = after[lane] - explained[lane];
                    if left > 0.02 { mask[lane] / left } else { 0.0 }
                });
            }
        }
        self.scratch.iter_mut().zip(bend).for_each(|(own, &value)| *own = [value as f32; LANES]);
        self.bend.clear();
        for vector in &basis.vectors[widths[0]..] {
            self.bend.push(dot(vector, &self.scratch));
        }
    }

    /// Returns the factor on the squared residuals of `model` that pays for its parameters.
    #[inline(always)]
    fn penalty(&self, model: usize) -> Lanes {
        let widths = self.detector.widths;
        lanes!(|lane| {
            let freedom = self.basis.count[lane] - (widths[model] + 1) as f32;
            let penalty = 1.0 + PENALTY * (widths[model] - widths[0]) as f32 / freedom;
            if freedom >= LEAST_FREEDOM as f32 { penalty } else { f32::INFINITY }
        })
    }

    /// Finds the best step among the newest dates, or else among all that have enough others on both sides.
    #[inline(always)]
    fn best_step<const IS_RECENT: bool>(&mut self) -> Step {
        let (mut best, mut width, mut inverse_power) =
            (Step::default(), [0.0; LANES], [0.0; LANES]);
        let (mut without, mut with) = ([f32::INFINITY; LANES], [f32::INFINITY; LANES]);
        for model in 0..3 {
            let [mut sum, mut gain, mut date, mut size, mut inverse] = [[0.0; LANES]; 5];
            let dates =
                self.residuals[model].iter().zip(&self.inverse_powers[model]).zip(&self.is_inner);
            for (at, ((residual, own), is_inner)) in
                dates.enumerate().rev().take(if IS_RECENT { NEWEST } else { usize::MAX })
            {
                accumulate!(&mut sum, |lane| residual[lane]);
                let new = lanes!(|lane| sum[lane]
                    * sum[lane]
                    * own[lane]
                    * if IS_RECENT { 1.0 } else { is_inner[lane] });
                date = lanes!(|lane| if new[lane] > gain[lane] { at as f32 } else { date[lane] });
                size = lanes!(|lane| if new[lane] > gain[lane] {
                    sum[lane] * own[lane]
                } else {
                    size[lane]
                });
                inverse =
                    lanes!(|lane| if new[lane] > gain[lane] { own[lane] } else { inverse[lane] });
                gain = lanes!(|lane| if new[lane] > gain[lane] { new[lane] } else { gain[lane] });
            }
            let (penalty, squares) = (self.penalty(model), self.squares[model]);
            // The difference is only as exact as its parts.
            let floor = lanes!(|lane| self.floor[lane].max(1e-6 * squares[lane]));
            let cost = lanes!(|lane| (squares[lane] - gain[lane]).max(floor[lane]) * penalty[lane]);
            let own_width = [self.detector.widths[model] as f32; LANES];
            for (kept, own) in [
                (&mut best.date, date),
                (&mut best.size, size),
                (&mut inverse_power, inverse),
                (&mut width, own_width),
            ] {
                *kept = lanes!(|lane| if cost[lane] < with[lane] { own[lane] } else { kept[lane] });
            }
            with = lanes!(|lane| with[lane].min(cost[lane]));
            without =
                lanes!(|lane| without[lane].min(squares[lane].max(floor[lane]) * penalty[lane]));
        }
        let freedom = lanes!(|lane| self.basis.count[lane] - width[lane] - 1.0);
        let threshold = self.threshold(usize::from(IS_RECENT), freedom);
        let excess =
            lanes!(|lane| (without[lane] / with[lane] - 1.0) * freedom[lane] / threshold[lane]);
        if excess.iter().any(|&it| it > 1.0) {
            let (squares, persistence) = self.noise_beside(&best, width);
            // Over so few dates, correlated noise departs no further than independent noise.
            best.is_found = lanes!(|lane| f32::from(
                excess[lane] > if IS_RECENT { 1.0 } else { persistence[lane] }
            ));
            best.std = lanes!(|lane| (squares[lane] / freedom[lane]
                * persistence[lane]
                * inverse_power[lane])
                .sqrt());
        }
        best
    }

    #[inline(always)]
    fn threshold(&self, test: usize, freedom: Lanes) -> Lanes {
        each(|lane| self.detector.thresholds[test][freedom[lane] as usize])
    }

    /// Returns the sum of the squared residuals of `step` with each lane's model of this `width`, and the factor by
    /// which their correlation raises the variance of a mean.
    #[inline(always)]
    fn noise_beside(&mut self, step: &Step, width: Lanes) -> (Lanes, Lanes) {
        let (basis, mut smoothness) = (&self.basis, [1.0; LANES]);
        for (at, ((own, value), mask)) in
            self.scratch.iter_mut().zip(&basis.values).zip(&basis.mask).enumerate()
        {
            *own = lanes!(|lane| value[lane]
                - if at as f32 >= step.date[lane] { step.size[lane] * mask[lane] } else { 0.0 });
        }
        for (at, vector) in basis.vectors.iter().enumerate() {
            let share = dot(vector, &self.scratch);
            add_scaled(
                &mut self.scratch,
                lanes!(|lane| if (at as f32) < width[lane] { -share[lane] } else { 0.0 }),
                vector,
            );
            smoothness = lanes!(|lane| if (at as f32) < width[lane] {
                2.0 + basis.total_smoothness[at][lane]
            } else {
                smoothness[lane]
            });
        }
        let [squares, lagged, _] = basis.products(&self.scratch);
        (squares, self.persistence(squares, lagged, smoothness))
    }

    /// Returns the persistence of residuals. A correlation that chance could give is left out, since it would cost
    /// many a true step.
    #[inline(always)]
    fn persistence(&self, squares: Lanes, lagged: Lanes, total_smoothness: Lanes) -> Lanes {
        lanes!(|lane| {
            let (dates, measured) =
                (self.basis.count[lane], lagged[lane] / squares[lane].max(self.floor[lane]));
            let correlation = correlation(measured, total_smoothness[lane], dates);
            persistence(correlation * (correlation * dates.sqrt() - 1.0).clamp(0.0, 1.0))
        })
    }

    /// Classifies each lane, which has this `step`.
    #[inline(always)]
    fn missing_terms(&self, step: &Step) -> Lanes {
        let (basis, widths) = (&self.basis, self.detector.widths);
        let [squares, lagged, _] = basis.products(&self.residuals[2]);
        let freedom = lanes!(|lane| basis.count[lane] - widths[2] as f32);
        let persistence = self.persistence(squares, lagged, basis.total_smoothness[widths[2] - 1]);
        let (threshold, is_short) = (self.threshold(2, freedom), self.penalty(0));
        let (shared, power) =
            (dot(&self.bend, &basis.weights[widths[0]..]), dot(&self.bend, &self.bend));
        lanes!(|lane| {
            let variance = squares[lane].max(self.floor[lane]) / freedom[lane] * persistence[lane];
            // A cycle has one parameter more than a bend.
            let seasons =
                (self.squares[0][lane] - self.squares[1][lane]) / variance - 2.0 * PENALTY;
            let bend = if power[lane] > 0.0 {
                shared[lane] * shared[lane] / power[lane] / variance
            } else {
                0.0
            };
            let term = match (step.is_found[lane] > 0.0, seasons.max(bend) > threshold[lane]) {
                (true, _) => MissingTerm::Step,
                (_, true) if seasons > bend => MissingTerm::Seasons,
                (_, true) => MissingTerm::Bend,
                _ => MissingTerm::None,
            };
            if is_short[lane].is_finite() {
                basis.has_data[lane] * f32::from(term as u8)
            } else {
                0.0
            }
        })
    }
}

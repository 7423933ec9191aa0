//! The least-squares fit of a time function, with standard errors that allow for correlated noise.

use std::f32::consts::TAU;
use std::ops::Range;

use fearless_simd::dispatch;
use ndarray::{Array3, ArrayView3, s};

use super::basis::{Basis, Orthonormal, add_scaled, correlation, dot, persistence};
use super::eligibility::{LEAST_SPAN, least_dates};
use super::{Term, TimeFunction};
use crate::InstructionSet;
use crate::lanes::{LANES, Lanes, accumulate, for_each_run, lanes, select, store};

/// The share of a term's variance that the terms before it must leave. A poorly resolved one shows in its standard error.
pub(super) const LEAST_SHARE: f64 = 1e-10;
/// The same share for the DEM error, which is removed from the series and would take motion with it.
const LEAST_SHARE_OF_HEIGHTS: f64 = 0.01;

/// The design matrix of a [`TimeFunction`] over a stack's dates, with the DEM error as its last column if there is one.
///
/// ```
/// use swathflow_kernels::InstructionSet;
/// use swathflow_kernels::series::{Design, Term, TimeFunction};
///
/// let years = [0.0, 0.25, 0.5, 0.75, 1.0, 1.25];
/// let series = ndarray::Array3::from_shape_fn((6, 1, 1), |(date, ..)| (2.0 * years[date]) as f32 + f32::from(date > 2));
/// let function = TimeFunction { terms: vec![Term::Step(0.6)], span: None };
/// let estimates = Design::new(&years, &function, None).unwrap().fit(InstructionSet::default(), series.view());
/// let [velocity, step] = [0, 2].map(|plane| estimates[(plane, 0, 0)]);
/// assert!((velocity - 2.0).abs() < 1e-5 && (step - 1.0).abs() < 1e-5);
/// ```
#[derive(Clone, Debug)]
pub struct Design {
    pub(super) columns: Orthonormal,
    pub(super) span: Range<usize>,
    pub(super) years: Vec<f64>,
    cycles: Vec<(usize, f32)>,
}

/// The part of a time function that a stack's dates cannot tell from the parts before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unresolved {
    /// The velocity, for lack of two times.
    Velocity,
    /// The term at this place.
    Term(usize),
    /// The DEM error.
    DemError,
}

impl Design {
    /// Creates the matrix for dates at `years`. `height_factors` are the effect of a metre of DEM error on each.
    ///
    /// # Errors
    ///
    /// Names the first part of `function` that the dates do not resolve.
    pub fn new(
        years: &[f64],
        function: &TimeFunction,
        height_factors: Option<&[f64]>,
    ) -> Result<Self, Unresolved> {
        let span = function.dates(years.len());
        let years =
            years.get(span.clone()).filter(|own| own.len() > 1).ok_or(Unresolved::Velocity)?;
        let line = [Term::Power(0), Term::Power(1)].map(|term| (term, Unresolved::Velocity));
        let more =
            function.terms.iter().enumerate().map(|(at, &term)| (term, Unresolved::Term(at)));
        let mut columns = Orthonormal::default();
        for (term, part) in line.into_iter().chain(more) {
            if !term.columns(years).into_iter().all(|column| columns.push(column, LEAST_SHARE)) {
                return Err(part);
            }
        }
        if height_factors
            .is_some_and(|all| !columns.push(all[span.clone()].to_vec(), LEAST_SHARE_OF_HEIGHTS))
        {
            return Err(Unresolved::DemError);
        }
        Ok(Self { columns, span, years: years.to_vec(), cycles: function.cycles() })
    }

    /// Returns the number of planes that [`fit`](Self::fit) gives.
    pub fn planes(&self) -> usize {
        2 * (self.columns.len() - 1)
    }

    /// Fits each pixel of `series`, which has the axes (date, row, column) and NaN for no data.
    ///
    /// Returns the planes that [`TimeFunction`] describes, and then the DEM error and its standard error if there is
    /// one. A pixel gets NaN unless its dates can stand for the stack and resolve every term.
    ///
    /// # Panics
    ///
    /// Panics unless there is a plane for each date, with contiguous rows.
    pub fn fit(&self, simd: InstructionSet, series: ArrayView3<f32>) -> Array3<f32> {
        let (_, rows, cols) = series.dim();
        let mut all = Array3::from_elem((self.planes(), rows, cols), f32::NAN);
        let series = series.slice(s![self.span.clone(), .., ..]);
        let mut fitter = Fitter::new(self);
        dispatch!(simd.level, _ => for_each_run(
            series,
            #[inline(always)]
            |row, run, values| {
                fitter.fit(values);
                for (plane, estimates) in fitter.estimates.iter().enumerate() {
                    store(&mut all, (plane, row), run.clone(), estimates);
                }
            },
        ));
        all
    }

    /// Returns the fitted function on each date of one pixel's `series`, or NaN where the date is not fitted.
    pub fn curve(&self, series: &[f32]) -> Vec<f32> {
        let (mut fitter, mut curve) = (Fitter::new(self), vec![f32::NAN; series.len()]);
        fitter.fit(&Vec::from_iter(series[self.span.clone()].iter().map(|&value| [value; LANES])));
        for (date, residuals) in self.span.clone().zip(&fitter.residuals) {
            curve[date] = series[date] - residuals[0];
        }
        curve
    }

    /// Returns the estimates of a `series` that has every date, without their standard errors.
    pub(super) fn estimates_of(&self, series: &[f64]) -> Vec<f64> {
        self.columns.coefficients(&series[self.span.clone()]).split_off(1)
    }
}

/// The workspace that fits a [`Design`] to one pixel in each lane.
pub(super) struct Fitter<'a> {
    design: &'a Design,
    basis: Basis<'a>,
    /// The combination of the basis's weights that each estimate is.
    mixtures: Vec<Vec<Lanes>>,
    /// The smoothness of the weights that each estimate gives to the dates.
    smoothness: Vec<Lanes>,
    /// 0 in the lanes that can be fitted, and NaN in the others.
    blank: Lanes,
    residuals: Vec<Lanes>,
    /// The results, in the order of [`Design::fit`].
    pub estimates: Vec<Lanes>,
}

impl<'a> Fitter<'a> {
    pub fn new(design: &'a Design) -> Self {
        let (zeros, width) = ([0.0; LANES], design.columns.len());
        Self {
            design,
            basis: Basis::new(&design.columns),
            mixtures: vec![vec![zeros; width]; width - 1],
            smoothness: vec![zeros; width - 1],
            blank: zeros,
            residuals: vec![zeros; design.span.len()],
            estimates: vec![zeros; design.planes()],
        }
    }

    /// Fits `series`, which has the dates of the design's span.
    #[inline(always)]
    pub fn fit(&mut self, series: &[Lanes]) {
        if self.basis.load(series) {
            self.prepare();
        }
        let (basis, width) = (&self.basis, self.design.columns.len());
        self.residuals.copy_from_slice(&basis.values);
        basis.subtract(0..width, &mut self.residuals);
        let [squares, lagged, _] = basis.products(&self.residuals);
        let correlation = lanes!(|lane| {
            let measured = if squares[lane] > 0.0 { lagged[lane] / squares[lane] } else { 0.0 };
            correlation(measured, basis.total_smoothness[width - 1][lane], basis.count[lane])
        });
        let blank =
            lanes!(|lane| if basis.has_data[lane] > 0.0 { self.blank[lane] } else { f32::NAN });
        // Few independent dates leave the variance itself uncertain. It is widened, so that two standard errors hold
        // the truth about 95% of the time.
        let variance = lanes!(|lane| {
            let freedom = basis.count[lane] - width as f32;
            let widening = 1.0 + 1.5 / (freedom / persistence(correlation[lane])).max(1.0);
            // Each slow term beside the line takes several dates' worth of correlated noise with it.
            let slow_terms = (basis.total_smoothness[width - 1][lane] - 2.0).max(0.0);
            let taken = (slow_terms * (persistence(correlation[lane]) - 1.0)).min(0.5 * freedom);
            let variance = squares[lane] / (freedom - taken) * widening * widening;
            if freedom > 0.0 { variance + blank[lane] } else { f32::NAN }
        });
        for (at, mixture) in self.mixtures.iter().enumerate() {
            let (value, spread) = (dot(mixture, &basis.weights), dot(mixture, mixture));
            self.estimates[2 * at] = lanes!(|lane| value[lane] + blank[lane]);
            self.estimates[2 * at + 1] = lanes!(|lane| {
                (variance[lane]
                    * spread[lane]
                    * persistence(correlation[lane] * self.smoothness[at][lane]))
                .sqrt()
            });
        }
        for &(first, days) in &self.design.cycles {
            self.make_errors_polar(first, days);
        }
    }

    /// Works out all that follows from the lanes' dates alone.
    #[inline(always)]
    fn prepare(&mut self) {
        let (basis, Design { columns, years, .. }) = (&self.basis, self.design);
        for (at, mixture) in self.mixtures.iter_mut().enumerate() {
            self.residuals.fill([0.0; LANES]);
            for ((own, of_vector), vector) in
                mixture.iter_mut().zip(&basis.mixtures).zip(&basis.vectors)
            {
                *own = [0.0; LANES];
                for (share, shared) in of_vector.iter().zip(&columns.mixtures).skip(at + 1) {
                    accumulate!(own, |lane| share[lane] * shared[at + 1] as f32);
                }
                add_scaled(&mut self.residuals, *own, vector);
            }
            let smoothness = basis.smoothness(&self.residuals);
            self.smoothness[at] = lanes!(|lane| smoothness[lane].clamp(0.0, 1.0));
        }
        let (mut first, mut last) = ([f32::INFINITY; LANES], [0.0; LANES]);
        for (mask, time) in basis.mask.iter().zip(years) {
            let share = ((time - years[0]) / (years[years.len() - 1] - years[0])) as f32;
            first = lanes!(|lane| select(mask[lane] > 0.0, first[lane].min(share), first[lane]));
            last = lanes!(|lane| select(mask[lane] > 0.0, share, last[lane]));
        }
        let least = least_dates(years.len()) as f32;
        let mut is_fit = lanes!(|lane| f32::from(
            basis.count[lane] >= least && last[lane] - first[lane] >= LEAST_SPAN
        ));
        for (at, mixture) in basis.mixtures.iter().enumerate() {
            is_fit = lanes!(|lane| if mixture[at][lane] > 0.0 { is_fit[lane] } else { 0.0 });
        }
        self.blank = lanes!(|lane| if is_fit[lane] > 0.0 { 0.0 } else { f32::NAN });
    }

    /// Replaces the standard errors of the cosine at `first` and of its sine with those of the amplitude and of the
    /// peak's day, in a cycle of so many `days`.
    #[inline(always)]
    fn make_errors_polar(&mut self, first: usize, days: f32) {
        let [of_cos, of_sin] = [&self.mixtures[first], &self.mixtures[first + 1]];
        let (shared, norms) = (dot(of_cos, of_sin), [dot(of_cos, of_cos), dot(of_sin, of_sin)]);
        let [cos, cos_std, sin, sin_std] =
            [0, 1, 2, 3].map(|plane| self.estimates[2 * first + plane]);
        let power = lanes!(|lane| cos[lane] * cos[lane] + sin[lane] * sin[lane]);
        let total = lanes!(|lane| cos_std[lane] * cos_std[lane] + sin_std[lane] * sin_std[lane]);
        let along = lanes!(|lane| {
            let (x, y) = (cos[lane] * cos_std[lane], sin[lane] * sin_std[lane]);
            let correlation = shared[lane] / (norms[0][lane] * norms[1][lane]).sqrt();
            let variance = (x * x + y * y + 2.0 * correlation * x * y) / power[lane];
            if power[lane] > 0.0 { variance } else { 0.5 * total[lane] }
        });
        let across = lanes!(|lane| (total[lane] - along[lane]).abs());
        // Noise across the phase raises a small amplitude, even one that is truly 0.
        self.estimates[2 * first + 1] = lanes!(|lane| {
            (along[lane] + across[lane] * (3.0 * across[lane] / power[lane]).min(1.0)).sqrt()
        });
        self.estimates[2 * first + 3] = lanes!(|lane| {
            let turns = (across[lane] / power[lane]).sqrt() / TAU;
            days * if turns > 0.25 { 0.25 } else { turns }
        });
    }
}

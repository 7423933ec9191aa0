//! The inversion of a network of pairs, pixel by pixel.

use fearless_simd::dispatch;
use ndarray::{Array2, Array3, ArrayView3, s};
use swathflow_geometry::Rect;

use super::design::Fitter;
use super::eligibility::largest_group;
use super::laplacian::Laplacian;
use super::solver::Solver;
use super::{Design, Network, Outcome, PlanarRamp, TimeFunction, Unresolved};
use crate::InstructionSet;
use crate::lanes::{LANES, Lanes, accumulate, lanes, runs, select};

/// The parameters for inverting a network of unwrapped pairs into time series and velocities.
#[derive(Clone, Debug)]
pub struct Inversion {
    /// The dates and pairs.
    pub network: Network,
    /// True to weight the pairs by coherence and repair unwrapping errors, false for unweighted least squares.
    pub robust: bool,
    /// The factor from radians to the unit of the results: 1 by default, and `-wavelength / 4 pi` for metres toward
    /// the sensor.
    pub scale: f64,
    /// The function that is fitted to each pixel's series.
    pub function: TimeFunction,
    /// The effect of one metre of DEM error on each date, in the unit of the results. If given, the DEM error is
    /// estimated with the velocity.
    pub height_factors: Option<Vec<f64>>,
    /// The plane to subtract from each date, in the unit of the results. Empty for none.
    pub ramps: Vec<PlanarRamp>,
    /// Each pair's tier, or empty if all are of tier 0. A pixel uses a pair of a higher tier only if its pairs of lower
    /// tiers do not connect the two dates. So long pairs bridge gaps, but cannot outvote short ones.
    pub pair_tiers: Vec<u8>,
}

/// The time series, velocity and quality of a rectangle of pixels. Planes have the axes (row, column).
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Series {
    /// The displacement since the first date, by (date, row, column). NaN where no pairs connect a date to the first.
    pub dates: Array3<f32>,
    /// The rate for a year of 365.25 days, in the unit of [`Inversion::scale`], from the pixel's largest connected group
    /// of dates. NaN unless the outcome is [`Outcome::Solved`].
    pub velocity: Array2<f32>,
    /// The velocity's standard error, from the scatter about the function and that scatter's correlation in time.
    pub velocity_std: Array2<f32>,
    /// The planes of [`Design::fit`] after those two. Any DEM error is in metres, and already removed from `dates`.
    pub terms: Array3<f32>,
    /// The share of triplets of pairs whose closure phase is off by a cycle, before any repair. NaN without a triplet.
    pub closure: Array2<f32>,
    /// The temporal coherence, from 0 to 1: the modulus of the mean phasor of the pairs' residuals.
    pub temporal_coherence: Array2<f32>,
    /// The number of pairs used at each pixel.
    pub pairs: Array2<u16>,
    /// Each pixel's [`Outcome`], as its number.
    pub outcomes: Array2<u8>,
}

impl Series {
    /// Blanks the series and the estimates of each (row, column) for which `rejection` returns an outcome, and
    /// records that outcome.
    pub fn reject(&mut self, rejection: impl Fn((usize, usize)) -> Option<Outcome>) {
        for ((row, col), outcome) in self.outcomes.indexed_iter_mut() {
            if let Some(reason) = rejection((row, col)) {
                *outcome = reason as u8;
                self.dates.slice_mut(s![.., row, col]).fill(f32::NAN);
                self.terms.slice_mut(s![.., row, col]).fill(f32::NAN);
                for plane in [&mut self.velocity, &mut self.velocity_std] {
                    plane[(row, col)] = f32::NAN;
                }
            }
        }
    }
}

impl Inversion {
    /// Creates a robust inversion with results in radians and no corrections.
    pub fn new(network: Network) -> Self {
        let (function, ramps, pair_tiers) = Default::default();
        Self {
            network,
            robust: true,
            scale: 1.0,
            function,
            height_factors: None,
            ramps,
            pair_tiers,
        }
    }

    /// Returns the bytes that [`invert`](Self::invert), and a search for events after it, need beside their arguments and
    /// results.
    pub fn workspace_bytes(&self) -> usize {
        let fitted = (2 * self.function.width() + 24)
            * self.network.years().len()
            * size_of::<[f32; LANES]>();
        Solver::bytes(&self.network) + fitted
    }

    /// Inverts the pixels `rect` of the image.
    ///
    /// `phases` are unwrapped, in radians, relative to one reference pixel, and NaN without data. A robust inversion
    /// weights them by `coherence`, if that is given. Both have the axes (pair, row, column). A pixel's results depend
    /// on no other pixel.
    ///
    /// # Panics
    ///
    /// Panics unless there is one plane for each pair of the network, with contiguous rows, and a [`design`](Self::design).
    pub fn invert(
        &self,
        simd: InstructionSet,
        rect: Rect,
        phases: ArrayView3<f32>,
        coherence: Option<ArrayView3<f32>>,
    ) -> Series {
        let (count, rows, cols) = phases.dim();
        assert_eq!(count, self.network.pairs().len(), "there is one plane for each pair");
        let dates = self.network.years().len();
        let design = self.design().expect("the dates resolve the function");
        let blank = || Array2::from_elem((rows, cols), f32::NAN);
        let mut series = Series {
            dates: Array3::from_elem((dates, rows, cols), f32::NAN),
            velocity: blank(),
            velocity_std: blank(),
            terms: Array3::from_elem((design.planes() - 2, rows, cols), f32::NAN),
            closure: blank(),
            temporal_coherence: blank(),
            pairs: Array2::zeros((rows, cols)),
            outcomes: Array2::from_elem((rows, cols), Outcome::NoData as u8),
        };
        let mut solver = Solver::new(&self.network, &self.pair_tiers);
        let (mut fitter, span) = (Fitter::new(&design), self.function.dates(dates));
        let (mut values, mut fitted) = (vec![[0.0; LANES]; dates], vec![[0.0; LANES]; span.len()]);
        let (mut own_groups, mut sizes) = (Vec::new(), vec![0; dates]);
        for (row, run) in runs(rows, cols) {
            let part = s![.., row, run.clone()];
            let coherence =
                coherence.as_ref().filter(|_| self.robust).map(|coherence| coherence.slice(part));
            let Some(checks) = dispatch!(simd.level, _ => solver.solve(phases.slice(part), coherence, self.robust))
            else {
                continue;
            };
            let Laplacian { solution, groups, .. } = &solver.laplacian;
            let corner = (rect.top + row, rect.left + run.start);
            let with_first = dispatch!(simd.level, _ => {
                self.scale_and_flatten(solution, corner, &mut values);
                count_with_first(groups)
            });
            let pixels = || run.clone().enumerate().filter(|(lane, _)| checks.pairs[*lane] > 0.0);
            let mut fitted_group = [f32::NAN; LANES];
            for (lane, col) in pixels() {
                let at = (row, col);
                series.closure[at] = checks.closure[lane];
                series.temporal_coherence[at] = checks.temporal_coherence[lane];
                series.pairs[at] = checks.pairs[lane] as u16;
                // This many are not isolated unwrapping errors, and the majority may be the wrong ones.
                if 4.0 * checks.overruled[lane] > checks.pairs[lane] {
                    series.outcomes[at] = Outcome::Inconsistent as u8;
                    continue;
                }
                let largest = if with_first[lane] == dates as f32 {
                    Some(0)
                } else {
                    own_groups.clear();
                    own_groups.extend(groups[span.clone()].iter().map(|it| it[lane] as usize));
                    largest_group(&own_groups, &mut sizes)
                };
                fitted_group[lane] = largest.map_or(f32::NAN, |group| group as f32);
                series.outcomes[at] =
                    largest.map_or(Outcome::Broken, |_| Outcome::TooFewDates) as u8;
            }
            dispatch!(simd.level, _ => {
                for (fitted, date) in fitted.iter_mut().zip(span.clone()) {
                    let (group, value) = (&groups[date], &values[date]);
                    *fitted = lanes!(|lane| select(group[lane] == fitted_group[lane], value[lane], f32::NAN));
                }
                fitter.fit(&fitted);
            });
            let mut shown_group = [f32::NAN; LANES];
            for (lane, col) in pixels() {
                let estimates = fitter.estimates.iter().map(|plane| plane[lane]);
                // A few early dates beside a velocity from the later ones, or in noise, would only mislead.
                let are_enough = with_first[lane] >= 2.0 && 4.0 * with_first[lane] >= dates as f32;
                if self.record(&mut series, (row, col), estimates) && are_enough {
                    shown_group[lane] = 0.0;
                }
            }
            let heights = &fitter.estimates[fitter.estimates.len() - 2];
            let all = series.dates.as_slice_mut().expect("it is new").chunks_exact_mut(rows * cols);
            for (date, plane) in all.enumerate() {
                let (group, mut value) = (&groups[date], values[date]);
                if let Some(factors) = &self.height_factors {
                    accumulate!(&mut value, |lane| -heights[lane]
                        * (factors[date] - factors[0]) as f32);
                }
                // Adding 0 turns the negative zero of a negative scale into a plain one.
                let shown = lanes!(|lane| select(
                    group[lane] == shown_group[lane],
                    value[lane] + 0.0,
                    f32::NAN
                ));
                plane[row * cols..][run.clone()].copy_from_slice(&shown[..run.len()]);
            }
        }
        series
    }

    /// Turns the `phases` by date of the pixels from (`row`, `col`) on into `values` in the unit of the results, less any ramps.
    #[inline(always)]
    fn scale_and_flatten(
        &self,
        phases: &[Lanes],
        (row, col): (usize, usize),
        values: &mut [Lanes],
    ) {
        for (date, (value, phase)) in values.iter_mut().zip(phases).enumerate() {
            let scaled = |lane: usize| f64::from(phase[lane]) * self.scale;
            *value = match self.ramps.get(date) {
                Some(ramp) => lanes!(|lane| (scaled(lane) - ramp.at(row, col + lane)) as f32),
                None => lanes!(|lane| scaled(lane) as f32),
            };
        }
    }

    /// Records the `estimates` of one pixel, and tells whether its series can be trusted.
    fn record(
        &self,
        series: &mut Series,
        at @ (row, col): (usize, usize),
        estimates: impl Iterator<Item = f32>,
    ) -> bool {
        for (plane, estimate) in estimates.enumerate() {
            match plane {
                0 => series.velocity[at] = estimate,
                1 => series.velocity_std[at] = estimate,
                _ => series.terms[(plane - 2, row, col)] = estimate,
            }
        }
        if !series.velocity[at].is_nan() {
            series.outcomes[at] = Outcome::Solved as u8;
            return true;
        }
        // The dates before a break are right, unless the DEM's error is still in them.
        series.outcomes[at] == Outcome::Broken as u8 && self.height_factors.is_none()
    }

    /// Creates the design matrix of its function and any DEM error.
    ///
    /// # Errors
    ///
    /// Names the first part of it that the dates do not resolve.
    pub fn design(&self) -> Result<Design, Unresolved> {
        Design::new(self.network.years(), &self.function, self.height_factors.as_deref())
    }
}

/// Counts the dates whose `groups` are the first date's.
#[inline(always)]
fn count_with_first(groups: &[Lanes]) -> Lanes {
    let mut count = [0.0; LANES];
    for group in groups {
        accumulate!(&mut count, |lane| f32::from(group[lane] == 0.0));
    }
    count
}

//! The inversion of a network of pairs, pixel by pixel.

use fearless_simd::dispatch;
use ndarray::{Array2, Array3, ArrayView3, s};
use swathflow_geometry::Rect;

use super::line::{Fitter, Sample};
use super::solver::Solver;
use super::{Network, Outcome, PlanarRamp};
use crate::InstructionSet;
use crate::lanes::LANES;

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
    /// The rate for a year of 365.25 days, in the unit of [`Inversion::scale`]: the slope of a line through the pixel's
    /// largest connected group of dates. NaN unless the outcome is [`Outcome::Solved`].
    pub velocity: Array2<f32>,
    /// The velocity's standard error, from the scatter about the line and that scatter's correlation in time.
    pub velocity_std: Array2<f32>,
    /// The DEM error in metres, already removed from `dates`. It is 0 at solved pixels if it was not estimated.
    pub dem_error: Array2<f32>,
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
    /// Blanks the series, velocity and DEM error of each (row, column) for which `rejection` returns an outcome, and
    /// records that outcome.
    pub fn reject(&mut self, rejection: impl Fn((usize, usize)) -> Option<Outcome>) {
        for ((row, col), outcome) in self.outcomes.indexed_iter_mut() {
            if let Some(reason) = rejection((row, col)) {
                *outcome = reason as u8;
                self.dates.slice_mut(s![.., row, col]).fill(f32::NAN);
                for plane in [&mut self.velocity, &mut self.velocity_std, &mut self.dem_error] {
                    plane[(row, col)] = f32::NAN;
                }
            }
        }
    }
}

impl Inversion {
    /// Creates a robust inversion with results in radians and no corrections.
    pub fn new(network: Network) -> Self {
        let (ramps, pair_tiers) = Default::default();
        Self { network, robust: true, scale: 1.0, height_factors: None, ramps, pair_tiers }
    }

    /// Returns the bytes that [`invert`](Self::invert) needs beside its arguments and results.
    pub fn workspace_bytes(&self) -> usize {
        Solver::bytes(&self.network)
    }

    /// Inverts the pixels `rect` of the image.
    ///
    /// `phases` are unwrapped, in radians, relative to one reference pixel, and NaN without data. A robust inversion
    /// weights them by `coherence`, if that is given. Both have the axes (pair, row, column). A pixel's results depend
    /// on no other pixel.
    ///
    /// # Panics
    ///
    /// Panics unless there is one plane for each pair of the network, with contiguous rows.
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
        let blank = || Array2::from_elem((rows, cols), f32::NAN);
        let mut series = Series {
            dates: Array3::from_elem((dates, rows, cols), f32::NAN),
            velocity: blank(),
            velocity_std: blank(),
            dem_error: blank(),
            closure: blank(),
            temporal_coherence: blank(),
            pairs: Array2::zeros((rows, cols)),
            outcomes: Array2::from_elem((rows, cols), Outcome::NoData as u8),
        };
        let mut solver = Solver::new(&self.network, &self.pair_tiers);
        let mut samples = Vec::new();
        let mut fitter = Fitter::new(self.network.years(), self.height_factors.as_deref());
        for (row, left) in
            (0..rows).flat_map(|row| (0..cols).step_by(LANES).map(move |left| (row, left)))
        {
            let part = s![.., row, left..cols.min(left + LANES)];
            let coherence =
                coherence.as_ref().filter(|_| self.robust).map(|coherence| coherence.slice(part));
            let Some(checks) = dispatch!(simd.level, _ => solver.solve(phases.slice(part), coherence, self.robust))
            else {
                continue;
            };
            for (lane, col) in
                (left..cols).take(LANES).enumerate().filter(|(lane, _)| checks.pairs[*lane] > 0.0)
            {
                let at = (row, col);
                samples.clear();
                for (date, (phase, group)) in solver.laplacian.dates(lane).enumerate() {
                    let ramp = self.ramps.get(date);
                    let ramp = ramp.map_or(0.0, |ramp| ramp.at(rect.top + row, rect.left + col));
                    samples.push(Sample { value: f64::from(phase) * self.scale - ramp, group });
                }
                series.closure[at] = checks.closure[lane];
                series.temporal_coherence[at] = checks.temporal_coherence[lane];
                series.pairs[at] = checks.pairs[lane] as u16;
                // This many are not isolated unwrapping errors, and the majority may be the wrong ones.
                if 4.0 * checks.overruled[lane] > checks.pairs[lane] {
                    series.outcomes[at] = Outcome::Inconsistent as u8;
                    continue;
                }
                match fitter.fit(&mut samples) {
                    Ok(line) => {
                        series.velocity[at] = line.velocity as f32;
                        series.velocity_std[at] = line.velocity_std as f32;
                        series.dem_error[at] = line.dem_error as f32;
                        series.outcomes[at] = Outcome::Solved as u8;
                    }
                    Err(outcome) => {
                        series.outcomes[at] = outcome as u8;
                        // The dates before a break are right, unless the DEM's error is still in them.
                        if outcome != Outcome::Broken || self.height_factors.is_some() {
                            continue;
                        }
                    }
                }
                // A few early dates beside a velocity from the later ones, or in noise, would only mislead.
                let with_first = samples.iter().filter(|sample| sample.group == 0).count();
                if with_first > 1 && 4 * with_first >= dates {
                    for (date, sample) in
                        samples.iter().enumerate().filter(|(_, sample)| sample.group == 0)
                    {
                        // Adding 0 turns the negative zero of a negative scale into a plain one.
                        series.dates[(date, row, col)] = sample.value as f32 + 0.0;
                    }
                }
            }
        }
        series
    }

    /// Tells whether a pixel with all dates can be fitted. It cannot if the height factors are nearly linear in time.
    pub fn can_fit(&self) -> bool {
        let years = self.network.years();
        let mut samples = vec![Sample { value: 0.0, group: 0 }; years.len()];
        Fitter::new(years, self.height_factors.as_deref()).fit(&mut samples).is_ok()
    }
}

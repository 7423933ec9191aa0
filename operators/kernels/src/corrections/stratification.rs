//! The troposphere's delay that follows height, estimated for each date from the series themselves.
//!
//! It is a parabola in height, fitted to local differences as Lin et al. (2010, doi:10.1029/2010GC003228) fit band-passed
//! phase. Ground whose trend departs from it is found from all dates together, and then has no weight on any date. A
//! fit to each date by itself would take in a bowl for as long as that is under the turbulence.

use std::f64::consts::PI;

use ndarray::{Array2, aview1};
use serde::{Deserialize, Serialize};

use super::HeightCells;
use super::differences::{Differences, Profile, RIDGES, SLOPES};
use super::height_cells::CellMeans;
use crate::series::StraightLine;

/// The change of the delay between dry and saturated tropical air, in millimetres for each kilometre of height.
const MOST_CHANGE: f64 = 200.0;
/// The standard errors by which ridges and valleys must contradict the slopes to overrule them.
const SIGNIFICANT: f64 = 4.0;
/// Fewer dates do not tell those standard errors.
const FEWEST_DATES: usize = 10;
/// The gain that ridges and valleys must have: the share of the weather's delay that they show. Less means a noisy
/// DEM, or a smoothed phase.
const FAITHFUL: std::ops::Range<f64> = 0.65..1.3;
/// The prior deviation of that gain from 1.
const GAIN_DEVIATION: f64 = 0.15;

/// Each date's delay as a function of height, relative to the first date.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stratification {
    /// The heights of the lowest and the highest cell, in metres.
    pub heights: [f64; 2],
    /// For each date, the coefficients of `x` and `x^2` in the delay in metres, where `x` is the kilometres above the
    /// middle of those heights.
    pub profiles: Vec<[f64; 2]>,
    /// Whether the trend with height is more than air can cause, and so was left in the series.
    pub is_trend_kept: bool,
}

impl Stratification {
    /// Fits the `cells` of dates at `years`. Without relief, or without samples, the delays are 0.
    pub fn fit(cells: &HeightCells, years: &[f64]) -> Self {
        let trend = trend_of(cells, years);
        let [low, high] = [f64::min, f64::max]
            .map(|end| trend.height.iter().copied().fold(f64::NAN, end))
            .map(|height| if height.is_nan() { 0.0 } else { height });
        let middle = (low + high) / 2.0;
        let fit = |stencil| {
            let still = Differences::new(&trend, middle, stencil).still_ground();
            let of_date = |date| Differences::new(&cells.means(date), middle, stencil).fit(&still);
            Vec::from_iter((0..years.len()).map(of_date))
        };
        let (mut profiles, by_ridges) = (fit(SLOPES), fit(RIDGES));
        // A mountain that swells has the slopes of a delay, but not its ridges and valleys.
        if let Some(gain) = contradiction(&by_ridges, &profiles, years) {
            profiles = by_ridges.iter().map(|profile| profile.map(|it| it / gain)).collect();
        }
        let rates = [0, 1].map(|term| line_of(&profiles, term, years).slope);
        let is_trend_kept = rates[0].abs() * (years[years.len() - 1] - years[0]) > MOST_CHANGE;
        // The series are millimetres toward the sensor.
        let as_delay = |(profile, year): (&Profile, &f64)| {
            let elapsed = if is_trend_kept { year - years[0] } else { 0.0 };
            [0, 1].map(|term| (rates[term] * elapsed - profile[term]) / 1000.0 + 0.0)
        };
        let profiles = profiles.iter().zip(years).map(as_delay).collect();
        Self { heights: [1000.0 * low, 1000.0 * high], profiles, is_trend_kept }
    }

    /// Returns the height from which [`profiles`](Self::profiles) count, in metres.
    pub fn middle(&self) -> f64 {
        (self.heights[0] + self.heights[1]) / 2.0
    }

    /// Returns the velocity toward the sensor, in metres a year, that the delays of dates at `years` give the highest
    /// ground relative to the lowest.
    pub fn apparent_velocity(&self, years: &[f64]) -> f64 {
        line_of(&self.profiles, 0, years).slope * (self.heights[0] - self.heights[1]) / 1000.0
    }

    /// Returns the radians that each date's delay adds, at `heights` in metres, to a pair that ends on it.
    pub fn phases(
        &self,
        heights: &Array2<f32>,
        wavelength: f64,
    ) -> impl Iterator<Item = Array2<f32>> {
        let above = heights.mapv(|height| (height - self.middle() as f32) / 1000.0);
        self.profiles.iter().map(move |profile| {
            let [slope, curvature] = profile.map(|metres| (metres * 4.0 * PI / wavelength) as f32);
            above.mapv(|above| (slope + curvature * above) * above)
        })
    }
}

fn line_of(profiles: &[Profile], term: usize, years: &[f64]) -> StraightLine {
    StraightLine::fit(years, profiles.iter().map(|profile| profile[term]))
}

/// Tells whether the `fine` fit follows the weather of the `coarse` one, and yet clearly has another trend. If so,
/// returns its gain.
fn contradiction(fine: &[Profile], coarse: &[Profile], years: &[f64]) -> Option<f64> {
    let lines = [fine, coarse].map(|profiles| line_of(profiles, 0, years));
    let weather = |date: usize, year| {
        [fine[date][0] - lines[0].at(year), coarse[date][0] - lines[1].at(year)]
    };
    let sum = |term: &dyn Fn([f64; 2]) -> f64| {
        years.iter().enumerate().map(|(date, &year)| term(weather(date, year))).sum::<f64>()
    };
    let (count, power) = (years.len() as f64, sum(&|[_, coarse]| coarse * coarse));
    let gain = sum(&|[fine, coarse]| fine * coarse) / power;
    // How the two disagree from date to date tells how well their trends can agree.
    let noise = sum(&|[fine, coarse]| (fine - gain * coarse).powi(2)) / (count - 3.0);
    let variance =
        noise * (1.0 / (count * aview1(years).var(0.0)) + lines[1].slope.powi(2) / power);
    let is_clear = (lines[0].slope - gain * lines[1].slope).abs() > SIGNIFICANT * variance.sqrt();
    let confidence = GAIN_DEVIATION.powi(2) / (GAIN_DEVIATION.powi(2) + noise / power);
    let gain = 1.0 + confidence * (gain - 1.0);
    (is_clear && years.len() >= FEWEST_DATES && FAITHFUL.contains(&gain)).then_some(gain)
}

/// Returns each cell's mean height, and how far its trend moves it in one standard deviation of the dates' times.
/// A cell with under half of the dates that any has gets NaN.
fn trend_of(cells: &HeightCells, years: &[f64]) -> CellMeans {
    let dates = Vec::from_iter((0..years.len()).map(|date| cells.means(date)));
    let mean = |all: &mut dyn Iterator<Item = f64>| {
        let known = all.filter(|it| it.is_finite());
        let (sum, count) = known.fold((0.0, 0.0), |(sum, count), it| (sum + it, count + 1.0));
        sum / count
    };
    let spread = aview1(years).std(0.0);
    let dim = cells.shape().dim();
    let counts = Array2::from_shape_fn(dim, |cell| {
        dates.iter().filter(|date| date.height[cell].is_finite()).count()
    });
    let most = counts.iter().copied().max().unwrap_or(0);
    let each = |value: &dyn Fn((usize, usize)) -> f64| {
        Array2::from_shape_fn(
            dim,
            |cell| if 2 * counts[cell] >= most { value(cell) } else { f64::NAN },
        )
    };
    let line = |cell| StraightLine::fit(years, dates.iter().map(|date| date.millimetres[cell]));
    CellMeans {
        millimetres: each(&|cell| line(cell).slope * spread),
        height: each(&|cell| mean(&mut dates.iter().map(|date| date.height[cell]))),
        height_squared: each(&|cell| mean(&mut dates.iter().map(|date| date.height_squared[cell]))),
    }
}

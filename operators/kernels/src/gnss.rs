//! Compares GNSS with a radar's time series along the line of sight, and finds the velocity that ties them.
//!
//! Lengths are in metres, rates in metres per year, and times in years since any one moment. NaN is no data.

use crate::place_mean::known_mean;
use crate::series::StraightLine;

const DAY: f64 = 1.0 / 365.25;
/// The positions this near to a date are averaged, which are a week of daily solutions.
const NEAR: f64 = 3.5 * DAY;
/// The longest gap that is interpolated, so that monthly solutions serve.
const LONGEST_GAP: f64 = 35.0 * DAY;
/// The fewest dates, and the least share of the radar's time, that a station must have in common with it.
const LEAST_DATES: usize = 3;
const LEAST_SPAN: f64 = 0.5;
/// The fewest stations among which one can be told to be an outlier.
const LEAST_FOR_OUTLIERS: usize = 4;
/// No station this near to the median is an outlier, however well the others agree.
const LEAST_OUTLIER: f64 = 0.002;

/// A rate with its standard error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    /// The rate.
    pub value: f64,
    /// Its standard error.
    pub std: f64,
}

/// Projects `motion` on the unit vector `sight`. Both are east, north and up.
pub fn project(motion: [f64; 3], sight: [f64; 3]) -> f64 {
    (0..3).map(|axis| motion[axis] * sight[axis]).sum()
}

/// Returns a station's position on each of `years`, from its `positions` (time, value) in order of time.
pub fn positions_on(positions: &[(f64, f64)], years: &[f64]) -> Vec<f64> {
    let position_on = |&year: &f64| {
        let [first, end] = [-NEAR, NEAR].map(|by| positions.partition_point(|it| it.0 < year + by));
        match positions.get(first.wrapping_sub(1)).zip(positions.get(end)) {
            Some((before, after)) if first == end && after.0 - before.0 <= LONGEST_GAP => {
                before.1 + (after.1 - before.1) * (year - before.0) / (after.0 - before.0)
            }
            _ => known_mean(positions[first..end].iter().map(|it| it.1)),
        }
    };
    years.iter().map(position_on).collect()
}

/// Fits a line to the `values` at `years`, and returns its slope. The scatter is taken to be independent.
fn slope(years: &[f64], values: impl Iterator<Item = f64> + Clone) -> Rate {
    let (line, middle) =
        (StraightLine::fit(years, values.clone()), known_mean(years.iter().copied()));
    let spread: f64 = years.iter().map(|year| (year - middle).powi(2)).sum();
    let squares: f64 =
        years.iter().zip(values).map(|(&year, it)| (it - line.at(year)).powi(2)).sum();
    Rate { value: line.slope, std: (squares / (years.len() - 2) as f64 / spread).sqrt() }
}

/// The velocities of one station and of the ground around it, toward the sensor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct VelocityPair {
    /// The station's velocity.
    pub gnss: f64,
    /// The radar's velocity.
    pub insar: f64,
    /// The first less the second.
    pub difference: Rate,
}

impl VelocityPair {
    /// Compares a station's `velocity`, whose components have the standard errors `stds`, with the radar's.
    pub fn of_velocities(velocity: [f64; 3], stds: [f64; 3], sight: [f64; 3], insar: Rate) -> Self {
        let gnss = project(velocity, sight);
        let std = (0..3).map(|axis| stds[axis] * sight[axis]).fold(insar.std, f64::hypot);
        Self { gnss, insar: insar.value, difference: Rate { value: gnss - insar.value, std } }
    }

    /// Fits lines to two series over the `years` that both have, so that seasons and steps tilt them alike.
    ///
    /// Returns `None` if those are under three, or span under half of all the years.
    pub fn of_series(years: &[f64], gnss: &[f64], insar: &[f64]) -> Option<Self> {
        let both =
            Vec::from_iter((0..years.len()).filter(|&at| (gnss[at] + insar[at]).is_finite()));
        let span = years[*both.last()?] - years[both[0]];
        let shared = Vec::from_iter(both.iter().map(|&at| years[at]));
        let fit = |value: &dyn Fn(usize) -> f64| slope(&shared, both.iter().map(|&at| value(at)));
        let is_enough =
            both.len() >= LEAST_DATES && span >= LEAST_SPAN * (years[years.len() - 1] - years[0]);
        is_enough.then(|| Self {
            gnss: fit(&|at| gnss[at]).value,
            insar: fit(&|at| insar[at]).value,
            difference: fit(&|at| gnss[at] - insar[at]),
        })
    }
}

/// The velocity that, added to the radar's, refers it to the stations. It is that of the radar's reference.
#[derive(Clone, Debug, PartialEq)]
pub struct Tie {
    /// The mean difference of the stations that are no outliers.
    pub rate: Rate,
    /// The root mean square of what is left of their differences.
    pub rms: f64,
    /// Whether each station was left out.
    pub is_outlier: Vec<bool>,
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

impl Tie {
    /// Estimates the tie from the stations' `differences`, if there are any.
    ///
    /// Among four or more, an outlier lies further from the median than three of its own standard errors, and three
    /// of the stations' robust standard deviation.
    pub fn of(differences: &[Rate]) -> Option<Self> {
        differences.first()?;
        let middle = median(differences.iter().map(|it| it.value));
        let spread = 1.4826 * median(differences.iter().map(|it| (it.value - middle).abs()));
        let is_outlier = Vec::from_iter(differences.iter().map(|it| {
            differences.len() >= LEAST_FOR_OUTLIERS
                && (it.value - middle).abs() > (3.0 * spread.max(it.std)).max(LEAST_OUTLIER)
        }));
        let used = || differences.iter().zip(&is_outlier).filter(|it| !it.1).map(|it| it.0);
        let (value, count) = (known_mean(used().map(|it| it.value)), used().count() as f64);
        let rms = known_mean(used().map(|it| (it.value - value).powi(2))).sqrt();
        // A few stations can agree by chance, and one always does.
        let expected = known_mean(used().map(|it| it.std * it.std)) / count;
        let std = (rms * rms / (count - 1.0).max(1.0)).max(expected).sqrt();
        Some(Self { rate: Rate { value, std }, rms, is_outlier })
    }

    /// Returns the tied `displacement`, so many `years` after the date on which that is 0.
    pub fn displacement(&self, displacement: f64, years: f64) -> f64 {
        displacement + self.rate.value * years
    }

    /// Returns the tied `velocity`. One along the vertical needs `up`, the cosine of the incidence, and else that is 1.
    pub fn velocity(&self, velocity: f64, up: f64) -> f64 {
        velocity + self.rate.value / up
    }

    /// Returns the standard error of a tied velocity, from its own `std`.
    pub fn velocity_std(&self, std: f64) -> f64 {
        std.hypot(self.rate.std)
    }
}

/// Returns the mean of `gnss` less `insar` over the dates that both have, and the root mean square about that.
pub fn offset_and_rms(gnss: &[f64], insar: &[f64]) -> (f64, f64) {
    let differences = || gnss.iter().zip(insar).map(|(gnss, insar)| gnss - insar);
    let offset = known_mean(differences());
    (offset, known_mean(differences().map(|it| (it - offset).powi(2))).sqrt())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_are_averaged_near_a_date_and_interpolated_only_across_short_gaps() {
        let positions = [(0, 1.0), (1, 3.0), (31, 9.0), (200, 0.0)];
        let positions = positions.map(|(day, value)| (f64::from(day) * DAY, value));
        let found = positions_on(&positions, &[-9.0, 0.0, 11.0, 100.0, 300.0].map(|it| it * DAY));
        assert!(found[1] == 2.0 && (found[2] - 5.0).abs() < 1e-9, "{found:?}");
        assert!([0, 3, 4].iter().all(|&at| found[at].is_nan()), "{found:?}");
    }

    #[test]
    fn a_station_that_disagrees_does_not_move_the_tie() {
        let differences = [0.010, 0.012, 0.011, 0.050].map(|value| Rate { value, std: 0.001 });
        let tie = Tie::of(&differences).unwrap();
        assert_eq!(tie.is_outlier, [false, false, false, true]);
        assert!((tie.rate.value - 0.011).abs() < 1e-12);
        assert!((tie.rate.std - 0.001 / 3_f64.sqrt()).abs() < 1e-12);
        assert_eq!(Tie::of(&differences[..1]).unwrap().rate, differences[0]);
    }
}

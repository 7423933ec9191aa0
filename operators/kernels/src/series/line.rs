//! Fits a straight line, and optionally a DEM error, to one pixel's time series.

use super::Outcome;

/// A velocity stands for the whole stack, so its dates must span this share of the stack's time.
const LEAST_SPAN: f64 = 0.7;

/// A pixel gets no velocity if more than one date in this many lies beyond a break, in a group of its own.
const BEYOND_A_BREAK: usize = 10;

/// The fewest dates that make a series of their own, such as the summers between long winters.
const LEAST_PART: usize = 16;

/// One date of one pixel.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub value: f64,
    /// The date that the value is relative to.
    pub group: usize,
}

pub(super) struct Line {
    pub velocity: f64,
    pub velocity_std: f64,
    pub dem_error: f64,
}

pub(super) struct Fitter<'a> {
    years: &'a [f64],
    height_factors: Option<&'a [f64]>,
    /// The number of dates in each connected group.
    sizes: Vec<usize>,
    /// The time, height factor and value of each date of the largest group, about their means.
    centred: Vec<[f64; 3]>,
}

impl<'a> Fitter<'a> {
    pub fn new(years: &'a [f64], height_factors: Option<&'a [f64]>) -> Self {
        Self { years, height_factors, sizes: vec![0; years.len()], centred: Vec::new() }
    }

    /// Fits the largest connected group, and removes the DEM error from `samples`. Other groups have no known offset
    /// from it, and fitting one would hide whatever happened between them.
    pub fn fit(&mut self, samples: &mut [Sample]) -> Result<Line, Outcome> {
        let group = self.largest_group(samples)?;
        self.centre(samples, group);
        let (mut tt, mut th, mut hh, mut tv, mut hv) = (0.0, 0.0, 0.0, 0.0, 0.0);
        for &[time, height, value] in &self.centred {
            (tt, th, hh) = (tt + time * time, th + time * height, hh + height * height);
            (tv, hv) = (tv + time * value, hv + height * value);
        }
        // The spread of the times that the height factors do not explain.
        let spread = if self.height_factors.is_some() { tt - th * th / hh } else { tt };
        if spread.is_nan() || spread <= tt / 100.0 {
            return Err(Outcome::TooFewDates);
        }
        let (velocity, dem_error) = match self.height_factors {
            Some(_) => ((tv - th * hv / hh) / spread, (hv - th * tv / tt) / (hh - th * th / tt)),
            None => (tv / tt, 0.0),
        };
        let factors = self.height_factors.unwrap_or_default();
        for (sample, factor) in samples.iter_mut().zip(factors) {
            sample.value -= dem_error * (factor - factors[0]);
        }
        let (mut squares, mut lagged, mut last) = (0.0, 0.0, 0.0);
        for &[time, height, value] in &self.centred {
            let residual = value - velocity * time - dem_error * height;
            (squares, lagged, last) =
                (squares + residual * residual, lagged + residual * last, residual);
        }
        let unknowns = 2 + usize::from(self.height_factors.is_some());
        let variance =
            effective_variance(squares, lagged, self.centred.len() as f64, unknowns as f64);
        Ok(Line { velocity, velocity_std: (variance / spread).sqrt(), dem_error })
    }

    /// Returns the first date of the largest connected group, if that group can represent the whole stack.
    fn largest_group(&mut self, samples: &[Sample]) -> Result<usize, Outcome> {
        self.sizes.fill(0);
        samples.iter().for_each(|sample| self.sizes[sample.group] += 1);
        let (sizes, years) = (&self.sizes, self.years);
        let first =
            (0..sizes.len()).rev().max_by_key(|&group| sizes[group]).expect("there are dates");
        let last = samples.iter().rposition(|sample| sample.group == first).unwrap_or(first);
        let beyond = samples[..first].iter().chain(&samples[last + 1..]);
        // Ground with only small groups is not broken, but poor throughout.
        let is_whole_in_parts = sizes[first] >= LEAST_PART.min(samples.len() / 3);
        let in_other_groups = || beyond.filter(|sample| sizes[sample.group] > 1).count();
        if is_whole_in_parts && BEYOND_A_BREAK * in_other_groups() > samples.len() {
            return Err(Outcome::Broken);
        }
        let spans_enough =
            years[last] - years[first] >= LEAST_SPAN * (years[years.len() - 1] - years[0]);
        let least_dates = samples.len().div_ceil(2).min(LEAST_PART).max(samples.len().div_ceil(4));
        match sizes[first] >= least_dates && spans_enough {
            true => Ok(first),
            false => Err(Outcome::TooFewDates),
        }
    }

    fn centre(&mut self, samples: &[Sample], group: usize) {
        let Self { years, height_factors, centred, .. } = self;
        let row = |(date, sample): (usize, &Sample)| {
            [years[date], height_factors.map_or(0.0, |all| all[date]), sample.value]
        };
        centred.clear();
        let of_group = samples.iter().enumerate().filter(|(_, sample)| sample.group == group);
        centred.extend(of_group.map(row));
        let sums =
            centred.iter().fold([0.0; 3], |sums, row| std::array::from_fn(|at| sums[at] + row[at]));
        let means = sums.map(|sum| sum / centred.len() as f64);
        centred.iter_mut().for_each(|row| *row = std::array::from_fn(|at| row[at] - means[at]));
    }
}

/// Returns the variance of independent dates that would make a slope as uncertain as these residuals do.
///
/// Autocorrelated errors leave fewer independent dates, and few dates leave the variance itself uncertain. Both widen
/// it, so that two standard errors cover the truth about 95% of the time.
fn effective_variance(squares: f64, lagged: f64, dates: f64, unknowns: f64) -> f64 {
    if dates <= unknowns {
        return f64::NAN;
    }
    let measured = if squares > 0.0 { lagged / squares } else { 0.0 };
    // Fitting a line takes some of the correlation with it.
    let correlation = (measured + (2.0 + 5.0 * measured.max(0.0)) / dates).clamp(0.0, 0.9);
    let persistence = (1.0 + correlation) / (1.0 - correlation);
    let freedom = ((dates - unknowns) / persistence).max(1.0);
    squares / (dates - unknowns) * persistence * (1.0 + 1.5 / freedom).powi(2)
}

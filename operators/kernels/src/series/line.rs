//! A straight line through one pixel's dates, with an error of the DEM if that is wanted.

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
    /// The sum of squares of all dates' times about their mean.
    full_spread: f64,
    /// For each group: its dates, and their sums of time, height factor and value.
    sums: Vec<[f64; 4]>,
    /// Those three about their group's mean, for each date that has company.
    centred: Vec<[f64; 3]>,
}

impl<'a> Fitter<'a> {
    pub fn new(years: &'a [f64], height_factors: Option<&'a [f64]>) -> Self {
        let mean = years.iter().sum::<f64>() / years.len() as f64;
        let full_spread = years.iter().map(|time| (time - mean).powi(2)).sum();
        Self {
            years,
            height_factors,
            full_spread,
            sums: vec![[0.0; 4]; years.len()],
            centred: Vec::new(),
        }
    }

    /// Takes the DEM's error out of `samples`. Gives nothing where too little is left to fit.
    pub fn fit(&mut self, samples: &mut [Sample]) -> Option<Line> {
        let groups = self.centre(samples);
        let (mut tt, mut th, mut hh, mut tv, mut hv) = (0.0, 0.0, 0.0, 0.0, 0.0);
        for &[time, height, value] in &self.centred {
            (tt, th, hh) = (tt + time * time, th + time * height, hh + height * height);
            (tv, hv) = (tv + time * value, hv + height * value);
        }
        // What is left of the times' spread once the heights have explained what they can.
        let spread = if self.height_factors.is_some() { tt - th * th / hh } else { tt };
        let is_enough = 2 * self.centred.len() >= samples.len()
            && tt > self.full_spread / 16.0
            && spread > tt / 100.0;
        if !is_enough {
            return None;
        }
        let (velocity, dem_error) = match self.height_factors {
            Some(_) => ((tv - th * hv / hh) / spread, (hv - th * tv / tt) / (hh - th * th / tt)),
            None => (tv / tt, 0.0),
        };
        for (sample, factor) in samples.iter_mut().zip(self.height_factors.unwrap_or_default()) {
            sample.value -= dem_error * (factor - self.height_factors?[0]);
        }
        let (mut squares, mut lagged, mut last) = (0.0, 0.0, 0.0);
        for &[time, height, value] in &self.centred {
            let residual = value - velocity * time - dem_error * height;
            (squares, lagged, last) =
                (squares + residual * residual, lagged + residual * last, residual);
        }
        let unknowns = groups + 1 + usize::from(self.height_factors.is_some());
        let variance = variance_of_one(squares, lagged, self.centred.len() as f64, unknowns as f64);
        Some(Line { velocity, velocity_std: (variance / spread).sqrt(), dem_error })
    }

    /// Gives the number of groups with more than one date.
    fn centre(&mut self, samples: &[Sample]) -> usize {
        let Self { years, height_factors, sums, centred, .. } = self;
        let row = |date: usize| {
            [1.0, years[date], height_factors.map_or(0.0, |all| all[date]), samples[date].value]
        };
        let mut groups = 0;
        for (date, sample) in samples.iter().enumerate() {
            let before = if sample.group == date { [0.0; 4] } else { sums[sample.group] };
            groups += usize::from(before[0] == 1.0);
            sums[sample.group] = std::array::from_fn(|at| before[at] + row(date)[at]);
        }
        centred.clear();
        for (date, sample) in samples.iter().enumerate() {
            let sum = &mut sums[sample.group];
            if sample.group == date {
                *sum = [sum[0], sum[1] / sum[0], sum[2] / sum[0], sum[3] / sum[0]];
            }
            if sum[0] > 1.0 {
                centred.push([1, 2, 3].map(|at| row(date)[at] - sum[at]));
            }
        }
        groups
    }
}

/// The variance of independent dates that would give a slope as uncertain as these residuals do.
///
/// Errors that persist from date to date leave fewer independent dates, and few dates leave the variance
/// itself uncertain. Both widen it, so that two standard errors hold about 95% of the true ones.
fn variance_of_one(squares: f64, lagged: f64, dates: f64, unknowns: f64) -> f64 {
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

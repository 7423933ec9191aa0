//! A straight line through a few values, for summaries.

/// A line over time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StraightLine {
    /// The change in a year.
    pub slope: f64,
    /// The mean time and the mean value, which it passes through.
    centre: [f64; 2],
}

impl StraightLine {
    /// Fits those of the `values` at `years` that are finite, by least squares. Under two give NaN.
    pub fn fit(years: &[f64], values: impl Iterator<Item = f64>) -> Self {
        let points = years.iter().zip(values).map(|(&year, value)| [year, value]);
        let points = Vec::from_iter(points.filter(|point| point[1].is_finite()));
        let centre =
            [0, 1].map(|axis| points.iter().map(|it| it[axis]).sum::<f64>() / points.len() as f64);
        let moment = |axis: usize| {
            points.iter().map(|it| (it[0] - centre[0]) * (it[axis] - centre[axis])).sum::<f64>()
        };
        Self { slope: moment(1) / moment(0), centre }
    }

    pub fn at(&self, year: f64) -> f64 {
        self.centre[1] + self.slope * (year - self.centre[0])
    }
}

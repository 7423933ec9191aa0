//! Least squares with one pixel in each SIMD lane, on columns that are orthonormal over each pixel's own dates.

use crate::lanes::{LANES, Lanes, accumulate, lanes, select};

/// A column is dropped from a pixel whose dates leave less than this share of it to be told from the earlier ones.
const LEAST_SHARE: f32 = 1e-3;

/// The vectors that one pass over the dates works on, where all lanes share them.
const TOGETHER: usize = 4;

/// The columns of a design matrix, made orthonormal over all dates in double precision. Single precision is then
/// enough for each pixel.
#[derive(Clone, Debug, Default)]
pub(super) struct Orthonormal {
    vectors: Vec<Vec<f64>>,
    /// The combination of the given columns that each vector is.
    pub mixtures: Vec<Vec<f64>>,
}

pub(super) fn inner(one: &[f64], other: &[f64]) -> f64 {
    one.iter().zip(other).map(|(one, other)| one * other).sum()
}

impl Orthonormal {
    pub fn len(&self) -> usize {
        self.vectors.len()
    }

    /// Adds `column`, unless the others explain all but `least_share` of its variance. Tells whether it was added.
    pub fn push(&mut self, mut column: Vec<f64>, least_share: f64) -> bool {
        let whole = inner(&column, &column);
        let variance =
            whole - self.vectors.first().map_or(0.0, |mean| inner(mean, &column).powi(2));
        let mut mixture = vec![0.0; self.len()];
        mixture.push(1.0);
        // The second round removes what rounding has left of the first.
        for (vector, own) in self.vectors.iter().zip(&self.mixtures).cycle().take(2 * self.len()) {
            let share = inner(vector, &column);
            column.iter_mut().zip(vector).for_each(|(value, part)| *value -= share * part);
            mixture.iter_mut().zip(own).for_each(|(value, part)| *value -= share * part);
        }
        let left = inner(&column, &column);
        let is_new = left > (least_share * variance).max(1e-20 * whole);
        if is_new {
            column.iter_mut().chain(&mut mixture).for_each(|value| *value /= left.sqrt());
            self.vectors.push(column);
            self.mixtures.push(mixture);
        }
        is_new
    }

    /// Returns the coefficient of each given column in the least-squares fit of `values`.
    pub fn coefficients(&self, values: &[f64]) -> Vec<f64> {
        let mut all = vec![0.0; self.len()];
        for (vector, mixture) in self.vectors.iter().zip(&self.mixtures) {
            let share = inner(vector, values);
            all.iter_mut().zip(mixture).for_each(|(sum, part)| *sum += share * part);
        }
        all
    }
}

/// The series of several pixels, and the columns made orthonormal over the dates that each has.
///
/// Those are made again only when the dates change. No lane depends on another, so that changes no bit.
pub(super) struct Basis<'a> {
    columns: &'a Orthonormal,
    /// Each date's value, or 0 without one.
    pub values: Vec<Lanes>,
    /// 1 on the dates that a lane has. A lane with none counts as having all.
    pub mask: Vec<Lanes>,
    pub count: Lanes,
    /// 1 in the lanes that have any date.
    pub has_data: Lanes,
    /// Each vector by date. One that was dropped is 0.
    pub vectors: Vec<Vec<Lanes>>,
    /// The same values once for all lanes, if those have the same dates, or else none. They stay in the cache.
    common: Vec<Vec<f32>>,
    /// The combination of the shared columns that each vector is.
    pub mixtures: Vec<Vec<Lanes>>,
    /// The sum of the [`smoothness`](Self::smoothness) of the vectors up to each.
    pub total_smoothness: Vec<Lanes>,
    /// The share of each vector in the values.
    pub weights: Vec<Lanes>,
}

#[inline(always)]
pub(super) fn dot(one: &[Lanes], other: &[Lanes]) -> Lanes {
    let mut sum = [0.0; LANES];
    for (one, other) in one.iter().zip(other) {
        accumulate!(&mut sum, |lane| one[lane] * other[lane]);
    }
    sum
}

/// Adds `factor` times `other` to `sum`.
#[inline(always)]
pub(super) fn add_scaled(sum: &mut [Lanes], factor: Lanes, other: &[Lanes]) {
    for (sum, other) in sum.iter_mut().zip(other) {
        accumulate!(sum, |lane| factor[lane] * other[lane]);
    }
}

/// Returns the [`dot`] product of `values` with each of the `vectors` that all lanes share.
#[inline(always)]
fn dots([a, b, c, d]: &[Vec<f32>; TOGETHER], values: &[Lanes]) -> [Lanes; TOGETHER] {
    let mut sums = [[0.0; LANES]; TOGETHER];
    for (value, (((&a, &b), &c), &d)) in values.iter().zip(a.iter().zip(b).zip(c).zip(d)) {
        let (value, [of_a, of_b, of_c, of_d]) = (*value, &mut sums);
        accumulate!(of_a, |lane| a * value[lane]);
        accumulate!(of_b, |lane| b * value[lane]);
        accumulate!(of_c, |lane| c * value[lane]);
        accumulate!(of_d, |lane| d * value[lane]);
    }
    sums
}

/// Subtracts from `values` each of the `vectors` that all lanes share, times its `weights`.
#[inline(always)]
fn subtract_scaled(
    values: &mut [Lanes],
    weights: [Lanes; TOGETHER],
    [a, b, c, d]: &[Vec<f32>; TOGETHER],
) {
    let [of_a, of_b, of_c, of_d] = weights;
    for (value, (((&a, &b), &c), &d)) in values.iter_mut().zip(a.iter().zip(b).zip(c).zip(d)) {
        let own = *value;
        *value = lanes!(|lane| own[lane]
            - of_a[lane] * a
            - of_b[lane] * b
            - of_c[lane] * c
            - of_d[lane] * d);
    }
}

impl<'a> Basis<'a> {
    pub fn new(columns: &'a Orthonormal) -> Self {
        let (zeros, dates, width) = ([0.0; LANES], columns.vectors[0].len(), columns.len());
        Self {
            columns,
            values: vec![zeros; dates],
            mask: vec![zeros; dates],
            count: zeros,
            has_data: zeros,
            vectors: vec![vec![zeros; dates]; width],
            common: Vec::new(),
            mixtures: vec![vec![zeros; width]; width],
            total_smoothness: vec![zeros; width],
            weights: vec![zeros; width],
        }
    }

    /// Takes new `series` by date, with NaN for no data. Tells whether the vectors have changed.
    #[inline(always)]
    pub fn load(&mut self, series: &[Lanes]) -> bool {
        let (mut has_data, mut changes) = ([0.0; LANES], [0.0; LANES]);
        for (own, given) in self.values.iter_mut().zip(series) {
            *own = lanes!(|lane| if given[lane].is_finite() { given[lane] } else { 0.0 });
            has_data = lanes!(|lane| if given[lane].is_finite() { 1.0 } else { has_data[lane] });
        }
        for (mask, given) in self.mask.iter_mut().zip(series) {
            let new =
                lanes!(|lane| if given[lane].is_finite() { 1.0 } else { 1.0 - has_data[lane] });
            accumulate!(&mut changes, |lane| (new[lane] - mask[lane]).abs());
            *mask = new;
        }
        self.has_data = has_data;
        let has_changed = changes != [0.0; LANES];
        if has_changed {
            self.orthonormalise();
        }
        let common = self.common.as_chunks::<TOGETHER>().0;
        for (weights, vectors) in self.weights.as_chunks_mut().0.iter_mut().zip(common) {
            *weights = dots(vectors, &self.values);
        }
        for (weight, vector) in
            self.weights.iter_mut().zip(&self.vectors).skip(common.len() * TOGETHER)
        {
            *weight = dot(vector, &self.values);
        }
        has_changed
    }

    #[inline(always)]
    fn orthonormalise(&mut self) {
        self.count = dot(&self.mask, &self.mask);
        let mut total = [0.0; LANES];
        for (at, column) in self.columns.vectors.iter().enumerate() {
            let (earlier, [vector, ..]) = self.vectors.split_at_mut(at) else { return };
            let (of_earlier, [mixture, ..]) = self.mixtures.split_at_mut(at) else { return };
            for ((own, mask), &value) in vector.iter_mut().zip(&self.mask).zip(column) {
                *own = lanes!(|lane| mask[lane] * value as f32);
            }
            mixture.fill([0.0; LANES]);
            mixture[at] = [1.0; LANES];
            for (other, of_other) in earlier.iter().zip(of_earlier) {
                let share = dot(other, vector);
                let factor = lanes!(|lane| -share[lane]);
                add_scaled(vector, factor, other);
                add_scaled(mixture, factor, of_other);
            }
            let left = dot(vector, vector);
            let scale =
                lanes!(|lane| if left[lane] > LEAST_SHARE { 1.0 / left[lane].sqrt() } else { 0.0 });
            for values in vector.iter_mut().chain(mixture) {
                *values = lanes!(|lane| values[lane] * scale[lane]);
            }
            let own = self.smoothness(&self.vectors[at]);
            accumulate!(&mut total, |lane| own[lane]);
            self.total_smoothness[at] = total;
        }
        self.common.clear();
        if self.mask.iter().all(|mask| *mask == [mask[0]; LANES]) {
            let first_lane = |vector: &Vec<Lanes>| vector.iter().map(|values| values[0]).collect();
            self.common.extend(self.vectors.iter().map(first_lane));
        }
    }

    /// Returns how like each date of `series` is to the one before: 1 for a constant, and 0 for noise.
    #[inline(always)]
    pub fn smoothness(&self, series: &[Lanes]) -> Lanes {
        let [squares, lagged, ends] = self.products(series);
        lanes!(|lane| if squares[lane] > 0.0 {
            (lagged[lane] + 0.5 * ends[lane]) / squares[lane]
        } else {
            0.0
        })
    }

    /// Sums the squares of `series`, the products of each date with the last that the lane has before it, and the
    /// squares of the first and the last date.
    #[inline(always)]
    pub fn products(&self, series: &[Lanes]) -> [Lanes; 3] {
        let [mut squares, mut lagged, mut last, mut first] = [[0.0; LANES]; 4];
        for (&value, &mask) in series.iter().zip(&self.mask) {
            first = lanes!(|lane| select(squares[lane] > 0.0, first[lane], value[lane]));
            accumulate!(&mut squares, |lane| value[lane] * value[lane]);
            accumulate!(&mut lagged, |lane| value[lane] * last[lane]);
            last = lanes!(|lane| select(mask[lane] > 0.0, value[lane], last[lane]));
        }
        [squares, lagged, lanes!(|lane| first[lane] * first[lane] + last[lane] * last[lane])]
    }

    /// Subtracts the fit of the `vectors` from `residuals`.
    #[inline(always)]
    pub fn subtract(&self, vectors: std::ops::Range<usize>, residuals: &mut [Lanes]) {
        let common = self.common.get(vectors.clone()).unwrap_or_default().as_chunks::<TOGETHER>().0;
        for (vectors, weights) in common.iter().zip(self.weights[vectors.start..].as_chunks().0) {
            subtract_scaled(residuals, *weights, vectors);
        }
        for at in vectors.skip(common.len() * TOGETHER) {
            add_scaled(residuals, lanes!(|lane| -self.weights[at][lane]), &self.vectors[at]);
        }
    }
}

/// Estimates the correlation of noise from one date to the next, from the one `measured` in the residuals of so many
/// `dates`. The fit has taken some of it along, by the `total_smoothness` of its vectors.
#[inline(always)]
pub(super) fn correlation(measured: f32, total_smoothness: f32, dates: f32) -> f32 {
    (measured + total_smoothness * (1.0 + 2.5 * measured.max(0.0)) / dates).clamp(0.0, 0.9)
}

/// Returns the factor by which noise of this `correlation` raises the variance of a mean.
#[inline(always)]
pub(super) fn persistence(correlation: f32) -> f32 {
    (1.0 + correlation) / (1.0 - correlation)
}

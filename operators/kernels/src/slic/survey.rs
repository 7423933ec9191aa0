use std::collections::BTreeMap;

use ndarray::{ArrayView2, ArrayView3};
use serde::{Deserialize, Serialize};
use swathflow_geometry::Rect;

use super::metric::{HEADROOM, Metric, stretch_hue};
use crate::scramble;

/// The default compactness, as a multiple of the median cell's standard deviation of colour.
const COMPACTNESS_FACTOR: f64 = 1.5;

/// A cell with this many times the median variance holds an edge, and says nothing of the texture.
const OUTLYING_VARIANCE: f64 = 25.0;

/// The least default compactness, as a share of the usual range. It keeps segments compact where cells hold no texture.
const LEAST_COMPACTNESS: f64 = 1.0 / 128.0;

/// In a photograph, shading and texture change the brightness within objects far more than the hue. An image is
/// taken for one from this ratio of the two, and its hues are then stretched by the ratio, up to a limit.
const PHOTO_RATIO: f64 = 2.0;
const MAX_HUE_WEIGHT: f64 = 5.0;

/// A photograph's [`COMPACTNESS_FACTOR`]. It and the limit were chosen on the training images of BSDS500.
const PHOTO_FACTOR: f64 = 0.9;

/// A cell is sampled on a lattice of at most this many rows and columns.
const LATTICE: usize = 6;

/// The share of values at each end that does not count toward a band's usual range.
const TAIL: f64 = 0.001;

/// A value is taken for a fill when it makes the range this many times as wide.
const FILL_DISTANCE: f64 = 16.0;

/// A sample of an image, from which its [`Metric`] is estimated.
///
/// It keeps the cells with data that come first in a fixed pseudo-random order, so it is the same
/// however the image was cut up and in whatever order the parts were merged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Survey {
    step: usize,
    bands: usize,
    /// The sampled values of each cell, pixel by pixel.
    cells: BTreeMap<u64, Vec<f64>>,
    /// Each band's least and greatest value at the first points of all cells, kept or not.
    extremes: Vec<(f64, f64)>,
}

impl Survey {
    /// Creates an empty sample, for cells of `step` pixels.
    pub fn new(step: usize, bands: usize) -> Self {
        Self { step, bands, cells: BTreeMap::new(), extremes: vec![(f64::MAX, f64::MIN); bands] }
    }

    /// Samples `pixels` (band, row, column), which lie at `rect`. A value is no data where `mask` is 0,
    /// or if it is not finite.
    ///
    /// # Panics
    ///
    /// Panics if `pixels` or `mask` is smaller than `rect`, or if a band is missing.
    pub fn add<P: Copy + Into<f64>>(
        &mut self,
        rect: Rect,
        pixels: ArrayView3<P>,
        mask: Option<ArrayView2<u8>>,
    ) {
        let step = self.step;
        let spacing = step.div_ceil(LATTICE);
        let lattice = move |cell: usize, within: std::ops::Range<usize>| {
            let points = (cell * step..within.end.min((cell + 1) * step)).step_by(spacing);
            points.filter_map(move |point| point.checked_sub(within.start))
        };
        for (cell_row, cell_col) in rect.cells(step).positions() {
            let rank = scramble(((cell_row as u64) << 32) | cell_col as u64);
            // A cell that is not kept shows its first point, in case it has the image's only texture.
            let is_wanted = self.wants(rank);
            let mut values = Vec::new();
            let points = if is_wanted { usize::MAX } else { 1 };
            for row in lattice(cell_row, rect.rows()).take(points) {
                for col in lattice(cell_col, rect.cols()).take(points) {
                    let pixel = (0..self.bands).map(|band| pixels[[band, row, col]].into());
                    let pixel = pixel.map(|value| if value.is_finite() { value } else { f64::NAN });
                    if mask.is_none_or(|mask| mask[[row, col]] != 0)
                        && pixel.clone().any(f64::is_finite)
                    {
                        if (rect.top + row, rect.left + col) == (cell_row * step, cell_col * step) {
                            self.widen(pixel.clone().map(|value| (value, value)));
                        }
                        values.extend(pixel.filter(|_| is_wanted));
                    }
                }
            }
            self.insert(rank, values);
        }
    }

    /// Adds the sample of another part of the same image.
    pub fn merge(&mut self, other: Self) {
        self.widen(other.extremes.into_iter());
        for (rank, values) in other.cells {
            self.insert(rank, values);
        }
    }

    /// Lists the ranks of the sampled cells. The sample of a whole image has the [`capacity`](Self::capacity) lowest.
    pub fn ranks(&self) -> Vec<u64> {
        self.cells.keys().copied().collect()
    }

    /// Drops the cells with a rank above `last`, which a merge with the other parts would drop too.
    pub fn truncate(&mut self, last: u64) {
        self.cells.retain(|&rank, _| rank <= last);
    }

    /// Returns the most bytes that the sample takes, in lists that have grown to twice their length.
    pub fn max_bytes(&self) -> usize {
        2 * self.capacity() * LATTICE * LATTICE * self.bands * size_of::<f64>()
    }

    fn widen(&mut self, ranges: impl Iterator<Item = (f64, f64)>) {
        for (ours, (low, high)) in self.extremes.iter_mut().zip(ranges) {
            *ours = (ours.0.min(low), ours.1.max(high));
        }
    }

    /// Returns the most cells that the sample keeps.
    pub fn capacity(&self) -> usize {
        (32_768 / self.bands).clamp(64, 2048)
    }

    fn wants(&self, rank: u64) -> bool {
        self.cells.len() < self.capacity()
            || self.cells.last_key_value().is_some_and(|(&last, _)| rank <= last)
    }

    fn insert(&mut self, rank: u64, values: Vec<f64>) {
        if !values.is_empty() {
            self.cells.entry(rank).or_default().extend(values);
            if self.cells.len() > self.capacity() {
                self.cells.pop_last();
            }
        }
    }

    /// Estimates the image's metric. Without a `compactness`, one is chosen to suit the image's texture, and cells
    /// with much more texture raise it.
    pub fn metric(&self, compactness: Option<f64>) -> Metric {
        self.weighted_metric(compactness, vec![1.0; self.bands], COMPACTNESS_FACTOR)
    }

    /// Estimates the image's metric with each band divided by its standard deviation, so that all weigh
    /// alike. Any `compactness` is then in standard deviations.
    pub fn standardized_metric(&self, compactness: Option<f64>) -> Metric {
        self.weighted_metric(compactness, self.standardizing_weights(), COMPACTNESS_FACTOR)
    }

    /// Estimates the metric of a photograph, in which hues weigh more. There is none unless the image has three bands
    /// that mostly vary together within cells.
    pub fn photograph_metric(&self) -> Option<Metric> {
        if self.bands != 3 {
            return None;
        }
        let stretched = |weight: f64| {
            let mut survey = self.clone();
            let pixels = survey.cells.values_mut().flat_map(|cell| cell.as_chunks_mut().0);
            pixels.for_each(|pixel| *pixel = stretch_hue(*pixel, weight));
            survey
        };
        let (weights, grey) = ([1.0; 3], stretched(0.0));
        let (middles, range) = self.middles_and_range(&weights);
        let of_cells = |it: &Self| it.cell_variances(&middles, range, &weights);
        // Brightness is one dimension of the three, and hue two.
        let ratio =
            |(all, grey): (f64, f64)| (all > 0.0).then(|| 2.0 * grey / (all - grey).max(0.0));
        let ratios = of_cells(self).into_iter().zip(of_cells(&grey)).filter_map(ratio);
        let ratio = median(ratios.collect()).sqrt();
        (ratio >= PHOTO_RATIO).then(|| {
            // Rounded, so that the values' type and scale do not show in it.
            let weight = (2.0 * ratio.min(MAX_HUE_WEIGHT)).round() / 2.0;
            stretched(weight)
                .weighted_metric(None, weights.into(), PHOTO_FACTOR)
                .with_hue_weight(weight)
        })
    }

    /// Returns one over each band's standard deviation, or 0 for a band that does not vary.
    pub fn standardizing_weights(&self) -> Vec<f64> {
        let weight = |band| {
            let (low, high) = self.usual_range(band);
            let all = self.cells.values().flat_map(|cell| self.band(cell, band));
            let variance = variance(all, low / 2.0 + high / 2.0, (high - low) * HEADROOM / 2.0);
            variance.filter(|it| *it > 0.0).map_or(0.0, |variance| variance.sqrt().recip())
        };
        (0..self.bands).map(weight).collect()
    }

    fn weighted_metric(&self, compactness: Option<f64>, weights: Vec<f64>, factor: f64) -> Metric {
        let (middles, range) = self.middles_and_range(&weights);
        let chosen = compactness.unwrap_or_else(|| {
            let typical = typical_variance(self.cell_variances(&middles, range, &weights));
            (factor * typical.sqrt()).max(range * LEAST_COMPACTNESS)
        });
        Metric::new(self.step, (chosen, compactness.is_none()), middles, weights, range)
    }

    /// Returns the middle of each band's usual range, and the widest of those ranges times its band's weight.
    fn middles_and_range(&self, weights: &[f64]) -> (Vec<f64>, f64) {
        let usual: Vec<_> = (0..self.bands).map(|band| self.usual_range(band)).collect();
        let middles = usual.iter().map(|(low, high)| low / 2.0 + high / 2.0).collect();
        let ranges = usual.iter().zip(weights).map(|((low, high), weight)| (high - low) * weight);
        let widest = ranges.fold(0.0, f64::max);
        (middles, if widest > 0.0 { widest.clamp(1e-100, 1e100) } else { 1.0 })
    }

    /// Lists the variance, summed over the weighted bands, of each cell that has two or more values of one.
    fn cell_variances(&self, middles: &[f64], range: f64, weights: &[f64]) -> Vec<f64> {
        let of_cell = |cell: &Vec<f64>| {
            let of_band = |band: usize| {
                let values = self.band(cell, band).map(|value| value * weights[band]);
                variance(values, middles[band] * weights[band], range * HEADROOM / 2.0)
            };
            (0..self.bands).filter_map(of_band).reduce(|sum, more| sum + more)
        };
        self.cells.values().filter_map(of_cell).collect()
    }

    fn band<'a>(&self, cell: &'a [f64], band: usize) -> impl Iterator<Item = f64> + use<'a> {
        cell.iter().copied().skip(band).step_by(self.bands).filter(|value| !value.is_nan())
    }

    fn usual_range(&self, band: usize) -> (f64, f64) {
        let mut values: Vec<_> =
            self.cells.values().flat_map(|cell| self.band(cell, band)).collect();
        let all @ (low, high) = without_tails(&mut values);
        if low == high {
            return (low.min(self.extremes[band].0), high.max(self.extremes[band].1));
        }
        // One value far from all the others is a fill that nobody tagged. It must not set the scale.
        let without = |fill: f64| {
            let mut rest: Vec<_> = values.iter().copied().filter(|&value| value != fill).collect();
            let (rest_low, rest_high) = without_tails(&mut rest);
            (rest_low < rest_high && (rest_high - rest_low) * FILL_DISTANCE < high - low)
                .then_some((rest_low, rest_high))
        };
        without(low).or_else(|| without(high)).unwrap_or(all)
    }
}

/// Returns the median of the cells' `variances`, without those far above it. The edges of a few clouds would
/// rule a mean, and many small ones touch half of the cells.
fn typical_variance(mut variances: Vec<f64>) -> f64 {
    for _ in 0..2 {
        let limit = OUTLYING_VARIANCE * median(variances.clone());
        variances.retain(|&variance| variance <= limit);
    }
    median(variances)
}

/// Returns the middle one of `values`, or 0 if there are none.
fn median(mut values: Vec<f64>) -> f64 {
    values.sort_unstable_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or_default()
}

fn without_tails(values: &mut [f64]) -> (f64, f64) {
    let Some(last) = values.len().checked_sub(1) else { return (0.0, 0.0) };
    let tail = ((last as f64 * TAIL).ceil() as usize).min(last / 8);
    let mut nth = |rank| *values.select_nth_unstable_by(rank, f64::total_cmp).1;
    (nth(tail), nth(last - tail))
}

/// Returns the variance of two or more `values`, clipped to within `reach` of `middle` as quantising will clip them.
fn variance(values: impl Iterator<Item = f64>, middle: f64, reach: f64) -> Option<f64> {
    // Summed as integers: the order of a cell's pixels depends on the tiling.
    const UNITS: f64 = (1 << 20) as f64;
    let (mut count, mut sum, mut squares) = (0, 0, 0);
    for value in values {
        let units = i128::from((((value - middle) / reach).clamp(-1.0, 1.0) * UNITS) as i64);
        (count, sum, squares) = (count + 1, sum + units, squares + units * units);
    }
    let in_units = (count * squares - sum * sum) as f64 / (count * (count - 1)) as f64;
    (count > 1).then(|| in_units * (reach / UNITS).powi(2))
}

//! Estimates the atmospheric delay as the signal that is smooth in space but not in time (Ferretti et al. 2001).

use ndarray::{Array2, Array3, ArrayView3, Axis, Zip};
use swathflow_geometry::{Rect, Shape};

use super::smoothing::window_sums;

/// An estimator of the atmospheric phase screen: a low-pass filter in space and a high-pass filter in time.
#[derive(Clone, Debug)]
pub struct AtmosphereFilter {
    /// Each date's time, in years.
    pub years: Vec<f64>,
    /// The standard deviation, in years, of the Gaussian that keeps slow motion out of the delay.
    pub duration: f64,
    /// The size of the triangular spatial window, in pixels. Both edges are odd.
    pub window: Shape,
}

impl AtmosphereFilter {
    /// Returns the pixels that the window reaches on each side of its centre.
    pub fn halo(&self) -> Shape {
        self.window.halo()
    }

    /// Estimates each date's delay relative to the first, for the pixels `core` of `series`.
    ///
    /// Both arrays have the axes (date, row, column) and the same unit. Only pixels that have every date contribute;
    /// with none in the window, the delay is 0. The delay has no linear trend, so removing it changes no velocity.
    pub fn delay(&self, series: ArrayView3<f32>, core: Rect) -> Array3<f32> {
        let whole = series.map_axis(Axis(0), |dates| dates.iter().all(|value| value.is_finite()));
        let weights = self.smooth(whole.mapv(f32::from), core);
        let smooth = |date| {
            let known = Zip::from(date)
                .and(&whole)
                .map_collect(|&value, &whole| if whole { value } else { 0.0 });
            Zip::from(&self.smooth(known, core))
                .and(&weights)
                .map_collect(|sum, &weight| if weight > 0.0 { sum / weight } else { 0.0 })
        };
        let smoothed: Vec<_> = series.outer_iter().map(smooth).collect();
        let mut delay = Array3::zeros((self.years.len(), core.shape().rows, core.shape().cols));
        for (mut delay, factors) in delay.outer_iter_mut().zip(self.high_pass().rows()) {
            for (date, &factor) in smoothed.iter().zip(factors) {
                delay.scaled_add(factor as f32, date);
            }
        }
        delay
    }

    /// Returns the matrix that removes from a series its trend, its slow part, any remaining trend, and its first date.
    fn high_pass(&self) -> Array2<f64> {
        let (years, count) = (&self.years, self.years.len());
        let mean = years.iter().sum::<f64>() / count as f64;
        let spread: f64 = years.iter().map(|time| (time - mean).powi(2)).sum();
        let without_line = |mut matrix: Array2<f64>| {
            for mut column in matrix.columns_mut() {
                let level = column.iter().sum::<f64>() / count as f64;
                let products = column.iter().zip(years).map(|(value, time)| value * (time - mean));
                let slope = products.sum::<f64>() / spread;
                for (value, time) in column.iter_mut().zip(years) {
                    *value -= level + slope * (time - mean);
                }
            }
            matrix
        };
        let near = |one: usize, other: usize| {
            (-0.5 * ((years[one] - years[other]) / self.duration).powi(2)).exp()
        };
        let total = |one| (0..count).map(|other| near(one, other)).sum::<f64>();
        let totals = Vec::from_iter((0..count).map(total));
        let fast = Array2::from_shape_fn((count, count), |(other, one)| {
            f64::from(one == other) - near(one, other) / totals[one]
        });
        let matrix = without_line(without_line(fast).reversed_axes());
        &matrix - &matrix.row(0)
    }

    fn smooth(&self, values: Array2<f32>, core: Rect) -> Array2<f32> {
        window_sums(values, core, self.halo(), |distance, reach| (reach + 1 - distance) as f32)
    }
}

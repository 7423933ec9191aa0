//! Keeps the atmosphere out of the DEM's error.
//!
//! A fit of heights takes up whatever share of the delays happens to follow the baselines. That share is
//! smooth in space, where the heights of buildings and cliffs are not. So the smooth part of the heights,
//! relative to the reference, stays only as far as it stands out from its standard error.

use ndarray::{Array2, ArrayView2, Zip};
use swathflow_geometry::{Rect, Shape};

use super::smoothing::box_mean;

/// A smooth height of this many standard errors is half kept.
const HALF_KEPT: f32 = 2.0;

/// A filter that separates the atmosphere's share from a fitted DEM error.
#[derive(Clone, Debug)]
pub struct HeightFilter {
    /// The effect of one metre of DEM error on each date, relative to the first.
    pub(super) per_date: Vec<f32>,
    /// The effect of one metre of DEM error on the velocity.
    pub(super) per_year: f32,
    /// The ratio of a height's standard error to the velocity's.
    std_ratio: f32,
}

impl HeightFilter {
    /// The reach, in pixels, of the box over which heights are smoothed.
    pub const HALO: Shape = Shape::square(6);

    /// Creates the filter from each date's time in `years` and its
    /// [`height_factors`](super::Inversion::height_factors).
    pub fn new(years: &[f64], factors: &[f64]) -> Self {
        let covariance = |one: &[f64], other: &[f64]| {
            let mean = one.iter().sum::<f64>() / one.len() as f64;
            one.iter().zip(other).map(|(one, other)| (one - mean) * other).sum::<f64>()
        };
        let of_time = covariance(years, years);
        Self {
            per_date: factors.iter().map(|factor| (factor - factors[0]) as f32).collect(),
            per_year: (covariance(years, factors) / of_time) as f32,
            std_ratio: (of_time / covariance(factors, factors)).sqrt() as f32,
        }
    }

    /// Returns the box mean of `heights` around each pixel of `core`, ignoring NaN.
    pub fn smooth(heights: ArrayView2<f32>, core: Rect) -> Array2<f32> {
        box_mean(heights, core, Self::HALO)
    }

    /// Estimates the part of `heights`, in metres, that is due to the atmosphere. It is 0 where it cannot be estimated.
    ///
    /// The arrays have the axes (row, column). `at_reference` is the [`smooth`](Self::smooth) height at the reference
    /// pixel.
    pub fn spurious(
        &self,
        heights: ArrayView2<f32>,
        velocity_std: ArrayView2<f32>,
        at_reference: f32,
    ) -> Array2<f32> {
        let core = Rect::whole(Shape::from(heights.dim()));
        let variances = box_mean(velocity_std.pow2().view(), core, Self::HALO);
        Zip::from(&Self::smooth(heights, core)).and(&variances).map_collect(|height, variance| {
            let (height, doubt) = (height - at_reference, HALF_KEPT * self.std_ratio);
            let spurious = height / (1.0 + (height.powi(2) / (doubt.powi(2) * variance)).powi(2));
            if spurious.is_nan() { 0.0 } else { spurious }
        })
    }
}

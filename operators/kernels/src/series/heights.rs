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

/// Finds what a fit of heights owes to the atmosphere, and what that took from the dates and the velocity.
#[derive(Clone, Debug)]
pub struct HeightFilter {
    /// What one metre adds to each date, less what it adds to the first.
    pub(super) per_date: Vec<f32>,
    /// The slope of that in time.
    pub(super) per_year: f32,
    /// The standard error of a height, for that of a velocity.
    std_ratio: f32,
}

impl HeightFilter {
    /// How far the pixels that a smooth height is the mean of reach.
    pub const HALO: Shape = Shape::square(6);

    /// Takes the dates' `years`, and their [`height_factors`](super::Inversion::height_factors).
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

    /// Returns the smooth part of `heights` at each pixel of `core`.
    pub fn smooth(heights: ArrayView2<f32>, core: Rect) -> Array2<f32> {
        box_mean(heights, core, Self::HALO)
    }

    /// Returns the metres that are taken for atmosphere at each pixel. `at_reference` is the
    /// [`smooth`](Self::smooth) height of the reference pixel.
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

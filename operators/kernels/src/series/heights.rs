//! Keeps the atmosphere out of the DEM's error.
//!
//! A fit of heights takes up whatever share of the delays happens to follow the baselines. That share is
//! smooth in space, where the heights of buildings and cliffs are not. So the smooth part of the heights,
//! relative to the reference, stays only as far as it stands out from its standard error.

use ndarray::{Array2, ArrayView2, Zip};
use swathflow_geometry::{Rect, Shape};

use super::smoothing::box_mean;
use super::{Design, Inversion};

/// A smooth height of this many standard errors is half kept.
const HALF_KEPT: f32 = 2.0;

/// A filter that separates the atmosphere's share from a fitted DEM error.
#[derive(Clone, Debug)]
pub struct HeightFilter {
    /// The effect of one metre of DEM error on each date, relative to the first.
    pub(super) per_date: Vec<f32>,
    /// The effect of one metre of DEM error on each estimate of the time function.
    pub(super) per_estimate: Vec<f32>,
}

impl HeightFilter {
    /// The reach, in pixels, of the box over which heights are smoothed.
    pub const HALO: Shape = Shape::square(6);

    /// Creates the filter for `inversion`, if that estimates a DEM error.
    pub fn new(inversion: &Inversion) -> Option<Self> {
        let factors = inversion.height_factors.as_ref()?;
        let of_time = Design::new(inversion.network.years(), &inversion.function, None).ok()?;
        Some(Self {
            per_date: factors.iter().map(|factor| (factor - factors[0]) as f32).collect(),
            per_estimate: of_time.estimates_of(factors).into_iter().map(|it| it as f32).collect(),
        })
    }

    /// Returns the box mean of `heights` around each pixel of `core`, ignoring NaN.
    pub fn smooth(heights: ArrayView2<f32>, core: Rect) -> Array2<f32> {
        box_mean(heights, core, Self::HALO)
    }

    /// Estimates the part of `heights`, in metres with their `std`, that is due to the atmosphere, or 0 where it cannot.
    ///
    /// The arrays have the axes (row, column). `at_reference` is the [`smooth`](Self::smooth) height at the reference
    /// pixel.
    pub fn spurious([heights, std]: [ArrayView2<f32>; 2], at_reference: f32) -> Array2<f32> {
        let core = Rect::whole(Shape::from(heights.dim()));
        let variances = box_mean(std.pow2().view(), core, Self::HALO);
        Zip::from(&Self::smooth(heights, core)).and(&variances).map_collect(|height, variance| {
            let height = height - at_reference;
            let spurious =
                height / (1.0 + (height.powi(2) / (HALF_KEPT.powi(2) * variance)).powi(2));
            if spurious.is_nan() { 0.0 } else { spurious }
        })
    }
}

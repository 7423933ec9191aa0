//! Means over windows, whose bits do not depend on where the values were cut from the image.

use ndarray::{Array2, ArrayView2, s};
use swathflow_geometry::{Rect, Shape};

/// Returns the separable weighted sums within `halo` of each pixel of `core`. `weight` takes a distance along one axis,
/// and the halo on that axis.
pub(super) fn window_sums(
    values: Array2<f32>,
    core: Rect,
    halo: Shape,
    weight: impl Fn(usize, usize) -> f32,
) -> Array2<f32> {
    let (shape, (rows, cols)) = (core.shape(), values.dim());
    let mut padded = Array2::zeros((rows + 2 * halo.rows, cols + 2 * halo.cols));
    padded.slice_mut(s![halo.rows..halo.rows + rows, halo.cols..halo.cols + cols]).assign(&values);
    let mut down = Array2::zeros((shape.rows, shape.cols + 2 * halo.cols));
    for tap in 0..=2 * halo.rows {
        let part = s![core.top + tap..core.bottom + tap, core.left..core.right + 2 * halo.cols];
        down.scaled_add(weight(tap.abs_diff(halo.rows), halo.rows), &padded.slice(part));
    }
    let mut both = Array2::zeros((shape.rows, shape.cols));
    for tap in 0..=2 * halo.cols {
        let part = s![.., tap..tap + shape.cols];
        both.scaled_add(weight(tap.abs_diff(halo.cols), halo.cols), &down.slice(part));
    }
    both
}

/// Returns the mean within `halo` of each pixel of `core`, ignoring NaN.
pub(super) fn box_mean(values: ArrayView2<f32>, core: Rect, halo: Shape) -> Array2<f32> {
    let sums = |of: fn(f32) -> f32| {
        let terms = values.mapv(|value| if value.is_nan() { 0.0 } else { of(value) });
        window_sums(terms, core, halo, |_, _| 1.0)
    };
    sums(|value| value) / sums(|_| 1.0)
}

/// An estimator of the error that averaging over a window causes in a pixel's velocity.
///
/// The error grows linearly with time, so the series' residuals do not show it. But it arises where the velocity bends
/// or steps within a window, and there the velocity map departs from its own local mean.
#[derive(Clone, Copy, Debug)]
pub struct SmoothingBias {
    /// The pixels that the averaging window reaches on each side of its centre.
    pub reach: Shape,
}

impl SmoothingBias {
    /// Returns the halo that [`roughness`](Self::roughness) needs around its `core`.
    pub fn halo(&self) -> Shape {
        self.reach.times(Shape::square(2))
    }

    /// Returns the mean absolute departure of `velocity` from its local mean, around each pixel of `core`. The arrays
    /// have the axes (row, column), and NaN is ignored.
    pub fn roughness(&self, velocity: ArrayView2<f32>, core: Rect) -> Array2<f32> {
        let whole = Rect::whole(Shape::from(velocity.dim()));
        box_mean((&velocity - box_mean(velocity, whole, self.reach)).abs().view(), core, self.reach)
    }
}

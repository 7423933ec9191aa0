//! Means over windows, whose bits do not depend on where the values were cut from the image.

use ndarray::{Array2, ArrayView2, s};
use swathflow_geometry::{Rect, Shape};

/// The sums around each pixel of `core`, out to `halo`. `weight` takes a distance and its axis' reach.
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

/// The means around each pixel of `core`, of the values that are not NaN.
pub(super) fn box_mean(values: ArrayView2<f32>, core: Rect, halo: Shape) -> Array2<f32> {
    let sums = |of: fn(f32) -> f32| {
        let terms = values.mapv(|value| if value.is_nan() { 0.0 } else { of(value) });
        window_sums(terms, core, halo, |_, _| 1.0)
    };
    sums(|value| value) / sums(|_| 1.0)
}

/// How far a velocity that is a mean over a window lies from its own pixel's.
///
/// No series shows that error, since it grows steadily. But it arises where the velocity bends or steps
/// within a window, and there the map departs from its own mean.
#[derive(Clone, Copy, Debug)]
pub struct SmoothingBias {
    /// How far the window reaches from its centre.
    pub reach: Shape,
}

impl SmoothingBias {
    /// What a part of the map needs around it.
    pub fn halo(&self) -> Shape {
        self.reach.times(Shape::square(2))
    }

    /// The mean departure of `velocity` from its means, around each pixel of `core`.
    pub fn roughness(&self, velocity: ArrayView2<f32>, core: Rect) -> Array2<f32> {
        let whole = Rect::whole(Shape::from(velocity.dim()));
        box_mean((&velocity - box_mean(velocity, whole, self.reach)).abs().view(), core, self.reach)
    }
}

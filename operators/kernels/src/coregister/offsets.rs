use serde::{Deserialize, Serialize};
use swathflow_geometry::Rect;

/// A polynomial's terms, in order. `y` and `x` count rows and columns from [`Offsets::origin`].
pub const TERMS: [&str; 6] = ["1", "y", "x", "yy", "yx", "xx"];

/// Polynomial offsets, in pixels: the reference's `(row, column)` lies at `(row, column) + offset` in the secondary.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Offsets {
    /// The row and column of the reference from which the polynomials count.
    pub origin: [f64; 2],
    /// The coefficients of [`TERMS`], for the offset in rows and for that in columns.
    pub coefficients: [[f64; 6]; 2],
}

impl Offsets {
    /// Returns offsets of `shift` rows and columns everywhere, with their origin at the centre of `area`.
    pub fn constant(area: Rect, shift: [f64; 2]) -> Self {
        let coefficients = shift.map(|shift| [shift, 0.0, 0.0, 0.0, 0.0, 0.0]);
        Self { origin: centre_of(area), coefficients }
    }

    /// Returns the offset in rows and columns at a row and column of the reference.
    pub fn at(&self, [row, col]: [f64; 2]) -> [f64; 2] {
        [0, 1].map(|axis| self.along(axis, row, col))
    }

    /// Returns the higher of the two polynomials' degrees: 0, 1 or 2.
    pub fn degree(&self) -> usize {
        let is_used = |term: &usize| self.coefficients.iter().any(|axis| axis[*term] != 0.0);
        (0..TERMS.len()).rfind(is_used).map_or(0, |term| [0, 1, 1, 2, 2, 2][term])
    }

    #[inline(always)]
    pub(super) fn along(&self, axis: usize, row: f64, col: f64) -> f64 {
        let (y, x, c) = (row - self.origin[0], col - self.origin[1], &self.coefficients[axis]);
        c[0] + y * (c[1] + y * c[3]) + x * (c[2] + y * c[4] + x * c[5])
    }

    pub(super) fn shifted(mut self, shift: [f64; 2]) -> Self {
        (0..2).for_each(|axis| self.coefficients[axis][0] += shift[axis]);
        self
    }

    /// Returns, for each axis, a lower and an upper bound on the offset within `margin` pixels of `rect`.
    pub(super) fn bounds(&self, rect: Rect, margin: f64) -> [[f64; 2]; 2] {
        let [row, col] = centre_of(rect);
        let (y, x) = (row - self.origin[0], col - self.origin[1]);
        let [h, w] = [rect.shape().rows, rect.shape().cols].map(|edge| edge as f64 / 2.0 + margin);
        [0, 1].map(|axis| {
            let c = self.coefficients[axis];
            let slopes = [c[1] + 2.0 * c[3] * y + c[4] * x, c[2] + c[4] * y + 2.0 * c[5] * x];
            let terms = [slopes[0] * h, slopes[1] * w, c[3] * h * h, c[4] * h * w, c[5] * w * w];
            let spread: f64 = terms.iter().map(|term| term.abs()).sum();
            [-spread, spread].map(|change| self.along(axis, row, col) + change)
        })
    }
}

pub(super) fn centre_of(rect: Rect) -> [f64; 2] {
    [rect.top + rect.bottom - 1, rect.left + rect.right - 1].map(|twice| twice as f64 / 2.0)
}

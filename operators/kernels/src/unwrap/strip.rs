//! The strip of pixels along a straight piece of a rupture's trace.

use num_complex::Complex32;
use serde::{Deserialize, Serialize};
use swathflow_geometry::Rect;

/// Half the width, in pixels, of the ground that is not trusted where a trace shows.
pub(super) const HALF_WIDTH: f32 = 2.5;

/// A (row, column) as a complex number. Its product with a direction's conjugate is (along, across).
pub(super) type Vector = Complex32;

pub(super) fn vector([row, col]: [f32; 2]) -> Vector {
    Vector::new(row, col)
}

/// Measures `vector` with exact operations only, unlike `norm`, so that all hosts agree.
pub(super) fn length(vector: Vector) -> f32 {
    vector.norm_sqr().sqrt()
}

/// A strip of an image, which is wider where the trace's course is less sure.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Strip {
    start: [f32; 2],
    direction: [f32; 2],
    pub length: f32,
    /// The gain in half-width for each pixel of distance from the nearest visible end.
    flare: f32,
    is_end_seen: bool,
}

impl Strip {
    /// Returns the strip between two places where the trace is visible.
    pub fn between(start: Vector, end: Vector, flare: f32) -> Self {
        let length = length(end - start);
        let direction = if length > 0.0 { (end - start) / length } else { Vector::ONE };
        Self { flare, is_end_seen: true, ..Self::ray(start, direction, length) }
    }

    /// Returns the strip that leads on from the trace's last visible place, in a `direction` of unit length.
    pub fn ray(start: Vector, direction: Vector, length: f32) -> Self {
        let [start, direction] = [start, direction].map(|vector| [vector.re, vector.im]);
        Self { start, direction, length, flare: 0.15, is_end_seen: false }
    }

    fn along_and_across(&self, (row, col): (usize, usize)) -> Vector {
        (Vector::new(row as f32, col as f32) - vector(self.start)) * vector(self.direction).conj()
    }

    /// Tells whether the strip covers `pixel`, given its `half_width` where the trace is visible.
    pub fn covers(&self, pixel: (usize, usize), half_width: f32) -> bool {
        let own = self.along_and_across(pixel);
        let along = own.re.clamp(0.0, self.length);
        let unseen = if self.is_end_seen { along.min(self.length - along) } else { along };
        length(own - along) <= half_width + self.flare * unseen
    }

    /// Returns 0 or 1 for the side that `pixel` is on, or `None` if it lies beyond an end.
    pub fn side(&self, pixel: (usize, usize)) -> Option<usize> {
        let own = self.along_and_across(pixel);
        (0.0..=self.length).contains(&own.re).then_some(usize::from(own.im > 0.0))
    }

    /// Lists the pixels of `within` that the strip [`covers`](Self::covers), on every `stride`th row and column.
    pub fn pixels(
        self,
        half_width: f32,
        within: Rect,
        stride: usize,
    ) -> impl Iterator<Item = (usize, usize)> {
        let start = vector(self.start);
        let end = start + vector(self.direction) * self.length;
        let margin = half_width + self.flare * self.length;
        let span = |one: f32, other: f32, first: usize, beyond: usize| {
            let low = ((one.min(other) - margin) as usize).max(first).next_multiple_of(stride);
            (low..((one.max(other) + margin + 1.0) as usize).min(beyond)).step_by(stride)
        };
        let cols = span(start.im, end.im, within.left, within.right);
        let rows =
            span(start.re, end.re, within.top, if cols.len() == 0 { 0 } else { within.bottom });
        let all = rows.flat_map(move |row| cols.clone().map(move |col| (row, col)));
        all.filter(move |&pixel| self.covers(pixel, half_width))
    }
}

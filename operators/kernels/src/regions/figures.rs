//! The pixels that polygons and points cover.

use swathflow_geometry::Rect;

use super::PixelRun;

/// The vertices of a ring, of which the last leads back to the first.
pub type Ring = Vec<[f64; 2]>;

/// A polygon or a point, as (row, column) from the outer corner of the first pixel.
#[derive(Clone, Debug)]
pub enum Figure {
    /// A shell and its holes. It covers the pixels whose centres lie inside.
    Polygon(Vec<Ring>),
    /// A point, which covers the pixel that it lies in.
    Point([f64; 2]),
}

impl Figure {
    /// Lists the vertices.
    pub fn vertices(&self) -> impl Iterator<Item = &[f64; 2]> {
        let (rings, point) = match self {
            Self::Polygon(rings) => (&rings[..], None),
            Self::Point(point) => (&[][..], Some(point)),
        };
        rings.iter().flatten().chain(point)
    }

    /// Returns the pixels of `within` that the figure's bounds touch, if there are any.
    pub fn bounds(&self, within: Rect) -> Option<Rect> {
        let along = |axis: usize| self.vertices().map(move |vertex| vertex[axis]);
        let [top, left] = [0, 1].map(|axis| along(axis).fold(f64::MAX, f64::min) as usize);
        let [bottom, right] =
            [0, 1].map(|axis| (along(axis).fold(f64::MIN, f64::max) + 1.0) as usize);
        Rect { top, left, bottom, right }.intersect(&within)
    }

    /// Returns the covered pixels of `window`, in order. Whether a pixel is covered does not depend on
    /// the window, and a centre on the border of two polygons goes to just one.
    ///
    /// ```
    /// use swathflow_geometry::{Rect, Shape};
    /// use swathflow_kernels::regions::{Figure, PixelRun};
    ///
    /// let triangle = Figure::Polygon(vec![vec![[0.0, 0.0], [2.0, 0.0], [2.0, 4.0]]]);
    /// let runs = triangle.runs(Rect::whole(Shape::square(9)));
    /// assert_eq!(runs, [PixelRun { row: 0, start: 0, end: 1 }, PixelRun { row: 1, start: 0, end: 3 }]);
    /// ```
    pub fn runs(&self, window: Rect) -> Vec<PixelRun> {
        let Self::Polygon(rings) = self else {
            let run = |pixel: Rect| PixelRun {
                row: pixel.top as u32,
                start: pixel.left as u32,
                end: pixel.right as u32,
            };
            return Vec::from_iter(self.bounds(window).map(run));
        };
        let first_row_from = |y: f64| ((y - 0.5).ceil() as usize).clamp(window.top, window.bottom);
        let mut crossings = Vec::new();
        for (one, other) in rings.iter().flat_map(|ring| edges(ring)) {
            let ([y0, x0], [y1, x1]) = if one[0] < other[0] { (one, other) } else { (other, one) };
            if y1 < window.top as f64 || y0 > window.bottom as f64 {
                continue;
            }
            for row in first_row_from(y0)..first_row_from(y1) {
                let x = (row as f64 + 0.5 - y0) * (x1 - x0) / (y1 - y0) + x0;
                let col = ((x + 0.5) as usize).clamp(window.left, window.right);
                crossings.push((row as u32, col as u32));
            }
        }
        crossings.sort_unstable();
        let run = |&[(row, start), (_, end)]: &[_; 2]| PixelRun { row, start, end };
        crossings.as_chunks().0.iter().map(run).filter(|run| run.start < run.end).collect()
    }

    /// Tells whether the two cover a common pixel of `window`.
    pub fn shares_a_pixel(&self, other: &Self, window: Rect) -> bool {
        let theirs = other.runs(window);
        self.runs(window).iter().any(|run| {
            let next = theirs.partition_point(|it| (it.row, it.end) <= (run.row, run.start));
            theirs.get(next).is_some_and(|it| it.row == run.row && it.start < run.end)
        })
    }
}

fn edges(ring: &[[f64; 2]]) -> impl Iterator<Item = ([f64; 2], [f64; 2])> {
    ring.iter().copied().zip(ring.iter().copied().cycle().skip(1))
}

/// Cuts `ring` down to the box from `least` to `greatest`, by Sutherland and Hodgman's method.
pub fn clip_ring(mut ring: Ring, least: [f64; 2], greatest: [f64; 2]) -> Ring {
    let sides = [0, 1].map(|axis| [(axis, least[axis], 1.0), (axis, greatest[axis], -1.0)]);
    for &(axis, limit, inward) in sides.as_flattened() {
        let is_inside = |vertex: &[f64; 2]| (vertex[axis] - limit) * inward >= 0.0;
        if ring.iter().all(is_inside) {
            continue;
        }
        let mut clipped = Vec::new();
        for (from, to) in edges(&ring) {
            clipped.extend(is_inside(&from).then_some(from));
            if is_inside(&from) != is_inside(&to) {
                // Both polygons along an edge must cut it at the same point.
                let (from, to) = if is_inside(&from) { (from, to) } else { (to, from) };
                let share = (limit - from[axis]) / (to[axis] - from[axis]);
                clipped.push([0, 1].map(|axis| from[axis] + share * (to[axis] - from[axis])));
            }
        }
        ring = clipped;
    }
    ring
}

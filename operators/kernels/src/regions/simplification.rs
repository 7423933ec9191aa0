//! Simplified borders that keep the topology of a label image.
//!
//! Borders are cut into arcs at their junctions, and where they meet the rim of a fixed block. Within each
//! block, vertices go one at a time, the cheapest first, as in Visvalingam and Whyatt's method. One may go
//! only if no other lies in the triangle that this sweeps, so no two borders ever come to cross or touch.
//! Whether a corner stays then depends on its block alone, and both regions along a border agree on it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use ndarray::{Array2, ArrayView2};
use rustc_hash::FxHashSet;
use swathflow_geometry::{Rect, Shape};

use super::Polygon;

/// A corner of pixels, as (row, column) in its block.
type Corner = [i32; 2];

/// The steps up, right, down and left. Step `n` has the bit `1 << n` in a set of borders.
const STEPS: [Corner; 4] = [[-1, 0], [0, 1], [1, 0], [0, -1]];
const UPRIGHT: u8 = 0b0101;
const LEVEL: u8 = 0b1010;

/// The settings for simplifying the borders between labels.
#[derive(Clone, Copy, Debug)]
pub struct Simplification {
    /// The furthest that a border may move, in the units of `steps`.
    pub tolerance: f64,
    /// One step along a row and one down a column, as (x, y).
    pub steps: [[f64; 2]; 2],
}

impl Simplification {
    /// The edge of the blocks, and so the halo that a tile needs.
    pub const BLOCK: usize = 128;

    /// Lists the corners (row, column) in and around `core` that stay vertices. `labels` cover `window`,
    /// which must reach [`BLOCK`](Self::BLOCK) pixels beyond the core, or to the image's edge.
    ///
    /// ```
    /// use swathflow_geometry::{Rect, Shape};
    /// use swathflow_kernels::regions::Simplification;
    ///
    /// let stairs = ndarray::Array2::from_shape_fn((9, 9), |(row, col)| 1 + u32::from(col > row));
    /// let (all, steps) = (Rect::whole(Shape::square(9)), [[1.0, 0.0], [0.0, 1.0]]);
    /// let vertices = Simplification { tolerance: 1.0, steps }.vertices(stairs.view(), all, all);
    /// assert_eq!(vertices, [[0, 0], [0, 1], [0, 9], [8, 9], [9, 0], [9, 9]]);
    /// ```
    pub fn vertices(&self, labels: ArrayView2<u32>, window: Rect, core: Rect) -> Vec<[u32; 2]> {
        let (edge, mut vertices) = (Shape::square(Self::BLOCK), Vec::new());
        for (row, col) in core.touched_cells(edge).positions() {
            let Some(rect) = Rect::pixel(row, col).times(edge).intersect(&window) else { continue };
            let mut block = Block::trace(labels, rect.relative_to(&window));
            // A vertex that another has held back may be free once that has gone.
            while block.thin(self) {}
            let kept = block.is_vertex.indexed_iter().filter(|(_, is_vertex)| **is_vertex);
            let kept = kept.map(|((row, col), _)| [rect.top + row, rect.left + col]);
            let is_near = |[row, col]: &[usize; 2]| {
                (core.top..=core.bottom).contains(row) && (core.left..=core.right).contains(col)
            };
            vertices.extend(kept.filter(is_near).map(|corner| corner.map(|it| it as u32)));
        }
        vertices
    }

    /// Returns the squared distance of the furthest of `corners` from the line between the first and the last.
    fn deviation(&self, corners: &[Corner]) -> f64 {
        let ([along, down], first) = (self.steps, corners[0]);
        let from_first = |corner: &Corner| {
            let [rows, cols] = [0, 1].map(|axis| f64::from(corner[axis] - first[axis]));
            [0, 1].map(|axis| cols * along[axis] + rows * down[axis])
        };
        let [x, y] = from_first(&corners[corners.len() - 1]);
        let distance = |[u, v]: [f64; 2]| {
            let share = ((u * x + v * y) / (x * x + y * y)).clamp(0.0, 1.0);
            (u - share * x).powi(2) + (v - share * y).powi(2)
        };
        corners[1..corners.len() - 1].iter().map(from_first).map(distance).fold(0.0, f64::max)
    }
}

/// Reduces each ring of `polygons`, which follow pixel edges, to the `vertices` along it.
pub fn keep_vertices(polygons: &mut [Polygon], vertices: &[[u32; 2]]) {
    let vertices = FxHashSet::from_iter(vertices);
    for ring in polygons.iter_mut().flatten() {
        let (mut at, mut kept) = (ring[ring.len() - 1], Vec::new());
        for &corner in ring.iter() {
            while at != corner {
                at =
                    [0, 1].map(|axis| corner[axis].clamp(at[axis].saturating_sub(1), at[axis] + 1));
                kept.extend(vertices.contains(&at).then_some(at));
            }
        }
        *ring = kept;
    }
}

/// The arcs within one block.
struct Block {
    is_vertex: Array2<bool>,
    /// The corners of one arc after another.
    corners: Vec<Corner>,
    /// The vertices before and after each corner, unless it has gone. An arc's end has itself there.
    links: Vec<Option<[usize; 2]>>,
    /// The ends of the straight lines between vertices that an arc begins or ends with.
    end_lines: FxHashSet<[Corner; 2]>,
}

fn index([row, col]: Corner) -> [usize; 2] {
    [row as usize, col as usize]
}

fn line(one: Corner, other: Corner) -> [Corner; 2] {
    [one.min(other), one.max(other)]
}

impl Block {
    /// Finds the arcs within `rect` of `labels`.
    fn trace(labels: ArrayView2<u32>, rect: Rect) -> Self {
        let Shape { rows, cols } = rect.shape();
        let label = |row: usize, col: usize| labels.get((row, col)).copied().unwrap_or(0);
        let dim = (rows + 1, cols + 1);
        let (mut is_vertex, mut is_end) = (Array2::default(dim), Array2::default(dim));
        // The borders that leave each corner and are yet to be followed, less those along the rim.
        let mut open = Array2::<u8>::zeros(dim);
        for (row, col) in Rect::whole(dim.into()).positions() {
            let (down, right) = (rect.top + row, rect.left + col);
            let (up, left) = (down.wrapping_sub(1), right.wrapping_sub(1));
            let around = [label(up, left), label(up, right), label(down, right), label(down, left)];
            let borders: u8 =
                (0..4).map(|way| u8::from(around[way] != around[(way + 1) % 4]) << way).sum();
            if borders == 0 {
                continue;
            }
            let (on_level, on_upright) = (row == 0 || row == rows, col == 0 || col == cols);
            let runs_on = borders == LEVEL && !on_upright || borders == UPRIGHT && !on_level;
            is_vertex[[row, col]] = !runs_on;
            is_end[[row, col]] = !runs_on && (on_level || on_upright || borders.count_ones() > 2);
            let is_inward = [
                row > 0 && !on_upright,
                col < cols && !on_level,
                row < rows && !on_upright,
                col > 0 && !on_level,
            ];
            open[[row, col]] =
                borders & (0..4).map(|way| u8::from(is_inward[way]) << way).sum::<u8>();
        }
        let (corners, links, end_lines) = Default::default();
        let mut block = Self { is_vertex, corners, links, end_lines };
        // What is left after the arcs between ends are rings, which end at their first corner.
        for takes_rings in [false, true] {
            for (row, col) in Rect::whole(dim.into()).positions() {
                while open[[row, col]] != 0 && (takes_rings || is_end[[row, col]]) {
                    is_end[[row, col]] = true;
                    block.follow([row as i32, col as i32], &mut open, &is_end);
                }
            }
        }
        block
    }

    /// Adds an arc from `at` along its first `open` border.
    fn follow(&mut self, mut at: Corner, open: &mut Array2<u8>, is_end: &Array2<bool>) {
        let first = self.corners.len();
        self.corners.push(at);
        loop {
            let way = open[index(at)].trailing_zeros() as usize;
            open[index(at)] &= !(1 << way);
            at = [0, 1].map(|axis| at[axis] + STEPS[way][axis]);
            open[index(at)] &= !(1 << ((way + 2) % 4));
            self.corners.extend(self.is_vertex[index(at)].then_some(at));
            if is_end[index(at)] {
                break;
            }
        }
        let last = self.corners.len() - 1;
        self.links.extend((first..=last).map(|at| Some([at.max(first + 1) - 1, last.min(at + 1)])));
        for at in [first, last - 1] {
            self.end_lines.insert(line(self.corners[at], self.corners[at + 1]));
        }
    }

    /// Returns the cost of removing the vertex `at`, as bits that sort like it, if the tolerance allows that.
    fn cost(&self, at: usize, settings: &Simplification) -> Option<u64> {
        let [before, after] = self.links[at].filter(|links| !links.contains(&at))?;
        let deviation = settings.deviation(&self.corners[before..=after]);
        (deviation <= settings.tolerance.powi(2)).then_some(deviation.to_bits())
    }

    /// Removes vertices, the cheapest first. Returns true if some went and others were held back.
    fn thin(&mut self, settings: &Simplification) -> bool {
        let mut costs = Vec::from_iter((0..self.corners.len()).map(|at| self.cost(at, settings)));
        let queued = costs.iter().zip(0..).filter_map(|(cost, at)| Some(Reverse(((*cost)?, at))));
        let mut queue = BinaryHeap::<Reverse<(u64, usize)>>::from_iter(queued);
        let (mut has_removed, mut has_held) = (false, false);
        while let Some(Reverse((cost, at))) = queue.pop() {
            let Some([before, after]) = self.links[at].filter(|_| costs[at] == Some(cost)) else {
                continue;
            };
            let triangle = [before, at, after].map(|at| self.corners[at]);
            if !self.is_free(triangle) {
                has_held = true;
                continue;
            }
            has_removed = true;
            (self.is_vertex[index(triangle[1])], self.links[at]) = (false, None);
            self.links[before].iter_mut().for_each(|links| links[1] = after);
            self.links[after].iter_mut().for_each(|links| links[0] = before);
            if [before, after].iter().any(|end| self.links[*end].is_some_and(|it| it.contains(end)))
            {
                self.end_lines.insert(line(triangle[0], triangle[2]));
            }
            for neighbour in [before, after] {
                costs[neighbour] = self.cost(neighbour, settings);
                queue.extend(costs[neighbour].map(|cost| Reverse((cost, neighbour))));
            }
        }
        has_removed && has_held
    }

    /// Tells whether a straight line may replace the two through the middle corner of `triangle`.
    fn is_free(&self, triangle: [Corner; 3]) -> bool {
        let ([a, b, c], (rows, cols)) = (triangle, self.is_vertex.dim());
        let is_along_rim = |axis: usize, count: usize| {
            a[axis] == c[axis] && (a[axis] == 0 || a[axis] as usize == count - 1)
        };
        if is_along_rim(0, rows) || is_along_rim(1, cols) || self.end_lines.contains(&line(a, c)) {
            return false;
        }
        let side = |from: Corner, to: Corner, at: Corner| {
            (to[0] - from[0]) * (at[1] - from[1]) - (to[1] - from[1]) * (at[0] - from[0])
        };
        let is_inside = |at: Corner| {
            let sides = [side(a, b, at), side(b, c, at), side(c, a, at)];
            sides.iter().all(|&it| it >= 0) || sides.iter().all(|&it| it <= 0)
        };
        let span =
            |axis: usize| a[axis].min(b[axis]).min(c[axis])..=a[axis].max(b[axis]).max(c[axis]);
        let obstructs =
            |at: Corner| self.is_vertex[index(at)] && !triangle.contains(&at) && is_inside(at);
        !span(0).any(|row| span(1).any(|col| obstructs([row, col])))
    }
}

//! Cubics through a few exact values, for what is smooth in the row, the column and the height.
//!
//! Over 5 km of ground and 4 km of height, one is right to a few hundredths of a millimetre in range.

use std::ops::{Add, Mul};

use ndarray::ArrayView2;
use swathflow_geometry::{Rect, Shape};

use crate::sampling::Position;

/// Where the exact values are taken, from one edge at -1 to the other at 1.
const NODES: [f64; 4] = [-1.0, -0.5, 0.5, 1.0];

/// A grid of cells that is laid over a map's pixels, at any angle.
#[derive(Clone, Copy, Debug)]
pub struct Patch {
    /// The position of its first corner on the map.
    pub corner: Position,
    /// The rows and columns of the map from one of its rows to the next, and from one of its columns to the next.
    pub steps: [[f64; 2]; 2],
    /// The number of cells.
    pub shape: Shape,
}

impl Patch {
    /// Creates the patch over `rect` of a map, with cells of `looks` pixels.
    pub fn of(rect: Rect, looks: Shape) -> Self {
        Self {
            corner: [rect.top as f64, rect.left as f64],
            steps: [[looks.rows as f64, 0.0], [0.0, looks.cols as f64]],
            shape: rect.shape().over(looks),
        }
    }

    /// Lists the sixteen positions on the map from which smooth quantities are interpolated, row by row.
    pub fn nodes(&self) -> Vec<Position> {
        let cells = |node: f64, count: usize| (node + 1.0) / 2.0 * count as f64;
        let node = |at: usize| {
            let (row, col) =
                (cells(NODES[at / 4], self.shape.rows), cells(NODES[at % 4], self.shape.cols));
            [0, 1].map(|axis| {
                self.corner[axis] + row * self.steps[0][axis] + col * self.steps[1][axis]
            })
        };
        (0..16).map(node).collect()
    }
}

/// Returns the centre of the cell `at` among `count`, from -1 to 1.
#[inline(always)]
pub(super) fn scaled(at: usize, count: usize) -> f64 {
    (2 * at + 1) as f64 / count as f64 - 1.0
}

/// Returns the coefficients of the cubic that has `values` at the nodes, the constant first.
fn through(values: [f64; 4]) -> [f64; 4] {
    let (even, odd) = ((values[3] + values[0]) / 2.0, (values[3] - values[0]) / 2.0);
    let square = (even - (values[2] + values[1]) / 2.0) / 0.75;
    let cube = (odd - (values[2] - values[1])) / 0.75;
    [even - square, odd - cube, square, cube]
}

#[inline(always)]
pub(super) fn horner<T: Copy + Add<Output = T> + Mul<Output = T>>(terms: [T; 4], at: T) -> T {
    ((terms[3] * at + terms[2]) * at + terms[1]) * at + terms[0]
}

/// Adds in pairs, so that few additions wait for others.
#[inline(always)]
pub(super) fn sum_of_six<T: Copy + Add<Output = T>>(parts: [T; 6]) -> T {
    (parts[0] + parts[1]) + (parts[2] + parts[3]) + (parts[4] + parts[5])
}

/// A cubic in the row and the column of a patch.
#[derive(Clone, Copy, Debug)]
pub(super) struct Surface([[f64; 4]; 4]);

impl Surface {
    /// Interpolates the `value` at each of a patch's nodes, by its index.
    pub fn new(value: impl Fn(usize) -> f64) -> Self {
        let rows = [0, 1, 2, 3].map(|row| through([0, 1, 2, 3].map(|col| value(4 * row + col))));
        Self([0, 1, 2, 3].map(|power| through(rows.map(|row| row[power]))))
    }

    /// Returns the cubic in the column along one [`scaled`] row.
    #[inline(always)]
    pub fn along(&self, row: f64) -> [f64; 4] {
        self.0.map(|terms| horner(terms, row))
    }
}

/// The heights of a patch, from the lowest at -1 to the highest at 1.
#[derive(Clone, Copy, Debug)]
pub(super) struct HeightRange {
    pub middle: f32,
    pub half: f32,
}

impl HeightRange {
    /// Spans `heights`, unless all are NaN.
    pub fn of(heights: ArrayView2<f32>) -> Option<Self> {
        let mut ends = [[f32::INFINITY; 16], [f32::NEG_INFINITY; 16]];
        for chunk in heights.as_slice().expect("heights are contiguous").chunks(16) {
            let [low, high] = &mut ends;
            for ((low, high), &height) in low.iter_mut().zip(high).zip(chunk) {
                *low = if height < *low { height } else { *low };
                *high = if height > *high { height } else { *high };
            }
        }
        let low = ends[0].into_iter().fold(f32::INFINITY, f32::min);
        let high = ends[1].into_iter().fold(f32::NEG_INFINITY, f32::max);
        (low <= high).then(|| Self { middle: (low + high) / 2.0, half: (high - low) / 2.0 + 1.0 })
    }

    /// Calls `exact` with the index of each of a patch's nodes, at each of four heights.
    pub fn at_nodes<T>(self, exact: impl Fn(usize, f64) -> T) -> Vec<[T; 4]> {
        let heights = NODES.map(|node| f64::from(self.middle) + node * f64::from(self.half));
        (0..16).map(|node| heights.map(|height| exact(node, height))).collect()
    }
}

/// A cubic in the row, the column and the height.
#[derive(Clone, Copy, Debug)]
pub(super) struct Volume([Surface; 4]);

impl Volume {
    /// Interpolates one `value` of what [`HeightRange::at_nodes`] has found.
    pub fn new<T>(exact: &[[T; 4]], value: impl Fn(&T) -> f64) -> Self {
        let by_height =
            Vec::from_iter(exact.iter().map(|node| through(node.each_ref().map(&value))));
        Self([0, 1, 2, 3].map(|power| Surface::new(|node| by_height[node][power])))
    }

    /// Returns the cubic in the height and the column along one [`scaled`] row, for [`evaluate`].
    #[inline(always)]
    pub fn along(&self, row: f64) -> [[f64; 4]; 4] {
        self.0.each_ref().map(|surface| surface.along(row))
    }

    /// Returns what [`along`](Self::along) does, in single precision.
    #[inline(always)]
    pub fn roughly_along(&self, row: f64) -> [[f32; 4]; 4] {
        self.along(row).map(|terms| terms.map(|term| term as f32))
    }
}

/// Evaluates one row of a [`Volume`] at a scaled column and height.
#[inline(always)]
pub(super) fn evaluate<T: Copy + Add<Output = T> + Mul<Output = T>>(
    terms: &[[T; 4]; 4],
    col: T,
    height: T,
) -> T {
    horner(
        [
            horner(terms[0], col),
            horner(terms[1], col),
            horner(terms[2], col),
            horner(terms[3], col),
        ],
        height,
    )
}

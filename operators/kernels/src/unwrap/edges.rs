//! The vote of each edge between two adjacent pixels.
//!
//! A rupture looks like a thin line of poor phase through good ground, and does not show at all where its throw is near
//! whole cycles. So such a line weighs less than a wide area of the same quality, and no single edge near it is
//! certain. Regions then merge around a rupture before they merge across it.

use std::f32::consts::TAU;

use swathflow_geometry::{Rect, Shape};

use super::filter::Filtered;
use super::plane::{Direction, Plane, WIDE, clamp, fill, linear_step};
use super::strip::{HALF_WIDTH, Strip};
use super::votes::Vote;
use crate::angle::{angle, nearest};

/// The votes of a window's edges. Index 0 has the edges to the right, and index 1 those downward.
#[derive(Default)]
pub(super) struct Edges {
    /// The whole cycles to add to the filtered phase of each edge's second pixel.
    pub cycles: [Plane; 2],
    /// The weight of each edge's vote.
    pub weights: [Plane; 2],
    /// The weight from which an edge joins its pixels by itself. It is infinite if the window may hold a rupture.
    pub certain: f32,
    /// A flag for each pixel on the trace of a rupture, row by row.
    pub is_cut: Vec<bool>,
    /// The mean quality around each pixel.
    around: Plane,
    /// Each pixel's quality, lowered on thin lines.
    reliability: Plane,
}

impl Edges {
    #[inline(always)]
    pub fn compute(&mut self, filtered: &Filtered) {
        let shape = filtered.quality.shape;
        let scratch = [&mut self.around, &mut self.reliability];
        for plane in self.cycles.iter_mut().chain(&mut self.weights).chain(scratch) {
            plane.reshape(shape);
        }
        self.discount_thin_lines(&filtered.quality);
        self.vote(filtered);
        self.certain = if self.has_crack(&filtered.quality) { f32::INFINITY } else { 0.4 };
    }

    /// Marks the pixels in `strips`, and leaves their edges only enough weight for a last guess.
    pub fn cut(&mut self, strips: impl Iterator<Item = Strip>, window: Rect) {
        self.is_cut.clear();
        self.is_cut.resize(window.area(), false);
        for (row, col) in strips.flat_map(|strip| strip.pixels(HALF_WIDTH, window, 1)) {
            let (at, row, col) = (window.index_of(row, col), row - window.top, col - window.left);
            if std::mem::replace(&mut self.is_cut[at], true) {
                continue;
            }
            for (weights, step) in self.weights.iter_mut().zip(Direction::BOTH) {
                let stride = step.rows * window.shape().cols + step.cols;
                let before = row.checked_sub(step.rows).zip(col.checked_sub(step.cols));
                // An edge between two such pixels is discounted once.
                let before = before.filter(|_| !self.is_cut[at - stride]);
                let after =
                    Some((row, col)).filter(|_| self.is_cut.get(at + stride) != Some(&true));
                for (row, col) in before.into_iter().chain(after) {
                    let weight = &mut weights.row_mut(row)[col];
                    *weight = *weight * Vote::GUESS + Vote::LIGHTEST;
                }
            }
        }
    }

    #[inline(always)]
    fn discount_thin_lines(&mut self, quality: &Plane) {
        let Shape { rows, cols } = quality.shape;
        (0..rows).for_each(|row| self.around.row_mut(row).copy_from_slice(quality.row(row)));
        for _ in 0..2 {
            self.around.blur(WIDE, &mut self.reliability);
        }
        for row in 0..rows {
            let (own, around) = (quality.row(row), self.around.row(row));
            fill!(cols, [self.reliability.row_mut(row)], |col| {
                // In good ground even a shallow dip stands out from the noise.
                let start = 0.4 + 0.38 * linear_step(around[col], 0.35, 0.55);
                [own[col]
                    * clamp(linear_step(own[col] / (around[col] + 1e-12), start, 0.94), 0.15, 1.0)]
            });
        }
    }

    #[inline(always)]
    fn vote(&mut self, filtered: &Filtered) {
        let Shape { rows, cols } = filtered.quality.shape;
        for (axis, step) in Direction::BOTH.into_iter().enumerate() {
            for row in 0..rows {
                let (here, next) =
                    (filtered.smooth.row(row), filtered.smooth.shifted(row, step, 1));
                let (near, far) =
                    (self.reliability.row(row), self.reliability.shifted(row, step, 1));
                let fringe = filtered.fringes[axis].row(row);
                let results = [self.cycles[axis].row_mut(row), self.weights[axis].row_mut(row)];
                fill!(cols, results, |col| {
                    let frequency = angle(fringe.at(col).re, fringe.at(col).im) * (1.0 / TAU);
                    let gap = here[col] + frequency - next[col];
                    let cycles = nearest(gap) as f32;
                    let least = clamp(near[col], 0.0, far[col]);
                    // Steep, so that a long border through noise counts for less than a short good one.
                    let ground = 2.0 * least * least * (clamp(least - 0.1, 0.0, 1.0) + 0.01);
                    let fit = clamp(1.0 - 2.0 * (gap - cycles).abs(), 0.01, 1.0);
                    let unaliased = clamp(4.0 * (0.5 - frequency.abs()), 0.01, 1.0);
                    [cycles, ground * fit * unaliased + Vote::LIGHTEST]
                });
            }
        }
    }

    /// Tells whether good ground has a dip in its quality, or a residue: four votes around a point that do not close.
    #[inline(always)]
    fn has_crack(&self, quality: &Plane) -> bool {
        let (Shape { rows, cols }, [across, along]) = (quality.shape, &self.cycles);
        let mut has_crack = false;
        for row in 0..rows - 1 {
            let (own, around) = (quality.row(row), self.around.row(row));
            let (top, bottom) = (across.row(row), across.row(row + 1));
            let (left, right) = (along.row(row), along.shifted(row, Direction::RIGHT, 1));
            for col in 0..cols - 1 {
                has_crack |= (own[col] < 0.5 * around[col]) & (around[col] > 0.55);
                has_crack |=
                    (top[col] + right[col] != left[col] + bottom[col]) & (around[col] > 0.4);
            }
        }
        has_crack
    }
}

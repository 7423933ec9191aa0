//! Finds lines along which the phase steps, as it does across a rupture that keeps its coherence.
//!
//! One edge cannot tell a step from noise, so steps are averaged along short straight lines. A line
//! counts if it stands out from those beside it, and if the ground on its two sides is really offset,
//! which it is not across a road or a ditch.

use std::f32::consts::TAU;

use swathflow_geometry::{Rect, Shape};

use super::filter::Filtered;
use super::plane::{Direction, Plane, clamp, fill};
use super::traces::TracePoint;
use crate::angle::nearest;
use crate::select_columns;

/// The pixels that a line reaches each way from its centre.
const REACH: isize = 8;
/// The rows, or columns, between the centres of lines.
const SPACING: usize = 4;
/// The steepest slope of a line, in quarters of a pixel for each row. The other axis has the steeper ones.
const QUARTERS: isize = 4;
const SLOPES: usize = 2 * QUARTERS as usize + 1;
/// The distances to the lines on each side that give the level of noise.
const FLANKS: [isize; 12] = [-21, -18, -15, -12, -9, -6, 6, 9, 12, 15, 18, 21];
const FARTHEST: usize = 21;
/// The least mean step along a line, in radians.
const LEAST_STEP: f32 = 0.35;
/// Ground of a lower quality has too much noise to show a step.
const LEAST_QUALITY: f32 = 0.3;

/// The workspace for finding phase steps in one window.
#[derive(Default)]
pub(super) struct StepDetector {
    /// The difference of the filtered phase over each edge, in cycles.
    gradient: Plane,
    /// The size of the step at each edge, in radians.
    sizes: Plane,
    transposed: Plane,
    lines: LineSums,
    /// Scratch space for [`select_columns`].
    chosen: Vec<u8>,
}

/// A short line through the edges along `axis`. Rows and columns are swapped for the edges that lead down.
#[derive(Clone, Copy)]
struct Line {
    axis: usize,
    row: usize,
    col: usize,
    quarters: isize,
}

/// Returns the columns that a line with a slope of `quarters` moves over `rows`.
#[inline(always)]
fn drift(quarters: isize, rows: isize) -> isize {
    (quarters * rows + 2).div_euclid(4)
}

impl StepDetector {
    /// Finds the steps in the `filtered` phase of `window`, whose edges voted for `cycles`.
    #[inline(always)]
    pub fn find(
        &mut self,
        filtered: &Filtered,
        cycles: &[Plane; 2],
        window: Rect,
    ) -> Vec<TracePoint> {
        let mut points = Vec::new();
        for (axis, cycles) in cycles.iter().enumerate() {
            self.measure(filtered, cycles, Direction::BOTH[axis]);
            if axis == 1 {
                self.sizes.transpose_into(&mut self.transposed);
            }
            let sizes = [&self.sizes, &self.transposed][axis];
            self.lines.reshape(sizes.shape.cols);
            for row in (0..sizes.shape.rows).step_by(SPACING) {
                self.lines.sum(sizes, row);
                for col in self.lines.standing_out(&mut self.chosen) {
                    let line = Line { axis, row, col, quarters: self.lines.quarters(col) };
                    points.extend(line.confirm(filtered, self.lines.means(col), window));
                }
            }
        }
        points
    }

    /// Sets each edge's size: how far the phase difference over three edges departs from those on both sides. A ridge
    /// or a valley departs from one side only, or from the two in opposite ways, and gets a negative size.
    #[inline(always)]
    fn measure(&mut self, filtered: &Filtered, cycles: &Plane, step: Direction) {
        let shape @ Shape { rows, cols } = cycles.shape;
        self.gradient.reshape(shape);
        self.sizes.reshape(shape);
        for row in 0..rows {
            let (here, next) = (filtered.smooth.row(row), filtered.smooth.shifted(row, step, 1));
            let cycles = cycles.row(row);
            fill!(cols, [self.gradient.row_mut(row)], |col| [next[col] + cycles[col] - here[col]]);
        }
        for row in 0..rows {
            let mut near = [self.gradient.row(row); 9];
            for (shift, line) in (-4..).zip(&mut near) {
                *line = self.gradient.shifted(row, step, shift);
            }
            fill!(cols, [self.sizes.row_mut(row)], |col| {
                let own = near[3][col] + near[4][col] + near[5][col];
                let before = own - (near[0][col] + near[1][col] + near[2][col]);
                let after = own - (near[6][col] + near[7][col] + near[8][col]);
                let least = clamp(before.abs(), 0.0, clamp(after.abs(), 0.0, 0.5));
                [if before * after > 0.0 { TAU * least } else { -TAU * least }]
            });
        }
    }
}

/// The sums of the steps' sizes along the lines through each pixel of one row.
#[derive(Default)]
struct LineSums {
    /// The number of terms of each sum that lie in the window.
    terms: f32,
    by_slope: [Vec<f32>; SLOPES],
    /// The largest sum over the slopes, with a column of padding on each side.
    largest: Vec<f32>,
    /// The sums of absolute sizes down each column, which include ridges and valleys. Padded by [`FARTHEST`].
    roughness: Vec<f32>,
    /// The share of each column's mean that one of its [`FLANKS`] has.
    flank_shares: Vec<f32>,
    /// The mean roughness of the flanks.
    noise: Vec<f32>,
}

/// Sums `term` of the sizes along the lines through `row` with a slope of `quarters`.
#[inline(always)]
fn sum_along(
    sizes: &Plane,
    row: usize,
    quarters: isize,
    sums: &mut [f32],
    term: impl Fn(f32) -> f32,
) {
    let mut lines = [sizes.row(row); 2 * REACH as usize + 1];
    for (down, line) in (-REACH..).zip(&mut lines) {
        *line = sizes.displaced(row, down, drift(quarters, down));
    }
    sum_rows(lines, &mut sums[..sizes.shape.cols], term);
}

/// Sets each of `sums` to the sum of `term` over that column of `rows`.
#[inline(always)]
fn sum_rows<const N: usize>(mut rows: [&[f32]; N], sums: &mut [f32], term: impl Fn(f32) -> f32) {
    for row in &mut rows {
        *row = &row[..sums.len()];
    }
    fill!(sums.len(), [sums], |col| {
        let mut sum = 0.0;
        for row in rows {
            sum += term(row[col]);
        }
        [sum]
    });
}

impl LineSums {
    fn reshape(&mut self, cols: usize) {
        let (largest, roughness) = (&mut self.largest, &mut self.roughness);
        let lengths =
            [(largest, cols + 2), (roughness, cols + 2 * FARTHEST), (&mut self.noise, cols)];
        for (sums, length) in self.by_slope.iter_mut().map(|sums| (sums, cols)).chain(lengths) {
            sums.clear();
            sums.resize(length, 0.0);
        }
        let inside = |col: usize| {
            let flanks = FLANKS.iter().filter_map(|&flank| col.checked_add_signed(flank));
            flanks.filter(|&at| at < cols).count()
        };
        self.flank_shares = (0..cols).map(|col| 1.0 / inside(col) as f32).collect();
    }

    #[inline(always)]
    fn sum(&mut self, sizes: &Plane, row: usize) {
        let Shape { rows, cols } = sizes.shape;
        self.terms = (row.min(REACH as usize) + (rows - row).min(REACH as usize + 1)) as f32;
        self.largest.fill(0.0);
        for (quarters, sums) in (-QUARTERS..).zip(&mut self.by_slope) {
            sum_along(sizes, row, quarters, sums, |size| if size > 0.0 { size } else { 0.0 });
            for (largest, &sum) in self.largest[1..].iter_mut().zip(&*sums) {
                *largest = if sum > *largest { sum } else { *largest };
            }
        }
        sum_along(sizes, row, 0, &mut self.roughness[FARTHEST..], f32::abs);
        let flanks = FLANKS.map(|flank| &self.roughness[FARTHEST.wrapping_add_signed(flank)..]);
        sum_rows(flanks, &mut self.noise[..cols], |sum| sum);
        for (noise, share) in self.noise.iter_mut().zip(&self.flank_shares) {
            *noise *= share;
        }
    }

    /// Lists the columns whose best line is a local maximum, and far above the noise.
    #[inline(always)]
    fn standing_out(&self, flags: &mut Vec<u8>) -> impl Iterator<Item = usize> {
        let (noise, terms) = (&self.noise[..], self.terms);
        let [before, own, after] = [0, 1, 2].map(|shift| &self.largest[shift..][..noise.len()]);
        select_columns(flags, noise.len(), move |col| {
            let is_peak = (own[col] > before[col]) & (own[col] >= after[col]);
            is_peak
                & (own[col] >= LEAST_STEP * terms)
                & (own[col] >= 2.5 * noise[col] + 0.15 * terms)
        })
    }

    /// Returns the slope of the best line through `col`.
    fn quarters(&self, col: usize) -> isize {
        let slope = self.by_slope.iter().position(|sums| sums[col] == self.largest[col + 1]);
        slope.map_or(0, |slope| slope as isize - QUARTERS)
    }

    /// Returns the mean size of the steps along the best line through `col`, and beside it.
    fn means(&self, col: usize) -> (f32, f32) {
        (self.largest[col + 1] / self.terms, self.noise[col] / self.terms)
    }
}

impl Line {
    /// Reads `plane` at `down` rows along the line and `across` pixels to its side.
    fn read(self, plane: &Plane, down: isize, across: isize) -> Option<f32> {
        let row = self.row.checked_add_signed(down)?;
        let col = self.col.checked_add_signed(drift(self.quarters, down) + across)?;
        let (row, col) = if self.axis == 0 { (row, col) } else { (col, row) };
        (row < plane.shape.rows && col < plane.shape.cols).then(|| plane.row(row)[col])
    }

    /// Measures the offset between the two sides in radians, from three pixels away, less their fringes.
    fn offset_at(self, filtered: &Filtered, down: isize) -> Option<f32> {
        let quality = |across| self.read(&filtered.quality, down, across);
        let (near, far) = (quality(-3)?.min(quality(4)?), quality(-7)?.min(quality(8)?));
        if near.min(far) < LEAST_QUALITY {
            return None;
        }
        let phase = |across| self.read(&filtered.smooth, down, across);
        let wrap = |cycles: f32| cycles - nearest(cycles) as f32;
        let mut fringes = 0.0;
        for across in (-7..-3).chain(4..8) {
            fringes += wrap(phase(across + 1)? - phase(across)?);
        }
        Some(TAU * wrap(phase(4)? - phase(-3)? - fringes * (7.0 / 8.0)))
    }

    /// Returns the trace point of a line with a mean step of `size`, if its two sides are offset.
    fn confirm(
        self,
        filtered: &Filtered,
        (size, noise): (f32, f32),
        window: Rect,
    ) -> Option<TracePoint> {
        let (mut signed, mut unsigned, mut count) = (0.0, 0.0, 0);
        for offset in (-REACH..=REACH).step_by(2).filter_map(|down| self.offset_at(filtered, down))
        {
            // Noise is seldom so large, and the sign turns as the throw passes half a cycle.
            if offset.abs() < 1.3 {
                signed += offset;
            } else {
                unsigned += offset.abs();
            }
            count += 1;
        }
        let offset = (f32::abs(signed) + unsigned) / count as f32;
        if count < 5 || offset < LEAST_STEP {
            return None;
        }
        let slope = self.quarters as f32 / 4.0;
        let length = (1.0 + slope * slope).sqrt();
        let mut place = [self.row as f32, self.col as f32 + 0.5];
        let mut strike = [1.0 / length, slope / length];
        if self.axis == 1 {
            place.reverse();
            strike.reverse();
        }
        let place = [place[0] + window.top as f32, place[1] + window.left as f32];
        // Steep and narrow fringes offset the sides too, but over more edges than a step does.
        Some(TracePoint { place, strike, step: offset.min(1.4 * size), noise, size })
    }
}

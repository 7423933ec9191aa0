//! The initial regions, or *basins*: each pixel joins along its heaviest edge, and along every edge that is certain.

use swathflow_geometry::Shape;

use super::edges::Edges;
use super::plane::{Direction, Plane, clamp, fill};
use super::votes::{Regions, Vote};
use crate::angle::nearest;
use crate::select_columns;

/// Returns the spacing, in pixels, of a grid whose lines no basin crosses. Without it, certain edges would join a whole
/// window, and none of it could be kept if a hidden rupture turned out to run through it.
#[inline(always)]
fn cell(edges: &Edges) -> usize {
    if edges.certain.is_finite() { 48 } else { usize::MAX }
}

/// The basins of one window, with the workspace that finds them.
#[derive(Default)]
pub(super) struct Basins {
    /// Each pixel's basin, row by row.
    pub labels: Vec<u32>,
    /// The cycles that unwrap each pixel's filtered phase within its basin.
    pub cycles: Vec<i32>,
    /// The least weight of an edge along which each pixel joins its neighbour.
    thresholds: Plane,
    /// Scratch space for [`select_columns`].
    chosen: Vec<u8>,
}

/// Tells whether an edge of `weight` joins two pixels with these thresholds. Pixels deep in the no-data join only each
/// other.
#[inline(always)]
fn joins(weight: f32, one: f32, other: f32) -> bool {
    const VOID: f32 = 2.0 * Vote::LIGHTEST;
    if weight < VOID { (one < VOID) & (other < VOID) } else { (weight >= one) | (weight >= other) }
}

impl Basins {
    /// Returns the basins as regions, and the votes on their borders.
    #[inline(always)]
    pub fn find(&mut self, edges: &Edges) -> (Regions, Vec<Vote>) {
        let shape = edges.weights[0].shape;
        self.labels.resize(shape.area(), 0);
        self.cycles.resize(shape.area(), 0);
        self.find_thresholds(edges);
        let mut runs = Regions::new(self.find_runs(edges));
        self.join_runs(edges, &mut runs);
        let (basins, roots) = runs.number();
        for (label, cycles) in self.labels.iter_mut().zip(&mut self.cycles) {
            let (basin, offset) = basins[*label as usize];
            (*label, *cycles) = (basin, *cycles + offset);
        }
        let sizes = roots.iter().map(|&root| runs.pixels(root)).collect();
        (Regions::new(sizes), self.border_votes(edges))
    }

    #[inline(always)]
    fn find_thresholds(&mut self, edges: &Edges) {
        let ([across, along], shape) = (&edges.weights, edges.weights[0].shape);
        self.thresholds.reshape(shape);
        for row in 0..shape.rows {
            let (left, right) = (across.shifted(row, Direction::RIGHT, -1), across.row(row));
            let (up, down) = (along.shifted(row, Direction::DOWN, -1), along.row(row));
            let greater = |one: f32, other: f32| if one > other { one } else { other };
            fill!(shape.cols, [self.thresholds.row_mut(row)], |col| {
                [clamp(
                    greater(greater(left[col], right[col]), greater(up[col], down[col])),
                    0.0,
                    edges.certain,
                )]
            });
        }
    }

    /// Labels and unwraps the runs of joined pixels along each row, and returns their lengths.
    #[inline(always)]
    fn find_runs(&mut self, edges: &Edges) -> Vec<u64> {
        let cols = self.thresholds.shape.cols;
        let mut lengths = Vec::new();
        let mut ends = vec![0u32; cols];
        for (row, (labels, cycles)) in
            self.labels.chunks_exact_mut(cols).zip(self.cycles.chunks_exact_mut(cols)).enumerate()
        {
            let weights = edges.weights[0].row(row);
            let here = self.thresholds.row(row);
            let next = self.thresholds.shifted(row, Direction::RIGHT, 1);
            for (col, end) in ends[..cols].iter_mut().enumerate() {
                *end = u32::from(!joins(weights[col], here[col], next[col]));
            }
            ends.iter_mut().skip(cell(edges) - 1).step_by(cell(edges)).for_each(|end| *end = 1);
            ends[cols - 1] = 1;
            let (mut run, mut sum) = (lengths.len() as u32, 0);
            for (((label, cycles), &end), &step) in
                labels.iter_mut().zip(cycles).zip(&ends).zip(edges.cycles[0].row(row))
            {
                (*label, *cycles) = (run, sum);
                (run, sum) = (run + end, sum + nearest(step));
            }
            let (ends, mut start) = (&ends[..cols], 0);
            let lasts = select_columns(&mut self.chosen, cols, |col| ends[col] == 1);
            lengths.extend(
                lasts.map(|last| (last + 1 - std::mem::replace(&mut start, last + 1)) as u64),
            );
        }
        lengths
    }

    /// Joins the runs of adjacent rows.
    #[inline(always)]
    fn join_runs(&mut self, edges: &Edges, runs: &mut Regions) {
        let Shape { rows, cols } = self.thresholds.shape;
        // The two runs that each edge joins, or `u64::MAX`. Entry 0 is padding.
        let mut joined = vec![u64::MAX; cols + 1];
        for row in (0..rows - 1).filter(|row| (row + 1) % cell(edges) != 0) {
            let (weights, here, next) =
                (edges.weights[1].row(row), self.thresholds.row(row), self.thresholds.row(row + 1));
            let (upper, lower) =
                (&self.labels[row * cols..][..cols], &self.labels[(row + 1) * cols..][..cols]);
            for (col, pair) in joined[1..][..cols].iter_mut().enumerate() {
                let both = u64::from(upper[col]) << 32 | u64::from(lower[col]);
                *pair = if joins(weights[col], here[col], next[col]) { both } else { u64::MAX };
            }
            let (before, own) = (&joined[..cols], &joined[1..][..cols]);
            select_columns(&mut self.chosen, cols, |col| {
                (own[col] != u64::MAX) & (own[col] != before[col])
            })
            .for_each(|col| {
                let (at, step) = (row * cols + col, nearest(edges.cycles[1].row(row)[col]));
                let cycles = self.cycles[at] + step - self.cycles[at + cols];
                runs.join(Vote { from: upper[col], to: lower[col], cycles, weight: 0.0 });
            });
        }
    }

    #[inline(always)]
    fn border_votes(&mut self, edges: &Edges) -> Vec<Vote> {
        let Shape { rows, cols } = self.thresholds.shape;
        let mut votes = Vec::new();
        for row in 0..rows {
            for (axis, step) in
                Direction::BOTH.into_iter().enumerate().filter(|(_, step)| row + step.rows < rows)
            {
                let (at, next, count) =
                    (row * cols, (row + step.rows) * cols + step.cols, cols - step.cols);
                let (near, far) = (&self.labels[at..][..count], &self.labels[next..][..count]);
                let (steps, weights) = (edges.cycles[axis].row(row), edges.weights[axis].row(row));
                votes.extend(
                    select_columns(&mut self.chosen, count, |col| near[col] != far[col]).map(
                        |col| Vote {
                            from: near[col],
                            to: far[col],
                            cycles: self.cycles[at + col] + nearest(steps[col])
                                - self.cycles[next + col],
                            weight: weights[col],
                        },
                    ),
                );
            }
        }
        votes
    }
}

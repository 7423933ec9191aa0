//! The first regions: each pixel joins along its best edge, and along every edge that is beyond doubt.

use swathflow_geometry::Shape;

use super::edges::Edges;
use super::plane::{Plane, Step, clamp, fill};
use super::votes::{Regions, Vote};
use crate::angle::nearest;

/// Gives the edge of a grid whose lines no basin crosses. Without it, certain edges would join a whole
/// window, and none of it could be kept if a rupture turned out to run through it unseen.
#[inline(always)]
fn cell(edges: &Edges) -> usize {
    if edges.certain.is_finite() { 48 } else { usize::MAX }
}

#[derive(Default)]
pub(super) struct Basins {
    /// Each pixel's basin.
    pub labels: Vec<u32>,
    /// The cycles that unwrap each pixel's filtered phase within its basin.
    pub cycles: Vec<i32>,
    /// The weight from which each pixel joins along an edge.
    enough: Plane,
    /// The columns that are of interest in one row.
    chosen: Vec<u8>,
}

/// Pixels deep in the no-data join each other, and nothing else.
#[inline(always)]
fn joins(weight: f32, one: f32, other: f32) -> bool {
    const VOID: f32 = 2.0 * Vote::LIGHTEST;
    if weight < VOID { (one < VOID) & (other < VOID) } else { (weight >= one) | (weight >= other) }
}

/// The columns up to `cols` that `is_wanted`, found without a branch that would be hard to predict.
#[inline(always)]
pub(super) fn choose(
    flags: &mut Vec<u8>,
    cols: usize,
    is_wanted: impl Fn(usize) -> bool,
) -> impl Iterator<Item = usize> {
    flags.resize(cols.next_multiple_of(64), 0);
    flags[cols..].fill(0);
    for (col, flag) in flags[..cols].iter_mut().enumerate() {
        *flag = u8::from(is_wanted(col));
    }
    // The product gathers the low bits of eight bytes in its top one.
    let pack =
        |bytes: &[u8; 8]| u64::from_le_bytes(*bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks::<64>().0.iter().enumerate().flat_map(move |(at, flags)| {
        let word = flags.as_chunks().0.iter().rev().fold(0, |word, bytes| word << 8 | pack(bytes));
        crate::set_bits(word).map(move |place| 64 * at + place)
    })
}

impl Basins {
    /// Gives the basins as regions, and the votes on their borders.
    #[inline(always)]
    pub fn find(&mut self, edges: &Edges) -> (Regions, Vec<Vote>) {
        let shape = edges.weights[0].shape;
        self.labels.resize(shape.area(), 0);
        self.cycles.resize(shape.area(), 0);
        self.find_enough(edges);
        let mut runs = Regions::new(self.find_runs(edges));
        self.join_runs(edges, &mut runs);
        let (basins, roots) = runs.number();
        for (label, cycles) in self.labels.iter_mut().zip(&mut self.cycles) {
            let (basin, rise) = basins[*label as usize];
            (*label, *cycles) = (basin, *cycles + rise);
        }
        (
            Regions::new(roots.iter().map(|&root| runs.pixels(root)).collect()),
            self.border_votes(edges),
        )
    }

    #[inline(always)]
    fn find_enough(&mut self, edges: &Edges) {
        let ([across, along], shape) = (&edges.weights, edges.weights[0].shape);
        self.enough.reshape(shape);
        for row in 0..shape.rows {
            let (left, right) = (across.shifted(row, Step::RIGHT, -1), across.row(row));
            let (up, down) = (along.shifted(row, Step::DOWN, -1), along.row(row));
            let greater = |one: f32, other: f32| if one > other { one } else { other };
            fill(
                shape.cols,
                [self.enough.row_mut(row)],
                #[inline(always)]
                |col| {
                    [clamp(
                        greater(greater(left[col], right[col]), greater(up[col], down[col])),
                        0.0,
                        edges.certain,
                    )]
                },
            );
        }
    }

    /// Labels and unwraps the runs of joined pixels along each row, and gives their lengths.
    #[inline(always)]
    fn find_runs(&mut self, edges: &Edges) -> Vec<u64> {
        let (cols, mut lengths) = (self.enough.shape.cols, Vec::new());
        let mut ends = vec![0u32; cols];
        for (row, (labels, cycles)) in
            self.labels.chunks_exact_mut(cols).zip(self.cycles.chunks_exact_mut(cols)).enumerate()
        {
            let (weights, here, next) = (
                edges.weights[0].row(row),
                self.enough.row(row),
                self.enough.shifted(row, Step::RIGHT, 1),
            );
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
            let lasts = choose(&mut self.chosen, cols, |col| ends[col] == 1);
            lengths.extend(
                lasts.map(|last| (last + 1 - std::mem::replace(&mut start, last + 1)) as u64),
            );
        }
        lengths
    }

    #[inline(always)]
    fn join_runs(&mut self, edges: &Edges, runs: &mut Regions) {
        let Shape { rows, cols } = self.enough.shape;
        // Each edge's two runs if it joins them, after a place for the edge before the first.
        let mut joined = vec![u64::MAX; cols + 1];
        for row in (0..rows - 1).filter(|row| (row + 1) % cell(edges) != 0) {
            let (weights, here, next) =
                (edges.weights[1].row(row), self.enough.row(row), self.enough.row(row + 1));
            let (upper, lower) =
                (&self.labels[row * cols..][..cols], &self.labels[(row + 1) * cols..][..cols]);
            for (col, pair) in joined[1..][..cols].iter_mut().enumerate() {
                let both = u64::from(upper[col]) << 32 | u64::from(lower[col]);
                *pair = if joins(weights[col], here[col], next[col]) { both } else { u64::MAX };
            }
            let (before, own) = (&joined[..cols], &joined[1..][..cols]);
            choose(&mut self.chosen, cols, |col| {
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
        let (Shape { rows, cols }, mut votes) = (self.enough.shape, Vec::new());
        for row in 0..rows {
            for (axis, step) in
                Step::BOTH.into_iter().enumerate().filter(|(_, step)| row + step.rows < rows)
            {
                let (at, next, count) =
                    (row * cols, (row + step.rows) * cols + step.cols, cols - step.cols);
                let (near, far) = (&self.labels[at..][..count], &self.labels[next..][..count]);
                let (steps, weights) = (edges.cycles[axis].row(row), edges.weights[axis].row(row));
                votes.extend(choose(&mut self.chosen, count, |col| near[col] != far[col]).map(
                    |col| Vote {
                        from: near[col],
                        to: far[col],
                        cycles: self.cycles[at + col] + nearest(steps[col])
                            - self.cycles[next + col],
                        weight: weights[col],
                    },
                ));
            }
        }
        votes
    }
}

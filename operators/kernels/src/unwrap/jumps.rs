//! Distrusts the ground beside a jump of whole cycles through smooth phase.
//!
//! Such a jump stands in for a rupture that does not show. Its ends are known, but its course is a guess, and
//! the ground between that course and the true one is on a wrong cycle. The convex hull holds both.

use std::collections::BTreeMap;
use std::f32::consts::TAU;

use ndarray::{Array2, s};

use crate::angle::nearest;
use crate::disjoint_sets::DisjointSets;

/// A step within this many radians of whole cycles is invisible in the wrapped phase.
const UNSEEN: f32 = 1.0;

/// Edges belong to one jump if they lie in adjacent squares of this many pixels a side.
const LINKED: usize = 6;

/// The fewest edges in a jump. Fewer are the noise of a few pixels.
const LEAST_EDGES: usize = 12;

type Point = (i64, i64);

/// Sets `components` to 0 within the convex hull of each jump of whole cycles in the unwrapped `phase`.
pub(super) fn distrust_jumps(phase: &Array2<f32>, components: &mut Array2<u32>) {
    let mut squares = BTreeMap::<_, Vec<Point>>::new();
    for (row, col) in unseen_jumps(phase, components) {
        squares.entry((row / LINKED, col / LINKED)).or_default().push((row as i64, col as i64));
    }
    let places = Vec::from_iter(squares.keys().copied());
    let mut sets = DisjointSets::new(places.len());
    for (at, &(row, col)) in places.iter().enumerate() {
        let later =
            [(row, col + 1), (row + 1, col.wrapping_sub(1)), (row + 1, col), (row + 1, col + 1)];
        for next in later.iter().flat_map(|next| places.binary_search(next)) {
            sets.join(at as u32, next as u32);
        }
    }
    let edges_of =
        |jump: Vec<usize>| jump.into_iter().flat_map(|at| &squares[&places[at]]).copied();
    let jumps = sets.groups().into_iter().map(edges_of).map(Vec::from_iter);
    for mut edges in jumps.filter(|edges| edges.len() >= LEAST_EDGES) {
        edges.sort_unstable();
        let (left, right) = (hull_side(&edges, 1), hull_side(&edges, -1));
        for row in edges[0].0..=edges[edges.len() - 1].0 {
            // An edge also has the pixel after it.
            let (first, last) = (column_at(&left, row), column_at(&right, row) + 1);
            let end = components.ncols().min(last + 1).max(first);
            components.slice_mut(s![row as usize, first..end]).fill(0);
        }
    }
}

/// Lists the first pixel of each edge between trusted pixels whose step is near a non-zero number of cycles.
fn unseen_jumps(phase: &Array2<f32>, components: &Array2<u32>) -> Vec<(usize, usize)> {
    let (cols, mut found) = (phase.ncols(), Vec::new());
    let (phase, components) = phase.as_slice().zip(components.as_slice()).expect("standard layout");
    for shift in [1, cols].into_iter().filter(|&shift| shift < phase.len()) {
        let parts = phase[..phase.len() - shift].chunks(64).zip(phase[shift..].chunks(64));
        for (start, (here, next)) in (0..).step_by(64).zip(parts) {
            let steps = || here.iter().zip(next).map(|(here, next)| next - here);
            // This test vectorises, and nearly always fails.
            if !steps().fold(false, |any, step| any | (step.abs() > TAU - UNSEEN)) {
                continue;
            }
            for (at, step) in (start..).zip(steps()) {
                let cycles = nearest(step / TAU);
                let is_edge = (shift == cols || (at + 1) % cols > 0)
                    && components[at].min(components[at + shift]) > 0;
                if is_edge && cycles != 0 && (step - TAU * cycles as f32).abs() < UNSEEN {
                    found.push((at / cols, at % cols));
                }
            }
        }
    }
    found
}

/// Returns the corners of the hull of sorted `points` on its left, for a `side` of 1, or on its right, for -1.
fn hull_side(points: &[Point], side: i64) -> Vec<Point> {
    let mut corners: Vec<Point> = Vec::new();
    for row in points.chunk_by(|one, other| one.0 == other.0) {
        let next = if side > 0 { row[0] } else { row[row.len() - 1] };
        let turn = |from: Point, via: Point| {
            (via.0 - from.0) * (next.1 - from.1) - (via.1 - from.1) * (next.0 - from.0)
        };
        while matches!(corners[..], [.., before, last] if side * turn(before, last) <= 0) {
            corners.pop();
        }
        corners.push(next);
    }
    corners
}

/// Returns the column in which the line through `corners` crosses `row`.
fn column_at(corners: &[Point], row: i64) -> usize {
    let at = corners.partition_point(|corner| corner.0 < row);
    let (before, after) = (corners[at.saturating_sub(1)], corners[at]);
    (before.1 + (after.1 - before.1) * (row - before.0) / (after.0 - before.0).max(1)) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ground_between_a_bent_jump_and_its_chord_is_not_trusted() {
        // The jump runs from (10, 20) by (25, 35) to (40, 20). No data takes the rest of the way around.
        let is_offset =
            |row: usize, col: usize| (10..=40).contains(&row) && col <= 35 - row.abs_diff(25);
        let phase = Array2::from_shape_fn((50, 50), |(row, col)| match row {
            9 | 41 if col <= 20 => f32::NAN,
            _ => TAU * f32::from(is_offset(row, col)),
        });
        let mut components = phase.mapv(|phase| u32::from(!phase.is_nan()));
        distrust_jumps(&phase, &mut components);
        assert!(components.slice(s![25, 21..36]).iter().all(|&component| component == 0));
        let kept = [(25, 18), (25, 39), (12, 30), (5, 25)];
        assert!(kept.iter().all(|&pixel| components[pixel] == 1));
    }
}

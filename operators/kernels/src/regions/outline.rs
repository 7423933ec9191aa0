//! From runs of pixels to polygons that are valid in the OGC's sense.
//!
//! Each run has a left edge, which goes down, and a right edge, which goes up. On the line between
//! two rows the ends of those edges, in order, pair up, and that links them into rings.

use serde::{Deserialize, Serialize};

use crate::disjoint_sets::DisjointSets;

/// The pixels `start..end` of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PixelRun {
    /// The row.
    pub row: u32,
    /// The first column.
    pub start: u32,
    /// One past the last column.
    pub end: u32,
}

/// A shell and then its holes, each as its corners (row, column), of which the last leads back to the
/// first. With rows going down, a shell runs anticlockwise and a hole clockwise. A ring never touches
/// itself, and touches another only at corners.
pub type Polygon = Vec<Vec<[u32; 2]>>;

/// Traces one polygon for each 4-connected part of `runs`, which must not overlap.
pub fn outline(mut runs: Vec<PixelRun>) -> Vec<Polygon> {
    runs.sort_unstable();
    runs.dedup_by(|next, run| {
        let joined = (next.row, next.start) == (run.row, run.end);
        run.end = if joined { next.end } else { run.end };
        joined
    });
    let (mut next, pinches) = link_edges(&runs);
    let mut parts = DisjointSets::new(runs.len());
    (0..).zip(&next).for_each(|(edge, &following)| parts.join(edge / 2, following / 2));
    // Where a part meets itself at a corner, its ring would touch itself. Crossing over makes two.
    for [one, other] in pinches {
        if parts.root(one / 2) == parts.root(other / 2) {
            next.swap(one as usize, other as usize);
        }
    }

    let (mut polygons, mut place_of_part) = (Vec::<Polygon>::new(), vec![0; runs.len()]);
    for first in 0..next.len() as u32 {
        let ring = take_ring(&runs, &mut next, first);
        if !ring.is_empty() {
            // A part's first edge lies on its shell.
            let part = parts.root(first / 2);
            if first == 2 * part {
                place_of_part[part as usize] = polygons.len();
                polygons.push(Vec::new());
            }
            polygons[place_of_part[part as usize]].push(ring);
        }
    }
    polygons
}

/// Returns the column of an edge. Edge `2 n` is the left one of run `n`, and `2 n + 1` the right.
fn column(runs: &[PixelRun], edge: u32) -> u32 {
    let run = runs[edge as usize / 2];
    if edge.is_multiple_of(2) { run.start } else { run.end }
}

/// Returns each edge's successor, keeping pixels that share only a corner apart; and at each such
/// corner, the two edges that end there.
fn link_edges(runs: &[PixelRun]) -> (Vec<u32>, Vec<[u32; 2]>) {
    let (mut next, mut pinches) = (vec![0; 2 * runs.len()], Vec::new());
    let mut link_line = |mut above: std::ops::Range<u32>, mut below: std::ops::Range<u32>| {
        // A right edge comes before a left one in the same column.
        let order = |edges: &std::ops::Range<u32>| {
            let place = |edge: u32| (column(runs, edge), edge.is_multiple_of(2));
            (edges.is_empty(), edges.clone().next().map(place))
        };
        let mut take = || {
            let from_above = order(&above) <= order(&below);
            let edge = if from_above { above.next() } else { below.next() }?;
            Some((edge, from_above == edge.is_multiple_of(2)))
        };
        let mut last_pair = None;
        while let Some(((left, left_ends_here), (right, _))) = take().zip(take()) {
            let (ending, starting) = if left_ends_here { (left, right) } else { (right, left) };
            next[ending as usize] = starting;
            if let Some((earlier, _)) = last_pair.filter(|&(_, reach)| reach == column(runs, left))
            {
                pinches.push([earlier, ending]);
            }
            last_pair = Some((ending, column(runs, right)));
        }
    };
    let (mut above, mut last_row) = (0..0, 0);
    for row in runs.chunk_by(|one, other| one.row == other.row) {
        let below = above.end..above.end + 2 * row.len() as u32;
        if last_row + 1 != row[0].row {
            link_line(std::mem::take(&mut above), 0..0);
        }
        link_line(above, below.clone());
        (above, last_row) = (below, row[0].row);
    }
    link_line(above, 0..0);
    (next, pinches)
}

/// Returns the corners of the ring through `first`, unless it has been taken already.
fn take_ring(runs: &[PixelRun], next: &mut [u32], first: u32) -> Vec<[u32; 2]> {
    const TAKEN: u32 = u32::MAX;
    let (mut ring, mut edge) = (Vec::new(), first);
    while next[edge as usize] != TAKEN {
        let following = std::mem::replace(&mut next[edge as usize], TAKEN);
        let (from, to) = (column(runs, edge), column(runs, following));
        if from != to {
            let line = runs[edge as usize / 2].row + u32::from(edge.is_multiple_of(2));
            ring.extend([[line, from], [line, to]]);
        }
        edge = following;
    }
    ring
}

//! Rows of codes as runs of equal pixels. Noisy scenes have a run every few pixels, so the loops
//! here go from run to run on bit masks, and avoid branches that depend on the data.

use fearless_simd::{Simd, prelude::*, u8x64};
use fearless_simd_macros::simd;
use swathflow_geometry::Shape;

use super::code::NO_CENTRE;
use crate::set_bits;
use crate::walls::{WALL_ABOVE, WALL_LEFT, WALLS};

/// The first pixels of runs. Each row ends with one more run, without data, just beyond its last pixel,
/// so that two consecutive runs with data are always side by side.
pub(super) struct Runs {
    pub shape: Shape,
    /// One bit for each pixel, row by row.
    starts: Vec<u64>,
    /// The first run of each row.
    first_runs: Vec<u32>,
    pub count: usize,
    /// The runs that a wall parts from the one before.
    pub walled: Vec<u32>,
}

/// The overlaps of runs with those in the row above.
#[derive(Default)]
pub(super) struct Overlaps {
    /// Each run's parent: one run above it with the same code, or else itself.
    pub parents: Vec<u32>,
    /// The other pairs with the same code.
    pub joins: Vec<[u32; 2]>,
    /// Pairs with different codes, except where the same two fragments also lie side by side.
    pub contacts: Vec<[u32; 2]>,
}

impl Runs {
    fn words(&self) -> usize {
        self.shape.cols / 64 + 1
    }

    #[inline(always)]
    fn row(&self, row: usize) -> &[u64] {
        &self.starts[row * self.words()..][..self.words()]
    }

    /// Calls `visit(run, start, end)` for each run of pixels in `row`.
    #[inline(always)]
    pub fn for_each(&self, row: usize, mut visit: impl FnMut(usize, usize, usize)) {
        let (mut run, mut start) = (self.first_runs[row] as usize, 0);
        for (index, &word) in self.row(row).iter().enumerate() {
            for bit in set_bits(if index == 0 { word & !1 } else { word }) {
                let end = index * 64 + bit;
                visit(run, start, end);
                (run, start) = (run + 1, end);
            }
        }
    }

    /// Returns the runs that hold the first and the last pixel of `row`.
    pub fn ends(&self, row: usize) -> (usize, usize) {
        let next = self.first_runs.get(row + 1).map_or(self.count, |&run| run as usize);
        (self.first_runs[row] as usize, next - 2)
    }
}

#[simd]
pub(super) fn find_runs<S: Simd>(simd: S, codes: &[u8], shape: Shape) -> (Runs, Overlaps) {
    let words = shape.cols / 64 + 1;
    let mut runs = Runs {
        shape,
        starts: Vec::with_capacity(shape.rows * words),
        first_runs: Vec::new(),
        count: 0,
        walled: Vec::new(),
    };
    // For each pixel, whether it goes on from the one above, and whether a wall parts them.
    let mut to_above = Vec::with_capacity(shape.rows * words);
    // Padded by a pixel in front and to whole words behind.
    let mut line = vec![NO_CENTRE; 1 + words * 64];
    let mut above = line.clone();
    for row in codes.chunks_exact(shape.cols) {
        line[0] = !row[0];
        line[1..=shape.cols].copy_from_slice(row);
        runs.first_runs.push(runs.count as u32);
        for at in (0..words * 64).step_by(64) {
            let codes = u8x64::from_slice(simd, &line[at + 1..][..64]);
            let pixels = codes | WALLS;
            let wall_left = has_wall(codes, WALL_LEFT) & if at == 0 { !1 } else { !0 };
            let wall_above = has_wall(codes, WALL_ABOVE);
            let left = u8x64::from_slice(simd, &line[at..][..64]) | WALLS;
            let differ = !pixels.simd_eq(left).to_bitmask() | wall_left;
            let starts = differ | if shape.cols - at < 64 { 1 << (shape.cols - at) } else { 0 };
            let run_at = |bit: usize| runs.count as u32 + (starts << (63 - bit)).count_ones() - 1;
            runs.walled.extend(set_bits(wall_left).map(run_at));
            runs.starts.push(starts);
            runs.count += starts.count_ones() as usize;
            let same = pixels.simd_eq(u8x64::from_slice(simd, &above[at + 1..][..64]) | WALLS);
            to_above.push([same.to_bitmask() & !wall_above, wall_above]);
        }
        std::mem::swap(&mut line, &mut above);
    }
    let overlaps = find_overlaps(&runs, &to_above);
    (runs, overlaps)
}

/// Returns a bit for each of `codes` that has data and `wall`.
#[inline(always)]
fn has_wall<S: Simd>(codes: u8x64<S>, wall: u8) -> u64 {
    (codes & (0x80 | wall)).simd_eq(wall).to_bitmask()
}

#[inline(always)]
fn find_overlaps(runs: &Runs, to_above: &[[u64; 2]]) -> Overlaps {
    let mut found = Overlaps { parents: (0..runs.count as u32).collect(), ..Default::default() };
    let mut joins = vec![[0; 2]; runs.words() * 64 + 1];
    let mut contacts = joins.clone();
    for (row, to_above) in to_above.chunks_exact(runs.words()).enumerate().skip(1) {
        let (mut upper, mut lower) = (runs.first_runs[row - 1], runs.first_runs[row]);
        let (mut join_count, mut contact_count, mut carry) = (0, 0, 0);
        for ((&upper_starts, &lower_starts), &[same, wall]) in
            runs.row(row - 1).iter().zip(runs.row(row)).zip(to_above)
        {
            let runs_at = |bit: usize| {
                let upper = upper + (upper_starts << (63 - bit)).count_ones() - 1;
                [upper, lower + (lower_starts << (63 - bit)).count_ones() - 1]
            };
            let new_overlap = upper_starts | lower_starts;
            for bit in set_bits(new_overlap & same) {
                let [above, run] = runs_at(bit);
                let earlier = std::mem::replace(&mut found.parents[run as usize], above);
                joins[join_count] = [earlier, above];
                join_count += usize::from(earlier != run);
            }
            let side_by_side = (same << 1 | carry) & (upper_starts ^ lower_starts);
            for bit in set_bits(new_overlap & !same & !side_by_side & !wall) {
                contacts[contact_count] = runs_at(bit);
                contact_count += 1;
            }
            carry = same >> 63;
            upper += upper_starts.count_ones();
            lower += lower_starts.count_ones();
        }
        found.joins.extend_from_slice(&joins[..join_count]);
        found.contacts.extend_from_slice(&contacts[..contact_count]);
    }
    found
}

use fearless_simd::{Simd, dispatch};
use fearless_simd_macros::simd;
use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};
use swathflow_geometry::Rect;

use super::Cell;
use super::code::{NO_CENTRE, centre_of};
use super::runs::{Overlaps, Runs, find_runs};
use crate::InstructionSet;
use crate::disjoint_sets::DisjointSets;

/// Packs a pixel's position into one number, which sorts row by row.
pub(super) fn pixel_id(row: usize, col: usize) -> u64 {
    (row as u64) << 32 | col as u64
}

pub(super) fn pixel_at(id: u64) -> (usize, usize) {
    ((id >> 32) as usize, id as u32 as usize)
}

/// The fragment that stands for all pixels without data.
pub(super) const NO_DATA_FRAGMENT: u32 = 0;

/// Connected pixels of one centre, as far as a window shows them.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Fragment {
    /// The [`pixel_id`] of its first pixel.
    pub first: u64,
    pub centre: (u32, u32),
    pub size: u32,
}

impl Fragment {
    pub fn centre(&self) -> Cell {
        (self.centre.0 as usize, self.centre.1 as usize)
    }
}

/// The 4-connected regions of equal codes in a window, and which of them touch.
pub struct Fragments {
    pub(super) simd: InstructionSet,
    pub(super) step: usize,
    pub(super) tile: Rect,
    pub(super) window: Rect,
    pub(super) runs: Runs,
    /// The fragment of each run.
    pub(super) of_run: Vec<u32>,
    pub(super) list: Vec<Fragment>,
    /// Runs that touch other than side by side.
    pub(super) contacts: Vec<[u32; 2]>,
}

impl Fragments {
    /// Finds the fragments in `codes` (row, column), which cover `window`: `tile` and at most one more
    /// line of pixels on each side. Only pixels of `tile` count toward a fragment's size.
    ///
    /// # Panics
    ///
    /// Panics if `codes` does not have the window's shape.
    pub fn find(
        simd: InstructionSet,
        step: usize,
        tile: Rect,
        window: Rect,
        codes: ArrayView2<u8>,
    ) -> Self {
        let codes = codes.as_standard_layout();
        let codes = codes.as_slice().expect("standard layout");
        let (runs, overlaps) =
            dispatch!(simd.level, simd => find_runs(simd, codes, window.shape()));
        let Overlaps { parents, joins, contacts } = overlaps;
        let mut found =
            Self { simd, step, tile, window, runs, of_run: parents, list: Vec::new(), contacts };
        dispatch!(simd.level, simd => label_runs(simd, &mut found, codes, &joins));
        found
    }

    /// Calls `visit(fragment, row, col, length)` for each run in the window's first and last row, and
    /// for each pixel in between in its first and last column.
    pub(super) fn for_each_on_rim(&self, mut visit: impl FnMut(u32, usize, usize, usize)) {
        let Rect { top, left, right, .. } = self.window;
        let rows = self.window.shape().rows;
        for row in 0..rows {
            if row == 0 || row == rows - 1 {
                self.runs.for_each(row, |run, start, end| {
                    visit(self.of_run[run], top + row, left + start, end - start)
                });
            } else {
                let (first, last) = self.runs.ends(row);
                visit(self.of_run[first], top + row, left, 1);
                visit(self.of_run[last], top + row, right - 1, 1);
            }
        }
    }
}

/// Turns each run's parent into its fragment, and lists the fragments by their first pixels.
#[simd]
fn label_runs<S: Simd>(_simd: S, found: &mut Fragments, codes: &[u8], joins: &[[u32; 2]]) {
    let Fragments { step, tile, window, runs, of_run, list, .. } = found;
    // A tree is a run without a parent and all that descend from it. Tree 0 stands for no data.
    let mut roots = vec![[0u32; 2]; runs.count + 2];
    let mut trees = 1;
    for row in 0..window.shape().rows {
        runs.for_each(
            row,
            #[inline(always)]
            |run, start, _| {
                let parent = of_run[run] as usize;
                of_run[run] = trees as u32;
                of_run[run] = of_run[parent];
                roots[trees] = [row as u32, start as u32];
                trees += usize::from(parent == run);
            },
        );
        of_run[runs.ends(row).1 + 1] = NO_DATA_FRAGMENT;
    }
    let mut sets = DisjointSets::new(trees);
    for &[one, other] in joins {
        sets.join(of_run[one as usize], of_run[other as usize]);
    }
    let cell_cols: Vec<_> = window.cols().map(|col| col as u32 / *step as u32).collect();
    let cell_rows: Vec<_> = window.rows().map(|row| row / *step).collect();
    let mut of_tree = sets.parents;
    list.reserve(trees);
    list.push(Fragment::default());
    for (tree, &[row, col]) in roots[..trees].iter().enumerate().skip(1) {
        let (row, col) = (row as usize, col as usize);
        let (parent, code) = (of_tree[tree] as usize, codes[row * cell_cols.len() + col]);
        of_tree[tree] = if parent != tree {
            of_tree[parent]
        } else if code == NO_CENTRE {
            NO_DATA_FRAGMENT
        } else {
            let centre = centre_of(code, (cell_rows[row], cell_cols[col] as usize));
            let first = pixel_id(window.top + row, window.left + col);
            list.push(Fragment { first, centre: (centre.0 as u32, centre.1 as u32), size: 0 });
            list.len() as u32 - 1
        };
    }
    of_run.iter_mut().for_each(|tree| *tree = of_tree[*tree as usize]);

    let counted = tile.relative_to(window);
    for row in counted.rows() {
        runs.for_each(
            row,
            #[inline(always)]
            |run, start, end| {
                let size = &mut list[of_run[run] as usize].size;
                *size =
                    size.wrapping_add((end.min(counted.right) - start.max(counted.left)) as u32);
            },
        );
    }
}

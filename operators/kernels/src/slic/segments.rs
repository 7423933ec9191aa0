use fearless_simd::{Simd, dispatch};
use fearless_simd_macros::simd;
use ndarray::{Array2, s};
use serde::{Deserialize, Serialize};
use swathflow_geometry::Shape;

use super::{Cell, Fragments};

/// The identity of a segment before it has a label. Keys sort as the labels will.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SegmentKey {
    /// The cell of the segment's centre or, for an unmerged orphan, of its first pixel.
    pub cell: Cell,
    /// The first pixel (row, column) of an unmerged orphan.
    pub orphan: Option<(usize, usize)>,
}

/// A tile's finished segments, waiting for their labels.
pub struct Segments {
    pub(super) fragments: Fragments,
    /// Each fragment's index in `keys` plus 1, or 0 for no data.
    pub(super) of_fragment: Vec<u32>,
    pub(super) keys: Vec<SegmentKey>,
    pub(super) owned: Vec<SegmentKey>,
}

impl Segments {
    /// Returns the segments that have pixels in the tile or on its window's rim.
    pub fn keys(&self) -> &[SegmentKey] {
        &self.keys
    }

    /// Returns the segments whose key's cell is in this tile, in order. Each has exactly one such tile.
    pub fn owned(&self) -> &[SegmentKey] {
        &self.owned
    }

    /// Returns the tile's pixels (row, column), with `labels[i]` for the segment `keys()[i]` and 0 for
    /// no data.
    ///
    /// # Panics
    ///
    /// Panics if there are fewer labels than keys.
    pub fn paint(&self, labels: &[u32]) -> Array2<u32> {
        let label = |&number: &u32| number.checked_sub(1).map_or(0, |at| labels[at as usize]);
        let of_fragment: Vec<_> = self.of_fragment.iter().map(label).collect();
        let fragments = &self.fragments;
        let window =
            dispatch!(fragments.simd.level, simd => paint_runs(simd, fragments, &of_fragment));
        let tile = fragments.tile.relative_to(&fragments.window);
        window.slice_move(s![tile.rows(), tile.cols()])
    }
}

#[simd]
fn paint_runs<S: Simd>(_simd: S, fragments: &Fragments, of_fragment: &[u32]) -> Array2<u32> {
    // Each run is written in whole strokes, and the next one paints over the excess.
    const STROKE: usize = 16;
    let Shape { rows, cols } = fragments.window.shape();
    let mut pixels = vec![0; rows * cols + STROKE];
    for row in 0..rows {
        let line = &mut pixels[row * cols..];
        fragments.runs.for_each(
            row,
            #[inline(always)]
            |run, mut start, end| {
                let stroke = [of_fragment[fragments.of_run[run] as usize]; STROKE];
                while start < end {
                    line[start..][..STROKE].copy_from_slice(&stroke);
                    start += STROKE;
                }
            },
        );
    }
    pixels.truncate(rows * cols);
    Array2::from_shape_vec((rows, cols), pixels).expect("one label for each pixel")
}

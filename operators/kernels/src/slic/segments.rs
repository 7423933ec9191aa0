use fearless_simd::{Simd, dispatch};
use fearless_simd_macros::simd;
use ndarray::{Array2, s};
use serde::{Deserialize, Serialize};
use swathflow_geometry::{Rect, Shape};

use super::Cell;
use super::runs::Runs;
use crate::InstructionSet;

/// Names a segment, and orders segments as their labels will be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SegmentKey {
    /// The cell of its centre or, for an orphan left over, of its first pixel.
    pub cell: Cell,
    /// The first pixel of an orphan left over.
    pub orphan: Option<(usize, usize)>,
}

/// A tile's finished segments, waiting for their labels.
pub struct Segments {
    pub(super) simd: InstructionSet,
    pub(super) tile: Rect,
    pub(super) window: Rect,
    pub(super) runs: Runs,
    pub(super) of_run: Vec<u32>,
    /// For each fragment, 1 + its place in `keys`, or 0 for no data.
    pub(super) of_fragment: Vec<u32>,
    pub(super) keys: Vec<SegmentKey>,
    pub(super) owned: Vec<SegmentKey>,
}

impl Segments {
    /// The segments that the tile and its window's rim meet.
    pub fn keys(&self) -> &[SegmentKey] {
        &self.keys
    }

    /// In order, the segments whose key's cell is in this tile. Each has exactly one such tile.
    pub fn owned(&self) -> &[SegmentKey] {
        &self.owned
    }

    /// The tile's pixels, with `labels[i]` for the segment `keys()[i]` and 0 for no data.
    pub fn paint(&self, labels: &[u32]) -> Array2<u32> {
        let label = |&number: &u32| number.checked_sub(1).map_or(0, |at| labels[at as usize]);
        let of_fragment: Vec<_> = self.of_fragment.iter().map(label).collect();
        let window = dispatch!(self.simd.level, simd => paint_runs(simd, self, &of_fragment));
        let tile = self.tile.relative_to(&self.window);
        window.slice_move(s![tile.rows(), tile.cols()])
    }
}

#[simd]
fn paint_runs<S: Simd>(_simd: S, segments: &Segments, of_fragment: &[u32]) -> Array2<u32> {
    // Each run is written in whole strokes, and the next one paints over the excess.
    const STROKE: usize = 16;
    let Shape { rows, cols } = segments.window.shape();
    let mut pixels = vec![0; rows * cols + STROKE];
    for row in 0..rows {
        let line = &mut pixels[row * cols..];
        segments.runs.for_each(
            row,
            #[inline(always)]
            |run, mut start, end| {
                let stroke = [of_fragment[segments.of_run[run] as usize]; STROKE];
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

//! The share of a reference's boundaries that a segmentation finds.

use ndarray::{Array2, ArrayView2, s};
use swathflow_geometry::{Rect, Shape};

/// The settings of boundary recall.
#[derive(Clone, Copy, Debug)]
pub struct BoundaryRecall {
    /// The most rows and columns between a boundary pixel of the reference and one that finds it.
    pub distance: usize,
    /// True if the reference also has a boundary where it ends, as polygons do.
    pub counts_outlines: bool,
}

impl BoundaryRecall {
    /// Returns the pixels that [`count`](Self::count) needs on each side of a core.
    pub fn halo(&self) -> Shape {
        Shape::square(self.distance + 1)
    }

    /// Counts the boundary pixels of `reference` within `core` that `labels` find, and all of them.
    ///
    /// A boundary pixel differs from the one to its right or the one below, where both have labels. The
    /// arrays have one shape, and `core` counts from their corner.
    pub fn count(
        &self,
        labels: ArrayView2<u32>,
        reference: ArrayView2<u32>,
        core: Rect,
    ) -> [u64; 2] {
        let ours = boundaries(labels, labels, false);
        let theirs = boundaries(reference, labels, self.counts_outlines);
        let mut counts = [0; 2];
        for (row, col) in core.positions().filter(|&at| theirs[at]) {
            let near = Rect::pixel(row, col).grow(Shape::square(self.distance));
            let near = near.clip(labels.dim().into());
            counts[0] += u64::from(ours.slice(s![near.rows(), near.cols()]).iter().any(|&it| it));
            counts[1] += 1;
        }
        counts
    }
}

/// Marks the boundary pixels of `image` where `labels` have data. Label 0 has none, unless it `counts_zero`.
fn boundaries(image: ArrayView2<u32>, labels: ArrayView2<u32>, counts_zero: bool) -> Array2<bool> {
    let mut marks = Array2::default(image.dim());
    for (from, to) in [(s![.., ..-1], s![.., 1..]), (s![..-1, ..], s![1.., ..])] {
        ndarray::azip!((mark in marks.slice_mut(from), &one in image.slice(from), &other in image.slice(to),
            &label in labels.slice(from), &next in labels.slice(to)) {
            *mark |= (one != other) & (label.min(next) > 0) & (counts_zero | (one.min(other) > 0));
        });
    }
    marks
}

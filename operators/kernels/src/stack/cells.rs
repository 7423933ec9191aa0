//! The grid of output pixels, for a stride.

use swathflow_geometry::{Rect, Shape};

/// The pixels that results are computed for: one in each cell of `stride` pixels.
pub(super) struct Cells {
    pub stride: Shape,
    /// The position of these cells in the image's grid of cells.
    pub rect: Rect,
    /// The pixel that represents each cell, as (row, column) of the image.
    pub centres: Vec<(usize, usize)>,
}

impl Cells {
    /// Lists the whole cells of `core`, which starts at a cell's corner. Each is represented by its
    /// middle pixel.
    pub fn new(core: Rect, stride: Shape) -> Self {
        let rect = core.over(stride);
        let middle =
            |(row, col)| (row * stride.rows + stride.rows / 2, col * stride.cols + stride.cols / 2);
        Self { stride, rect, centres: rect.positions().map(middle).collect() }
    }

    /// Returns the shape of a plane of results.
    pub fn dim(&self) -> (usize, usize) {
        self.rect.shape().dim()
    }

    /// Lists the indices of the cells whose representative pixels lie in `pixels`.
    pub fn within(&self, pixels: Rect) -> impl Iterator<Item = usize> {
        let touched = pixels.touched_cells(self.stride);
        (touched.intersect(&self.rect).into_iter().flat_map(|cells| cells.positions()))
            .map(|(row, col)| self.rect.index_of(row, col))
            .filter(move |&index| pixels.contains(self.centres[index].0, self.centres[index].1))
    }

    /// Splits the cells into blocks of about equal size, none larger than `limit`.
    pub fn cover(&self, limit: Shape) -> Vec<Rect> {
        let even =
            |length: usize, limit: usize| length.div_ceil(length.div_ceil(limit).max(1)).max(1);
        let rect = self.rect;
        let (rows, cols) = self.dim();
        let shape = Shape::new(even(rows, limit.rows), even(cols, limit.cols));
        let in_row = |top| {
            (rect.cols().step_by(shape.cols))
                .filter_map(move |left| Rect::at(top, left, shape).intersect(&rect))
        };
        rect.rows().step_by(shape.rows).flat_map(in_row).collect()
    }
}

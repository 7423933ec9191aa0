//! Parts: the pieces of a tile's core that each fit one batch, so that the device's memory does not
//! grow with the tile.

use bytemuck::Pod;
use ndarray::{Array2, Array3, ArrayView2, ArrayView3, ArrayViewMut2, ArrayViewMut3, s};
use swathflow_geometry::{Rect, Shape};
use swathflow_kernels::stack::Padded;

use crate::batch::Download;
use crate::buffers::BATCH_BYTES;

/// The largest part, in cells. With a workgroup for each cell, it fits one row of a dispatch.
const MAX_CELLS: Shape = Shape::square(128);

/// The bytes of a kernel's scratch buffers for each input pixel, and for each cell.
#[derive(Clone, Copy)]
pub(super) struct Cost {
    pub pixel: usize,
    pub cell: usize,
}

pub(super) struct Part<'a> {
    /// The part's samples, with their halo.
    pub stack: Padded<'a>,
    pub stride: Shape,
    /// The position of the part's cells in a plane of results.
    pub place: Rect,
}

/// Cuts the core of `stack` into parts whose `cost` fits one batch.
pub(super) fn parts<'a>(
    stack: &Padded<'a>,
    halo: Shape,
    stride: Shape,
    cost: Cost,
) -> impl Iterator<Item = Part<'a>> + use<'a> {
    let (stack, all) = (*stack, stack.core.over(stride));
    let bytes = |cells: Shape| {
        let Shape { rows, cols } = cells.times(stride);
        (rows + 2 * halo.rows) * (cols + 2 * halo.cols) * cost.pixel + cells.area() * cost.cell
    };
    let mut size = all.shape().within(MAX_CELLS);
    while bytes(size) > BATCH_BYTES && size.area() > 1 {
        let longer = if size.rows >= size.cols { &mut size.rows } else { &mut size.cols };
        *longer = longer.div_ceil(2);
    }
    let in_row = move |top| all.cols().step_by(size.cols.max(1)).map(move |left| (top, left));
    all.rows().step_by(size.rows.max(1)).flat_map(in_row).filter_map(move |(top, left)| {
        let cells = Rect::at(top, left, size).intersect(&all)?;
        let core = cells.times(stride);
        let rect = core.grow(halo).intersect(&stack.rect)?;
        let within = rect.relative_to(&stack.rect);
        let samples = stack.samples.slice_move(s![.., within.rows(), within.cols()]);
        Some(Part { stack: Padded { samples, rect, core }, stride, place: cells.relative_to(&all) })
    })
}

impl Part<'_> {
    pub fn pixels(&self) -> usize {
        self.stack.rect.area()
    }

    pub fn cells(&self) -> usize {
        self.place.area()
    }

    /// Views a download as (plane, row, column), with a value for each cell.
    pub fn planes<'d, T: Pod>(&self, download: Download<'d>) -> ArrayView3<'d, T> {
        let values = download.values();
        let Shape { rows, cols } = self.place.shape();
        ArrayView3::from_shape((values.len() / self.cells(), rows, cols), values)
            .expect("whole planes were downloaded")
    }

    pub fn plane<'d, T: Pod>(&self, download: Download<'d>) -> ArrayView2<'d, T> {
        self.planes(download).slice_move(s![0, .., ..])
    }

    /// Returns the part's cells of `planes`, which cover the whole core.
    pub fn in_planes<'r, T>(&self, planes: &'r mut Array3<T>) -> ArrayViewMut3<'r, T> {
        planes.slice_mut(s![.., self.place.rows(), self.place.cols()])
    }

    pub fn in_plane<'r, T>(&self, plane: &'r mut Array2<T>) -> ArrayViewMut2<'r, T> {
        plane.slice_mut(s![self.place.rows(), self.place.cols()])
    }
}

use swathflow_geometry::{Rect, Shape};

use crate::{Budget, Footprint, Grid};

/// The part of a stored raster that is worked on, and the blocks in which the raster is stored.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// The part, in the file's pixels. Tiles count from its corner.
    pub crop: Rect,
    /// The unit in which the file is decoded.
    pub block: Shape,
    /// Whether a block is as wide as the file.
    pub striped: bool,
}

impl Extent {
    /// Creates the extent of a whole raster of `size` that is stored in `block`s.
    pub fn stored(size: Shape, block: Shape) -> Self {
        Self { crop: Rect::whole(size), block, striped: block.cols >= size.cols }
    }

    /// Returns the size of the part.
    pub fn size(&self) -> Shape {
        self.crop.shape()
    }

    /// Cuts the part into windows of about `wanted` that follow the blocks, so that each is decoded once.
    ///
    /// With `parts` above 1, a block's rows are read in that many parts, which saves memory and costs time.
    /// A block is never cut into more than two, since each part decodes all of it.
    pub fn windows(&self, wanted: Shape, parts: usize) -> Grid {
        let blocks = |length: usize, block: usize| (length / block).max(1) * block;
        let window = match self.striped {
            true => Shape::new(
                blocks(wanted.area() / self.size().cols, self.block.rows),
                self.crop.right,
            ),
            false => Shape::new(
                blocks(wanted.rows, self.block.rows),
                blocks(wanted.cols, self.block.cols),
            ),
        };
        let rows = match window.rows / parts {
            rows if rows >= self.block.rows => blocks(rows, self.block.rows),
            _ => self.block.rows.div_ceil(parts.min(2)),
        };
        Grid::of_crop(self.crop, Shape::new(rows, window.cols))
    }

    /// Returns the width of a region that reads `blocks` of the file across, and at least as many times 256
    /// pixels. A narrower region takes less memory, but reads its neighbours' blocks too, and so none is
    /// narrower than a striped file.
    pub fn region_cols(&self, blocks: usize) -> usize {
        if self.striped { usize::MAX } else { blocks.saturating_mul(self.block.cols.max(256)) }
    }

    /// Converts `rect` from the part's pixels to the file's.
    pub fn in_file(&self, rect: Rect) -> Rect {
        Rect::at(self.crop.top + rect.top, self.crop.left + rect.left, rect.shape())
    }

    /// Returns the bytes of cache that hold the blocks along the edge of a process's share, as far as
    /// `footprint` leaves room. Its next region needs them again, for a `halo`.
    pub fn edge_bytes(
        &self,
        halo: Shape,
        pixel_bytes: usize,
        footprint: &Footprint,
        budget: &Budget,
    ) -> usize {
        if budget.processes == 1 || halo == Shape::default() {
            return 0;
        }
        let Shape { rows, cols } = self.size();
        let cols = if self.striped {
            cols
        } else {
            cols.min(3 * (rows * cols / budget.processes).isqrt() / 2 + 2 * self.block.cols)
        };
        let rows = self.block.rows.max(128) + 2 * halo.rows.next_multiple_of(self.block.rows);
        (rows * cols * pixel_bytes).min(budget.left_by(footprint) / 2)
    }

    /// Returns the bytes of the blocks that one of `windows` touches, for each of `readers`.
    pub fn cache_bytes(&self, windows: &Grid, pixel_bytes: usize, readers: usize) -> usize {
        let window = windows.tile().within(self.size());
        let pixels = window.rows.next_multiple_of(self.block.rows)
            * window.cols.next_multiple_of(self.block.cols);
        (4 << 20) + readers * pixels * pixel_bytes * 3 / 2
    }
}

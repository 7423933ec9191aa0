//! The parameters of date grouping, and the sizes that follow from them.

use std::ops::Range;

use swathflow_geometry::Shape;

/// The number of earlier dates that a ministack's are compared with. No longer gap can be crossed.
const LOOKBACK: usize = 32;

/// The minimum edge, in input pixels, of a cell whose pixels share their groups.
pub(super) const CELL: usize = 4;

/// The number of planes of packed residuals between those of the dates and those of the phases.
pub(super) const EXTRA_PLANES: usize = 3;

/// The parameters for grouping the dates of one ministack.
#[derive(Clone, Debug, PartialEq)]
pub struct DateGrouping {
    /// The ministack's dates, by their index in the stack.
    pub own: Range<usize>,
    /// The size of one linked pixel, in input pixels.
    pub stride: Shape,
    /// The largest window of linking, in input pixels.
    pub window: Shape,
}

impl DateGrouping {
    /// Returns the dates that grouping reads: up to 32 earlier ones, and then the ministack's own.
    pub fn compared_dates(&self) -> Range<usize> {
        self.own.start.saturating_sub(LOOKBACK)..self.own.end
    }

    /// Returns the size of a cell, in linked pixels.
    pub(super) fn cell(&self) -> Shape {
        Shape::new(CELL.div_ceil(self.stride.rows), CELL.div_ceil(self.stride.cols))
    }

    /// Returns how many cells to each side are summed: about the window of linking.
    pub(super) fn reach(&self) -> Shape {
        let cell = self.cell().times(self.stride);
        let along =
            |window: usize, least: usize, cell: usize| (window.max(least) / 2 / cell).max(1);
        Shape::new(along(self.window.rows, 15, cell.rows), along(self.window.cols, 21, cell.cols))
    }

    /// Returns the halo that [`group`](Self::group) needs, in input pixels.
    pub fn halo(&self) -> Shape {
        let (cell, reach) = (self.cell(), self.reach());
        Shape::new((reach.rows + 1) * cell.rows - 1, (reach.cols + 1) * cell.cols - 1)
            .times(self.stride)
    }

    /// Returns the number of planes of the packed [`Residuals`](super::Residuals).
    pub fn planes(&self) -> usize {
        self.compared_dates().len() + EXTRA_PLANES + self.phase_planes()
    }

    /// Returns the number of the last of those planes, which carry the rounded phases of the ministack's own dates.
    pub(super) fn phase_planes(&self) -> usize {
        self.own.len().div_ceil(2)
    }

    /// Returns the bytes that [`group`](Self::group) needs for a tile of so many input columns.
    pub fn workspace_bytes(&self, cols: usize) -> usize {
        let (dates, cell) = (self.compared_dates().len(), self.cell().times(self.stride));
        let row_of_cells = cols.div_ceil(cell.cols) * dates * dates.next_multiple_of(16);
        4 * ((2 * self.reach().rows + 3) * row_of_cells + (2 * dates + 10) * cell.rows * cols)
    }
}

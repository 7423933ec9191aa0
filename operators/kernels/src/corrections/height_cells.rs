//! The mean height and displacement in coarse cells, from which the delay that follows height is estimated.

use ndarray::{Array2, Array3, Axis};
use serde::{Deserialize, Serialize};
use swathflow_geometry::{Rect, Shape};

use crate::series::{Lattice, PixelSeries};

/// About the most cells in an image.
const MOST_CELLS: usize = 4096;
/// Cells are not widened to fewer than this along a side.
const FEWEST_ACROSS: usize = 16;
/// The pixels that are sampled along the side of a large cell.
const SAMPLES_ACROSS: usize = 4;

/// One pixel's series in metres, and its height.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeightSample {
    /// The pixel, and its displacement on each date.
    pub series: PixelSeries,
    /// The height in metres.
    pub height: f32,
}

/// The sums over one cell on one date. They are integers, so that the order of the samples does not show.
#[derive(Clone, Copy, Debug, Default)]
struct Sums {
    count: i64,
    micrometres: i64,
    centimetres_high: i64,
    squared: i64,
}

/// The sums of [`HeightSample`]s over the cells of an image.
#[derive(Clone, Debug)]
pub struct HeightCells {
    size: Shape,
    cell: Shape,
    /// The sums by (date, row, column).
    sums: Array3<Sums>,
}

/// The means over each cell on one date, by (row, column). They are NaN without a sample.
pub(super) struct CellMeans {
    pub millimetres: Array2<f64>,
    /// The height in kilometres.
    pub height: Array2<f64>,
    pub height_squared: Array2<f64>,
}

impl HeightCells {
    /// Creates empty cells for `dates` of an image of `size`, whose pixels are means over `window`.
    ///
    /// Cells are no smaller than that, since the phase has none of the heights' detail within it.
    pub fn new(size: Shape, dates: usize, window: Shape) -> Self {
        let edge = size.area().div_ceil(MOST_CELLS).isqrt().max(1);
        let along =
            |length: usize, window: usize| (edge + 1).max(window.min(length / FEWEST_ACROSS));
        let cell = Shape::new(along(size.rows, window.rows), along(size.cols, window.cols));
        let dim = (dates, size.rows.div_ceil(cell.rows), size.cols.div_ceil(cell.cols));
        Self { size, cell, sums: Array3::default(dim) }
    }

    /// Returns the most bytes that the cells of `dates` and a fit to them need.
    pub fn bytes(dates: usize) -> usize {
        MOST_CELLS * (2 * dates * size_of::<Sums>() + 512)
    }

    /// Returns the lattice whose pixels are to be sampled.
    pub fn lattice(&self) -> Lattice {
        let edge = (self.cell.area().isqrt() / SAMPLES_ACROSS).max(1);
        Lattice::with_edge(self.size, edge)
    }

    /// Adds the dates of `sample` that have data.
    pub fn add(&mut self, HeightSample { series: ((row, col), series), height }: &HeightSample) {
        let centimetres = (height * 100.0).round() as i64;
        for (date, metres) in series.iter().enumerate().filter(|it| (it.1 + height).is_finite()) {
            let sums = &mut self.sums[(date, row / self.cell.rows, col / self.cell.cols)];
            sums.count += 1;
            sums.micrometres += (metres * 1e6).round() as i64;
            sums.centimetres_high += centimetres;
            sums.squared += centimetres * centimetres;
        }
    }

    /// Returns the cells, as the pixels of an image.
    pub(super) fn extent(&self) -> Rect {
        let (_, rows, cols) = self.sums.dim();
        Rect::whole(Shape::new(rows, cols))
    }

    pub(super) fn means(&self, date: usize) -> CellMeans {
        let mean = |sum: fn(&Sums) -> i64, unit: f64| {
            self.sums.index_axis(Axis(0), date).map(|it| sum(it) as f64 * unit / it.count as f64)
        };
        CellMeans {
            millimetres: mean(|it| it.micrometres, 1e-3),
            height: mean(|it| it.centimetres_high, 1e-5),
            height_squared: mean(|it| it.squared, 1e-10),
        }
    }
}

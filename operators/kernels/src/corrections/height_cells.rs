//! The mean height and displacement in coarse cells, from which the delay that follows height is estimated.

use ndarray::Array2;
use serde::{Deserialize, Serialize};
use swathflow_geometry::Shape;

use crate::series::{Lattice, PixelSeries};

/// The most cells in an image.
const MOST_CELLS: usize = 80 * 80;
/// A height or a displacement beyond this is a fill.
const MOST_METRES: f32 = 9000.0;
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
    count: i32,
    micrometres: i64,
    centimetres_high: i32,
    squared: i64,
}

/// The sums of [`HeightSample`]s over the cells of an image.
#[derive(Clone, Debug)]
pub struct HeightCells {
    size: Shape,
    cell: Shape,
    dates: usize,
    /// The sums by (row, column, date). They take no room until a sample comes.
    sums: Vec<Sums>,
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
        let edge = Lattice::with_cells(size, MOST_CELLS).edge();
        let along = |length: usize, window: usize| edge.max(window.min(length / FEWEST_ACROSS));
        let cell = Shape::new(along(size.rows, window.rows), along(size.cols, window.cols));
        Self { size, cell, dates, sums: Vec::new() }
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
        let shape = self.shape();
        self.sums.resize(shape.area() * self.dates, Sums::default());
        let cell = row / self.cell.rows * shape.cols + col / self.cell.cols;
        let centimetres = (height * 100.0).round() as i32;
        let each = self.sums[cell * self.dates..][..self.dates].iter_mut().zip(series);
        for (sums, metres) in
            each.filter(|it| it.1.abs() < MOST_METRES && height.abs() < MOST_METRES)
        {
            sums.count += 1;
            sums.micrometres += (metres * 1e6).round() as i64;
            sums.centimetres_high += centimetres;
            sums.squared += i64::from(centimetres).pow(2);
        }
    }

    /// Returns the number of cells down and across.
    pub(super) fn shape(&self) -> Shape {
        Shape::new(self.size.rows.div_ceil(self.cell.rows), self.size.cols.div_ceil(self.cell.cols))
    }

    pub(super) fn means(&self, date: usize) -> CellMeans {
        let shape = self.shape();
        let mean = |sum: fn(&Sums) -> f64, unit: f64| {
            Array2::from_shape_fn(shape.dim(), |(row, col)| {
                let sums = self.sums.get((row * shape.cols + col) * self.dates + date);
                sums.map_or(f64::NAN, |it| sum(it) * unit / f64::from(it.count))
            })
        };
        CellMeans {
            millimetres: mean(|it| it.micrometres as f64, 1e-3),
            height: mean(|it| it.centimetres_high.into(), 1e-5),
            height_squared: mean(|it| it.squared as f64, 1e-10),
        }
    }
}

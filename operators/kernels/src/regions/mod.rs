//! What the pixels with one label add up to: statistics, shape, neighbours and outline.
//!
//! A [`RegionAccumulator`] finds the parts of regions in one tile, and parts [merge](Region::merge) in any order to
//! the same result.

mod merging;
mod outline;
mod statistics;
mod tally;

pub use merging::{Mergeable, Merges};
pub use outline::{Polygon, Run, outline};
pub use statistics::Statistics;
pub use tally::{RegionAccumulator, Wanted};

use serde::{Deserialize, Serialize};

/// The pixels with one label, or those of them within some tiles.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Region {
    /// Above 0.
    pub label: u32,
    /// The number of pixels.
    pub pixels: u64,
    /// The first row, and one past the last.
    pub rows: (u32, u32),
    /// For each band.
    pub bands: Vec<Statistics>,
    /// The edges of pixels on its boundary, with [`Wanted::shape`].
    pub perimeter: Edges,
    /// The sums of row, column, row², row x column and column², with [`Wanted::shape`].
    pub moments: [u128; 5],
    /// Each adjacent label, in order, with the edges that they share, with [`Wanted::neighbours`].
    pub neighbours: Vec<(u32, Edges)>,
    /// Its pixels, in any order, with [`Wanted::outline`].
    pub runs: Vec<Run>,
}

/// A count of pixel edges: those that run along a row, and those that run along a column.
pub type Edges = [u64; 2];

impl Region {
    /// Adds another part with the same label.
    pub fn merge(&mut self, other: Self) {
        self.pixels += other.pixels;
        self.rows = (self.rows.0.min(other.rows.0), self.rows.1.max(other.rows.1));
        self.bands.iter_mut().zip(&other.bands).for_each(|(ours, theirs)| ours.merge(theirs));
        self.perimeter = [0, 1].map(|way| self.perimeter[way] + other.perimeter[way]);
        self.moments = std::array::from_fn(|at| self.moments[at] + other.moments[at]);
        other.neighbours.into_iter().for_each(|(label, edges)| self.touch(label, edges));
        self.runs.extend(other.runs);
    }

    fn touch(&mut self, label: u32, edges: Edges) {
        match self.neighbours.binary_search_by_key(&label, |(label, _)| *label) {
            Ok(at) => {
                self.neighbours[at].1 = [0, 1].map(|way| self.neighbours[at].1[way] + edges[way])
            }
            Err(at) => self.neighbours.insert(at, (label, edges)),
        }
    }

    /// Its (row, column), where the first pixel's centre is at (0.5, 0.5).
    pub fn centroid(&self) -> [f64; 2] {
        [0, 1].map(|axis| self.moments[axis] as f64 / self.pixels as f64 + 0.5)
    }

    /// The variance of row, the covariance, and the variance of column, over its whole area: a pixel
    /// counts as a square, not a point.
    pub fn spread(&self) -> [f64; 3] {
        let ([rows, cols, row_squares, products, col_squares], count) =
            (self.moments.map(|sum| sum as i128), i128::from(self.pixels));
        let about_mean = |sum: i128, one: i128, other: i128| {
            (count * sum - one * other) as f64 / (count * count) as f64
        };
        [
            about_mean(row_squares, rows, rows) + 1.0 / 12.0,
            about_mean(products, rows, cols),
            about_mean(col_squares, cols, cols) + 1.0 / 12.0,
        ]
    }
}

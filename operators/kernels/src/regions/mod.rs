//! Measurements of the regions of a label image: statistics, shape, neighbours and outline.
//!
//! A [`RegionAccumulator`] finds the parts of regions in one tile, and parts [merge](Region::merge) in
//! any order to the same result. [`Attributes`] turns whole regions into the rows of a table.

mod accumulator;
mod attributes;
mod boundaries;
mod distribution;
mod figures;
mod hull;
mod labels;
mod outline;
mod simplification;
mod statistic;
mod statistics;

pub use accumulator::{RegionAccumulator, RegionProperties};
pub use attributes::{Attributes, Holds, NormalizedDifference, PixelGeometry};
pub use boundaries::BoundaryRecall;
pub use distribution::Distribution;
pub use figures::{Figure, Ring, clip_ring};
pub use labels::{LabelValues, count_labels, count_overlaps, paint_labels};
pub use outline::{PixelRun, Polygon, outline};
pub use simplification::{Simplification, keep_vertices};
pub use statistic::Statistic;
pub use statistics::Statistics;

use serde::{Deserialize, Serialize};

/// The measurements of the pixels with one label, or of those of them within some tiles.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Region {
    /// The label, which is above 0.
    pub label: u32,
    /// The number of pixels.
    pub pixels: u64,
    /// The first row, and one past the last.
    pub rows: (u32, u32),
    /// The statistics of each band.
    pub bands: Vec<Statistics>,
    /// The pixel edges on the boundary, as [`EdgeCounts`], with [`RegionProperties::shape`].
    pub perimeter: EdgeCounts,
    /// The sums of row, column, row², row x column and column², with [`RegionProperties::shape`].
    pub moments: [u128; 5],
    /// Each adjacent label, in order, with the [`EdgeCounts`] that they share, with [`RegionProperties::neighbours`].
    pub neighbours: Vec<(u32, EdgeCounts)>,
    /// The runs of pixels, in any order, with [`RegionProperties::outline`].
    pub runs: Vec<PixelRun>,
    /// The rarer measurements, if any are asked for.
    pub details: Option<Box<RegionDetails>>,
}

/// The measurements of a [`Region`] that most tables do without.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RegionDetails {
    /// The corners (row, column) of the convex hull, with [`RegionProperties::hull`].
    pub hull: Vec<[u32; 2]>,
    /// The values of each band, with [`RegionProperties::percentiles`], and then those of each plane of classes.
    pub distributions: Vec<Distribution>,
    /// Each band's absolute differences between adjacent pixels, with [`RegionProperties::texture`].
    pub textures: Vec<Statistics>,
    /// The corners (row, column) that the outline keeps, with [`RegionProperties::simplification`].
    pub vertices: Vec<[u32; 2]>,
}

impl RegionDetails {
    fn merge(&mut self, other: Self) {
        self.hull = hull::convex_hull([std::mem::take(&mut self.hull), other.hull].concat());
        let distributions = self.distributions.iter_mut().zip(other.distributions);
        distributions.for_each(|(ours, theirs)| ours.merge(theirs));
        self.textures.iter_mut().zip(&other.textures).for_each(|(ours, theirs)| ours.merge(theirs));
        self.vertices.extend(other.vertices);
    }
}

/// A count of pixel edges: those that run along a row, and those that run along a column.
pub type EdgeCounts = [u64; 2];

impl Region {
    /// Adds another part with the same label.
    pub fn merge(&mut self, other: Self) {
        self.pixels += other.pixels;
        self.rows = (self.rows.0.min(other.rows.0), self.rows.1.max(other.rows.1));
        self.bands.iter_mut().zip(&other.bands).for_each(|(ours, theirs)| ours.merge(theirs));
        self.perimeter = [0, 1].map(|way| self.perimeter[way] + other.perimeter[way]);
        self.moments = std::array::from_fn(|at| self.moments[at] + other.moments[at]);
        other.neighbours.into_iter().for_each(|(label, edges)| self.add_neighbour(label, edges));
        self.runs.extend(other.runs);
        if let Some((ours, theirs)) = self.details.as_mut().zip(other.details) {
            ours.merge(*theirs);
        }
    }

    /// Sorts the distributions, once all parts have been merged.
    pub fn finish(&mut self) {
        let details = self.details.iter_mut();
        details.flat_map(|details| &mut details.distributions).for_each(Distribution::sort);
    }

    /// Returns the number of entries in all its distributions.
    pub fn values_held(&self) -> usize {
        self.details.iter().flat_map(|it| &it.distributions).map(Distribution::entries).sum()
    }

    /// Traces the polygons of the runs, which are simplified if the region has vertices for that.
    pub fn into_polygons(self) -> Vec<Polygon> {
        let mut polygons = outline(self.runs);
        if let Some(details) = self.details.filter(|details| !details.vertices.is_empty()) {
            keep_vertices(&mut polygons, &details.vertices);
        }
        polygons
    }

    fn details_mut(&mut self) -> &mut RegionDetails {
        self.details.get_or_insert_default()
    }

    fn add_neighbour(&mut self, label: u32, edges: EdgeCounts) {
        let at = self.neighbours.partition_point(|(other, _)| *other < label);
        match self.neighbours.get_mut(at).filter(|(other, _)| *other == label) {
            Some((_, shared)) => *shared = [0, 1].map(|way| shared[way] + edges[way]),
            None => self.neighbours.insert(at, (label, edges)),
        }
    }

    /// Returns the mean (row, column), where the first pixel's centre is at (0.5, 0.5). It is NaN
    /// without [`RegionProperties::shape`].
    pub fn centroid(&self) -> [f64; 2] {
        [0, 1].map(|axis| self.moments[axis] as f64 / self.pixels_in_moments() + 0.5)
    }

    /// Returns the variance of row, the covariance, and the variance of column, in pixels squared. A
    /// pixel counts as a square, not a point. It is NaN without [`RegionProperties::shape`].
    pub fn covariance(&self) -> [f64; 3] {
        let ([rows, cols, row_squares, products, col_squares], count) =
            (self.moments.map(|sum| sum as i128), i128::from(self.pixels));
        let about_mean = |sum: i128, one: i128, other: i128| {
            (count * sum - one * other) as f64 / self.pixels_in_moments().powi(2)
        };
        [
            about_mean(row_squares, rows, rows) + 1.0 / 12.0,
            about_mean(products, rows, cols),
            about_mean(col_squares, cols, cols) + 1.0 / 12.0,
        ]
    }

    fn pixels_in_moments(&self) -> f64 {
        if self.perimeter == [0, 0] { f64::NAN } else { self.pixels as f64 }
    }
}

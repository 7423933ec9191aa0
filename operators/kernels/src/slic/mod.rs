//! SLIC superpixels (Achanta et al. 2012), defined in integers so that no result depends on the
//! order of the work. [`plain::segment`] is the definition.
//!
//! The image is cut into square *cells* of `step` pixels, each with one *centre*. A [`Survey`] fixes the
//! [`Metric`], which quantises colours and positions to integer *levels*. A [`Clustering`] assigns each
//! pixel to the nearest of the nine centres around it.
//!
//! Connectivity is then enforced. The pixels of one centre fall into 4-connected *pieces*, of which a
//! tile sees [`Fragments`]. Each centre keeps its largest piece, and an [`OrphanMerger`] merges the
//! other pieces, the *orphans*, into adjacent segments.

mod assign;
mod cell_pixels;
mod cell_table;
mod clustering;
mod code;
mod fragments;
mod lab;
mod metric;
mod orphans;
mod partial;
mod pieces;
pub mod plain;
mod runs;
mod segments;
mod speckle;
mod survey;
mod texture;

pub use cell_pixels::CellPixels;
pub use cell_table::{CellTable, Centres, Sums};
pub use clustering::Clustering;
pub use code::{NO_CENTRE, code_of};
pub use fragments::Fragments;
pub use lab::to_lab;
pub use metric::{MISSING, Metric, NO_DATA, add_walls, split_levels};
pub use orphans::{MERGE_REACH, MERGE_ROUNDS, MergeCandidate, OrphanMerger};
pub use pieces::{Pieces, RimFragments};
pub use segments::{SegmentKey, Segments};
pub use speckle::{
    despeckle, despeckling_reach, smooth, smoothing_reach, speckle_votes, to_decibels,
};
pub use survey::Survey;

/// A cell's (row, column) on the grid of cells. It also names the cell's centre.
pub type Cell = (usize, usize);

/// Returns the cells within `reach` rows and columns of `cell`, itself included.
fn around(cell: Cell, reach: usize) -> swathflow_geometry::Rect {
    use swathflow_geometry::{Rect, Shape};
    Rect::pixel(cell.0, cell.1).grow(Shape::square(reach))
}

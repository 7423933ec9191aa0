//! SLIC superpixels (Achanta et al. 2012), defined in integers so that no result depends on the
//! order of the work. [`plain::segment`] is the definition.
//!
//! The image is cut into square *cells* of `step` pixels, each with one *centre*. A [`Survey`] fixes
//! the [`Metric`], which turns colours and positions into integer *levels*. A [`Clustering`] gives
//! each pixel the nearest of the nine centres around it. The pixels of one centre fall into
//! connected *pieces*, which a tile sees as [`Fragments`]. Each centre keeps its largest piece, and
//! in an [`Adoption`] the other pieces, the *orphans*, join adjacent segments.

mod adoption;
mod assign;
mod cell_pixels;
mod cell_table;
mod clustering;
mod code;
mod fragments;
mod lab;
mod metric;
mod pieces;
pub mod plain;
mod runs;
mod segments;
mod survey;

pub use adoption::{ADOPTION_REACH, ADOPTION_ROUNDS, Adoption, Offer};
pub use cell_pixels::CellPixels;
pub use cell_table::{CellTable, Centres, Sums};
pub use clustering::Clustering;
pub use code::{NO_CENTRE, code_of};
pub use fragments::Fragments;
pub use lab::to_lab;
pub use metric::{Metric, NO_DATA};
pub use pieces::{Border, Pieces};
pub use segments::{SegmentKey, Segments};
pub use survey::Survey;

/// A cell's (row, column) on the grid of cells. It also names the cell's centre.
pub type Cell = (usize, usize);

/// The cells within `reach` rows and columns of `cell`, itself included.
fn around(cell: Cell, reach: usize) -> swathflow_geometry::Rect {
    use swathflow_geometry::{Rect, Shape};
    Rect::pixel(cell.0, cell.1).grow(Shape::square(reach))
}

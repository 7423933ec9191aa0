//! Sizes and rectangles on a pixel grid. Rows come first, and positions count from 0.

mod geotransform;

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub use geotransform::GeoTransform;

/// A size in rows and columns, written `ROWSxCOLS`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    /// The height.
    pub rows: usize,
    /// The width.
    pub cols: usize,
}

impl Shape {
    /// Returns `(rows, cols)`, as `ndarray` takes a shape.
    pub const fn dim(self) -> (usize, usize) {
        (self.rows, self.cols)
    }

    /// Returns the size of `rows` by `cols`.
    pub const fn new(rows: usize, cols: usize) -> Self {
        Self { rows, cols }
    }

    /// Returns the size of `edge` by `edge`.
    pub const fn square(edge: usize) -> Self {
        Self::new(edge, edge)
    }

    /// Returns the number of pixels.
    pub const fn area(self) -> usize {
        self.rows * self.cols
    }

    /// Multiplies by `unit` on each axis, which converts a count of cells of that size to pixels.
    pub const fn times(self, unit: Self) -> Self {
        Self::new(self.rows * unit.rows, self.cols * unit.cols)
    }

    /// Returns how far a window of this size, with odd edges, reaches from its centre.
    pub const fn halo(self) -> Self {
        Self::new(self.rows / 2, self.cols / 2)
    }

    /// Splits an image of this size into squares of `edge` pixels, row by row. The last ones may be smaller.
    pub fn squares(self, edge: usize) -> impl Iterator<Item = Rect> {
        let square =
            move |(row, col)| Rect::at(row * edge, col * edge, Self::square(edge)).clip(self);
        Rect::whole(self).cells(edge).positions().map(square)
    }

    /// Divides by `unit` on each axis, rounding down, which converts pixels to whole cells of that size.
    pub const fn over(self, unit: Self) -> Self {
        Self::new(self.rows / unit.rows, self.cols / unit.cols)
    }

    /// Returns the smaller of this size and `limit` on each axis.
    pub fn within(self, limit: Self) -> Self {
        Self::new(self.rows.min(limit.rows), self.cols.min(limit.cols))
    }
}

/// Converts `(rows, cols)`, as `ndarray` gives a shape.
impl From<(usize, usize)> for Shape {
    fn from((rows, cols): (usize, usize)) -> Self {
        Self { rows, cols }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.rows, self.cols)
    }
}

impl FromStr for Shape {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let edge = |part: &str| part.trim().parse::<u32>().ok().filter(|&edge| edge > 0);
        text.split_once(['x', 'X'])
            .and_then(|(rows, cols)| Some(Self::new(edge(rows)? as usize, edge(cols)? as usize)))
            .ok_or_else(|| "expected ROWSxCOLS with both above 0, such as 15x21".to_owned())
    }
}

/// The pixels of rows `top..bottom` and columns `left..right`.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Rect {
    /// The first row.
    pub top: usize,
    /// The first column.
    pub left: usize,
    /// One past the last row.
    pub bottom: usize,
    /// One past the last column.
    pub right: usize,
}

impl Rect {
    /// Returns the rectangle of `shape` whose first pixel is (`top`, `left`).
    pub const fn at(top: usize, left: usize, shape: Shape) -> Self {
        Self { top, left, bottom: top + shape.rows, right: left + shape.cols }
    }

    /// Returns the rectangle of one pixel.
    pub const fn pixel(row: usize, col: usize) -> Self {
        Self::at(row, col, Shape { rows: 1, cols: 1 })
    }

    /// Returns the rectangle that covers an image of `shape`.
    pub const fn whole(shape: Shape) -> Self {
        Self::at(0, 0, shape)
    }

    /// Returns the size.
    pub const fn shape(&self) -> Shape {
        Shape::new(self.bottom - self.top, self.right - self.left)
    }

    /// Returns the number of pixels.
    pub const fn area(&self) -> usize {
        self.shape().area()
    }

    /// Returns the range of rows.
    pub const fn rows(&self) -> Range<usize> {
        self.top..self.bottom
    }

    /// Returns the range of columns.
    pub const fn cols(&self) -> Range<usize> {
        self.left..self.right
    }

    /// Lists every (row, column), row by row.
    pub fn positions(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let cols = self.cols();
        self.rows().flat_map(move |row| cols.clone().map(move |col| (row, col)))
    }

    /// Returns the index of (`row`, `col`) in [`positions`](Self::positions). The pixel must lie inside.
    #[inline]
    pub const fn index_of(&self, row: usize, col: usize) -> usize {
        (row - self.top) * (self.right - self.left) + col - self.left
    }

    /// Tells whether the pixel lies inside.
    #[inline]
    pub fn contains(&self, row: usize, col: usize) -> bool {
        self.rows().contains(&row) && self.cols().contains(&col)
    }

    /// Returns the bounding box of both rectangles.
    pub fn join(self, other: Self) -> Self {
        let (top, left) = (self.top.min(other.top), self.left.min(other.left));
        let (bottom, right) = (self.bottom.max(other.bottom), self.right.max(other.right));
        Self { top, left, bottom, right }
    }

    /// Returns the bounding box of the (row, column) `pixels`, or `None` if there are none.
    pub fn around(pixels: impl IntoIterator<Item = (usize, usize)>) -> Option<Self> {
        pixels.into_iter().map(|(row, col)| Self::pixel(row, col)).reduce(Self::join)
    }

    /// Returns the pixels in both rectangles, or `None` if there are none.
    pub fn intersect(&self, other: &Self) -> Option<Self> {
        let (top, left) = (self.top.max(other.top), self.left.max(other.left));
        let (bottom, right) = (self.bottom.min(other.bottom), self.right.min(other.right));
        (top < bottom && left < right).then_some(Self { top, left, bottom, right })
    }

    /// Adds `margin` on every side, stopping at row and column 0.
    pub const fn grow(&self, margin: Shape) -> Self {
        Self {
            top: self.top.saturating_sub(margin.rows),
            left: self.left.saturating_sub(margin.cols),
            bottom: self.bottom + margin.rows,
            right: self.right + margin.cols,
        }
    }

    /// Clips to an image of `size`, in which the rectangle must start.
    pub fn clip(&self, size: Shape) -> Self {
        Self { bottom: self.bottom.min(size.rows), right: self.right.min(size.cols), ..*self }
    }

    /// Returns the rectangle with its position counted from the first pixel of `outer`, which must not start after it.
    pub const fn relative_to(&self, outer: &Self) -> Self {
        Self::at(self.top - outer.top, self.left - outer.left, self.shape())
    }

    /// Converts a rectangle of cells of size `unit` to pixels.
    pub const fn times(&self, unit: Shape) -> Self {
        Self::at(self.top * unit.rows, self.left * unit.cols, self.shape().times(unit))
    }

    /// Converts pixels to cells of size `unit`, rounding the position and the size down.
    pub const fn over(&self, unit: Shape) -> Self {
        Self::at(self.top / unit.rows, self.left / unit.cols, self.shape().over(unit))
    }

    /// Returns the cells that the rectangle touches, on a grid of squares of `step` pixels.
    pub const fn cells(&self, step: usize) -> Self {
        self.touched_cells(Shape::square(step))
    }

    /// Returns the cells that the rectangle touches, on a grid of cells of size `cell`.
    pub const fn touched_cells(&self, cell: Shape) -> Self {
        Self {
            top: self.top / cell.rows,
            left: self.left / cell.cols,
            bottom: self.bottom.div_ceil(cell.rows),
            right: self.right.div_ceil(cell.cols),
        }
    }
}

impl fmt::Display for Rect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rows {:?}, columns {:?}", self.rows(), self.cols())
    }
}

impl FromStr for Rect {
    type Err = String;

    /// Reads `ROW,COL,ROWS,COLS`.
    fn from_str(text: &str) -> Result<Self, String> {
        let numbers: Option<Vec<usize>> =
            text.split(',').map(|part| Some(part.trim().parse::<u32>().ok()? as usize)).collect();
        match numbers.as_deref() {
            Some(&[top, left, rows, cols]) if rows > 0 && cols > 0 => {
                Ok(Self::at(top, left, Shape::new(rows, cols)))
            }
            _ => Err("expected ROW,COL,ROWS,COLS with ROWS and COLS above 0".to_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_sizes_and_rectangles_rows_first() {
        assert_eq!("15x21".parse(), Ok(Shape { rows: 15, cols: 21 }));
        assert_eq!("1,2,3,4".parse(), Ok(Rect { top: 1, left: 2, bottom: 4, right: 6 }));
        assert!(["15", "0x3", "3x-1", "1x2x3"].iter().all(|bad| bad.parse::<Shape>().is_err()));
        assert!(["1,2,3", "1,2,0,4", "-1,2,3,4"].iter().all(|bad| bad.parse::<Rect>().is_err()));
    }

    #[test]
    fn touching_rectangles_share_nothing() {
        let square = Rect::whole(Shape::square(4));
        assert_eq!(square.intersect(&Rect::at(0, 4, Shape::square(4))), None);
        assert_eq!(square.intersect(&Rect::at(3, 3, Shape::square(4))), Some(Rect::pixel(3, 3)));
    }
}

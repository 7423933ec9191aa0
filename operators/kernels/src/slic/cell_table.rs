use serde::{Deserialize, Serialize};
use swathflow_geometry::Rect;

use super::Cell;

/// The fields of a record of [`Sums`] or [`Centres`]. Positions count from the corner of the cell above
/// and to the left of the centre's own, so they are never negative.
pub(super) const COUNT: usize = 0;
pub(super) const ROW: usize = 1;
pub(super) const COL: usize = 2;
pub(super) const COLOUR: usize = 3;

/// A record for each cell of a rectangle of cells: a count, a position and a colour.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CellTable<V> {
    cells: Rect,
    width: usize,
    values: Vec<V>,
}

/// A table of each centre's number of pixels and the sums of their levels.
pub type Sums = CellTable<u64>;

/// A table of whether each centre exists, and of the mean levels of its pixels.
pub type Centres = CellTable<u16>;

impl<V: Copy + Default> CellTable<V> {
    /// Creates a table of zeros, which means no pixels or no centres.
    pub fn new(cells: Rect, bands: usize) -> Self {
        let width = COLOUR + bands;
        Self { cells, width, values: vec![V::default(); cells.area() * width] }
    }

    /// Returns the cells that the table covers.
    pub fn cells(&self) -> Rect {
        self.cells
    }

    /// Returns a table over `cells`, with this one's records where the two overlap and zeros elsewhere.
    pub fn over(&self, cells: Rect) -> Self {
        let mut table = Self::new(cells, self.width - COLOUR);
        table.paste(self);
        table
    }

    /// Returns the part of this table within `cells`.
    pub fn part(&self, cells: Rect) -> Self {
        self.over(self.cells.intersect(&cells).unwrap_or_default())
    }

    /// Copies in the records of `other` where the two overlap.
    pub fn paste(&mut self, other: &Self) {
        self.zip_rows(other, |ours, theirs| ours.copy_from_slice(theirs));
    }

    #[inline]
    pub(super) fn get(&self, (row, col): Cell) -> &[V] {
        &self.values[self.cells.index_of(row, col) * self.width..][..self.width]
    }

    #[inline]
    pub(super) fn get_mut(&mut self, (row, col): Cell) -> &mut [V] {
        &mut self.values[self.cells.index_of(row, col) * self.width..][..self.width]
    }

    fn zip_rows<W>(&mut self, other: &CellTable<W>, mut visit: impl FnMut(&mut [V], &[W])) {
        let Some(both) = self.cells.intersect(&other.cells) else { return };
        let length = both.shape().cols * self.width;
        for row in both.rows() {
            let ours = self.cells.index_of(row, both.left) * self.width;
            let theirs = other.cells.index_of(row, both.left) * self.width;
            visit(&mut self.values[ours..][..length], &other.values[theirs..][..length]);
        }
    }
}

impl Sums {
    /// Adds the sums of `other` where the two overlap.
    pub fn add(&mut self, other: &Self) {
        self.zip_rows(other, |ours, theirs| {
            ours.iter_mut().zip(theirs).for_each(|(sum, more)| *sum += more)
        });
    }

    /// Forgets the sums of the cells with fewer than `count` pixels.
    pub fn drop_below(&mut self, count: u64) {
        let records = self.values.chunks_exact_mut(self.width);
        records.filter(|sums| sums[COUNT] < count).for_each(|sums| sums.fill(0));
    }
}

impl Centres {
    /// Returns the Euclidean norm, in levels, of how far all centres have moved since `earlier`.
    pub fn movement_since(&self, earlier: &Self) -> f64 {
        let levels = self.values.iter().zip(&earlier.values);
        let squares = levels.map(|(&now, &then)| u64::from(now.abs_diff(then)).pow(2));
        (squares.sum::<u64>() as f64).sqrt()
    }

    /// Moves each centre that has pixels in `sums` to their mean.
    pub fn move_to(&mut self, sums: &Sums) {
        let width = self.width;
        self.zip_rows(sums, |centres, sums| {
            for (centre, sums) in centres.chunks_exact_mut(width).zip(sums.chunks_exact(width)) {
                if sums[COUNT] > 0 {
                    let count = sums[COUNT] as i64 as f64;
                    for (level, &sum) in centre.iter_mut().zip(sums) {
                        *level = (sum as i64 as f64 / count + 0.5) as u16;
                    }
                }
            }
        });
    }

    /// Returns the record of the centre of `cell`, if there is one.
    #[inline]
    pub(super) fn centre(&self, cell: Cell) -> Option<&[u16]> {
        let record = self.cells.contains(cell.0, cell.1).then(|| self.get(cell));
        record.filter(|centre| centre[COUNT] > 0)
    }
}

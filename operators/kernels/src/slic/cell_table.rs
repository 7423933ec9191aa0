use serde::{Deserialize, Serialize};
use swathflow_geometry::Rect;

use super::{Cell, MISSING};

/// The fields of a record of [`Sums`] or [`Centres`]. Positions count from the corner of the cell above
/// and to the left of the centre's own, so they are never negative.
pub(super) const COUNT: usize = 0;
pub(super) const ROW: usize = 1;
pub(super) const COL: usize = 2;
pub(super) const COLOUR: usize = 3;

/// The [`colour_gap`] of centres without a band in common, which is more than any other.
pub(super) const NOTHING_IN_COMMON: u32 = 120_000_000;

/// A record for each cell of a rectangle of cells: a count, a position and a colour.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CellTable<V> {
    cells: Rect,
    width: usize,
    values: Vec<V>,
}

/// Each centre's number of pixels and the sums of their levels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sums {
    pub(super) totals: CellTable<u64>,
    /// In place of each level, the number of pixels that lack that band, if any do.
    lacking: Option<CellTable<u64>>,
}

/// A table of whether each centre exists, and of the mean levels of its pixels. A band that none of them has had
/// is [`MISSING`].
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

impl CellTable<u64> {
    fn add(&mut self, other: &Self) {
        self.zip_rows(other, |ours, theirs| {
            ours.iter_mut().zip(theirs).for_each(|(sum, more)| *sum += more)
        });
    }
}

impl Sums {
    /// Creates the sums of no pixels.
    pub fn new(cells: Rect, bands: usize) -> Self {
        Self { totals: CellTable::new(cells, bands), lacking: None }
    }

    /// Returns the part of the sums within `cells`.
    pub fn part(&self, cells: Rect) -> Self {
        let lacking = self.lacking.as_ref().map(|lacking| lacking.part(cells));
        Self { totals: self.totals.part(cells), lacking }
    }

    /// Adds the sums of `other` where the two overlap.
    pub fn add(&mut self, other: &Self) {
        self.totals.add(&other.totals);
        other.lacking.iter().for_each(|lacking| self.lacking_mut().add(lacking));
    }

    /// Forgets the sums of the cells with fewer than `count` pixels.
    pub fn drop_below(&mut self, count: u64) {
        let records = self.totals.values.chunks_exact_mut(self.totals.width);
        records.filter(|sums| sums[COUNT] < count).for_each(|sums| sums.fill(0));
    }

    /// Changes the sums of `cell` so that their means are those of `levels` that exist.
    pub(super) fn recolour(&mut self, cell: Cell, levels: &[Option<u16>]) {
        let sums = self.totals.get_mut(cell);
        for (field, level) in (COLOUR..).zip(levels) {
            let count = sums[COUNT] - self.lacking.as_ref().map_or(0, |it| it.get(cell)[field]);
            sums[field] = level.map_or(sums[field], |level| count * u64::from(level));
        }
    }

    pub(super) fn lacking_mut(&mut self) -> &mut CellTable<u64> {
        let CellTable { cells, width, .. } = self.totals;
        self.lacking.get_or_insert_with(|| CellTable::new(cells, width - COLOUR))
    }
}

impl Centres {
    /// Returns the Euclidean norm, in levels, of how far all centres have moved since `earlier`.
    pub fn movement_since(&self, earlier: &Self) -> f64 {
        let levels = self.values.iter().zip(&earlier.values);
        let squares = levels.map(|(&now, &then)| u64::from(now.abs_diff(then)).pow(2));
        (squares.sum::<u64>() as f64).sqrt()
    }

    /// Moves each centre that has pixels in `sums` to their mean. A band that they all lack stays as it is.
    pub fn move_to(&mut self, Sums { totals, lacking }: &Sums) {
        let mean = |sum: u64, count: u64| (sum as i64 as f64 / count as i64 as f64 + 0.5) as u16;
        let both = self.cells.intersect(&totals.cells).unwrap_or_default();
        for cell in both.positions() {
            let (centre, sums) = (self.get_mut(cell), totals.get(cell));
            let count = sums[COUNT];
            match lacking {
                _ if count == 0 => {}
                None => centre.iter_mut().zip(sums).for_each(|(to, &sum)| *to = mean(sum, count)),
                Some(lacking) => {
                    let (is_new, lacking) = (centre[COUNT] == 0, lacking.get(cell));
                    for (field, (level, &sum)) in centre.iter_mut().zip(sums).enumerate() {
                        *level = match count - if field < COLOUR { 0 } else { lacking[field] } {
                            0 if is_new => MISSING,
                            0 => *level,
                            count => mean(sum, count),
                        };
                    }
                }
            }
        }
    }

    /// Returns the colour that the record `centre` has for the pixels of `cell`. For a band that it lacks, it
    /// takes the level of that cell's own centre, so that the band favours neither.
    #[inline(always)]
    pub(super) fn colour_for<'a>(
        &self,
        cell: Cell,
        centre: &'a [u16],
        scratch: &'a mut Vec<u16>,
    ) -> &'a [u16] {
        if !lacks_a_band(centre) {
            return &centre[COLOUR..];
        }
        let levels = centre.iter().zip(self.centre(cell).unwrap_or(centre)).skip(COLOUR);
        scratch.clear();
        scratch.extend(
            levels.map(|(&level, own)| if level == MISSING { own % MISSING } else { level }),
        );
        scratch
    }

    /// Returns the record of the centre of `cell`, if there is one.
    #[inline]
    pub(super) fn centre(&self, cell: Cell) -> Option<&[u16]> {
        let record = self.cells.contains(cell.0, cell.1).then(|| self.get(cell));
        record.filter(|centre| centre[COUNT] > 0)
    }
}

#[inline(always)]
fn lacks_a_band(centre: &[u16]) -> bool {
    centre[COLOUR..].iter().fold(0, |all, level| all | level) & MISSING != 0
}

/// Returns the squared distance between the colours of two centres' records. It is taken over the bands that both have,
/// and scaled to all.
#[inline(always)]
pub(super) fn colour_gap(one: &[u16], other: &[u16]) -> u32 {
    let (mut sum, mut common) = (0, 0);
    for (a, b) in one[COLOUR..].iter().zip(&other[COLOUR..]) {
        let is_common = u32::from((a | b) & MISSING == 0);
        (sum, common) = (sum + is_common * u32::from(a.abs_diff(*b)).pow(2), common + is_common);
    }
    let bands = (one.len() - COLOUR) as u32;
    match common {
        _ if common == bands => sum,
        0 => NOTHING_IN_COMMON,
        _ => (u64::from(sum) * u64::from(bands) / u64::from(common)) as u32,
    }
}

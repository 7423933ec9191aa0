use bytemuck::{Pod, Zeroable};
use ndarray::{ArrayView3, s};
use swathflow_geometry::{Rect, Shape};

use super::metric::{MISSING, Metric, NO_DATA, WALL_BITS, row_stride};
use super::texture::Texture;

pub(super) const LANES: usize = 16;

/// The bits of a word that are no part of its levels.
const MARKS: i32 = word(MISSING | WALL_BITS, MISSING);

/// Sixteen pixels, each as two 16-bit levels: two bands, or a row and a column.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Words(pub [i32; LANES]);

impl Words {
    const NO_DATA: Self = Self([-1; LANES]);
}

#[inline(always)]
pub(super) const fn word(low: u16, high: u16) -> i32 {
    low as i32 | (high as i32) << 16
}

/// The rows of every cell that one assignment visits.
pub(super) struct RowSet {
    /// The positions of a cell's pixels, row by row.
    pub positions: Vec<Words>,
    /// The levels, indexed by cell, then pair of bands, then as `positions`.
    pub colours: Vec<Words>,
}

/// The levels of a tile, stored cell by cell so that a vector holds pixels with the same nine
/// candidate centres.
pub struct CellPixels {
    pub(super) metric: Metric,
    pub(super) rect: Rect,
    /// The shape of a cell, which is less than a step only where the whole tile is.
    pub(super) cell: Shape,
    pub(super) row_sets: Vec<RowSet>,
    /// True for each cell that has been given any pixels.
    pub(super) filled: Vec<bool>,
    /// True for each cell in which a pixel lacks some of the bands.
    pub(super) partial: Vec<bool>,
    /// Each pixel's [walls](crate::walls), or nothing if there are none.
    pub(super) walls: Vec<u8>,
}

impl CellPixels {
    /// Allocates the pixels of `rect`, all as no data.
    ///
    /// # Panics
    ///
    /// Panics if `rect` does not start on a cell's corner.
    pub fn new(metric: &Metric, rect: Rect) -> Self {
        let step = metric.step();
        assert!(rect.top.is_multiple_of(step) && rect.left.is_multiple_of(step));
        let cell = Shape::square(step).within(rect.shape());
        let planes = rect.cells(step).area() * metric.bands().div_ceil(2);
        let ramp: Vec<_> =
            (0..cell.rows.max(cell.cols)).map(|at| metric.position(at) as u16).collect();
        let row_set = |first: usize| {
            let rows = (first..cell.rows).step_by(row_stride(step));
            let mut positions = vec![Words::zeroed(); (rows.len() * cell.cols).div_ceil(LANES)];
            let words: &mut [i32] = bytemuck::cast_slice_mut(&mut positions);
            for (words, row) in words.chunks_mut(cell.cols).zip(rows) {
                words.iter_mut().zip(&ramp).for_each(|(to, &col)| *to = word(ramp[row], col));
            }
            RowSet { colours: vec![Words::NO_DATA; planes * positions.len()], positions }
        };
        let row_sets = (0..row_stride(step)).map(row_set).collect();
        let filled = vec![false; rect.cells(step).area()];
        let (metric, partial) = (metric.clone(), filled.clone());
        Self { metric, rect, cell, row_sets, filled, partial, walls: Vec::new() }
    }

    /// Returns the bytes of one `cell`, which is smaller than a step only where the image is.
    pub fn bytes_per_cell(step: usize, cell: Shape, bands: usize) -> usize {
        let sets = row_stride(step);
        let vectors = |first: usize| {
            (cell.rows.saturating_sub(first).div_ceil(sets) * cell.cols).div_ceil(LANES)
        };
        (0..sets).map(vectors).sum::<usize>() * bands.div_ceil(2) * size_of::<Words>()
    }

    /// Copies in `levels` (band, row, column), whose first pixel is at (`top`, `left`) in the image.
    ///
    /// # Panics
    ///
    /// Panics if they do not lie within the tile, or if their rows are not contiguous in memory.
    pub fn paste(&mut self, top: usize, left: usize, levels: ArrayView3<u16>) {
        let (bands, rows, cols) = levels.dim();
        let (step, pairs, sets) = (self.metric.step(), bands.div_ceil(2), self.row_sets.len());
        let cells = self.rect.cells(step);
        for (row, col) in Rect::at(top, left, Shape::new(rows, cols)).cells(step).positions() {
            self.filled[cells.index_of(row, col)] = true;
        }
        let zeros = vec![0; cols];
        let mut words = vec![0; cols];
        for row in 0..rows {
            let (cell_row, offset) = ((top + row) / step, (top + row) % step);
            let line = |band: usize| match band < bands {
                true => levels.slice(s![band, row, ..]).to_slice().expect("rows are contiguous"),
                false => &zeros,
            };
            for pair in 0..pairs {
                for ((to, &low), &high) in
                    words.iter_mut().zip(line(2 * pair)).zip(line(2 * pair + 1))
                {
                    *to = word(low, high);
                }
                let marks = |word: &i32| if *word as u16 == NO_DATA { 0 } else { word & MARKS };
                if words.iter().fold(0, |all, word| all | marks(word)) != 0 {
                    self.take_marks((top + row, left), line(0), &mut words);
                }
                let set = &mut self.row_sets[offset % sets];
                let plane = set.positions.len() * LANES;
                let colours: &mut [i32] = bytemuck::cast_slice_mut(&mut set.colours);
                let first_cell = cells.index_of(cell_row, left / step);
                let mut start =
                    (first_cell * pairs + pair) * plane + offset / sets * self.cell.cols;
                let (mut rest, mut skip) = (&words[..], left % step);
                while !rest.is_empty() {
                    let (part, after) = rest.split_at(rest.len().min(step - skip));
                    colours[start + skip..][..part.len()].copy_from_slice(part);
                    (rest, skip, start) = (after, 0, start + pairs * plane);
                }
            }
        }
    }

    /// Lists the texture of each cell.
    pub(super) fn textures(&self) -> Vec<Texture> {
        let (pairs, sets) = (self.metric.bands().div_ceil(2), self.row_sets.len());
        // Each row's words, with their number in a plane and the row's start in one.
        let rows = Vec::from_iter((0..self.cell.rows).map(|row| {
            let set = &self.row_sets[row % sets];
            let colours: &[i32] = bytemuck::cast_slice(&set.colours);
            (colours, set.positions.len() * LANES, row / sets * self.cell.cols)
        }));
        let of_cell = |cell: usize| {
            Texture::of(&self.metric, |band, row, col| {
                let &(colours, plane, start) = rows.get(row).filter(|_| col < self.cell.cols)?;
                let word = |pair: usize| colours[(cell * pairs + pair) * plane + start + col];
                let level = (word(band / 2) >> (band % 2 * 16)) as u16;
                (word(0) as u16 != NO_DATA && level != MISSING).then_some(level)
            })
        };
        (0..self.filled.len()).map(of_cell).collect()
    }

    /// Notes the cells with missing bands among a row's `words` from `start` on, and moves their walls out of them.
    /// `first` has their first band.
    fn take_marks(&mut self, (row, start): (usize, usize), first: &[u16], words: &mut [i32]) {
        let step = self.metric.step();
        let first_cell = self.rect.cells(step).index_of(row / step, self.rect.left / step);
        let (mut col, mut at) = (start, 0);
        while at < words.len() {
            let cols = at..words.len().min(at + step - col % step);
            let has_data = words[cols.clone()].iter().zip(&first[cols.clone()]);
            let marks = has_data.fold(0, |all, (word, &first)| match first {
                NO_DATA => all,
                _ => all | word,
            });
            self.partial[first_cell + (col - self.rect.left) / step] |=
                marks & word(MISSING, MISSING) != 0;
            if marks & i32::from(WALL_BITS) != 0 {
                self.walls.resize(self.rect.area(), 0);
                let walls = &mut self.walls[self.rect.index_of(row, col)..];
                for (walls, word) in walls.iter_mut().zip(&mut words[cols.clone()]) {
                    let bits = if *word as u16 == NO_DATA { 0 } else { *word as u16 & WALL_BITS };
                    (*walls, *word) = ((bits >> 8) as u8, *word ^ i32::from(bits));
                }
            }
            (col, at) = (col + cols.len(), cols.end);
        }
    }
}

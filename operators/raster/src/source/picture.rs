//! A picture of a raster that is read block by block, from coarse to fine, and can be shown at any time.

use std::cmp::Reverse;
use std::ops::Range;

use super::Preview;
use crate::prelude::*;

/// The samples that are decoded before [`Picture::advance`] may stop, so that a small picture is always whole.
const LEAST_WORK: usize = 2 << 20;

/// The raster's rows or columns that a picture shows.
struct Ticks {
    pixels: Vec<usize>,
    /// The runs of them that share a storage block.
    runs: Vec<Range<usize>>,
}

impl Ticks {
    /// Takes the middle of each of `count` equal parts of `range`.
    fn new(range: Range<usize>, count: usize, block: usize) -> Self {
        let middle = |at: usize| range.start + (2 * at + 1) * range.len() / (2 * count);
        let pixels = Vec::from_iter((0..count).map(middle));
        let mut end = 0;
        let runs = pixels.chunk_by(|one, other| one / block == other / block).map(|run| {
            end += run.len();
            end - run.len()..end
        });
        Self { runs: runs.collect(), pixels }
    }

    /// Returns the tick that stands in for tick `own` while only the run `read` is known.
    fn stand_in(&self, own: usize, read: usize) -> usize {
        if self.runs.len() == 1 { own } else { self.runs[read].start }
    }
}

/// The progress of one picture. See [`Preview::plan`].
pub struct Picture {
    bands: Vec<usize>,
    window: Rect,
    from_overviews: bool,
    rows: Ticks,
    cols: Ticks,
    block_area: usize,
    /// The samples by (band, row, column). They are NaN until they are read.
    values: Array3<Complex64>,
    /// The blocks that are left, by their runs of rows and of columns, with the next one last.
    pending: Vec<(usize, usize)>,
    is_read: Array2<bool>,
}

impl Picture {
    pub(super) fn new(
        bands: &[usize],
        window: Rect,
        size: Shape,
        block: Shape,
        from_overviews: bool,
    ) -> Self {
        let rows = Ticks::new(window.rows(), size.rows, block.rows);
        let cols = Ticks::new(window.cols(), size.cols, block.cols);
        let blocks = (rows.runs.len(), cols.runs.len());
        let mut pending = Vec::from_iter(ndarray::indices(blocks));
        pending.sort_by_key(|&(row, col)| ((row | col).trailing_zeros(), Reverse((row, col))));
        Self {
            values: Array3::from_elem((bands.len(), size.rows, size.cols), f64::NAN.into()),
            is_read: Array2::default(blocks),
            block_area: block.area(),
            bands: bands.to_vec(),
            window,
            from_overviews,
            rows,
            cols,
            pending,
        }
    }

    /// Reads more of `raster`, for as long as `may_go_on` says so.
    ///
    /// # Errors
    ///
    /// Fails if a band does not exist, or cannot be read.
    pub fn advance(&mut self, raster: &Preview, may_go_on: impl Fn() -> bool) -> Result<()> {
        let mut work = 0;
        while let Some(&(down, across)) = self.pending.last()
            && (work < LEAST_WORK || may_go_on())
        {
            let (rows, cols) = (self.rows.runs[down].clone(), self.cols.runs[across].clone());
            for (mut plane, &band) in self.values.outer_iter_mut().zip(&self.bands) {
                let own = match self.from_overviews {
                    true => {
                        raster.reduced(band, self.window, Shape::new(rows.len(), cols.len()))?
                    }
                    false => raster.pick(
                        band,
                        &self.rows.pixels[rows.clone()],
                        &self.cols.pixels[cols.clone()],
                    )?,
                };
                plane.slice_mut(s![rows.clone(), cols.clone()]).assign(&own);
            }
            work += self.block_area * self.bands.len();
            self.is_read[(down, across)] = true;
            self.pending.pop();
        }
        Ok(())
    }

    /// Tells whether every sample has been read.
    pub fn is_whole(&self) -> bool {
        self.pending.is_empty()
    }

    /// Returns the samples by (band, row, column), with NaN for no data and for those that are yet to be read.
    pub fn samples(&self) -> &Array3<Complex64> {
        &self.values
    }

    /// Returns the samples by (band, row, column). Until they are whole, it is a mosaic of cells that each
    /// repeat one pixel of their own, so it shows no pattern that the raster lacks.
    pub fn draft(&self) -> Array3<Complex64> {
        let mut picture = self.values.clone();
        if self.is_whole() {
            return picture;
        }
        for (down, across) in ndarray::indices(self.is_read.dim()) {
            let mut corners =
                (0..usize::BITS).map(|level| (down >> level << level, across >> level << level));
            let Some(read) = corners.find(|&corner| self.is_read[corner]) else { continue };
            let (rows, cols) = (self.rows.runs[down].clone(), self.cols.runs[across].clone());
            for ((band, row, col), value) in
                picture.slice_mut(s![.., rows.clone(), cols.clone()]).indexed_iter_mut()
            {
                let row = self.rows.stand_in(rows.start + row, read.0);
                *value = self.values[(band, row, self.cols.stand_in(cols.start + col, read.1))];
            }
        }
        picture
    }
}

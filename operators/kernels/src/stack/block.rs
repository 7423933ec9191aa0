//! The kernels work on blocks of pixels small enough for their tables to stay in cache.

use num_complex::Complex32;
use swathflow_geometry::{Rect, Shape};

use super::cells::Cells;
use super::direct_sums::DirectSums;
use super::lanes::MAX_LANES;
use super::scatterers::Scatterers;
use super::{Padded, Shp, is_data};

/// The most cells across a block.
const COLS: usize = 32;

/// Window sums are looked up in groups of this many columns, fixed on the image.
pub(super) const GROUP: usize = 4;

/// What a kernel walks over.
pub(super) struct Walk<'a> {
    pub stack: Padded<'a>,
    pub shp: &'a Shp,
    pub cells: &'a Cells,
    /// The dates that are loaded, and tested.
    pub dates: &'a [usize],
    /// For linking, which keeps point targets out of windows.
    pub scatterers: Option<&'a Scatterers>,
    /// For adaptive windows: by cell and then the window's row, the pixels that may be summed.
    pub windows: Option<&'a [u64]>,
}

/// The most cells in a block whose cells each get `channels` sums. A stride makes a block wider, up
/// to the 128 bits that hold one of its rows.
fn most_cells(shp: &Shp, stride: Shape, channels: usize) -> Shape {
    let widest = (u128::BITS as usize - (GROUP - 1) - (shp.window.cols - 1)).min(2 * COLS);
    let cols = (widest / stride.cols).min(COLS);
    let cells = ((16 << 20) / (size_of::<f32>() * channels.max(1))).clamp(2 * COLS, COLS * COLS);
    Shape::new((cells / cols).min(128 / stride.rows), cols)
}

/// The rows and the pitch of the samples of a block of `size` pixels.
fn padded(shp: &Shp, size: Shape) -> (usize, usize) {
    let cols = GROUP - 1 + size.cols + shp.window.cols - 1;
    (size.rows + shp.window.rows - 1, cols.next_multiple_of(MAX_LANES))
}

/// The memory that a walk needs for `dates`, with `channels` sums for each cell.
pub(super) fn walk_bytes(shp: &Shp, stride: Shape, dates: usize, channels: usize) -> usize {
    let cells = most_cells(shp, stride, channels);
    let (rows, pitch) = padded(shp, cells.times(stride));
    let sums = (cells.area() + 4 * MAX_LANES) * channels * 4;
    let copy = if stride.area() < DirectSums::LEAST_CELL { 0 } else { 8 * (dates + MAX_LANES) };
    let samples = (rows + 1) * pitch * (dates * 12 + copy);
    let tables = (cells.area() + 2048) * 128;
    let masks = cells.area() * (shp.window.rows + stride.rows) * (16 + shp.window.cols);
    sums + samples + tables + masks
}

/// The memory that [`filter`](super::filter) needs for `pairs` of `dates`, beside its input and
/// output.
pub fn workspace_bytes(shp: &Shp, dates: usize, pairs: usize) -> usize {
    walk_bytes(shp, Shape::square(1), dates, dates + 2 * pairs)
}

/// The samples of one block and its halo. Its rows and columns count from the halo's corner, which
/// is moved left to the start of a group. Pixels without data, or outside the image, are zero.
pub(super) struct Block {
    pub dates: usize,
    pub halo: Shape,
    /// The most cells that it can hold.
    pub limit: Shape,
    /// The cells across it, and the columns that their windows reach.
    pub across: usize,
    pub cols: usize,
    /// For each cell, the first row and column of its pixel's window.
    pub corners: Vec<(usize, usize)>,
    /// For each cell, its place in a plane of results.
    pub places: Vec<usize>,
    pub pitch: usize,
    /// By row, then date, then real or imaginary part, then column. A vector can be read anywhere.
    pub parts: Vec<f32>,
    /// For each row, one bit for each column that has data, and one for each point target.
    pub has_data: Vec<u128>,
    pub targets: Vec<u128>,
    /// For linking, by row and then column: how bright the ground is. A vector can be read anywhere.
    pub ground: Vec<f32>,
}

impl Block {
    pub fn new(walk: &Walk, channels: usize) -> Self {
        let (shp, stride, dates) = (walk.shp, walk.cells.stride, walk.dates.len());
        if let Err(fault) = shp.validate() {
            panic!("{fault}");
        }
        let limit = most_cells(shp, stride, channels);
        let (rows, pitch) = padded(shp, limit.within(walk.cells.rect.shape()).times(stride));
        Self {
            dates,
            halo: shp.halo(),
            limit,
            across: 0,
            cols: 0,
            corners: Vec::new(),
            places: Vec::new(),
            pitch,
            parts: vec![0.0; rows * 2 * dates * pitch + MAX_LANES],
            has_data: Vec::new(),
            targets: Vec::new(),
            ground: vec![0.0; rows * pitch + MAX_LANES],
        }
    }

    /// The planes of one row: the real and imaginary parts of each date in turn.
    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f32] {
        &self.parts[self.index_of(row, 0)..][..2 * self.dates * self.pitch]
    }

    /// Where the real part of a pixel's first date is.
    #[inline(always)]
    pub fn index_of(&self, row: usize, col: usize) -> usize {
        row * 2 * self.dates * self.pitch + col
    }

    /// The row and column of a cell's pixel.
    #[inline(always)]
    pub fn centre(&self, cell: usize) -> (usize, usize) {
        (self.corners[cell].0 + self.halo.rows, self.corners[cell].1 + self.halo.cols)
    }

    /// Takes the cells `part` of the walk.
    #[inline(always)]
    pub fn load(&mut self, walk: &Walk, part: Rect) {
        let (halo, pitch, stack, cells) = (self.halo, self.pitch, walk.stack, walk.cells);
        let rect = part.times(cells.stride);
        let margin = (rect.left + (GROUP - 1) * halo.cols) % GROUP;
        (self.across, self.cols) = (part.shape().cols, margin + rect.shape().cols + 2 * halo.cols);
        self.places = part.positions().map(|(row, col)| cells.rect.index_of(row, col)).collect();
        self.corners = (self.places.iter().map(|&place| cells.centres[place]))
            .map(|(row, col)| (row - rect.top, margin + col - rect.left))
            .collect();

        let present =
            rect.grow(halo).intersect(&stack.rect).expect("the core lies within the samples");
        let first = margin + halo.cols + present.left - rect.left;
        let source = present.relative_to(&stack.rect);
        self.has_data = vec![0; rect.shape().rows + 2 * halo.rows];
        self.targets = self.has_data.clone();
        self.parts.fill(0.0);
        for (row, source_row) in (halo.rows + present.top - rect.top..).zip(source.rows()) {
            let planes = &mut self.parts[row * 2 * self.dates * pitch..][..2 * self.dates * pitch];
            let mut valid = [u32::MAX; u128::BITS as usize];
            for (&date, planes) in walk.dates.iter().zip(planes.chunks_exact_mut(2 * pitch)) {
                let line: &[Complex32] = &stack.line(date, source_row)[source.cols()];
                let (re, im) = planes.split_at_mut(pitch);
                for (((re, im), valid), sample) in
                    re[first..].iter_mut().zip(&mut im[first..]).zip(&mut valid).zip(line)
                {
                    (*re, *im) = (sample.re, sample.im);
                    *valid &= if is_data(*sample) { u32::MAX } else { 0 };
                }
            }
            for ((col, source_col), valid) in (first..).zip(source.cols()).zip(valid) {
                let (mut has_data, pixel) = (valid != 0, (source_row, source_col));
                if let Some(known) = walk.scatterers {
                    has_data = known.has_data[pixel];
                    self.targets[row] |= u128::from(known.targets[pixel]) << col;
                    self.ground[row * pitch + col] = known.ground[pixel];
                }
                self.has_data[row] |= u128::from(has_data) << col;
                if !has_data {
                    planes[col..].iter_mut().step_by(pitch).for_each(|part| *part = 0.0);
                }
            }
        }
    }
}

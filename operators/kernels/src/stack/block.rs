//! Blocks: the pieces of a tile that are small enough for the kernels' tables to stay in cache.

use num_complex::Complex32;
use swathflow_geometry::{Rect, Shape};

use super::cells::Cells;

use super::lanes::MAX_LANES;
use super::scatterers::Scatterers;
use super::{Padded, Shp, is_data};

/// The maximum number of cells across a block.
const COLS: usize = 32;

/// The width, in columns, of the groups in which window sums are looked up. Groups are fixed on the
/// image, so that the order of a sum does not depend on the tiling.
pub(super) const GROUP: usize = 4;

/// The cell area, in pixels, from which direct sums are faster than tables of subset sums.
pub(super) const MIN_DIRECT_CELL: usize = 5;

/// The input of one pass of a kernel over a tile.
pub(super) struct KernelInput<'a> {
    pub stack: Padded<'a>,
    pub shp: &'a Shp,
    pub cells: &'a Cells,
    /// The indices of the dates that are loaded and tested.
    pub dates: &'a [usize],
    /// The amplitude statistics, in linking only. They keep point targets out of windows.
    pub scatterers: Option<&'a Scatterers>,
    /// The masks of any adaptive windows, by cell and then the window's row.
    pub windows: Option<&'a [u64]>,
}

impl<'a> KernelInput<'a> {
    /// Describes a pass with fixed windows that treats point targets like any other pixel.
    pub fn new(stack: &'a Padded, shp: &'a Shp, cells: &'a Cells, dates: &'a [usize]) -> Self {
        Self { stack: stack.reborrow(), shp, cells, dates, scatterers: None, windows: None }
    }
}

/// Returns the largest block, in cells, if each cell gets `channels` sums. A stride makes a block
/// wider in pixels, up to the 128 bits that hold one of its rows.
fn max_cells(shp: &Shp, stride: Shape, channels: usize) -> Shape {
    let widest = (u128::BITS as usize - (GROUP - 1) - (shp.window.cols - 1)).min(2 * COLS);
    let cols = (widest / stride.cols).min(COLS);
    let cells = ((16 << 20) / (size_of::<f32>() * channels.max(1))).clamp(2 * COLS, COLS * COLS);
    Shape::new((cells / cols).min(128 / stride.rows), cols)
}

/// Returns the rows and the row pitch of the samples of a block of `size` pixels, halo included.
fn padded(shp: &Shp, size: Shape) -> (usize, usize) {
    let cols = GROUP - 1 + size.cols + shp.window.cols - 1;
    (size.rows + shp.window.rows - 1, cols.next_multiple_of(MAX_LANES))
}

/// Returns the bytes that one block needs for `dates`, with `channels` sums for each cell.
pub(super) fn block_bytes(shp: &Shp, stride: Shape, dates: usize, channels: usize) -> usize {
    let cells = max_cells(shp, stride, channels);
    let (rows, pitch) = padded(shp, cells.times(stride));
    let sums = (cells.area() + 4 * MAX_LANES) * channels * 4;
    let copy = if stride.area() < MIN_DIRECT_CELL { 0 } else { 8 * (dates + MAX_LANES) };
    let samples = (rows + 1) * pitch * (dates * 12 + copy);
    let tables = (cells.area() + 2048) * 128;
    let masks = cells.area() * (shp.window.rows + stride.rows) * (16 + shp.window.cols);
    sums + samples + tables + masks
}

/// Returns the bytes that [`filter`](super::filter()) needs for so many `dates` and `pairs`, beside
/// its input and output.
pub fn workspace_bytes(shp: &Shp, dates: usize, pairs: usize) -> usize {
    block_bytes(shp, Shape::square(1), dates, dates + 2 * pairs)
}

/// The samples of one block and its halo.
///
/// Rows and columns count from the halo's corner, which is moved left to the start of a [`GROUP`].
/// Pixels without data, or outside the image, are zero.
#[derive(Default)]
pub(super) struct Block {
    pub dates: usize,
    pub halo: Shape,
    /// The largest block that fits, in cells.
    pub limit: Shape,
    /// The number of cells across the block.
    pub across: usize,
    /// The number of pixel columns that the cells' windows reach.
    pub cols: usize,
    /// The first row and column of each cell's window.
    pub corners: Vec<(usize, usize)>,
    /// The index of each cell in a plane of results.
    pub indices: Vec<usize>,
    /// The distance between rows of `parts` and of `background`.
    pub pitch: usize,
    /// The samples by row, then date, then real or imaginary part, then column. Padding at the end
    /// lets a vector be loaded at any sample.
    pub parts: Vec<f32>,
    /// One word for each row, with a bit set for each column that has data.
    pub has_data: Vec<u128>,
    /// One word for each row, with a bit set for each point target.
    pub targets: Vec<u128>,
    /// [`Scatterers::background`] by row and then column, padded like `parts`. Only linking fills
    /// it.
    pub background: Vec<f32>,
}

impl Block {
    pub fn new(input: &KernelInput, channels: usize) -> Self {
        let (shp, stride, dates) = (input.shp, input.cells.stride, input.dates.len());
        shp.validate().unwrap_or_else(|fault| panic!("{fault}"));
        let limit = max_cells(shp, stride, channels);
        let (rows, pitch) = padded(shp, limit.within(input.cells.rect.shape()).times(stride));
        let parts = vec![0.0; rows * 2 * dates * pitch + MAX_LANES];
        let background = vec![0.0; rows * pitch + MAX_LANES];
        Self { dates, halo: shp.halo(), limit, pitch, parts, background, ..Self::default() }
    }

    /// Returns one row: the real and then the imaginary parts of each date in turn.
    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f32] {
        &self.parts[self.index_of(row, 0)..][..2 * self.dates * self.pitch]
    }

    /// Returns the index in `parts` of the real part of a pixel's first date.
    #[inline(always)]
    pub fn index_of(&self, row: usize, col: usize) -> usize {
        row * 2 * self.dates * self.pitch + col
    }

    /// Returns the row and column of the pixel that represents a cell.
    #[inline(always)]
    pub fn centre(&self, cell: usize) -> (usize, usize) {
        (self.corners[cell].0 + self.halo.rows, self.corners[cell].1 + self.halo.cols)
    }

    /// Loads the samples around the cells `part` of `input`.
    #[inline(always)]
    pub fn load(&mut self, input: &KernelInput, part: Rect) {
        let (halo, pitch, stack, cells) = (self.halo, self.pitch, input.stack, input.cells);
        let rect = part.times(cells.stride);
        let margin = (rect.left + (GROUP - 1) * halo.cols) % GROUP;
        (self.across, self.cols) = (part.shape().cols, margin + rect.shape().cols + 2 * halo.cols);
        self.indices = part.positions().map(|(row, col)| cells.rect.index_of(row, col)).collect();
        self.corners = (self.indices.iter().map(|&index| cells.centres[index]))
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
            for (&date, planes) in input.dates.iter().zip(planes.chunks_exact_mut(2 * pitch)) {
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
                let mut has_data = valid != 0;
                let pixel = (source_row, source_col);
                if let Some(known) = input.scatterers {
                    has_data = known.has_data[pixel];
                    self.targets[row] |= u128::from(known.targets[pixel]) << col;
                    self.background[row * pitch + col] = known.background[pixel];
                }
                self.has_data[row] |= u128::from(has_data) << col;
                if !has_data {
                    planes[col..].iter_mut().step_by(pitch).for_each(|part| *part = 0.0);
                }
            }
        }
    }
}

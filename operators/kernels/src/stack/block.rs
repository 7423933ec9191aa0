//! The kernels work on blocks of pixels small enough for their tables to stay in cache.

use num_complex::Complex32;
use swathflow_geometry::{Rect, Shape};

use super::lanes::MAX_LANES;
use super::{Padded, Shp, is_data};

/// The width of a block.
pub(super) const COLS: usize = 32;

/// Window sums are looked up in groups of this many columns, fixed on the image.
pub(super) const GROUP: usize = 4;

/// The height of a block whose pixels each get `channels` sums.
fn rows_for(channels: usize) -> usize {
    ((16 << 20) / (COLS * size_of::<f32>() * channels.max(1))).clamp(2, 32)
}

fn pitch_for(shp: &Shp) -> usize {
    (GROUP - 1 + COLS + shp.window.cols - 1).next_multiple_of(MAX_LANES)
}

/// The memory that [`filter`](super::filter) needs for `pairs` of `dates`, beside its input and
/// output. [`link`](super::link) uses all pairs.
pub fn workspace_bytes(shp: &Shp, dates: usize, pairs: usize) -> usize {
    let channels = dates + 2 * pairs;
    let (rows, pitch) = (rows_for(channels), pitch_for(shp));
    let sums = (rows * COLS + 2 * MAX_LANES) * channels * 4;
    let samples = (rows + shp.window.rows) * pitch * dates * 12;
    let tables = (shp.window.rows * COLS + 2048) * 128;
    let masks = (rows + shp.window.rows) * COLS * (12 * shp.window.rows + shp.window.area());
    sums + samples + tables + masks
}

/// The samples of one block and its halo. Its rows and columns count from the halo's corner, which
/// is moved left to the start of a group. Pixels without data, or outside the image, are zero.
pub(super) struct Block {
    pub dates: usize,
    pub halo: Shape,
    /// Where the block lies in the image.
    pub rect: Rect,
    /// The first column of the first pixel's window.
    pub margin: usize,
    pub pitch: usize,
    max_rows: usize,
    /// By row, then date, then real or imaginary part, then column.
    parts: Vec<f32>,
    /// For each row, one bit for each column that has data.
    pub has_data: Vec<u128>,
}

impl Block {
    pub fn new(shp: &Shp, dates: usize, channels: usize) -> Self {
        if let Err(fault) = shp.validate() {
            panic!("{fault}");
        }
        let (max_rows, pitch) = (rows_for(channels), pitch_for(shp));
        let parts = vec![0.0; (max_rows + shp.window.rows - 1) * 2 * dates * pitch];
        Self {
            dates,
            halo: shp.halo(),
            rect: Rect::default(),
            margin: 0,
            pitch,
            max_rows,
            parts,
            has_data: Vec::new(),
        }
    }

    /// The blocks that cover `core`.
    pub fn cover(&self, core: Rect) -> Vec<Rect> {
        let shape = Shape::new(self.max_rows, COLS);
        let in_row = |top| {
            core.cols()
                .step_by(COLS)
                .filter_map(move |left| Rect::at(top, left, shape).intersect(&core))
        };
        core.rows().step_by(shape.rows).flat_map(in_row).collect()
    }

    /// The planes of one row: the real and imaginary parts of each date in turn.
    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f32] {
        &self.parts[row * 2 * self.dates * self.pitch..][..2 * self.dates * self.pitch]
    }

    #[inline(always)]
    pub fn load(&mut self, stack: &Padded, rect: Rect) {
        let (halo, pitch) = (self.halo, self.pitch);
        self.rect = rect;
        self.margin = (rect.left + (GROUP - 1) * halo.cols) % GROUP;
        let present =
            rect.grow(halo).intersect(&stack.rect).expect("the core lies within the samples");
        let (first, cols) =
            (self.margin + halo.cols + present.left - rect.left, present.shape().cols);
        let source = present.relative_to(&stack.rect);
        self.has_data.clear();
        self.has_data.resize(rect.shape().rows + 2 * halo.rows, 0);
        self.parts.fill(0.0);
        for (row, source_row) in (halo.rows + present.top - rect.top..).zip(source.rows()) {
            let planes = &mut self.parts[row * 2 * self.dates * pitch..][..2 * self.dates * pitch];
            let mut valid = [u32::MAX; u128::BITS as usize];
            for (date, planes) in planes.chunks_exact_mut(2 * pitch).enumerate() {
                let line = stack
                    .samples
                    .index_axis_move(ndarray::Axis(0), date)
                    .index_axis_move(ndarray::Axis(0), source_row);
                let line: &[Complex32] =
                    &line.to_slice().expect("rows are contiguous")[source.cols()];
                let (re, im) = planes.split_at_mut(pitch);
                for (((re, im), valid), sample) in
                    re[first..].iter_mut().zip(&mut im[first..]).zip(&mut valid).zip(line)
                {
                    (*re, *im) = (sample.re, sample.im);
                    *valid &= if is_data(*sample) { u32::MAX } else { 0 };
                }
            }
            for (col, &valid) in (first..).zip(&valid[..cols]) {
                self.has_data[row] |= u128::from(valid != 0) << col;
                if valid == 0 {
                    planes[col..].iter_mut().step_by(pitch).for_each(|part| *part = 0.0);
                }
            }
        }
    }
}

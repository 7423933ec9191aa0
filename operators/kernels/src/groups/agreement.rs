//! Sums of how well the SLCs agree from date to date, once their linked phases are removed.
//!
//! Only phases count, or one bright target would make any window coherent. Each input pixel has its
//! own linked phase removed, so steep fringes do not lower the agreement.

use std::collections::VecDeque;

use ndarray::{Array2, s};
use swathflow_geometry::{Rect, Shape};

use super::grouping::DateGrouping;
use super::membership::Membership;
use super::residuals::PackedResiduals;
use crate::angle::STEP;
use crate::lanes::{LANES, Lanes, lanes, phasor};

/// The half-width, in input pixels, of the square in which a pixel needs a signal of its own.
const LOCAL_RADIUS: usize = 2;

/// The standard deviations by which that signal must exceed noise.
const SIGNAL_SIGMAS: f32 = 4.0;

/// The indices of the totals that follow a cell's matrix. They sum, in this order: the pixels, one
/// over the root of their looks, the real parts of the pairs of one and two steps, the squared
/// imaginary parts of short pairs, and those parts' products with the next pixel's across and down.
const PIXELS: usize = 0;
const NOISE: usize = 1;
const SHORT_PAIRS: usize = 2;
const SCATTER: usize = 3;
const SCATTER_ACROSS: usize = 4;
const SCATTER_DOWN: usize = 5;

/// The agreement between all dates, summed over the cells around one cell.
pub(super) struct WindowAgreement {
    /// The lower triangle of the sums of `Re(date x conj(other))`. Each row is `vectors` long.
    matrix: Vec<Lanes>,
    vectors: usize,
    totals: Lanes,
}

impl WindowAgreement {
    /// Returns the summed agreement of two dates.
    #[inline(always)]
    pub fn between(&self, one: usize, other: usize) -> f32 {
        let (later, earlier) = (one.max(other), one.min(other));
        self.matrix[later * self.vectors + earlier / LANES][earlier % LANES]
    }

    /// Returns the number of independent looks in the window.
    pub fn looks(&self) -> f32 {
        self.totals[PIXELS] / self.pixels_per_look()
    }

    /// Returns the mean, over the window's pixels, of one over the root of their looks in linking.
    pub fn linking_noise(&self) -> f32 {
        self.totals[NOISE] / self.totals[PIXELS].max(1.0)
    }

    /// Estimates the pixels in one look from the correlation of adjacent pixels' noise, which
    /// oversampling causes.
    fn pixels_per_look(&self) -> f32 {
        // A cell of four columns has three pairs of adjacent ones.
        let along =
            |sum: f32| 1.0 + 2.0 * (sum / (0.75 * self.totals[SCATTER] + 1e-6)).clamp(0.0, 0.75);
        along(self.totals[SCATTER_ACROSS]) * along(self.totals[SCATTER_DOWN])
    }
}

/// Running sums of agreement over a tile, one row of cells at a time.
pub(super) struct AgreementSums<'a> {
    part: PackedResiduals<'a>,
    stride: Shape,
    cell: Shape,
    reach: Shape,
    dates: usize,
    /// The number of vectors that hold one value for each date.
    vectors: usize,
    /// The cells that any window of the core holds.
    cells: Rect,
    /// The latest rows of cells, each with its index. A row holds each cell's matrix and then its
    /// totals.
    rows: VecDeque<(usize, Vec<Lanes>)>,
    /// The sum of `rows`, which is one column of a window for each cell.
    columns: Vec<Lanes>,
    /// The number of input pixels in each linked pixel, and their agreement over short pairs and
    /// over all pairs.
    own: Array2<[f32; 3]>,
    /// The residual phasors of one row of cells, by date, real or imaginary part, and input pixel.
    strip: Vec<f32>,
}

impl<'a> AgreementSums<'a> {
    pub fn new(grouping: &DateGrouping, part: PackedResiduals<'a>, core: Rect) -> Self {
        let (cell, reach, dates) = (grouping.cell(), grouping.reach(), part.dates());
        let cells = core.touched_cells(cell).grow(reach).intersect(&part.rect.touched_cells(cell));
        Self {
            part,
            stride: grouping.stride,
            cell,
            reach,
            dates,
            vectors: dates.div_ceil(LANES),
            cells: cells.expect("the core lies within the part"),
            rows: VecDeque::new(),
            columns: Vec::new(),
            own: Array2::from_elem(part.rect.shape().dim(), [0.0; 3]),
            strip: Vec::new(),
        }
    }

    /// Returns the number of vectors in one cell's sums.
    #[inline(always)]
    fn length(&self) -> usize {
        self.dates * self.vectors + 1
    }

    /// Prepares the windows around the cells of `row`. Rows must come in order.
    #[inline(always)]
    pub fn advance_to(&mut self, row: usize) {
        self.rows.retain(|(held, _)| held + self.reach.rows >= row);
        let next = self.rows.back().map_or(self.cells.top, |(last, _)| last + 1);
        for new in next..self.cells.bottom.min(row + self.reach.rows + 1) {
            let sums = self.sum_row(new);
            self.rows.push_back((new, sums));
        }
        self.columns.clone_from(&self.rows[0].1);
        for (_, sums) in self.rows.iter().skip(1) {
            accumulate(&mut self.columns, sums);
        }
    }

    /// Sums the window around the cell `col` of the current row.
    #[inline(always)]
    pub fn window(&self, col: usize) -> WindowAgreement {
        let first = col.saturating_sub(self.reach.cols).max(self.cells.left) - self.cells.left;
        let end = self.cells.right.min(col + self.reach.cols + 1) - self.cells.left;
        let mut matrix = vec![[0.0; LANES]; self.length()];
        for sums in self.columns.chunks_exact(self.length()).take(end).skip(first) {
            accumulate(&mut matrix, sums);
        }
        let totals = matrix.pop().expect("the totals are last");
        WindowAgreement { matrix, vectors: self.vectors, totals }
    }

    /// Tells whether the ground right around `pixel` of the tile follows the linked phases, and not
    /// only the rest of its `window`.
    pub fn has_own_signal(&self, pixel: (usize, usize), window: &WindowAgreement) -> bool {
        let reach = Shape::square(LOCAL_RADIUS).over(self.stride);
        let around = Rect::pixel(pixel.0, pixel.1).grow(reach).clip(self.part.rect.shape());
        let [mut pixels, mut short, mut all] = [0.0; 3];
        for at in around.positions() {
            let own = self.own[at];
            (pixels, short, all) = (pixels + own[0], short + own[1], all + own[2]);
        }
        let stands_out = |sum: f32, pairs: usize| {
            sum > SIGNAL_SIGMAS * (0.5 * pairs as f32 * pixels * window.pixels_per_look()).sqrt()
        };
        // With few dates nothing is significant, so half the window's agreement is also enough.
        let typical = window.totals[SHORT_PAIRS] / window.totals[PIXELS];
        stands_out(short, 2 * self.dates - 3)
            || stands_out(all, self.dates * (self.dates - 1) / 2)
            || typical > 0.0 && short > 0.5 * typical * pixels
    }

    /// Returns the matrix and the totals of each cell of `row`.
    #[inline(always)]
    fn sum_row(&mut self, row: usize) -> Vec<Lanes> {
        let line = Rect { top: row, bottom: row + 1, ..self.cells }.times(self.cell);
        let strip = line.intersect(&self.part.rect).expect("its cells touch the part");
        let in_part = strip.relative_to(&self.part.rect);
        self.load_strip(in_part);
        let input = in_part.times(self.stride);
        let (area, vectors, dates) = (input.area(), self.vectors, self.dates);
        let totals = self.sum_pixels(in_part);

        let mut sums = vec![[0.0; LANES]; self.cells.shape().cols * self.length()];
        let mut by_pixel: Vec<Lanes> = Vec::new();
        for (col, sums) in self.cells.cols().zip(sums.chunks_exact_mut(dates * vectors + 1)) {
            let cell = Rect::pixel(row, col).times(self.cell).intersect(&strip);
            let cell =
                cell.expect("it touches the part").relative_to(&self.part.rect).times(self.stride);
            let (cell_totals, matrix) = sums.split_last_mut().expect("the totals are last");
            by_pixel.clear();
            for (row, col) in cell.positions() {
                let at = input.index_of(row, col);
                if totals[PIXELS][at] == 0.0 {
                    continue;
                }
                let is_inner =
                    [true, true, true, true, col + 1 < cell.right, row + 1 < cell.bottom];
                for ((sum, plane), is_inner) in cell_totals.iter_mut().zip(&totals).zip(is_inner) {
                    *sum += if is_inner { plane[at] } else { 0.0 };
                }
                let start = by_pixel.len();
                by_pixel.resize(start + 2 * vectors, [0.0; LANES]);
                let (re, im) = by_pixel[start..].as_flattened_mut().split_at_mut(vectors * LANES);
                for ((re, im), planes) in
                    re.iter_mut().zip(im).zip(self.strip.chunks_exact(2 * area))
                {
                    (*re, *im) = (planes[at], planes[area + at]);
                }
            }
            for (date, row) in matrix.chunks_exact_mut(vectors).enumerate() {
                for (vector, total) in row.iter_mut().enumerate().take(date / LANES + 1) {
                    let mut sum = [0.0; LANES];
                    for parts in by_pixel.chunks_exact(vectors) {
                        let (own, others) = (parts.as_flattened()[date], &parts[vector]);
                        sum = lanes!(|lane| sum[lane] + own * others[lane]);
                    }
                    *total = sum;
                }
            }
        }
        sums
    }

    /// Fills `strip` for the linked pixels `rect` of the tile. Pixels that keep their own phase get
    /// 0.
    #[inline(always)]
    fn load_strip(&mut self, rect: Rect) {
        let (input, stride) = (rect.times(self.stride), self.stride);
        let (area, cols) = (input.area(), input.shape().cols);
        self.strip.resize(2 * self.dates * area, 0.0);
        let is_linked =
            |(row, col)| f32::from(self.part.looks((row / stride.rows, col / stride.cols)) > 1.0);
        let weights = Vec::from_iter(input.positions().map(is_linked));
        for (date, planes) in self.strip.chunks_exact_mut(2 * area).enumerate() {
            let (re, im) = planes.split_at_mut(area);
            let lines = re.chunks_exact_mut(cols).zip(im.chunks_exact_mut(cols));
            let lines = lines.zip(weights.chunks_exact(cols));
            for (row, ((re, im), weights)) in input.rows().zip(lines) {
                let line = self.part.planes.slice(s![date, row, input.cols()]);
                let line = line.to_slice().expect("rows are contiguous");
                for (((re, im), &own), weight) in re.iter_mut().zip(im).zip(line).zip(weights) {
                    let [cos, sin] = phasor(f32::from(Membership(own).residual()) * STEP);
                    (*re, *im) = (cos * weight, sin * weight);
                }
            }
        }
    }

    /// Returns each input pixel's terms of its cell's totals, and fills `own` for the linked pixels
    /// `rect`.
    #[inline(always)]
    fn sum_pixels(&mut self, rect: Rect) -> [Vec<f32>; 6] {
        let input = rect.times(self.stride);
        let (area, cols) = (input.area(), input.shape().cols);
        let mut totals = [(); 6].map(|()| vec![0.0; area]);
        let [mut total_re, mut total_im] = [(); 2].map(|()| vec![0.0; area]);
        let mut scatter = vec![0.0; area + cols];
        let planes = |date: usize| self.strip[2 * date * area..][..2 * area].split_at(area);
        for date in 0..self.dates {
            let (re, im) = planes(date);
            total_re.iter_mut().zip(re).for_each(|(total, re)| *total += re);
            total_im.iter_mut().zip(im).for_each(|(total, im)| *total += im);
            for earlier in date.saturating_sub(2)..date {
                let (other_re, other_im) = planes(earlier);
                let short = &mut totals[SHORT_PAIRS][..area];
                for (at, scatter) in scatter[..area].iter_mut().enumerate() {
                    short[at] += re[at] * other_re[at] + im[at] * other_im[at];
                    *scatter = im[at] * other_re[at] - re[at] * other_im[at];
                }
            }
            for (total, shift) in [(SCATTER, 0), (SCATTER_ACROSS, 1), (SCATTER_DOWN, cols)] {
                for ((sum, own), next) in
                    totals[total].iter_mut().zip(&scatter).zip(&scatter[shift..])
                {
                    *sum += own * next;
                }
            }
        }
        for (at, (row, col)) in input.positions().enumerate() {
            let pixel = (row / self.stride.rows, col / self.stride.cols);
            if self.part.looks(pixel) > 1.0 {
                totals[PIXELS][at] = 1.0;
                totals[NOISE][at] = self.part.looks(pixel).sqrt().recip();
                let power = total_re[at] * total_re[at] + total_im[at] * total_im[at];
                let own = [1.0, totals[SHORT_PAIRS][at], 0.5 * (power - self.dates as f32)];
                self.own[pixel] = std::array::from_fn(|sum| self.own[pixel][sum] + own[sum]);
            }
        }
        totals
    }
}

#[inline(always)]
fn accumulate(sums: &mut [Lanes], more: &[Lanes]) {
    for (sum, more) in sums.as_flattened_mut().iter_mut().zip(more.as_flattened()) {
        *sum += more;
    }
}

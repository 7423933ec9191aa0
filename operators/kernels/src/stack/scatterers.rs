//! Local amplitude statistics: whether a pixel is a point target, how bright its background is, and
//! how many of its neighbours make one independent look.
//!
//! A low amplitude dispersion alone marks no target, since multilooking lowers it everywhere. A
//! target must also stand out from the pixels around it.

use std::ops::Range;

use fearless_simd::Simd;
use fearless_simd_macros::simd;
use ndarray::Array2;
use num_complex::Complex32;
use swathflow_geometry::{Rect, Shape};

use super::cells::Cells;
use super::ministacks::Ministack;
use super::{Padded, Shp, is_data};

/// The half-width, in pixels, of the square that a pixel is compared with.
pub(super) const LOCAL_RADIUS: usize = 4;

/// The amplitude dispersion that a point target must stay under.
pub(super) const MAX_DISPERSION: f32 = 0.3;
/// The floor on amplitude dispersions. Differences below it are rounding.
pub(super) const MIN_DISPERSION: f32 = 0.01;

/// The factor by which a bright target exceeds the power of three quarters of its neighbours.
pub(super) const POWER_RATIO: f32 = 4.0;
/// The factor by which a steady target's dispersion undercuts three quarters of its neighbours'.
pub(super) const DISPERSION_RATIO: f32 = 1.0 / 3.0;
/// The number of dates from which dispersion alone can mark a target.
pub(super) const MIN_STEADY_DATES: usize = 12;

/// The largest ratio of background powers at which linking averages two pixels. One pixel's few
/// independent dates cannot resolve such a ratio, but the median of nine pixels can.
pub(super) const BACKGROUND_RATIO: f32 = 2.0;

/// The cap on the squared correlation of adjacent pixels. More is a shared signal, and not speckle.
pub(super) const MAX_CORRELATION: f32 = 0.5;

/// The kind of scatterer that a pixel is, which decides where its phase comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Class {
    /// A pixel without data.
    NoData = 0,
    /// A distributed scatterer, linked over its SHPs.
    Distributed = 1,
    /// A point target, or persistent scatterer. It keeps its own phase, and is averaged into no other.
    Persistent = 2,
    /// A pixel that is no point target, but has too few SHPs. It keeps its own phase.
    Isolated = 3,
}

impl Class {
    /// Classifies a pixel that has `count` SHPs.
    pub fn of(shp: &Shp, count: usize, is_target: bool) -> Self {
        match count {
            0 => Self::NoData,
            _ if is_target => Self::Persistent,
            _ if count < shp.min_count => Self::Isolated,
            _ => Self::Distributed,
        }
    }
}

/// The statistics of each pixel of a tile, halo included, over the dates that one ministack uses.
pub(super) struct Scatterers {
    rect: Rect,
    pub has_data: Array2<bool>,
    pub targets: Array2<bool>,
    /// The median power of the 3x3 pixels around each pixel. The centre replaces any without data.
    pub background: Array2<f32>,
    /// The power, summed over the dates.
    powers: Array2<f32>,
    dispersion: Array2<f32>,
    /// The correlation with the next pixel across and then with the next down, each as its real
    /// part, its imaginary part, and 1. All three are 0 if either pixel has no data.
    correlations: Array2<[f32; 6]>,
}

impl Scatterers {
    /// The bytes that these statistics and [`survey`] need for each pixel.
    pub const BYTES_PER_PIXEL: usize = 64;

    pub fn new(stack: &Padded) -> Self {
        let dim = stack.rect.shape().dim();
        let [has_data, targets] = [true, false].map(|flag| Array2::from_elem(dim, flag));
        let [background, powers, dispersion] = [(); 3].map(|()| Array2::zeros(dim));
        let correlations = Array2::from_elem(dim, [0.0; 6]);
        Self { rect: stack.rect, has_data, targets, background, powers, dispersion, correlations }
    }

    /// Converts a pixel of the image to an index of these arrays.
    fn index(&self, (row, col): (usize, usize)) -> (usize, usize) {
        (row - self.rect.top, col - self.rect.left)
    }

    fn around(&self, (row, col): (usize, usize)) -> Rect {
        Rect::pixel(row, col).grow(Shape::square(LOCAL_RADIUS)).clip(self.rect.shape())
    }

    /// Tells whether a pixel of the image is a point target.
    pub fn is_target(&self, pixel: (usize, usize)) -> bool {
        self.targets[self.index(pixel)]
    }

    /// Tells whether a pixel of the image has data.
    #[inline(always)]
    pub fn has_data_at(&self, pixel: (usize, usize)) -> bool {
        self.has_data[self.index(pixel)]
    }

    /// Returns the sum of the power of a pixel of the image over the dates.
    #[inline(always)]
    pub fn power(&self, pixel: (usize, usize)) -> f32 {
        self.powers[self.index(pixel)]
    }

    /// Makes each cell's point target with the lowest dispersion, if it has any, represent the
    /// cell.
    pub fn prefer_targets(&self, cells: &mut Cells) {
        for ((row, col), centre) in cells.rect.positions().zip(&mut cells.centres) {
            let cell = Rect::pixel(row, col).times(cells.stride);
            let steadiest = (cell.positions().filter(|&pixel| self.is_target(pixel)))
                .min_by_key(|&pixel| self.dispersion[self.index(pixel)].to_bits());
            *centre = steadiest.unwrap_or(*centre);
        }
    }

    /// Estimates how many pixels make one independent look around a pixel of the image. It assumes
    /// that the correlation of speckle is a Gaussian of distance.
    #[inline(always)]
    pub fn pixels_per_look(&self, pixel: (usize, usize)) -> f32 {
        let pixel = self.index(pixel);
        let cols = self.rect.shape().cols;
        let around = self.around(pixel);
        let all = self.correlations.as_slice().expect("standard layout");
        let add = |sum: [f32; 6], more: &[f32; 6]| std::array::from_fn(|at| sum[at] + more[at]);
        let mut sums = [0.0; 6];
        for row in around.top..around.bottom - 1 {
            let line = &all[row * cols..][around.left..around.right - 1];
            sums = add(sums, &line.iter().fold([0.0; 6], add));
        }
        let along = |sums: &[f32]| {
            let squared = (sums[0] * sums[0] + sums[1] * sums[1]) / (sums[2] * sums[2]).max(1.0);
            let next = squared.min(MAX_CORRELATION);
            1.0 + 2.0 * (next + (next * next) * (next * next))
        };
        along(&sums[..3]) * along(&sums[3..])
    }

    /// Sets the background from the powers.
    #[inline(always)]
    fn find_background(&mut self) {
        const ABSENT: u32 = u32::MAX;
        let Shape { rows, cols } = self.rect.shape();
        // The rows above, at and below a pixel, with a column more on each side.
        let mut lines = [(); 3].map(|()| vec![ABSENT; cols + 2]);
        for next in 0..=rows {
            lines.rotate_left(1);
            lines[2].fill(ABSENT);
            if next < rows {
                let powers = self.powers.row(next).to_slice().expect("standard layout");
                let has_data = self.has_data.row(next).to_slice().expect("standard layout");
                for ((to, power), &has_data) in lines[2][1..].iter_mut().zip(powers).zip(has_data) {
                    *to = power.to_bits() | u32::from(has_data).wrapping_sub(1);
                }
            }
            let Some(row) = next.checked_sub(1) else { continue };
            let own = &self.powers.row(row).to_slice().expect("standard layout")[..cols];
            let background = self.background.row_mut(row).into_slice().expect("standard layout");
            let [above, here, below] =
                [&lines[0][..cols + 2], &lines[1][..cols + 2], &lines[2][..cols + 2]];
            for (col, background) in background[..cols].iter_mut().enumerate() {
                let centre = own[col].to_bits();
                let or_centre = |bits: u32| if bits == ABSENT { centre } else { bits };
                let three = |line: &[u32]| {
                    [or_centre(line[col]), or_centre(line[col + 1]), or_centre(line[col + 2])]
                };
                *background = median([three(above), three(here), three(below)]);
            }
        }
    }

    /// Tells whether `pixel` is much brighter or much steadier than most of its neighbours.
    #[inline(always)]
    fn stands_out(&self, powers: &Array2<f32>, pixel: (usize, usize), dates: usize) -> bool {
        let (power, dispersion) = (powers[pixel], self.dispersion[pixel]);
        let (mut others, mut dimmer, mut rougher, mut far_rougher) = (0, 0, 0, 0);
        let around = self.around(pixel);
        for row in around.rows() {
            let [powers, dispersions] = [powers, &self.dispersion]
                .map(|all| &all.row(row).to_slice().expect("standard layout")[around.cols()]);
            let has_data =
                &self.has_data.row(row).to_slice().expect("standard layout")[around.cols()];
            for (col, ((&their_power, &theirs), &has_data)) in
                around.cols().zip(powers.iter().zip(dispersions).zip(has_data))
            {
                let counts = has_data & ((row, col) != pixel);
                others += u32::from(counts);
                dimmer += u32::from(counts & (their_power * POWER_RATIO < power));
                rougher += u32::from(counts & (theirs >= dispersion));
                far_rougher += u32::from(counts & (theirs * DISPERSION_RATIO > dispersion));
            }
        }
        let most = |count: u32| others > 0 && 4 * count >= 3 * others;
        most(dimmer) && 2 * rougher >= others || dates >= MIN_STEADY_DATES && most(far_rougher)
    }
}

/// Returns the median of nine powers, from their bits. They are positive, so their bits sort as their values do.
#[inline(always)]
fn median(powers: [[u32; 3]; 3]) -> f32 {
    let middle = |a: u32, b: u32, c: u32| a.min(b).max(a.max(b).min(c));
    let (mut greatest_low, mut middles, mut least_high) = (0, [0; 3], u32::MAX);
    for (&[a, b, c], to) in powers.iter().zip(&mut middles) {
        (greatest_low, least_high) =
            (greatest_low.max(a.min(b).min(c)), least_high.min(a.max(b).max(c)));
        *to = middle(a, b, c);
    }
    f32::from_bits(middle(greatest_low, middle(middles[0], middles[1], middles[2]), least_high))
}

/// Marks the pixels that lack one of `dates` as no data.
#[simd]
pub(super) fn mark_no_data<S: Simd>(
    _: S,
    stack: &Padded,
    dates: Range<usize>,
    found: &mut Scatterers,
) {
    for row in 0..stack.rect.shape().rows {
        let has_data = found.has_data.row_mut(row).into_slice().expect("standard layout");
        for date in dates.clone() {
            for (has_data, &sample) in has_data.iter_mut().zip(stack.line(date, row)) {
                *has_data &= is_data(sample);
            }
        }
    }
}

/// Measures the statistics over the dates that `ministack` uses. `found` must already mark the
/// pixels that lack an earlier date.
#[simd]
pub(super) fn survey<S: Simd>(
    simd: S,
    stack: &Padded,
    ministack: &Ministack,
    found: &mut Scatterers,
) {
    mark_no_data(simd, stack, ministack.own.clone(), found);
    let Shape { rows, cols } = stack.rect.shape();
    let dates = ministack.used.len();
    let share = (dates as f32).recip();
    let mut powers = Array2::<f32>::zeros((rows, cols));
    let mut products = [(); 2].map(|()| Array2::<Complex32>::zeros((rows, cols)));
    for row in 0..rows {
        let power = powers.row_mut(row).into_slice().expect("standard layout");
        let mut amplitude = vec![0.0; cols];
        for &date in &ministack.used {
            let line = stack.line(date, row);
            for ((power, amplitude), sample) in power.iter_mut().zip(&mut amplitude).zip(line) {
                *power += sample.norm_sqr();
                *amplitude += sample.norm_sqr().sqrt();
            }
            let below = if row + 1 < rows { stack.line(date, row + 1) } else { &[] };
            for (sums, next) in products.iter_mut().zip([&line[1..], below]) {
                let sums = sums.row_mut(row).into_slice().expect("standard layout");
                for ((sum, sample), next) in sums.iter_mut().zip(line).zip(next) {
                    *sum += sample * next.conj();
                }
            }
        }
        for ((to, power), amplitude) in
            found.dispersion.row_mut(row).iter_mut().zip(power).zip(amplitude)
        {
            let mean = amplitude * share;
            *to = (*power * share / (mean * mean) - 1.0).sqrt().max(MIN_DISPERSION);
        }
    }
    for pixel @ (row, col) in Rect::whole(stack.rect.shape()).positions() {
        let mut correlations = [0.0; 6];
        for (axis, next) in [(row, col + 1), (row + 1, col)].into_iter().enumerate() {
            if found.has_data[pixel] && found.has_data.get(next) == Some(&true) {
                let Complex32 { re, im } =
                    products[axis][pixel] / (powers[pixel].sqrt() * powers[next].sqrt());
                correlations[3 * axis..][..3].copy_from_slice(&[re, im, 1.0]);
            }
        }
        found.correlations[pixel] = correlations;
        found.targets[pixel] = found.has_data[pixel]
            && found.dispersion[pixel] < MAX_DISPERSION
            && found.stands_out(&powers, pixel, dates);
    }
    found.powers = powers;
    found.find_background();
}

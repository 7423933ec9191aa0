//! SHPs, filtering and linking one pixel at a time in double precision, written to be read.

mod adaptive;
mod link;
mod matrices;
mod scatterers;

use ndarray::{Array2, ArrayView3, s};
use num_complex::{Complex32, Complex64};
use swathflow_geometry::{Rect, Shape};

pub use link::LinkedPixel;

use super::{Shp, Statistic, amplitude, glrt, is_data, ks};

type Pixel = (usize, usize);

/// A whole stack, as seen on some of its dates.
struct Seen<'a> {
    stack: ArrayView3<'a, Complex32>,
    /// The last is the last that counts for no data.
    dates: Vec<usize>,
}

impl Seen<'_> {
    fn has_data(&self, (row, col): Pixel) -> bool {
        let last = self.dates[self.dates.len() - 1];
        self.stack.slice(s![..=last, row, col]).iter().all(|&sample| is_data(sample))
    }

    fn series(&self, (row, col): Pixel) -> Vec<Complex64> {
        let samples = self.dates.iter().map(|&date| self.stack[(date, row, col)]);
        samples.map(|z| Complex64::new(z.re.into(), z.im.into())).collect()
    }

    fn power(&self, pixel: Pixel) -> f64 {
        self.series(pixel).iter().map(Complex64::norm_sqr).sum::<f64>() / self.dates.len() as f64
    }

    fn around(&self, (row, col): Pixel, reach: Shape) -> Rect {
        let (_, rows, cols) = self.stack.dim();
        Rect::pixel(row, col).grow(reach).clip(Shape::new(rows, cols))
    }

    /// The pixels with data within `reach` of `pixel`.
    fn present(&self, pixel: Pixel, reach: Shape) -> Vec<Pixel> {
        self.around(pixel, reach).positions().filter(|&other| self.has_data(other)).collect()
    }

    fn p_value(&self, statistic: Statistic, pixels: [Pixel; 2]) -> f64 {
        match statistic {
            Statistic::Ks => {
                let [one, other] = pixels.map(|pixel| {
                    Vec::from_iter(
                        self.series(pixel).iter().map(|z| amplitude(z.re as f32, z.im as f32)),
                    )
                });
                ks::p_value(self.dates.len(), largest_gap(&one, &other))
            }
            Statistic::Glrt => {
                let [one, other] = pixels.map(|pixel| self.power(pixel));
                glrt::p_value(self.dates.len(), one.max(other) / one.min(other))
            }
        }
    }

    fn shps(&self, shp: &Shp, pixel: Pixel) -> Vec<Pixel> {
        let mut shps = self.present(pixel, shp.halo());
        shps.retain(|&other| {
            shp.alpha.is_none_or(|alpha| self.p_value(shp.statistic, [pixel, other]) > alpha)
        });
        if shp.connected { connected_to(pixel, shps) } else { shps }
    }
}

/// The sums of `one x conj(other)` over `series` of `size` samples.
fn sums_of(size: usize, series: impl Iterator<Item = Vec<Complex64>>) -> Array2<Complex64> {
    series.fold(Array2::zeros((size, size)), |sums, z| {
        sums + Array2::from_shape_fn((size, size), |(one, other)| z[one] * z[other].conj())
    })
}

/// It is 0 where there is no power.
fn coherence_of(sums: &Array2<Complex64>) -> Array2<Complex64> {
    Array2::from_shape_fn(sums.dim(), |(one, other)| {
        let power = (sums[(one, one)].re * sums[(other, other)].re).sqrt();
        sums[(one, other)] / power.max(f64::MIN_POSITIVE)
    })
}

/// One pixel of a whole stack (date, row, column), with its neighbours.
pub struct Neighbourhood {
    own: Vec<Complex64>,
    /// The SHPs, the pixel included.
    pub shps: Vec<Pixel>,
    alone: bool,
    /// The sums of `date x conj(date)` over the SHPs or, if they are too few, over the window.
    pub sums: Array2<Complex64>,
}

impl Neighbourhood {
    /// Finds the SHPs of `pixel`, if it has data.
    pub fn of(stack: ArrayView3<Complex32>, shp: &Shp, pixel: Pixel) -> Option<Self> {
        let seen = Seen { stack, dates: (0..stack.dim().0).collect() };
        if !seen.has_data(pixel) {
            return None;
        }
        let shps = seen.shps(shp, pixel);
        let alone = shps.len() < shp.min_count;
        let summed = if alone { seen.present(pixel, shp.halo()) } else { shps.clone() };
        let sums = sums_of(stack.dim().0, summed.into_iter().map(|other| seen.series(other)));
        Some(Self { own: seen.series(pixel), shps, alone, sums })
    }

    /// The coherence matrix.
    pub fn coherence(&self) -> Array2<Complex64> {
        coherence_of(&self.sums)
    }

    /// The filtered interferogram `first x conj(second)`.
    pub fn interferogram(&self, (first, second): (usize, usize)) -> Complex64 {
        match self.alone {
            true => self.own[first] * self.own[second].conj(),
            false => self.sums[(first, second)] / self.shps.len() as f64,
        }
    }
}

/// The Kolmogorov-Smirnov statistic, times the size of the samples.
fn largest_gap(one: &[f32], other: &[f32]) -> usize {
    let up_to = |sample: &[f32], limit: f32| sample.iter().filter(|&&value| value <= limit).count();
    one.iter()
        .chain(other)
        .map(|&limit| up_to(one, limit).abs_diff(up_to(other, limit)))
        .max()
        .unwrap_or(0)
}

fn connected_to(centre: Pixel, mut candidates: Vec<Pixel>) -> Vec<Pixel> {
    let (mut reached, mut pending) = (Vec::new(), vec![centre]);
    while let Some((row, col)) = pending.pop() {
        let adjacent = candidates
            .extract_if(.., |other| other.0.abs_diff(row) <= 1 && other.1.abs_diff(col) <= 1);
        for pixel in adjacent {
            reached.push(pixel);
            pending.push(pixel);
        }
    }
    reached
}

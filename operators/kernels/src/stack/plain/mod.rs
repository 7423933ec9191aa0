//! The scalar reference for SHP selection, filtering and linking: one pixel at a time, in double
//! precision. It defines the method, and the fast kernels are tested against it.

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

/// Converts a sample to double precision.
pub fn widen(sample: Complex32) -> Complex64 {
    Complex64::new(sample.re.into(), sample.im.into())
}

/// A whole stack, restricted to some of its dates.
struct DateSubset<'a> {
    stack: ArrayView3<'a, Complex32>,
    /// The dates, in order. A pixel is no data if it lacks any date of the stack up to the last of
    /// these.
    dates: Vec<usize>,
}

impl DateSubset<'_> {
    fn has_data(&self, (row, col): Pixel) -> bool {
        let last = self.dates[self.dates.len() - 1];
        self.stack.slice(s![..=last, row, col]).iter().all(|&sample| is_data(sample))
    }

    fn series(&self, (row, col): Pixel) -> Vec<Complex64> {
        self.dates.iter().map(|&date| widen(self.stack[(date, row, col)])).collect()
    }

    fn power(&self, pixel: Pixel) -> f64 {
        self.series(pixel).iter().map(Complex64::norm_sqr).sum::<f64>() / self.dates.len() as f64
    }

    fn around(&self, (row, col): Pixel, reach: Shape) -> Rect {
        let (_, rows, cols) = self.stack.dim();
        Rect::pixel(row, col).grow(reach).clip(Shape::new(rows, cols))
    }

    /// Lists the pixels with data within `reach` of `pixel`.
    fn present(&self, pixel: Pixel, reach: Shape) -> Vec<Pixel> {
        self.around(pixel, reach).positions().filter(|&other| self.has_data(other)).collect()
    }

    fn p_value(&self, statistic: Statistic, pixels: [Pixel; 2]) -> f64 {
        match statistic {
            Statistic::Ks => {
                let modulus = |z: &Complex64| amplitude(z.re as f32, z.im as f32);
                let [one, other] =
                    pixels.map(|pixel| Vec::from_iter(self.series(pixel).iter().map(modulus)));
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

/// Returns the matrix of the sums of `one x conj(other)` over `series` of `size` samples each.
fn sums_of(size: usize, series: impl Iterator<Item = Vec<Complex64>>) -> Array2<Complex64> {
    series.fold(Array2::zeros((size, size)), |sums, z| {
        sums + Array2::from_shape_fn((size, size), |(one, other)| z[one] * z[other].conj())
    })
}

/// Normalises a matrix of sums to coherences, which are 0 where there is no power.
fn coherence_of(sums: &Array2<Complex64>) -> Array2<Complex64> {
    Array2::from_shape_fn(sums.dim(), |(one, other)| {
        let power = (sums[(one, one)].re * sums[(other, other)].re).sqrt();
        sums[(one, other)] / power.max(f64::MIN_POSITIVE)
    })
}

/// One pixel's SHPs and covariance sums, by the scalar reference.
pub struct Neighbourhood {
    own: Vec<Complex64>,
    /// The SHPs, the pixel included.
    pub shps: Vec<Pixel>,
    keeps_own: bool,
    /// The sums of `row's date x conj(column's date)` over the SHPs or, if they are too few, over
    /// the window.
    pub sums: Array2<Complex64>,
}

impl Neighbourhood {
    /// Finds the SHPs of `pixel` (row, column) in a whole `stack` (date, row, column). Returns
    /// `None` if the pixel has no data.
    pub fn of(stack: ArrayView3<Complex32>, shp: &Shp, pixel: Pixel) -> Option<Self> {
        let subset = DateSubset { stack, dates: (0..stack.dim().0).collect() };
        if !subset.has_data(pixel) {
            return None;
        }
        let shps = subset.shps(shp, pixel);
        let keeps_own = shps.len() < shp.min_count;
        let summed = if keeps_own { subset.present(pixel, shp.halo()) } else { shps.clone() };
        let sums = sums_of(stack.dim().0, summed.into_iter().map(|other| subset.series(other)));
        Some(Self { own: subset.series(pixel), shps, keeps_own, sums })
    }

    /// Returns the complex coherence matrix, by (date, date).
    pub fn coherence(&self) -> Array2<Complex64> {
        coherence_of(&self.sums)
    }

    /// Returns the filtered interferogram `first x conj(second)`.
    pub fn interferogram(&self, (first, second): (usize, usize)) -> Complex64 {
        match self.keeps_own {
            true => self.own[first] * self.own[second].conj(),
            false => self.sums[(first, second)] / self.shps.len() as f64,
        }
    }
}

/// Returns the Kolmogorov-Smirnov distance, times the size of the samples.
fn largest_gap(one: &[f32], other: &[f32]) -> usize {
    let up_to = |sample: &[f32], limit: f32| sample.iter().filter(|&&value| value <= limit).count();
    let gap_at = |&limit: &f32| up_to(one, limit).abs_diff(up_to(other, limit));
    one.iter().chain(other).map(gap_at).max().unwrap_or(0)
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

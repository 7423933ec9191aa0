//! SHPs, filtering and linking one pixel at a time in double precision, written to be read.

use ndarray::{Array2, ArrayView3, s};
use num_complex::Complex64;
use swathflow_geometry::{Rect, Shape};

use super::emi::{FIRST_SHARE, MAX_WEIGHT, SHARE_DECAY};
use super::ks::p_value;
use super::{Method, Shp, amplitude, is_data};

type Pixel = (usize, usize);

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
    pub fn of(stack: ArrayView3<num_complex::Complex32>, shp: &Shp, pixel: Pixel) -> Option<Self> {
        let (dates, rows, cols) = stack.dim();
        let series = |(row, col): Pixel| stack.slice_move(s![.., row, col]);
        let has_data = |&pixel: &Pixel| series(pixel).iter().all(|&sample| is_data(sample));
        let amplitudes =
            |pixel| series(pixel).iter().map(|z| amplitude(z.re, z.im)).collect::<Vec<_>>();
        if !has_data(&pixel) {
            return None;
        }
        let window = Rect::at(pixel.0, pixel.1, Shape::square(1))
            .grow(shp.halo())
            .clip(Shape::new(rows, cols));
        let present: Vec<_> = window.positions().filter(has_data).collect();
        let alike = |&other: &Pixel| {
            shp.alpha.is_none_or(|alpha| {
                p_value(dates, largest_gap(&amplitudes(pixel), &amplitudes(other))) > alpha
            })
        };
        let mut shps: Vec<_> = present.iter().copied().filter(alike).collect();
        if shp.connected {
            shps = connected_to(pixel, shps);
        }
        let alone = shps.len() < shp.min_count;
        let widened = |pixel| {
            series(pixel)
                .iter()
                .map(|z| Complex64::new(z.re.into(), z.im.into()))
                .collect::<Vec<_>>()
        };
        let mut sums = Array2::zeros((dates, dates));
        for z in (if alone { &present } else { &shps }).iter().copied().map(widened) {
            sums += &Array2::from_shape_fn((dates, dates), |(one, other)| z[one] * z[other].conj());
        }
        Some(Self { own: widened(pixel), shps, alone, sums })
    }

    /// The coherence matrix.
    pub fn coherence(&self) -> Array2<Complex64> {
        let power = |date| self.sums[(date, date)].re;
        Array2::from_shape_fn(self.sums.dim(), |(one, other)| {
            self.sums[(one, other)] / (power(one) * power(other)).sqrt()
        })
    }

    /// The filtered interferogram `first x conj(second)`.
    pub fn interferogram(&self, (first, second): (usize, usize)) -> Complex64 {
        match self.alone {
            true => self.own[first] * self.own[second].conj(),
            false => self.sums[(first, second)] / self.shps.len() as f64,
        }
    }

    /// The linked unit phasors, and their temporal coherence.
    pub fn link(&self, method: Method) -> (Vec<Complex64>, f64) {
        let coherence = self.coherence();
        let vector = match method {
            _ if self.alone => self.own.clone(),
            Method::Emi => greatest_eigenvector(-(&coherence * &emi_weights(&coherence))),
            Method::Evd => greatest_eigenvector(coherence.clone()),
        };
        let phases: Vec<_> =
            vector.iter().map(|entry| Complex64::cis((entry * vector[0].conj()).arg())).collect();
        let residuals: Vec<_> = (coherence.indexed_iter().filter(|((one, other), _)| one > other))
            .map(|((one, other), observed)| {
                Complex64::cis(observed.arg()) * phases[one].conj() * phases[other]
            })
            .collect();
        (phases, residuals.iter().sum::<Complex64>().norm() / residuals.len() as f64)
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

fn emi_weights(coherence: &Array2<Complex64>) -> Array2<f64> {
    let mut share = f64::from(FIRST_SHARE);
    loop {
        let mut shrunk = coherence.mapv(|entry| entry.norm() * share);
        shrunk.diag_mut().fill(1.0);
        match positive_inverse(shrunk) {
            Some(inverse) if inverse.diag().iter().all(|&entry| entry <= MAX_WEIGHT.into()) => {
                return inverse;
            }
            _ => share *= f64::from(SHARE_DECAY),
        }
    }
}

/// The inverse of a symmetric matrix, if it is positive definite.
fn positive_inverse(mut matrix: Array2<f64>) -> Option<Array2<f64>> {
    let mut inverse = Array2::eye(matrix.nrows());
    for pivot in 0..matrix.nrows() {
        let (factors, divisor) = (matrix.column(pivot).to_owned(), matrix[(pivot, pivot)]);
        if divisor <= 0.0 {
            return None;
        }
        for side in [&mut matrix, &mut inverse] {
            let pivot_row = &side.row(pivot) / divisor;
            for (mut row, factor) in side.rows_mut().into_iter().zip(&factors) {
                row.scaled_add(-factor, &pivot_row);
            }
            side.row_mut(pivot).assign(&pivot_row);
        }
    }
    Some(inverse)
}

/// Shifts the eigenvalues above 0, then squares the matrix until one is left.
fn greatest_eigenvector(mut matrix: Array2<Complex64>) -> Vec<Complex64> {
    let norm = |matrix: &Array2<Complex64>| {
        matrix.iter().map(|entry| entry.norm_sqr()).sum::<f64>().sqrt()
    };
    let shift = norm(&matrix);
    matrix.diag_mut().mapv_inplace(|entry| entry + shift);
    for _ in 0..30 {
        matrix = matrix.dot(&matrix) / norm(&matrix).powi(2);
    }
    let best = (0..matrix.nrows()).max_by(|&a, &b| matrix[(a, a)].re.total_cmp(&matrix[(b, b)].re));
    matrix.column(best.expect("there are dates")).to_vec()
}

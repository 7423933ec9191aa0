//! The scalar reference for resampling, which the tests compare the vectorised kernel with.

use ndarray::{Array2, ArrayView2};
use num_complex::Complex32;
use swathflow_geometry::Rect;

use super::Warp;
use super::sinc::{STEPS, Sinc};
use crate::slc::or_zero;

/// Computes [`resample`](super::resample()) by its definition, from a whole `source` and in one pass.
///
/// The two differ only by rounding if the offset in columns is the same in every row, and otherwise by under a step of
/// the kernel's table.
pub fn resample(warp: &Warp, source: ArrayView2<Complex32>, rect: Rect) -> Array2<Complex32> {
    let carrier = |row: f64, col: f64| warp.centre.down(row) * warp.centre.across(col);
    let sample = |row: f64, col: f64| match row >= 0.0 && col >= 0.0 {
        true => source.get((row as usize, col as usize)).copied().map_or(Complex32::ZERO, or_zero),
        false => Complex32::ZERO,
    };
    Array2::from_shape_fn(rect.shape().dim(), |(row, col)| {
        let place = [(rect.top + row) as f64, (rect.left + col) as f64];
        let (offset, steps) = (warp.offsets.at(place), STEPS as f64);
        let place =
            [0, 1].map(|axis| place[axis] + (offset[axis] * steps).round_ties_even() / steps);
        if sample((place[0] + 0.5).floor(), (place[1] + 0.5).floor()) == Complex32::ZERO {
            return Complex32::ZERO;
        }
        let [down, across] = [0, 1].map(|axis| {
            let (sinc, whole) = (Sinc::new(warp.taps[axis]), place[axis].floor());
            let weights = sinc.weights(((place[axis] - whole) * steps) as usize).iter().enumerate();
            weights.map(move |(tap, &weight)| (whole + tap as f64 - sinc.before() as f64, weight))
        });
        let baseband = |row, col| sample(row, col) * carrier(row, col).conj();
        let terms = down.flat_map(|(row, one)| {
            across.clone().map(move |(col, other)| baseband(row, col) * one * other)
        });
        terms.sum::<Complex32>() * carrier(place[0], place[1])
    })
}

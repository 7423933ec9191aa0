//! Changes to a finished time series: another reference in space or time, and the removal of a DEM error.

use fearless_simd::dispatch;
use ndarray::{Array1, Array2, ArrayView1, ArrayView2, ArrayView3, ArrayViewMut3, Axis, Zip};

use super::Outcome;
use crate::InstructionSet;

/// Returns the mean series of those `pixels` of `series` that have the most dates, and the first of them.
///
/// `series` has the axes (date, row, column). Returns `None` unless a pixel has at least half of the dates.
pub fn reference_series(
    series: ArrayView3<f32>,
    pixels: &[(usize, usize)],
) -> Option<(Array1<f32>, (usize, usize))> {
    let at = |&(row, col): &(usize, usize)| series.slice(ndarray::s![.., row, col]);
    let count = |own: ArrayView1<f32>| own.iter().filter(|value| value.is_finite()).count();
    let best = pixels.iter().rev().max_by_key(|pixel| count(at(pixel)))?;
    let has_same_dates = |own: &ArrayView1<f32>| {
        own.iter().zip(at(best)).all(|(own, best)| own.is_finite() || best.is_nan())
    };
    let alike = Vec::from_iter(pixels.iter().map(at).filter(has_same_dates));
    let sum = alike
        .iter()
        .fold(Array1::zeros(series.len_of(Axis(0))), |sum, own| sum + own.mapv(f64::from));
    (2 * count(at(best)) >= sum.len())
        .then(|| (sum.mapv(|sum: f64| (sum / alike.len() as f64) as f32), *best))
}

/// Subtracts the `reference`'s value on each date from `series`, by (date, row, column).
pub fn refer_in_space(mut series: ArrayViewMut3<f32>, reference: ArrayView1<f32>) {
    series.outer_iter_mut().zip(reference).for_each(|(mut date, &value)| date -= value);
}

/// Makes `series`, by (date, row, column), relative to its `date`. A pixel that lacks it loses all.
pub fn refer_in_time(mut series: ArrayViewMut3<f32>, date: usize) {
    let origin = series.index_axis(Axis(0), date).to_owned();
    series -= &origin;
}

/// Removes from `series`, by (date, row, column), what `dem_error` adds by each date's `height_factors`.
pub fn remove_dem_error(
    mut series: ArrayViewMut3<f32>,
    dem_error: ArrayView2<f32>,
    height_factors: &[f64],
) {
    for (mut date, factor) in series.outer_iter_mut().zip(height_factors) {
        date.scaled_add((height_factors[0] - factor) as f32, &dem_error);
    }
}

/// Returns each pixel's [`Outcome`] with a new `velocity` from `series`. One without a series keeps any `earlier` reason.
pub fn outcomes_after(
    simd: InstructionSet,
    earlier: Option<Array2<u8>>,
    series: ArrayView3<f32>,
    velocity: ArrayView2<f32>,
) -> Array2<u8> {
    let mut outcomes =
        earlier.unwrap_or_else(|| count_dates(simd, series).mapv(|dates| u8::from(dates > 0)));
    Zip::from(&mut outcomes).and(velocity).for_each(|outcome, velocity| {
        if !velocity.is_nan() {
            *outcome = Outcome::Solved as u8;
        } else if *outcome == Outcome::Solved as u8 {
            *outcome = Outcome::TooFewDates as u8;
        }
    });
    outcomes
}

/// Counts each pixel's dates in `series`, by (date, row, column).
pub fn count_dates(simd: InstructionSet, series: ArrayView3<f32>) -> Array2<u16> {
    let (_, rows, cols) = series.dim();
    let mut counts = vec![0; rows * cols];
    dispatch!(simd.level, _ => for date in series.outer_iter() {
        let date = date.as_standard_layout();
        for (count, value) in counts.iter_mut().zip(date.as_slice().unwrap_or_default()) {
            *count += u16::from(!value.is_nan());
        }
    });
    Array2::from_shape_fn((rows, cols), |(row, col)| counts[row * cols + col])
}

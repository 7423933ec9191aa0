//! The time series of a place, as the mean of the pixels around it.

use ndarray::{Array1, ArrayView2, Axis};

/// Returns the mean of those of `values` that are not NaN, or NaN if none is.
pub fn known_mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let known = values.into_iter().filter(|value| !value.is_nan());
    let (sum, count) = known.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

/// Averages `series` (date, pixel) to one value for each date, with NaN for no data.
///
/// Pixels that come and go would make the mean jump. So if some have every date that any has, only they count.
///
/// # Examples
///
/// ```
/// use ndarray::array;
/// use swathflow_kernels::place_mean::mean_series;
///
/// let series = array![[0.0, 0.0, 0.0], [1.0, 3.0, f32::NAN], [2.0, 6.0, 90.0]];
/// assert_eq!(mean_series(series.view()), array![0.0, 2.0, 4.0]);
/// ```
pub fn mean_series(series: ArrayView2<f32>) -> Array1<f64> {
    let known = series.mapv(|value| !value.is_nan());
    let dates = known.outer_iter().filter(|date| date.iter().any(|&it| it)).count();
    let is_full = known.map_axis(Axis(0), |pixel| pixel.iter().filter(|&&it| it).count() == dates);
    let has_full = is_full.iter().any(|&it| it);
    series.map_axis(Axis(1), |date| {
        let counted = date.iter().zip(&is_full).filter(|(_, is_full)| **is_full || !has_full);
        known_mean(counted.map(|(&value, _)| value.into()))
    })
}

//! Samples of any type, with their gaps found.

use gdal_sys::GDALRWFlag;

use crate::gdal_calls::{read_mask, transfer_wide};
use crate::prelude::*;

/// Lists the values that pixels may hold for `nodata`. It is decimal text, which is often rounded
/// from the largest `f32`.
pub(super) fn fills(nodata: f64, is_f32: bool) -> impl Iterator<Item = f64> {
    let largest =
        (is_f32 && nodata.abs() >= 3.4027e38).then(|| f64::from(f32::MAX).copysign(nodata));
    [if is_f32 { (nodata as f32).into() } else { nodata }].into_iter().chain(largest)
}

/// Tells whether `sample` is `fill`. GDAL's own mask looks at the real part alone, and would drop a
/// sample such as 0+5i.
pub(super) fn is_fill(sample: Complex64, fill: f64) -> bool {
    sample.re == fill && (sample.im == 0.0 || sample.im == fill)
}

/// Reads `window` of a band, sampled to `size`. No data is NaN, whether a value or a mask marks it.
pub(crate) fn read_with_gaps(
    dataset: &Dataset,
    number: usize,
    window: Rect,
    size: Shape,
) -> Fallible<Array2<Complex64>> {
    let (band, stored) = (dataset.rasterband(number)?, SampleType::of_band(dataset, number));
    let mut values = Array2::zeros(size.dim());
    transfer_wide(&band, window, GDALRWFlag::GF_Read, &mut values)?;
    let flags = band.mask_flags()?;
    let has_mask = !flags.is_all_valid() && !flags.is_nodata();
    let mask = has_mask.then(|| read_mask(dataset, number, window, size)).transpose()?;
    let is_f32 = [f32::TYPE, Complex32::TYPE].contains(&stored);
    let fills = Vec::from_iter(band.no_data_value().into_iter().flat_map(|it| fills(it, is_f32)));
    let is_complex = stored.is_complex();
    for (at, value) in values.iter_mut().enumerate() {
        if !value.is_finite()
            || is_complex && *value == Complex64::ZERO
            || fills.iter().any(|&fill| is_fill(*value, fill))
            || mask.as_ref().is_some_and(|mask| mask[at] == 0)
        {
            *value = f64::NAN.into();
        }
    }
    Ok(values)
}

//! The attributes that MintPy's HDF5 files share with ROI_PAC's headers.

use crate::TimeSeries;
use crate::prelude::*;
use crate::tags::{REFERENCE_PIXEL, parse_pixel};

pub type Attributes = Vec<(&'static str, String)>;

/// Describes the size of the crop, and the radar.
pub fn of_image(series: &TimeSeries) -> Result<Attributes> {
    let Shape { rows, cols } = series.crop.shape();
    Ok(vec![
        ("WIDTH", cols.to_string()),
        ("FILE_LENGTH", rows.to_string()),
        ("WAVELENGTH", series.wavelength_for("MintPy")?.to_string()),
        ("PLATFORM", "unknown".to_owned()),
        ("ALOOKS", "1".to_owned()),
        ("RLOOKS", "1".to_owned()),
    ])
}

/// Describes an upright grid with `transform`, in the coordinate system of `placed`.
pub fn of_grid(transform: GeoTransform, placed: &Georeferencing) -> Attributes {
    let GeoTransform([x_first, x_step, _, y_first, _, y_step]) = transform;
    let numbers =
        [("X_FIRST", x_first), ("Y_FIRST", y_first), ("X_STEP", x_step), ("Y_STEP", y_step)];
    let unit = if placed.ellipsoid().is_some() { "degrees" } else { "meters" };
    let mut all = Vec::from(numbers.map(|(key, value)| (key, value.to_string())));
    all.extend(["X_UNIT", "Y_UNIT"].map(|key| (key, unit.to_owned())));
    all.extend(placed.epsg().map(|code| ("EPSG", code.to_string())));
    all.extend(utm_zone(placed).map(|zone| ("UTM_ZONE", zone)));
    all
}

/// Names the UTM zone of `placed` as in `33N`, if it is one of WGS 84.
pub fn utm_zone(placed: &Georeferencing) -> Option<String> {
    let code = placed.epsg()?;
    match (code / 100, code % 100) {
        (326, zone @ 1..=60) => Some(format!("{zone}N")),
        (327, zone @ 1..=60) => Some(format!("{zone}S")),
        _ => None,
    }
}

/// Returns the row and column of the reference pixel in the crop, if it lies there.
pub fn reference_pixel(series: &TimeSeries) -> Option<(usize, usize)> {
    let (crop, (row, col)) = (series.crop, parse_pixel(&series.velocity().tag(REFERENCE_PIXEL)?)?);
    crop.contains(row, col).then(|| (row - crop.top, col - crop.left))
}

/// Returns the perpendicular baseline of each date, if all are known.
pub fn baselines(series: &TimeSeries) -> Option<Vec<f64>> {
    series.dates.iter().map(|(_, layer)| layer.tag(BASELINE)?.parse().ok()).collect()
}

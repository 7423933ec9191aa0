//! The attributes of ROI_PAC's `.rsc` files, which MintPy has too. `value` looks one up.

use crate::prelude::*;

/// Returns the map grid, if there is one.
pub fn map_grid(value: impl Fn(&str) -> Option<String>) -> Option<Georeferencing> {
    let [left, width, top, height] = ["X_FIRST", "X_STEP", "Y_FIRST", "Y_STEP"]
        .map(|key| value(key)?.trim().parse::<f64>().ok());
    let grid = GeoTransform::axis_aligned(left?, width?, top?, height?);
    Georeferencing::on_map(grid, epsg(value, grid))
}

/// Returns the EPSG code of `grid`. ROI_PAC's own grids are in degrees, and MintPy adds a code or a zone.
pub(in crate::source) fn epsg(
    value: impl Fn(&str) -> Option<String>,
    GeoTransform([_, width, _, top, ..]): GeoTransform,
) -> Option<u32> {
    let in_degrees = value("X_UNIT").is_none_or(|unit| unit.to_lowercase().starts_with("deg"))
        && value("PROJECTION").is_none()
        && width.abs() < 0.1
        && top.abs() <= 90.0;
    let of_zone = || {
        let zone = value("UTM_ZONE")?.trim().to_uppercase();
        let number: u32 = zone.trim_end_matches(['N', 'S']).parse().ok()?;
        Some(number.min(60) + if zone.ends_with('S') { 32700 } else { 32600 })
    };
    let coded = value("EPSG").and_then(|code| code.trim().parse().ok());
    coded.or_else(of_zone).or(in_degrees.then_some(4326))
}

//! ROI_PAC: raw files that GDAL opens by their `.rsc` file, which has their dates and wavelength too.

use std::path::Path;

use crate::source::text::Keys;
use crate::source::{Date, Fact};

/// What `rsc` says of a pair: its dates in their order, and its wavelength.
pub(in crate::source) fn facts(rsc: &Path) -> (Option<[Date; 2]>, Option<Fact<f64>>) {
    let Ok(keys) = Keys::read(rsc) else { return (None, None) };
    let wavelength =
        keys.number("WAVELENGTH").and_then(|it| Fact::wavelength(it, "WAVELENGTH", rsc));
    (keys.text("DATE12").and_then(Date::pair_in), wavelength)
}

/// The EPSG code of a grid for which `rsc` names no projection. ROI_PAC's own are in degrees, and MintPy adds a code.
pub(in crate::source) fn epsg(rsc: &Path, [_, width, _, top, ..]: [f64; 6]) -> Option<u32> {
    let keys = Keys::read(rsc).ok()?;
    let in_degrees = keys.text("X_UNIT").is_none_or(|unit| unit.to_lowercase().starts_with("deg"))
        && keys.text("PROJECTION").is_none()
        && width.abs() < 0.1
        && top.abs() <= 90.0;
    keys.number("EPSG").or(in_degrees.then_some(4326))
}

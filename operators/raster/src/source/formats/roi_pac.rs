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

//! ROI_PAC: raw files that GDAL opens by their `.rsc` file, which has their dates and wavelength too.

use crate::prelude::*;

pub(super) struct RoiPac;

impl Processor for RoiPac {
    fn raw_layer(&self, path: &Path, search: &Search) -> Result<Option<PairLayer>> {
        let keys = keys_beside(path, search);
        Ok(keys.map(|keys| described("ROI_PAC", Address::from(path).without_zeros(), &keys)))
    }

    fn overpass(&self, file: &DatedFile, _: Date, search: &Search) -> Option<Overpass> {
        keys_beside(&file.path, search).map(|keys| Overpass::of_rsc(|key| keys.value(key)))
    }
}

/// Reads the `.rsc` file of a pair's raw file.
pub(super) fn keys_beside(path: &Path, search: &Search) -> Option<KeyValues> {
    KeyValues::read(&search.folders.appended(&raw_binary(path)?, "rsc")?).ok()
}

/// Returns the layer at `address`, with what the `keys` of its `.rsc` file say of the pair.
pub(super) fn described(format: &'static str, address: Address, keys: &KeyValues) -> PairLayer {
    let [top, bottom] =
        ["P_BASELINE_TOP_HDR", "P_BASELINE_BOTTOM_HDR"].map(|key| keys.number::<f64>(key));
    let dates = keys.text("DATE12").and_then(Date::pair_in);
    let baseline = top.zip(bottom).map(|(top, bottom)| (top + bottom) / 2.0);
    PairLayer {
        dates: dates.map(|it| Sourced::new(it, "DATE12", &keys.path)),
        wavelength: keys.wavelength("WAVELENGTH"),
        baseline: baseline.map(|it| Sourced::new(it, "P_BASELINE", &keys.path)),
        looks_left: keys.number("ANTENNA_SIDE") == Some(1),
        ..PairLayer::new(format, Address { unit: keys.value("UNIT"), ..address })
    }
}

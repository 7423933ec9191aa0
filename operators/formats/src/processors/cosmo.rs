//! COSMO-SkyMed's SCS products: rows by columns by I and Q, as they were taken.

use crate::prelude::*;

const START: &str = "Scene Sensing Start UTC";
const WAVELENGTH: &str = "Radar Wavelength";

pub(super) struct Cosmo;

impl Processor for Cosmo {
    fn slcs_in_hdf5(&self, path: &Path, file: &Hdf5File, _: &Search) -> Claim<Slc> {
        // The second name is that of the second generation.
        let has_parts =
            |name: &&str| file.shape(name).is_some_and(|it| matches!(it[..], [_, _, 2]));
        let Some(array) = ["/S01/SBI", "/S01/IMG"].into_iter().find(has_parts) else {
            return Ok(None);
        };
        let metres = file.attribute(WAVELENGTH).and_then(|text| text.parse().ok());
        let side = file.attribute("Look Side").unwrap_or_default();
        let mut slc = Slc {
            wavelength: metres.and_then(|metres| Sourced::wavelength(metres, WAVELENGTH, path)),
            looks_left: side.eq_ignore_ascii_case("left"),
            flattening: Some(Flattening::No),
            alignment: Alignment::Unaligned,
            ..Slc::named("COSMO-SkyMed", Address::array(path, array, 0)).in_two_bands(Parts::Iq)
        };
        if let Some(start) = file.attribute(START).and_then(|stamp| Date::from_stamp(&stamp)) {
            slc.set_header_date(Sourced::new(start, START, path));
        }
        Ok(Some(vec![slc]))
    }
}

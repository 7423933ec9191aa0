//! COSMO-SkyMed's SCS products: rows by columns by I and Q, as they were taken.

use std::path::Path;

use swathflow_raster::Container;
use swathflow_raster::source::{Address, Alignment, Date, Fact, Flattening, Parts, Slc};

use super::{Claim, Processor};
use crate::search::Search;

const START: &str = "Scene Sensing Start UTC";
const WAVELENGTH: &str = "Radar Wavelength";

pub(super) struct Cosmo;

impl Processor for Cosmo {
    fn slcs_in_hdf5(&self, path: &Path, container: &Container, _: &Search) -> Claim<Slc> {
        // The second name is that of the second generation.
        let has_parts =
            |name: &&str| container.shape(name).is_some_and(|it| matches!(it[..], [_, _, 2]));
        let Some(array) = ["/S01/SBI", "/S01/IMG"].into_iter().find(has_parts) else {
            return Ok(None);
        };
        let mut slc = Slc {
            wavelength: (container.attribute(WAVELENGTH))
                .and_then(|metres| Fact::wavelength(metres.parse().ok()?, WAVELENGTH, path)),
            looks_left: container
                .attribute("Look Side")
                .is_some_and(|side| side.eq_ignore_ascii_case("left")),
            flattening: Some(Flattening::No),
            alignment: Alignment::Unaligned,
            ..Slc::named("COSMO-SkyMed", Address::array(path, array, 0)).in_two_bands(Parts::Iq)
        };
        if let Some(start) = container.attribute(START).and_then(|stamp| Date::from_stamp(&stamp)) {
            slc.take_own_date(Fact::new(start, START, path));
        }
        Ok(Some(vec![slc]))
    }
}

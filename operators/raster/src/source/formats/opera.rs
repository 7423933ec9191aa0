//! OPERA CSLC, and COMPASS's own output: one burst of one date, on a map grid and flattened.

use std::path::Path;
use std::sync::LazyLock;

use regex_lite::Regex;

use super::hdf5::{POLARISATIONS, add_start, map_grid};
use crate::hdf5::Container;
use crate::source::folders::name;
use crate::source::{Address, Date, Fact, Flattening, Slc};

const START: &str = "/identification/zero_doppler_start_time";
const WAVELENGTH: &str = "/metadata/processing_information/input_burst_metadata/wavelength";

static BURST: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)t(\d{3})[-_](\d{6})[-_]iw(\d)").expect("the pattern is valid")
});

/// Whether a file is named as a burst's geometry or a compressed stack, which have dates too.
pub(super) fn is_no_date(name: &str) -> bool {
    let name = name.to_lowercase();
    BURST.is_match(&name) && (name.contains("static") || name.contains("compressed"))
}

/// The same for the geometry alone.
pub(in crate::source) fn is_static(name: &str) -> bool {
    BURST.is_match(name) && name.to_lowercase().contains("static")
}

/// The burst that `text` names, as in `T087-185683-IW2`.
pub(in crate::source) fn burst_in(text: &str) -> Option<String> {
    BURST.captures(text).map(|id| format!("T{}-{}-IW{}", &id[1], &id[2], &id[3]))
}

/// With the track and the burst that `text` names, if it does.
pub(super) fn with_burst(slc: Slc, text: &str) -> Slc {
    let Some(burst) = burst_in(text) else { return slc };
    Slc {
        track: burst[1..4].parse::<u32>().ok().map(|track| track.to_string()),
        burst: Some(burst),
        ..slc
    }
}

/// The image `name` of a product, if it has one.
pub(in crate::source) fn layer(path: &Path, container: &Container, name: &str) -> Option<Address> {
    let array = format!("/data/{name}");
    container.shape(&array).filter(|shape| shape.len() == 2)?;
    let axes = [["x_coordinates", "x_spacing"], ["y_coordinates", "y_spacing"]];
    Some(Address {
        georeferencing: map_grid(container, "/data", axes),
        ..Address::array(path, &array, 0)
    })
}

pub(super) fn slcs(path: &Path, container: &Container) -> Vec<Slc> {
    let slc = |polarisation: &str| {
        let address = layer(path, container, polarisation)?;
        let mut slc = Slc {
            wavelength: container
                .number(WAVELENGTH)
                .and_then(|it| Fact::wavelength(it, WAVELENGTH, path)),
            polarisation: Some(polarisation.to_owned()),
            flattening: Some(Flattening::Yes),
            produced: Date::find_all(&name(path)).nth(1).map(|(date, _)| date),
            ..Slc::named("OPERA CSLC", address)
        };
        add_start(&mut slc, container.text(START), START);
        let stored = container.text("/identification/burst_id").unwrap_or_default();
        Some(with_burst(with_burst(slc, &stored), &name(path)))
    };
    POLARISATIONS.into_iter().filter_map(slc).collect()
}

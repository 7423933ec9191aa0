//! OPERA CSLC, and COMPASS's own output: one burst of one date, on a map grid and flattened.

use std::sync::LazyLock;

use regex_lite::Regex;
use swathflow_kernels::corrections::DelayCube;

use super::opera_delays;
use crate::hdf5::{POLARISATIONS, add_start, image, map_grid};
use crate::prelude::*;
use crate::{PairFacts, ProductDelay};

const FORMAT: &str = "OPERA CSLC";
const START: &str = "/identification/zero_doppler_start_time";
const WAVELENGTH: &str = "/metadata/processing_information/input_burst_metadata/wavelength";

static BURST: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)t(\d{3})[-_](\d{6})[-_]iw(\d)").expect("the pattern is valid")
});

pub(super) struct Opera;

impl Processor for Opera {
    fn slcs(&self, path: &Path, _: &Search) -> Claim<Slc> {
        Ok(is_no_date(&name(path)).then(Vec::new))
    }

    fn slcs_in_hdf5(&self, path: &Path, file: &Hdf5File, _: &Search) -> Claim<Slc> {
        Ok(Some(slcs(path, file)).filter(|all| !all.is_empty()))
    }

    fn delays(&self, delay: ProductDelay, facts: &PairFacts) -> Claim<DelayCube> {
        if facts.are_all(FORMAT) { opera_delays::read(delay, facts) } else { Ok(None) }
    }

    fn named_geometry(&self, image: &Path, grid: &GeoGrid, search: &Search) -> Vec<PathBuf> {
        if burst_in(&name(image)).is_none() {
            return Vec::new();
        }
        let in_reach = |folder: PathBuf| {
            let is_home = |name: &str| name.contains("static") || name == "geometry";
            let homes = search.folders.matching(&folder, is_home);
            let inner = homes.iter().flat_map(|home| files_below(home, 2, &search.folders));
            Vec::from_iter(inner.filter(|path| is_static(&name(path)) && is_of_track(path, grid)))
        };
        let files = ancestors(image).take(4).map(in_reach).find(|it| !it.is_empty());
        files.unwrap_or_default()
    }
}

/// Tells whether a file is named as a burst's geometry or a compressed stack, which have dates too.
fn is_no_date(name: &str) -> bool {
    let name = name.to_lowercase();
    BURST.is_match(&name) && (name.contains("static") || name.contains("compressed"))
}

/// Tells whether a file is named as a burst's geometry.
pub(crate) fn is_static(name: &str) -> bool {
    BURST.is_match(name) && name.to_lowercase().contains("static")
}

/// Returns the burst that `text` names, as in `T087-185683-IW2`.
pub(crate) fn burst_in(text: &str) -> Option<String> {
    BURST.captures(text).map(|id| format!("T{}-{}-IW{}", &id[1], &id[2], &id[3]))
}

/// Gives `slc` the track and the burst that `text` names, if any.
pub(crate) fn with_burst(slc: Slc, text: &str) -> Slc {
    let Some(burst) = burst_in(text) else { return slc };
    let track = burst[1..4].parse::<u32>().ok().map(|track| track.to_string());
    Slc { track, burst: Some(burst), ..slc }
}

/// Returns the image `name` of a product, if it has one.
pub(crate) fn layer(path: &Path, file: &Hdf5File, name: &str) -> Option<Address> {
    let axes = [["x_coordinates", "x_spacing"], ["y_coordinates", "y_spacing"]];
    let found = image(path, file, &format!("/data/{name}"), &None)?;
    Some(Address { georeferencing: map_grid(file, "/data", axes, None), ..found })
}

fn slcs(path: &Path, file: &Hdf5File) -> Vec<Slc> {
    let slc = |polarisation: &str| {
        let address = layer(path, file, polarisation)?;
        let metres = file.number(WAVELENGTH);
        let mut slc = Slc {
            wavelength: metres.and_then(|it| Sourced::wavelength(it, WAVELENGTH, path)),
            polarisation: Some(polarisation.to_owned()),
            flattening: Some(Flattening::Yes),
            produced: Date::find_all(&name(path)).nth(1).map(|(date, _)| date),
            ..Slc::named(FORMAT, address)
        };
        add_start(&mut slc, file.text(START), START);
        let stored = file.text("/identification/burst_id").unwrap_or_default();
        Some(with_burst(with_burst(slc, &stored), &name(path)))
    };
    POLARISATIONS.into_iter().filter_map(slc).collect()
}

/// Tells whether `path` can be of the track of `grid`, by the bursts in their names.
pub(crate) fn is_of_track(path: &Path, grid: &GeoGrid) -> bool {
    let [own, wanted] = [path, &grid.file].map(|it| burst_in(&name(it)));
    own.zip(wanted).is_none_or(|(own, wanted)| own[..4] == wanted[..4])
}

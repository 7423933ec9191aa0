//! NISAR: GSLC on a map grid and flattened, and RSLC as it was taken.

use std::path::Path;

use super::hdf5::{POLARISATIONS, add_start, map_grid};
use crate::hdf5::Container;
use crate::source::folders::name;
use crate::source::slc::Alignment;
use crate::source::{Address, Fact, Flattening, Slc};

/// Those of the first band and frequency that the file has. Frequency B is a narrow one beside the main.
pub(super) fn slcs(path: &Path, container: &Container) -> Vec<Slc> {
    let places = ["LSAR", "SSAR"].into_iter().flat_map(|band| {
        ["GSLC/grids", "RSLC/swaths", "SLC/swaths"].into_iter().flat_map(move |product| {
            ["A", "B"].map(|letter| (band, format!("/science/{band}/{product}/frequency{letter}")))
        })
    });
    let of_group = |(band, group): (&str, String)| {
        Vec::from_iter(POLARISATIONS.iter().filter_map(|it| slc(path, container, band, &group, it)))
    };
    places.map(of_group).find(|slcs| !slcs.is_empty()).unwrap_or_default()
}

fn slc(
    path: &Path,
    container: &Container,
    band: &str,
    group: &str,
    polarisation: &str,
) -> Option<Slc> {
    let array = format!("{group}/{polarisation}");
    container.shape(&array).filter(|shape| shape.len() == 2)?;
    let is_geocoded = group.contains("/grids/");
    let axes = [["xCoordinates", "xCoordinateSpacing"], ["yCoordinates", "yCoordinateSpacing"]];
    let address = Address {
        georeferencing: Some(map_grid(container, group, axes).unwrap_or_default()),
        ..Address::array(path, &array, 0)
    };
    let identity = |key: &str| format!("/science/{band}/identification/{key}");
    // As in NISAR_L2_PR_GSLC_cycle_track_direction_frame_.
    let number = |field: usize, key: &str| {
        let named =
            name(path).strip_prefix("NISAR_").and_then(|it| it.split('_').nth(field)?.parse().ok());
        named.or_else(|| Some(container.number(&identity(key))? as u32))
    };
    let mut slc = Slc {
        wavelength: ["centerFrequency", "processedCenterFrequency"].into_iter().find_map(|key| {
            let key = format!("{group}/{key}");
            Fact::wavelength_at(container.number(&key)?, &key, path)
        }),
        polarisation: Some(polarisation.to_owned()),
        track: number(4, "trackNumber").filter(|_| is_geocoded).map(|track| track.to_string()),
        burst: number(6, "frameNumber")
            .filter(|_| is_geocoded)
            .map(|frame| format!("frame-{frame}")),
        flattening: Some(if is_geocoded { Flattening::Yes } else { Flattening::No }),
        alignment: if is_geocoded { Alignment::Unsaid } else { Alignment::Unaligned },
        ..Slc::named(if is_geocoded { "NISAR GSLC" } else { "NISAR RSLC" }, address)
    };
    let start = identity("zeroDopplerStartTime");
    add_start(&mut slc, container.text(&start), &start);
    Some(slc)
}

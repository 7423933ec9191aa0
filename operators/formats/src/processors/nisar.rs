//! NISAR: GSLC on a map grid and flattened, RSLC as it was taken, and the unwrapped pairs of GUNW.

use std::path::{Path, PathBuf};

use swathflow_raster::Container;
use swathflow_raster::source::folders::{lower_name, name};
use swathflow_raster::source::{
    Address, Alignment, Date, Fact, Flattening, GeoGrid, GeometryFiles, GeometryKind, PairLayer,
    Role, Slc,
};
use swathflow_tiles::Result;

use super::{Claim, Processor};
use crate::hdf5::{self, Cubes, POLARISATIONS, add_start, image, is_hdf5, map_grid};
use crate::search::Search;

const AXES: [[&str; 2]; 2] =
    [["xCoordinates", "xCoordinateSpacing"], ["yCoordinates", "yCoordinateSpacing"]];
const GUNW: &str = "/science/LSAR/GUNW/grids/frequencyA";
const RADAR_GRID: &str = "/science/LSAR/GUNW/metadata/radarGrid";

pub(super) struct Nisar;

impl Processor for Nisar {
    fn slcs_in_hdf5(&self, path: &Path, container: &Container, _: &Search) -> Claim<Slc> {
        Ok(Some(slcs(path, container)).filter(|all| !all.is_empty()))
    }

    fn products_in(&self, folder: &Path, role: Role, search: &Search) -> Result<Vec<PathBuf>> {
        let is_gunw = |name: &str| role == Role::Unwrapped && name.contains("gunw");
        let mut found = search.below(folder, is_gunw, is_gunw);
        found.retain(|path| is_hdf5(path) && !lower_name(path).contains("_qa"));
        Ok(found)
    }

    fn product(&self, path: &Path, _: &Search) -> Claim<PairLayer> {
        Ok(hdf5::open(path)?.and_then(|it| gunw(path, &it)).map(|layer| vec![layer]))
    }

    fn geometry_beside(&self, image: &Path, _: &GeoGrid, _: &Search) -> Result<Vec<GeometryFiles>> {
        let Some(container) = hdf5::open(image)? else {
            return Ok(Vec::new());
        };
        let groups = [RADAR_GRID, "/science/LSAR/GSLC/metadata/radarGrid"];
        let cubes = groups.into_iter().find_map(|group| cubes(image, &container, group));
        let cube = |name| cubes.as_ref()?.at_sea_level(name);
        // The hundreds of the mask's lowest byte are 1 on water.
        let as_land =
            |it| Address { convert: Some(|mask| f64::from((mask as u32 & 0xFF) / 100 != 1)), ..it };
        let mask = gunw_layer(image, &container, "../mask");
        Ok(crate::geometry::of_one_piece([
            (GeometryKind::East, cube("losUnitVectorX")),
            (GeometryKind::North, cube("losUnitVectorY")),
            (GeometryKind::SlantRange, cube("referenceSlantRange").or_else(|| cube("slantRange"))),
            (GeometryKind::Land, mask.map(as_land)),
        ]))
    }
}

fn cubes<'a>(path: &'a Path, container: &'a Container, group: &'a str) -> Option<Cubes<'a>> {
    Cubes::open(path, container, group, [AXES[0][0], AXES[1][0], "heightAboveEllipsoid"], None)
}

fn looks_left(container: &Container, band: &str) -> bool {
    let side = container.text(&format!("/science/{band}/identification/lookDirection"));
    side.is_some_and(|side| side.eq_ignore_ascii_case("left"))
}

/// Returns a GUNW's `layer` of its first polarisation or, after `../`, of all.
fn gunw_layer(path: &Path, container: &Container, layer: &str) -> Option<Address> {
    let all = format!("{GUNW}/unwrappedInterferogram");
    let mut groups = POLARISATIONS.iter().map(|it| format!("{all}/{it}"));
    let own = groups.find(|it| container.shape(&format!("{it}/unwrappedPhase")).is_some())?;
    let grid = [&own, &all].into_iter().find_map(|group| map_grid(container, group, AXES, None));
    let array =
        layer.strip_prefix("../").map_or(format!("{own}/{layer}"), |it| format!("{all}/{it}"));
    image(path, container, &array, &grid)
}

fn gunw(path: &Path, container: &Container) -> Option<PairLayer> {
    let (layer, frequency) =
        (|name| gunw_layer(path, container, name), format!("{GUNW}/centerFrequency"));
    let phase = layer("unwrappedPhase")?;
    let [first, second] = ["reference", "secondary"].map(|role| {
        let stamp =
            container.text(&format!("/science/LSAR/identification/{role}ZeroDopplerStartTime"))?;
        Date::from_stamp(&stamp.replacen('T', " ", 1))
    });
    // The name has the start and the end of each date.
    let stamps = Vec::from_iter(Date::find_all(&name(path)).map(|it| it.0));
    let named = (stamps.len() == 4).then(|| Fact::new([stamps[0], stamps[2]], "the name", path));
    let stated =
        first.zip(second).map(|it| Fact::new(it.into(), "the times in /identification", path));
    // ISCE3's sign follows the direction of flight, and is above the line of sight for a radar that looks left.
    let sign = if looks_left(container, "LSAR") { 1.0 } else { -1.0 };
    let baseline =
        cubes(path, container, RADAR_GRID).and_then(|it| it.typical("perpendicularBaseline"));
    Some(PairLayer {
        role: Some(Role::Unwrapped),
        dates: stated.or(named),
        coherence: layer("coherenceMagnitude"),
        components: layer("connectedComponents"),
        wavelength: container
            .number(&frequency)
            .and_then(|it| Fact::wavelength_at(it, &frequency, path)),
        baseline: baseline.map(|metres| Fact::new(sign * metres, "perpendicularBaseline", path)),
        looks_left: looks_left(container, "LSAR"),
        ..PairLayer::new("NISAR GUNW", phase)
    })
}

/// Those of the first band and frequency that the file has. Frequency B is a narrow one beside the main.
fn slcs(path: &Path, container: &Container) -> Vec<Slc> {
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
    let address = Address {
        georeferencing: Some(map_grid(container, group, AXES, None).unwrap_or_default()),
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
        looks_left: looks_left(container, band),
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

//! NISAR: GSLC on a map grid and flattened, RSLC as it was taken, and the unwrapped pairs of GUNW.

use crate::hdf5::{self, Cubes, POLARISATIONS, add_start, image, is_hdf5, map_grid};
use crate::prelude::*;

const AXES: [[&str; 2]; 2] =
    [["xCoordinates", "xCoordinateSpacing"], ["yCoordinates", "yCoordinateSpacing"]];
const GUNW: &str = "/science/LSAR/GUNW/grids/frequencyA";
const RADAR_GRID: &str = "/science/LSAR/GUNW/metadata/radarGrid";

pub(super) struct Nisar;

impl Processor for Nisar {
    fn slcs_in_hdf5(&self, path: &Path, file: &Hdf5File, _: &Search) -> Claim<Slc> {
        Ok(Some(slcs(path, file)).filter(|all| !all.is_empty()))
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

    fn geometry_beside(&self, image: &Path, _: &GeoGrid, _: &Search) -> Geometries {
        let Some(file) = hdf5::open(image)? else { return Ok(Vec::new()) };
        let groups = [RADAR_GRID, "/science/LSAR/GSLC/metadata/radarGrid"];
        let cubes = groups.into_iter().find_map(|group| cubes(image, &file, group));
        let cube = |name| cubes.as_ref()?.at_sea_level(name);
        // The hundreds of the mask's lowest byte are 1 on water.
        let as_land =
            |it| Address { convert: Some(|mask| f64::from((mask as u32 & 0xFF) / 100 != 1)), ..it };
        let mask = gunw_layer(image, &file, "../mask");
        Ok(of_one_piece([
            (GeometryKind::East, cube("losUnitVectorX")),
            (GeometryKind::North, cube("losUnitVectorY")),
            (GeometryKind::SlantRange, cube("referenceSlantRange").or_else(|| cube("slantRange"))),
            (GeometryKind::Land, mask.map(as_land)),
        ]))
    }
}

fn cubes<'a>(path: &'a Path, file: &'a Hdf5File, group: &'a str) -> Option<Cubes<'a>> {
    Cubes::open(path, file, group, [AXES[0][0], AXES[1][0], "heightAboveEllipsoid"], None)
}

fn wavelength_at(path: &Path, file: &Hdf5File, key: &str) -> Option<Sourced<f64>> {
    Sourced::wavelength_at(file.number(key)?, key, path)
}

fn looks_left(file: &Hdf5File, band: &str) -> bool {
    let side = file.text(&format!("/science/{band}/identification/lookDirection"));
    side.is_some_and(|side| side.eq_ignore_ascii_case("left"))
}

/// Returns a GUNW's `layer` of its first polarisation or, after `../`, of all.
fn gunw_layer(path: &Path, file: &Hdf5File, layer: &str) -> Option<Address> {
    let all = format!("{GUNW}/unwrappedInterferogram");
    let mut groups = POLARISATIONS.iter().map(|it| format!("{all}/{it}"));
    let own = groups.find(|it| file.shape(&format!("{it}/unwrappedPhase")).is_some())?;
    let grid = [&own, &all].into_iter().find_map(|group| map_grid(file, group, AXES, None));
    let array =
        layer.strip_prefix("../").map_or(format!("{own}/{layer}"), |it| format!("{all}/{it}"));
    image(path, file, &array, &grid)
}

fn gunw(path: &Path, file: &Hdf5File) -> Option<PairLayer> {
    let layer = |name| gunw_layer(path, file, name);
    let frequency = format!("{GUNW}/centerFrequency");
    let phase = layer("unwrappedPhase")?;
    let [first, second] = ["reference", "secondary"].map(|role| {
        let stamp =
            file.text(&format!("/science/LSAR/identification/{role}ZeroDopplerStartTime"))?;
        Date::from_stamp(&stamp.replacen('T', " ", 1))
    });
    // The name has the start and the end of each date.
    let stamps = Date::all_in(&name(path));
    let named = (stamps.len() == 4).then(|| Sourced::new([stamps[0], stamps[2]], "the name", path));
    let stated =
        first.zip(second).map(|it| Sourced::new(it.into(), "the times in /identification", path));
    // ISCE3's sign follows the direction of flight, and is above the line of sight for a radar that looks left.
    let sign = if looks_left(file, "LSAR") { 1.0 } else { -1.0 };
    let baseline = cubes(path, file, RADAR_GRID).and_then(|it| it.typical("perpendicularBaseline"));
    Some(PairLayer {
        role: Some(Role::Unwrapped),
        dates: stated.or(named),
        coherence: layer("coherenceMagnitude"),
        components: layer("connectedComponents"),
        wavelength: wavelength_at(path, file, &frequency),
        baseline: baseline.map(|metres| Sourced::new(sign * metres, "perpendicularBaseline", path)),
        looks_left: looks_left(file, "LSAR"),
        ..PairLayer::new("NISAR GUNW", phase)
    })
}

/// Describes the SLCs of the first band and frequency that the file has. Frequency B is a narrow
/// one beside the main.
fn slcs(path: &Path, file: &Hdf5File) -> Vec<Slc> {
    let places = ["LSAR", "SSAR"].into_iter().flat_map(|band| {
        ["GSLC/grids", "RSLC/swaths", "SLC/swaths"].into_iter().flat_map(move |product| {
            ["A", "B"].map(|letter| (band, format!("/science/{band}/{product}/frequency{letter}")))
        })
    });
    let of_group = |(band, group): (&str, String)| {
        Vec::from_iter(POLARISATIONS.iter().filter_map(|it| slc(path, file, band, &group, it)))
    };
    places.map(of_group).find(|slcs| !slcs.is_empty()).unwrap_or_default()
}

fn slc(path: &Path, file: &Hdf5File, band: &str, group: &str, polarisation: &str) -> Option<Slc> {
    let samples = image(path, file, &format!("{group}/{polarisation}"), &None)?;
    let grid = map_grid(file, group, AXES, None).unwrap_or_default();
    let address = Address { georeferencing: Some(grid), ..samples };
    let is_geocoded = group.contains("/grids/");
    let identity = |key: &str| format!("/science/{band}/identification/{key}");
    // As in NISAR_L2_PR_GSLC_cycle_track_direction_frame_.
    let number = |field: usize, key: &str| {
        let named =
            name(path).strip_prefix("NISAR_").and_then(|it| it.split('_').nth(field)?.parse().ok());
        named.or_else(|| Some(file.number(&identity(key))? as u32))
    };
    let keys = ["centerFrequency", "processedCenterFrequency"].map(|key| format!("{group}/{key}"));
    let mut slc = Slc {
        wavelength: keys.iter().find_map(|key| wavelength_at(path, file, key)),
        looks_left: looks_left(file, band),
        polarisation: Some(polarisation.to_owned()),
        track: number(4, "trackNumber").filter(|_| is_geocoded).map(|track| track.to_string()),
        burst: number(6, "frameNumber").filter(|_| is_geocoded).map(|grid| format!("frame-{grid}")),
        flattening: Some(if is_geocoded { Flattening::Yes } else { Flattening::No }),
        alignment: if is_geocoded { Alignment::Unknown } else { Alignment::Unaligned },
        ..Slc::named(if is_geocoded { "NISAR GSLC" } else { "NISAR RSLC" }, address)
    };
    let start = identity("zeroDopplerStartTime");
    add_start(&mut slc, file.text(&start), &start);
    Some(slc)
}

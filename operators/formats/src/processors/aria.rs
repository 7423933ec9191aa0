//! ARIA's GUNW products, and the folders that ARIA-tools extracts from them.
//!
//! Both have the later date first. Their baselines are ISCE2's, which count from below the line of sight, and their
//! azimuths count from the east.

use jiff::civil::Time;
use swathflow_kernels::corrections::DelayCube;

use super::aria_delays;
use crate::hdf5::{Cubes, map_grid};
use crate::prelude::*;
use crate::{PairFacts, ProductDelay};

const GUNW: &str = "ARIA GUNW";
const EXTRACTED: &str = "ARIA-tools";
const DATA: &str = "/science/grids/data";
const WAVELENGTH: &str = "/science/radarMetaData/wavelength";
const FOLDERS: [(&str, Role); 3] = [
    ("unwrappedPhase", Role::Unwrapped),
    ("coherence", Role::Coherence),
    ("connectedComponents", Role::Components),
];
const STACK: &str = "unwrapstack.vrt";

pub(super) struct Aria;

impl Processor for Aria {
    fn pair_folders(&self) -> &'static [&'static str] {
        &["unwrappedPhase", "products"]
    }

    fn products_in(&self, folder: &Path, role: Role, search: &Search) -> Result<Vec<PathBuf>> {
        let is_wanted = |name: &str| role == Role::Unwrapped && (is_gunw(name) || name == STACK);
        let mut found = search.folders.matching(folder, is_wanted);
        let own = parent_name(&folder.join("x"));
        if role == Role::Unwrapped && own.eq_ignore_ascii_case(FOLDERS[0].0) {
            found = search.folders.matching(folder, |name| pair_of(name).is_some());
            found.retain(|path| !search.folders.is_vrt_header(path));
        }
        Ok(found)
    }

    fn product(&self, path: &Path, search: &Search) -> Claim<PairLayer> {
        if is_gunw(&lower_name(path)) {
            return gunw(path).map(|layer| Some(vec![layer]));
        }
        let project = ancestors(path).nth(1).unwrap_or_default();
        if lower_name(path) == STACK {
            let of_band = |pair: &String| match extracted(&project, FOLDERS[0].0, pair, search) {
                Some(phase) => Ok(pair_layer(&project, &phase.path, Role::Unwrapped, search)),
                None => refuse!(path, "has the pair {pair}, and unwrappedPhase has none"),
            };
            return Stack::read(path).0.keys().map(of_band).collect::<Result<_>>().map(Some);
        }
        Ok(role_of(path).map(|role| vec![pair_layer(&project, path, role, search)]))
    }

    /// The time is the later date's. The earlier has the same within seconds.
    fn overpass(&self, file: &DatedFile, _: Date, search: &Search) -> Option<Overpass> {
        let time = match file.format {
            GUNW => {
                let name = name(&file.path);
                let mut words = name.split('-').skip_while(|word| names_a_pair(word).is_none());
                Time::strptime("%H%M%S", words.nth(1)?).ok()
            }
            EXTRACTED => {
                let stack = search
                    .folders
                    .find(&ancestors(&file.path).nth(1)?, &format!("stack/{STACK}"))?;
                let (_, dataset) = RasterFile::open(&stack).ok()?;
                let stated = dataset
                    .rasterband(1)
                    .ok()?
                    .metadata_item("UTCTime (HH:MM:SS.ss)", FOLDERS[0].0)?;
                stated.split('.').next()?.parse().ok()
            }
            _ => return None,
        };
        Some(Overpass { time, heading: None })
    }

    fn delays(&self, delay: ProductDelay, facts: &PairFacts) -> Claim<DelayCube> {
        facts.are_all(GUNW).then(|| aria_delays::read(delay, facts)).transpose()
    }

    fn geometry_beside(&self, image: &Path, _: &GeoGrid, search: &Search) -> Geometries {
        let from_north = |it: Address| Address { convert: Some(|degrees| degrees - 90.0), ..it };
        if is_gunw(&lower_name(image)) {
            let container = Hdf5File::open(image)?;
            let cube = |name| cubes(image, &container)?.at_sea_level(name);
            let azimuth = cube("azimuthAngle").map(from_north);
            return Ok(of_one_piece([
                (GeometryKind::Incidence, cube("incidenceAngle")),
                (GeometryKind::Azimuth, azimuth),
            ]));
        }
        let Some(project) = ancestors(image).nth(1).filter(|_| role_of(image).is_some()) else {
            return Ok(Vec::new());
        };
        let first = |folder: &str, is_it: fn(&str) -> bool| {
            let all = search.folders.matching(&search.folders.find(&project, folder)?, is_it);
            let file = name(all.first()?);
            extracted(&project, folder, file.trim_end_matches(".vrt"), search)
        };
        let angle =
            |folder| first(folder, |name| pair_of(name).is_some()).map(Address::without_zeros);
        let mask = first("mask", |name| {
            name.trim_end_matches(".vrt").ends_with(".msk") && !name.contains("uncropped")
        });
        let dem = first("DEM", |name| name.trim_end_matches(".vrt").ends_with(".dem"));
        Ok(of_one_piece([
            (GeometryKind::Incidence, angle("incidenceAngle")),
            (GeometryKind::Azimuth, angle("azimuthAngle").map(from_north)),
            (GeometryKind::Height, dem),
            (GeometryKind::Land, mask),
        ]))
    }
}

/// Tells whether a name is like
/// `s1-gunw-a-r-064-tops-20210723_20210711-015001-35393n_33512n-pp-6267-v2_0_4.nc`.
fn is_gunw(lower_name: &str) -> bool {
    lower_name.contains("-gunw-") && lower_name.ends_with(".nc")
}

fn cubes<'a>(path: &'a Path, container: &'a Hdf5File) -> Option<Cubes<'a>> {
    let group = "/science/grids/imagingGeometry";
    let axes = ["longitudeMeta", "latitudeMeta", "heightsMeta"];
    Cubes::open(path, container, group, axes, Some(4326))
}

fn gunw(path: &Path) -> Result<PairLayer> {
    let container = Hdf5File::open(path)?;
    let grid = map_grid(&container, DATA, [["longitude", ""], ["latitude", ""]], Some(4326));
    let layer = |name: &str| crate::hdf5::image(path, &container, &format!("{DATA}/{name}"), &grid);
    let Some(phase) = layer("unwrappedPhase") else {
        refuse!(path, "has no {DATA}/unwrappedPhase, which a GUNW has");
    };
    let stated =
        container.number(WAVELENGTH).and_then(|it| Sourced::wavelength(it, WAVELENGTH, path));
    let is_sentinel_1 = lower_name(path).starts_with("s1");
    let by_name = is_sentinel_1.then(|| Sourced::new(C_BAND, "the satellite in the name", path));
    let baseline = cubes(path, &container).and_then(|it| it.typical("perpendicularBaseline"));
    let dates = name(path).split('-').find_map(names_a_pair);
    Ok(PairLayer {
        role: Some(Role::Unwrapped),
        dates: dates.map(|it| Sourced::new(it, "the name", path)),
        coherence: layer("coherence"),
        components: layer("connectedComponents").map(without_minus_one),
        wavelength: stated.or(by_name),
        baseline: baseline.map(|metres| Sourced::new(-metres, "perpendicularBaseline", path)),
        ..PairLayer::new(GUNW, phase.without_zeros())
    })
}

fn without_minus_one(components: Address) -> Address {
    Address { fill: Some(-1.0), ..components }
}

/// Returns the dates of an extracted file, which is named after nothing else.
fn pair_of(name: &str) -> Option<[Date; 2]> {
    names_a_pair(name.trim_end_matches(".vrt"))
}

fn role_of(path: &Path) -> Option<Role> {
    pair_of(&name(path))?;
    let folder = parent_name(path);
    FOLDERS.iter().find(|it| it.0.eq_ignore_ascii_case(&folder)).map(|it| it.1)
}

/// Finds `file` in a `folder` of `project`. Its VRT is always there, and a binary only if it was asked for.
fn extracted(project: &Path, folder: &str, file: &str, search: &Search) -> Option<Address> {
    let find = |ending| search.folders.find(project, &format!("{folder}/{file}{ending}"));
    find(".vrt").or_else(|| find("")).map(|path| (&path).into())
}

/// The wavelength and the baseline of each pair, as `ariaTSsetup.py` notes them on the bands of its stack.
#[derive(Default)]
struct Stack(BTreeMap<String, [Option<f64>; 2]>);

impl Stack {
    fn read(path: &Path) -> Self {
        let Ok((_, dataset)) = RasterFile::open(path) else { return Self::default() };
        let of_band = |band: gdal::raster::RasterBand| {
            let item = |key| band.metadata_item(key, FOLDERS[0].0);
            let numbers =
                ["Wavelength (m)", "perpendicularBaseline"].map(|key| item(key)?.parse().ok());
            Some((item("Dates")?, numbers))
        };
        Self(dataset.rasterbands().flatten().filter_map(of_band).collect())
    }
}

fn pair_layer(project: &Path, path: &Path, role: Role, search: &Search) -> PairLayer {
    let pair = name(&without_vrt(path));
    let [phase, coherence, components] = FOLDERS.map(|it| extracted(project, it.0, &pair, search));
    let file = search.folders.find(project, &format!("stack/{STACK}")).unwrap_or_default();
    let stack = search.once(&file, || Stack::read(&file));
    let [wavelength, baseline] = stack.0.get(&pair).copied().unwrap_or_default();
    let baseline = baseline.map(|metres| Sourced::new(-metres, "perpendicularBaseline", &file));
    let of_raster = || {
        let raster = extracted(project, "bPerpendicular", &pair, search)?.without_zeros();
        let known = Vec::from_iter(thumbnail(&raster, 9)?.into_iter().filter(|it| it.is_finite()));
        let mean = known.iter().sum::<f64>() / known.len() as f64;
        mean.is_finite().then(|| Sourced::new(-mean, "the mean", &raster.path))
    };
    let own = phase.filter(|_| role == Role::Unwrapped).map_or(path.into(), Address::without_zeros);
    PairLayer {
        role: Some(role),
        dates: pair_of(&pair).map(|dates| Sourced::new(dates, "the name", path)),
        coherence,
        components: components.map(without_minus_one),
        wavelength: wavelength.and_then(|it| Sourced::wavelength(it, "Wavelength (m)", &file)),
        baseline: baseline.or_else(of_raster),
        ..PairLayer::new(EXTRACTED, own)
    }
}

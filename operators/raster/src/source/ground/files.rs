//! The files of geometry that processors write, and where they put them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use swathflow_tiles::{Result, bail};

use super::Draped;
use crate::hdf5::Container;
use crate::source::folders::{Folders, ancestors, extension, lower_name, name, parent_name};
use crate::source::formats::{isce, opera};
use crate::source::{Address, Date, Frame, RealRaster};
use crate::vsi;

/// What a raster of geometry holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Longitude,
    Latitude,
    Height,
    /// Of the unit vector from the ground to the sensor.
    East,
    North,
    /// Of the same, in degrees: from the vertical, and anticlockwise from the north.
    Incidence,
    Azimuth,
    SlantRange,
    /// 1 is shadow, 2 layover and 3 both.
    LayoverShadow,
    /// 0 is water.
    Land,
}

/// A kind's names, any band, and what marks no data without a tag. OPERA's name comes first.
type Stored = (Kind, &'static [&'static str], Option<usize>, Option<f64>);

const LAYERS: [Stored; 10] = [
    (Kind::Longitude, &["longitude", "lon"], None, Some(0.0)),
    (Kind::Latitude, &["latitude", "lat"], None, Some(0.0)),
    (Kind::Height, &["z", "height", "hgt"], None, None),
    (Kind::East, &["los_east"], None, Some(0.0)),
    (Kind::North, &["los_north"], None, None),
    (Kind::Incidence, &["los"], Some(1), Some(0.0)),
    (Kind::Azimuth, &["los"], Some(2), None),
    (Kind::SlantRange, &["slant_range_distance"], None, Some(0.0)),
    (Kind::LayoverShadow, &["layover_shadow_mask", "shadowmask"], None, Some(127.0)),
    (Kind::Land, &["watermask"], None, None),
];
const EXTENSIONS: [&str; 6] = ["rdr", "full", "vrt", "tif", "tiff", "img"];

/// The geometry of one burst, or of all the ground.
#[derive(Clone, Debug)]
pub(super) struct Piece {
    pub burst: Option<String>,
    pub layers: BTreeMap<Kind, Draped>,
}

/// The files of the geometry that a processor put beside the image of `frame`.
pub(super) fn beside(frame: &Frame) -> Vec<PathBuf> {
    let (folders, file) = (Folders::default(), &frame.file);
    if opera::burst_in(&name(file)).is_some() {
        let is_home = |name: &str| name.contains("static") || name == "geometry";
        let in_reach = |folder: PathBuf| {
            let homes = folders.matching(&folder, is_home);
            let inner = homes.iter().flat_map(|home| below(home, 2, &folders));
            let is_static =
                |path: &PathBuf| opera::is_static(&name(path)) && is_of_track(path, frame);
            Vec::from_iter(inner.filter(is_static))
        };
        return ancestors(file).take(4).map(in_reach).find(|it| !it.is_empty()).unwrap_or_default();
    }
    // ISCE2 has a folder for each date or pair.
    let own = parent_name(file);
    let homes = ancestors(file)
        .skip(1)
        .take(2)
        .filter(|_| own.parse::<Date>().is_ok() || Date::is_pair(&own));
    let has_places = |files: &Vec<PathBuf>| files.iter().any(|path| is_named(path, &["lat"]));
    let names = ["geom_reference", "geom_master"];
    let homes = homes.flat_map(|it| names.map(|name| folders.find(&it, name))).flatten();
    homes
        .flat_map(|home| folders.list(&home))
        .find(has_places)
        .filter(|_| !frame.is_on_map())
        .unwrap_or_default()
}

/// The same for a folder that the user names: that of the files, or a project.
pub(super) fn in_folder(folder: &Path, frame: &Frame) -> Result<Vec<PathBuf>> {
    let folders = Folders::default();
    if vsi::is_file(folder) {
        return Ok(vec![folder.to_owned()]);
    }
    folders.list(folder)?;
    let usual =
        ["merged/geom_reference", "geom_reference", "geometry"].map(|it| folders.find(folder, it));
    let is_geometry = |path: &PathBuf| {
        (opera::is_static(&name(path)) || LAYERS.iter().any(|layer| is_named(path, layer.1)))
            && is_of_track(path, frame)
    };
    let homes =
        [(folder.to_owned(), 1)].into_iter().chain(usual.into_iter().flatten().map(|it| (it, 1)));
    let files = |(home, depth): (PathBuf, _)| {
        Vec::from_iter(below(&home, depth, &folders).into_iter().filter(is_geometry))
    };
    let statics = || {
        Vec::from_iter(
            files((folder.to_owned(), 3)).into_iter().filter(|it| opera::is_static(&name(it))),
        )
    };
    match homes.map(files).find(|it| !it.is_empty()).unwrap_or_else(statics) {
        none if none.is_empty() => bail!(
            "{} holds no geometry for {}: no lat, lon or los of ISCE2, and no CSLC-S1-STATIC file of its track",
            folder.display(),
            frame.name
        ),
        found => Ok(found),
    }
}

/// `path` itself, or the files down to `depth` within it.
fn below(path: &Path, depth: usize, folders: &Folders) -> Vec<PathBuf> {
    match (vsi::is_folder(path), depth) {
        (false, _) => vec![path.to_owned()],
        (true, 0) => Vec::new(),
        _ => folders
            .list(path)
            .iter()
            .flatten()
            .flat_map(|it| below(it, depth - 1, folders))
            .collect(),
    }
}

fn is_of_track(path: &Path, frame: &Frame) -> bool {
    let [own, wanted] = [path, &frame.file].map(|it| opera::burst_in(&name(it)));
    own.zip(wanted).is_none_or(|(own, wanted)| own[..4] == wanted[..4])
}

/// As in `lat.rdr.full.vrt`, or in a burst's name that ends in `_los_east.tif`.
fn is_named(path: &Path, names: &[&str]) -> bool {
    let own = lower_name(path);
    let stem = own.rsplit_once('.').unwrap_or_default().0;
    let is_it = |name: &&str| match opera::is_static(&own) {
        true => stem.strip_suffix(name).is_some_and(|start| start.ends_with(['_', '.'])),
        false => own.split('.').next() == Some(name),
    };
    EXTENSIONS.contains(&&*extension(path)) && names.iter().any(is_it)
}

/// What `files` hold for `frame`.
pub(super) fn open(files: &[PathBuf], frame: &Frame) -> Result<Vec<Piece>> {
    let (folders, mut bursts) = (Folders::default(), BTreeMap::<_, Vec<_>>::new());
    files
        .iter()
        .for_each(|path| bursts.entry(opera::burst_in(&name(path))).or_default().push(path));
    let piece = |(burst, files): (Option<String>, Vec<&PathBuf>)| {
        let product = files.iter().rfind(|path| extension(path) == "h5");
        let product = product.map(|path| Container::open(path).map(|it| (path, it))).transpose()?;
        let mut layers = BTreeMap::new();
        for (kind, names, band, fill) in LAYERS {
            let own =
                files.iter().filter(|path| is_named(path, names) && !folders.is_vrt_header(path));
            let own = own.map(|path| Address::from(&isce::best_opened(path, &folders)));
            let stored = product.iter().flat_map(|(path, it)| opera::layer(path, it, names[0]));
            let draped = |address: Address| {
                Draped::new(
                    RealRaster::at(Address { band, fill, ..address }, "a layer of geometry")?,
                    frame,
                )
            };
            // With and without looks. One that has the image's own pixels is best, and then the finest.
            let mut tried = Vec::from_iter(stored.chain(own).map(draped));
            tried.sort_by_key(|it| {
                let size = it.as_ref().ok().map(|it| it.raster.frame().size);
                std::cmp::Reverse(size.map(|size| (size == frame.source_size(), size.area())))
            });
            layers.extend(tried.into_iter().next().transpose()?.map(|draped| (kind, draped)));
        }
        for [one, other] in [[Kind::Longitude, Kind::Latitude], [Kind::East, Kind::North]] {
            if layers.contains_key(&one) != layers.contains_key(&other) {
                let (has, lacks) =
                    if layers.contains_key(&one) { (one, other) } else { (other, one) };
                let name = LAYERS.iter().find(|it| it.0 == lacks).and_then(|it| it.1.last());
                bail!(
                    "{} has no {} beside it",
                    layers[&has].raster.frame().name,
                    name.unwrap_or(&"")
                );
            }
        }
        if layers.is_empty() {
            bail!("{} holds no layer of geometry", files[0].display());
        }
        Ok(Piece { burst, layers })
    };
    let is_wanted = |piece: &Result<Piece>| {
        piece.as_ref().map_or(true, |it| it.layers.values().any(|it| it.may_reach(frame)))
    };
    let pieces: Vec<_> = bursts.into_iter().map(piece).filter(is_wanted).collect::<Result<_>>()?;
    match files.first().filter(|_| pieces.is_empty()) {
        Some(first) => bail!("the geometry {} does not overlap {}", first.display(), frame.name),
        None => Ok(pieces),
    }
}

//! The files of geometry that go with an image.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use swathflow_raster::source::folders::{Folders, extension, lower_name, name, parent};
use swathflow_raster::source::{
    Address, GeoGrid, Geometry, GeometryFiles, GeometryKind as Kind, Role,
};
use swathflow_raster::{Container, vsi};
use swathflow_tiles::{Result, bail};

use crate::hdf5::is_hdf5;
use crate::processors::{gather, isce, opera};
use crate::search::Search;

/// A kind's names, any band, and what marks no data without a tag. OPERA's name comes first.
type Stored = (Kind, &'static [&'static str], Option<usize>, Option<f64>);

/// The names that our own results share with ISCE2 and OPERA.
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
    (Kind::Land, &["watermask", "waterbody"], None, None),
];
const EXTENSIONS: [&str; 6] = ["rdr", "full", "vrt", "tif", "tiff", "img"];

/// Opens the geometry that a processor put beside the image of `frame`, if any did.
///
/// # Errors
/// If there is some that cannot be read, or does not fit `frame`.
pub fn geometry_beside(frame: &GeoGrid) -> Result<Geometry> {
    Geometry::open(&Search::default().geometry_beside(&frame.file, frame)?, frame)
}

/// Opens the geometry of `frame` at a `path` that the user names: its file or folder, or a project.
///
/// # Errors
/// If there is none, or it cannot be read, or does not fit `frame`.
pub fn geometry_in(path: &Path, frame: &GeoGrid) -> Result<Geometry> {
    let (search, is_file) = (Search::default(), vsi::is_file(path));
    let files =
        if is_file { vec![path.to_owned()] } else { named_in(path, frame, &search.folders)? };
    let mut found = by_name(&files, &search)?;
    if found.iter().all(|it| it.layers.is_empty()) {
        // A processor may keep its geometry in a folder beside that of its pairs.
        let is_beside_pairs = lower_name(path) == "metadata";
        let project = if is_beside_pairs { parent(path) } else { path.to_owned() };
        let first = match is_file {
            true => Some(project),
            false => search
                .pair_files(&project, Role::Unwrapped, |_| Ok(Vec::new()))?
                .map(|it| it.0[0].clone()),
        };
        found = first.map(|it| search.geometry_beside(&it, frame)).transpose()?.unwrap_or_default();
    }
    if found.iter().all(|it| it.layers.is_empty()) {
        bail!(
            "{} holds no geometry for {}: no lat, lon or los of ISCE2, no CSLC-S1-STATIC file of its track, and no product with look angles",
            path.display(),
            frame.name
        );
    }
    Geometry::open(&found, frame)
}

impl Search<'_> {
    fn geometry_beside(&self, image: &Path, frame: &GeoGrid) -> Result<Vec<GeometryFiles>> {
        gather(|processor| processor.geometry_beside(image, frame, self))
    }
}

/// Gathers those of `layers` that were found, for all the ground.
pub(crate) fn of_one_piece<const N: usize>(
    layers: [(Kind, Option<Address>); N],
) -> Vec<GeometryFiles> {
    let layers =
        Vec::from_iter(layers.into_iter().filter_map(|(kind, address)| Some((kind, address?))));
    Vec::from_iter((!layers.is_empty()).then_some(GeometryFiles { burst: None, layers }))
}

/// Lists the files in `folder`, or in its usual folders, that are named as geometry.
fn named_in(folder: &Path, frame: &GeoGrid, folders: &Folders) -> Result<Vec<PathBuf>> {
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
        Vec::from_iter(below(&home, depth, folders).into_iter().filter(is_geometry))
    };
    let statics = || {
        Vec::from_iter(
            files((folder.to_owned(), 3)).into_iter().filter(|it| opera::is_static(&name(it))),
        )
    };
    Ok(homes.map(files).find(|it| !it.is_empty()).unwrap_or_else(statics))
}

/// `path` itself, or the files down to `depth` within it.
pub(crate) fn below(path: &Path, depth: usize, folders: &Folders) -> Vec<PathBuf> {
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

pub(crate) fn is_of_track(path: &Path, frame: &GeoGrid) -> bool {
    let [own, wanted] = [path, &frame.file].map(|it| opera::burst_in(&name(it)));
    own.zip(wanted).is_none_or(|(own, wanted)| own[..4] == wanted[..4])
}

/// As in `lat.rdr.full.vrt`, or in a burst's name that ends in `_los_east.tif`.
pub(crate) fn is_named(path: &Path, names: &[&str]) -> bool {
    let own = lower_name(path);
    let stem = own.rsplit_once('.').unwrap_or_default().0;
    let is_it = |name: &&str| match opera::is_static(&own) {
        true => stem.strip_suffix(name).is_some_and(|start| start.ends_with(['_', '.'])),
        false => own.split('.').next() == Some(name),
    };
    EXTENSIONS.contains(&&*extension(path)) && names.iter().any(is_it)
}

/// Describes those of `files` that are named as geometry, and OPERA's products among them.
pub(crate) fn by_name(files: &[PathBuf], search: &Search) -> Result<Vec<GeometryFiles>> {
    let mut bursts = BTreeMap::<_, Vec<_>>::new();
    files
        .iter()
        .for_each(|path| bursts.entry(opera::burst_in(&name(path))).or_default().push(path));
    let piece = |(burst, files): (Option<String>, Vec<&PathBuf>)| {
        let product = files.iter().rfind(|path| is_hdf5(path));
        let product = product.map(|path| Container::open(path).map(|it| (path, it))).transpose()?;
        let mut layers = Vec::new();
        for (kind, names, band, fill) in LAYERS {
            let own = files
                .iter()
                .filter(|path| is_named(path, names) && !search.folders.is_vrt_header(path));
            let own = own.map(|path| isce::best_opened(path, &search.folders));
            let own = own.map(|it| if kind == Kind::Land { isce::as_land(it) } else { it });
            let stored = product.iter().flat_map(|(path, it)| opera::layer(path, it, names[0]));
            layers
                .extend(stored.chain(own).map(|address| (kind, Address { band, fill, ..address })));
        }
        Ok(GeometryFiles { burst, layers })
    };
    bursts.into_iter().map(piece).collect()
}

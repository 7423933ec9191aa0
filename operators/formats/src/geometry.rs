//! The files of geometry that go with an image.

use crate::hdf5::is_hdf5;
use crate::prelude::*;
use crate::processors::{gather, isce, opera};

/// A kind's names, any band, and what marks no data without a tag. OPERA's name comes first.
type NamedLayer = (GeometryKind, &'static [&'static str], Option<usize>, Option<f64>);

/// The names that our own results share with ISCE2 and OPERA.
const LAYERS: [NamedLayer; 10] = [
    (GeometryKind::Longitude, &["longitude", "lon"], None, Some(0.0)),
    (GeometryKind::Latitude, &["latitude", "lat"], None, Some(0.0)),
    (GeometryKind::Height, &["z", "height", "hgt"], None, None),
    (GeometryKind::East, &["los_east"], None, Some(0.0)),
    (GeometryKind::North, &["los_north"], None, None),
    (GeometryKind::Incidence, &["los"], Some(1), Some(0.0)),
    (GeometryKind::Azimuth, &["los"], Some(2), None),
    (GeometryKind::SlantRange, &["slant_range_distance"], None, Some(0.0)),
    (GeometryKind::LayoverShadow, &["layover_shadow_mask", "shadowmask"], None, Some(127.0)),
    (GeometryKind::Land, &["watermask", "waterbody"], None, None),
];

/// Opens the geometry that a processor put beside the image of `grid`, if any did.
///
/// # Errors
///
/// Fails if there is some that cannot be read, or does not fit `grid`.
pub fn geometry_beside(grid: &GeoGrid) -> Result<Geometry> {
    Geometry::open(&Search::default().geometry_beside(&grid.file, grid)?, grid)
}

/// Opens the geometry of `grid` at a `path` that the user names: its file or folder, or a project.
///
/// # Errors
///
/// Fails if there is none, or it cannot be read, or does not fit `grid`.
pub fn geometry_in(path: &Path, grid: &GeoGrid) -> Result<Geometry> {
    let (search, is_file) = (Search::default(), vsi::is_file(path));
    let files =
        if is_file { vec![path.to_owned()] } else { named_in(path, grid, &search.folders)? };
    let mut found = by_name(&files, &search)?;
    if found.iter().all(|it| it.layers.is_empty()) {
        // A processor may keep its geometry in a folder beside that of its pairs.
        let is_beside_pairs = lower_name(path) == "metadata";
        let project = if is_beside_pairs { parent(path) } else { path.to_owned() };
        let by_product = || search.pair_files(&project, Role::Unwrapped, |_| Ok(Vec::new()));
        let first = if is_file { Some(project) } else { by_product()?.map(|it| it.0[0].clone()) };
        found = first.map(|it| search.geometry_beside(&it, grid)).transpose()?.unwrap_or_default();
    }
    if found.iter().all(|it| it.layers.is_empty()) {
        refuse!(
            path,
            "holds no geometry for {}: no lat, lon or los of ISCE2, no CSLC-S1-STATIC file of its track, and no product with look angles",
            grid.name
        );
    }
    Geometry::open(&found, grid)
}

impl Search<'_> {
    fn geometry_beside(&self, image: &Path, grid: &GeoGrid) -> Geometries {
        gather(|processor| match &processor.named_geometry(image, grid, self)[..] {
            [] => processor.geometry_beside(image, grid, self),
            files => by_name(files, self),
        })
    }
}

/// Lists the files in `folder`, or in its usual folders, that are named as geometry.
fn named_in(folder: &Path, grid: &GeoGrid, folders: &Folders) -> Result<Vec<PathBuf>> {
    folders.list(folder)?;
    let usual =
        ["merged/geom_reference", "geom_reference", "geometry"].map(|it| folders.find(folder, it));
    let is_geometry = |path: &PathBuf| {
        (opera::is_static(&name(path)) || LAYERS.iter().any(|layer| is_named(path, layer.1)))
            && opera::is_of_track(path, grid)
    };
    let files =
        |home: &Path, depth| files_below(home, depth, folders).into_iter().filter(is_geometry);
    let statics = || Vec::from_iter(files(folder, 3).filter(|it| opera::is_static(&name(it))));
    let homes = [folder.to_owned()].into_iter().chain(usual.into_iter().flatten());
    let mut each = homes.map(|home| Vec::from_iter(files(&home, 1)));
    Ok(each.find(|it| !it.is_empty()).unwrap_or_else(statics))
}

/// Tells whether `path` has one of `names`, also at the end of an OPERA name such as `_los_east.tif`.
fn is_named(path: &Path, names: &[&str]) -> bool {
    let own = lower_name(path);
    if !opera::is_static(&own) {
        return is_geometry_named(path, names);
    }
    let stem = own.rsplit_once('.').unwrap_or_default().0;
    let ends_in = |name: &&str| stem.strip_suffix(name).is_some_and(|it| it.ends_with(['_', '.']));
    has_geometry_extension(path) && names.iter().any(ends_in)
}

/// Describes those of `files` that are named as geometry, and OPERA's products among them.
fn by_name(files: &[PathBuf], search: &Search) -> Geometries {
    let mut bursts = BTreeMap::<_, Vec<_>>::new();
    for path in files {
        bursts.entry(opera::burst_in(&name(path))).or_default().push(path);
    }
    let piece = |(burst, files): (Option<String>, Vec<&PathBuf>)| {
        let product = files.iter().rfind(|path| is_hdf5(path));
        let product = product.map(|path| Hdf5File::open(path).map(|it| (path, it))).transpose()?;
        let mut layers = Vec::new();
        for (kind, names, band, fill) in LAYERS {
            let own = files.iter().filter(|path| is_named(path, names));
            let own = own.filter(|path| !search.folders.is_vrt_header(path));
            let own = own.map(|path| isce::best_opened(path, &search.folders));
            let own = own.map(|it| if kind == GeometryKind::Land { isce::as_land(it) } else { it });
            let stored = product.iter().flat_map(|(path, it)| opera::layer(path, it, names[0]));
            layers
                .extend(stored.chain(own).map(|address| (kind, Address { band, fill, ..address })));
        }
        Ok(GeometryFiles { burst, layers })
    };
    bursts.into_iter().map(piece).collect()
}

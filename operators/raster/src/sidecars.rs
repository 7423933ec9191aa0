//! Tells the GeoTIFFs that can have no sidecar.
//!
//! GDAL lists the folder for each file that it opens, and searches that list dozens of times. For a stack that takes
//! longer than reading it, so a plan lists each folder once.

use std::cell::RefCell;

use crate::prelude::*;

/// The extensions of files that are no GeoTIFF's sidecar, for any of GDAL's readers of metadata.
const NO_SIDECARS: [&str; 7] = ["tif", "tiff", "json", "qml", "csv", "html", "png"];

/// Whether each folder is without sidecars.
type Listings = BTreeMap<PathBuf, bool>;

thread_local! {
    static LISTINGS: RefCell<Option<Listings>> = const { RefCell::new(None) };
}

/// Runs `plan`, during which this thread lists each folder only once.
pub(crate) fn listing_once<T>(plan: impl FnOnce() -> T) -> T {
    let outer = LISTINGS.replace(Some(Listings::new()));
    let planned = plan();
    LISTINGS.set(outer);
    planned
}

fn has_extension(name: &Path, any: &[&str]) -> bool {
    name.extension().is_some_and(|own| any.iter().any(|it| own.eq_ignore_ascii_case(it)))
}

pub(crate) fn is_tiff(name: &Path) -> bool {
    has_extension(name, &["tif", "tiff"])
}

/// Tells whether `path` is a local GeoTIFF in a folder without sidecars. Outside a plan, that is not known.
pub(crate) fn is_alone(path: &Path) -> bool {
    let folder = Path::new(".").join(path.parent().unwrap_or(path));
    let is_no_sidecar = |entry: std::fs::DirEntry| {
        has_extension(entry.file_name().as_ref(), &NO_SIDECARS)
            || entry.file_type().is_ok_and(|it| it.is_dir())
    };
    let list =
        || folder.read_dir().is_ok_and(|mut all| all.all(|entry| entry.is_ok_and(is_no_sidecar)));
    is_tiff(path)
        && path.symlink_metadata().is_ok_and(|it| it.is_file())
        && LISTINGS.with_borrow_mut(|all| {
            all.as_mut().is_some_and(|all| *all.entry(folder.clone()).or_insert_with(list))
        })
}

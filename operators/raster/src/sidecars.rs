//! The files that may be a GeoTIFF's sidecars.
//!
//! GDAL lists the folder for each file that it opens, and searches that list dozens of times. For a stack that takes
//! longer than reading it, so a plan lists each folder once.

use std::cell::RefCell;
use std::rc::Rc;

use crate::prelude::*;

/// Beyond so many names, GDAL is quicker to ask for each sidecar by itself.
const MOST_NAMES: usize = 1000;

type Listings = BTreeMap<PathBuf, Option<Rc<[String]>>>;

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

pub(crate) fn is_tiff(name: &Path) -> bool {
    name.extension()
        .is_some_and(|it| it.eq_ignore_ascii_case("tif") || it.eq_ignore_ascii_case("tiff"))
}

/// Lists the names beside the local GeoTIFF `path` that are no GeoTIFFs. Returns `None` for any other file, or outside a plan.
pub(crate) fn candidates(path: &Path) -> Option<Rc<[String]>> {
    let folder = Path::new(".").join(path.parent().filter(|_| is_tiff(path))?);
    let list = || {
        let names = folder.read_dir().ok()?.map(|entry| entry.ok()?.file_name().into_string().ok());
        let others = names.filter(|name| name.as_ref().is_none_or(|it| !is_tiff(it.as_ref())));
        others.collect::<Option<Rc<[_]>>>().filter(|names| names.len() <= MOST_NAMES)
    };
    LISTINGS.with_borrow_mut(|all| {
        let all = all.as_mut().filter(|_| path.symlink_metadata().is_ok_and(|it| it.is_file()))?;
        all.entry(folder.clone()).or_insert_with(list).clone()
    })
}

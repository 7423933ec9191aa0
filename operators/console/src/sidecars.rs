//! The headers and other files that belong to a raster, and so go where it goes.

use std::collections::BTreeSet;

use swathflow_raster::source::RasterFile;
use swathflow_raster::source::folders::{is_sidecar, name};

use crate::prelude::*;

/// The endings that tie a file to the raster whose whole name they follow.
const APPENDED: [&str; 8] = ["hdr", "xml", "aux.xml", "vrt", "rsc", "par", "ovr", "msk"];
/// The sidecars that describe the pixels, and are wrong for any others.
pub(super) const OF_PIXELS: [&str; 3] = [".ovr", ".msk", ".aux.xml"];

fn appended(path: &Path, ending: &str) -> PathBuf {
    path.with_file_name(format!("{}.{ending}", name(path)))
}

/// Pairs each sidecar of the file `from` with its place once that is `to`.
pub(super) fn moves(from: &Path, to: &Path) -> Vec<(PathBuf, PathBuf)> {
    if is_sidecar(from) && !vsi::is_file(&appended(from, "aux.xml")) {
        return Vec::new();
    }
    let mut sidecars = BTreeSet::from_iter(APPENDED.map(|ending| appended(from, ending)));
    // The files of a VRT are its sources.
    if let Some((raster, _)) = RasterFile::describe(from).ok().filter(|it| it.0.driver != "VRT") {
        sidecars.extend(raster.files.iter().map(|file| from.with_file_name(name(file))));
        sidecars.insert(from.with_extension("qml"));
    }
    let stem = |path: &Path| name(&path.with_extension(""));
    let prefixes = [(name(from), name(to)), (stem(from), stem(to))];
    let moved = |sidecar: PathBuf| {
        let own = name(&sidecar);
        let renamed = prefixes.iter().find_map(|(old, new)| {
            Some(format!("{new}.{}", own.strip_prefix(old)?.strip_prefix('.')?))
        });
        Some((sidecar, to.with_file_name(renamed?)))
    };
    let there = sidecars
        .into_iter()
        .filter(|it| it != from && check_inside(it).is_ok() && vsi::is_file(it));
    there.filter_map(moved).filter(|(old, new)| old != new).collect()
}

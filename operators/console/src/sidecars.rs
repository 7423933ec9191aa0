//! The headers and other files that belong to a raster, and so go where it goes.

use std::collections::BTreeSet;

use swathflow_raster::output::with_suffix;
use swathflow_raster::source::RasterFile;
use swathflow_raster::source::folders::{is_sidecar, name};

use crate::prelude::*;

/// The endings that tie a file to the raster whose whole name they follow.
const SUFFIXES: [&str; 8] = [".hdr", ".xml", ".aux.xml", ".vrt", ".rsc", ".par", ".ovr", ".msk"];

/// Pairs each sidecar of the file `from` with its place once that is `to`.
pub(super) fn moves(from: &Path, to: &Path) -> Vec<(PathBuf, PathBuf)> {
    if is_sidecar(from) && !vsi::is_file(&with_suffix(from, ".aux.xml")) {
        return Vec::new();
    }
    let mut sidecars = BTreeSet::from_iter(SUFFIXES.map(|suffix| with_suffix(from, suffix)));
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

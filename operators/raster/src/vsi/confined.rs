//! The folders that a confined process may use.

use std::path::Component;
use std::sync::OnceLock;

use crate::prelude::*;

/// The folders, which are set once for the whole process: no job may lift the confinement.
pub(crate) static FOLDERS: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Returns where `path` leads, also if its last parts do not exist yet.
pub(crate) fn real_place(path: &Path) -> Option<PathBuf> {
    if vsi::is_on_store(path) {
        return Some(vsi::tidied(path));
    }
    let absolute = std::path::absolute(Path::new(".").join(path)).ok()?;
    let known = absolute.ancestors().find(|part| part.symlink_metadata().is_ok())?;
    let rest = absolute.strip_prefix(known).ok()?;
    let is_plain = rest.components().all(|part| matches!(part, Component::Normal(_)));
    Some(known.canonicalize().ok()?.join(rest)).filter(|_| is_plain)
}

/// Checks that `path` lies within the folders that the process is [confined](crate::confine) to, if it is.
///
/// # Errors
///
/// Fails if `path` leads elsewhere, or is a name that GDAL would not take for a path.
pub fn check_inside(path: &Path) -> Result<()> {
    let Some(folders) = FOLDERS.get() else { return Ok(()) };
    let text = path.to_string_lossy();
    let is_special = text.to_lowercase().contains("<vrtdataset")
        || text.split('/').next().is_some_and(|first| first.contains(':'));
    match real_place(path).filter(|_| !is_special) {
        Some(place) if folders.iter().any(|folder| place.starts_with(folder)) => Ok(()),
        _ => refuse!(path, "leads out of the folder that is served"),
    }
}

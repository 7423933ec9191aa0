//! The contents of folders, found by polling, so that network file systems and object stores work too.

use std::os::unix::fs::MetadataExt;

use swathflow_raster::output::resolved;

use crate::prelude::*;

/// The deepest level that is listed. It reaches any processor's files, and ends a loop of symbolic links.
const DEPTH: usize = 5;

/// A file's length, and the times when it was written and when it took its place.
pub(super) type FileVersion = [i64; 3];

/// The version of a pipe, a device or a broken symbolic link.
pub(super) const IRREGULAR: FileVersion = [-1, 0, 0];

/// The files at and under some paths, less what is hidden.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Snapshot(pub BTreeMap<PathBuf, FileVersion>);

impl Snapshot {
    /// Lists the files at and under `roots`, less the folder `skipped`. A root that is not there has no files.
    pub fn take(roots: &[PathBuf], skipped: Option<&Path>) -> Result<Self> {
        let mut files = BTreeMap::new();
        let skipped = skipped.map(resolved);
        roots.iter().for_each(|root| vsi::forget(root));
        let mut pending = Vec::from_iter(roots.iter().map(|root| (root.clone(), DEPTH)));
        while let Some((path, depth)) = pending.pop() {
            match stat_version(&path) {
                Some((version, false)) => _ = files.insert(path, version),
                Some(_) if depth > 0 && skipped != Some(resolved(&path)) => {
                    // A folder within may be gone by now, or be another user's.
                    let inner = vsi::list(&path)
                        .or_else(|error| (depth < DEPTH).then(Vec::new).ok_or(error))?;
                    pending.extend(inner.into_iter().map(|inner| (inner, depth - 1)));
                }
                _ => {}
            }
        }
        vsi::check_io_errors(Ok(Self(files)))
    }

    /// Returns the files that are the same in `earlier`.
    pub fn unchanged_since(&self, earlier: &Self) -> Self {
        let same = self.0.iter().filter(|(path, version)| earlier.0.get(*path) == Some(version));
        Self(same.map(|(path, version)| (path.clone(), *version)).collect())
    }
}

/// Returns the version of `path`, and whether it is a folder.
fn stat_version(path: &Path) -> Option<(FileVersion, bool)> {
    if vsi::is_on_store(path) {
        return vsi::stat(path)
            .map(|found| ([found.bytes as i64, found.modified, 0], found.is_folder));
    }
    let Some(found) = path.metadata().ok().filter(|it| it.is_file() || it.is_dir()) else {
        return path.symlink_metadata().ok().map(|_| (IRREGULAR, false));
    };
    let nanoseconds = |whole: i64, part| whole.wrapping_mul(1_000_000_000) + part;
    let written = nanoseconds(found.mtime(), found.mtime_nsec());
    let placed = nanoseconds(found.ctime(), found.ctime_nsec());
    Some(([found.len() as i64, written, placed], found.is_dir()))
}

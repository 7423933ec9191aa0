//! What folders hold, found by polling, so that network file systems and object stores work too.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use swathflow_raster::output::resolved;
use swathflow_raster::vsi;
use swathflow_tiles::Result;

/// As deep as a processor puts its files, and not for ever through a link to a folder above.
const DEPTH: usize = 5;

/// A file's length, and the times when it was written and when it took its place.
pub(super) type Version = [i64; 3];

/// That of a pipe, a device or a link that leads nowhere.
pub(super) const IRREGULAR: Version = [-1, 0, 0];

/// The files at and under some paths, less what is hidden.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Snapshot(pub BTreeMap<PathBuf, Version>);

impl Snapshot {
    /// Leaves out the folder `skipped`. What is not there has no files.
    pub fn take(roots: &[PathBuf], skipped: Option<&Path>) -> Result<Self> {
        let (mut files, skipped) = (BTreeMap::new(), skipped.map(resolved));
        roots.iter().for_each(|root| vsi::forget(root));
        let mut pending = Vec::from_iter(roots.iter().map(|root| (root.clone(), DEPTH)));
        while let Some((path, depth)) = pending.pop() {
            match look_at(&path) {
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

    /// The files that are the same in `earlier`.
    pub fn unchanged_since(&self, earlier: &Self) -> Self {
        let same = self.0.iter().filter(|(path, version)| earlier.0.get(*path) == Some(version));
        Self(same.map(|(path, version)| (path.clone(), *version)).collect())
    }
}

/// With whether it is a folder.
fn look_at(path: &Path) -> Option<(Version, bool)> {
    if vsi::is_on_store(path) {
        return vsi::stat(path)
            .map(|found| ([found.bytes as i64, found.modified, 0], found.is_folder));
    }
    let Some(found) = path.metadata().ok().filter(|it| it.is_file() || it.is_dir()) else {
        return path.symlink_metadata().ok().map(|_| (IRREGULAR, false));
    };
    let nanoseconds = |whole: i64, part| whole.wrapping_mul(1_000_000_000) + part;
    let times = [
        nanoseconds(found.mtime(), found.mtime_nsec()),
        nanoseconds(found.ctime(), found.ctime_nsec()),
    ];
    Some(([found.len() as i64, times[0], times[1]], found.is_dir()))
}

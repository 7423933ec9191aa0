use std::fs::File;
use std::ops::Range;

use super::place::{get, refresh};
use super::workspace::Workspace;
use crate::prelude::*;
use crate::tiff::read_at;

/// Named files that the processes of one attempt at a step pass to each other. They are never published.
///
/// Any thread can put a file. Another can get it once it has heard of that, through a message or a barrier.
#[derive(Clone)]
pub struct Scratch(pub(super) Arc<Workspace>);

impl Scratch {
    /// Stores `bytes` as `name`, which has no `/`.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be written.
    pub fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        self.0.put(&self.path(name), bytes)
    }

    /// Reads all of `name`.
    ///
    /// # Errors
    ///
    /// Fails if there is no such file, or it cannot be read.
    pub fn get(&self, name: &str) -> Result<Vec<u8>> {
        let path = self.path(name);
        refresh(&path);
        let absent = || Error::failed(format!("{} is gone", path.display()));
        self.0.explain(get(&path)?.ok_or_else(absent))
    }

    /// Reads `ranges` of `name`.
    ///
    /// # Errors
    ///
    /// Fails if there is no such file, if a range passes its end, or if it cannot be read.
    pub fn get_ranges(&self, name: &str, ranges: &[Range<u64>]) -> Result<Vec<Vec<u8>>> {
        let path = self.path(name);
        if self.0.is_on_store() {
            return vsi::store::get_ranges(&path, ranges);
        }
        refresh(&path);
        let read = |file| ranges.iter().map(|range| read_at(&file, range.clone())).collect();
        let parts = File::open(&path).and_then(read);
        self.0.explain(parts.context(|| format!("cannot read {}", path.display())))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.folder.join(format!("scratch-{name}"))
    }
}

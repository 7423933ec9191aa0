use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use swathflow_tiles::{Context, Result};

use super::Staging;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Page<V> {
    format: u32,
    fingerprint: String,
    notes: V,
}

/// All that a step must know, beside its stored blocks, to continue an unfinished run.
///
/// It is a small file beside the output's journal. It is not synced, so a step must cope with older notes than
/// its blocks, or none.
#[derive(Clone)]
pub struct Notes {
    path: PathBuf,
    fingerprint: String,
    cannot_write: String,
}

impl Notes {
    /// Opens the notes in `staging` for the work that has this `fingerprint`. Messages name `shown`.
    pub fn new(staging: &Staging, fingerprint: String, shown: &Path) -> Self {
        let cannot_write = format!("cannot write {}", shown.display());
        Self { path: staging.private_file("notes.json"), fingerprint, cannot_write }
    }

    /// Returns the last notes of an earlier run of the same work.
    pub fn read<V: DeserializeOwned>(&self) -> Option<V> {
        let page: Page<V> = serde_json::from_slice(&std::fs::read(&self.path).ok()?).ok()?;
        (page.format == FORMAT && page.fingerprint == self.fingerprint).then_some(page.notes)
    }

    /// Replaces the notes.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be written.
    pub fn write(&self, notes: &impl Serialize) -> Result<()> {
        let page = Page { format: FORMAT, fingerprint: self.fingerprint.clone(), notes };
        let draft = self.path.with_extension("draft");
        std::fs::write(&draft, serde_json::to_vec(&page).context(|| &self.cannot_write)?)
            .and_then(|()| std::fs::rename(&draft, &self.path))
            .context(|| &self.cannot_write)
    }
}

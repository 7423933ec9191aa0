//! What a step must know, beside its stored blocks, to continue an unfinished run.

use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use swathflow_tiles::{Context, Result};

use super::Run;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Page<V> {
    format: u32,
    fingerprint: String,
    notes: V,
}

/// A small file beside an output's journal. It is not synced, so a step must cope with older notes than
/// its blocks, or none.
#[derive(Clone)]
pub(super) struct Notes {
    path: PathBuf,
    fingerprint: String,
    cannot_write: String,
}

impl Run<'_> {
    /// The notes of `output`, on process 0 of a step that can resume.
    pub(super) fn notes(&self, output: usize) -> Option<Notes> {
        Some(Notes {
            path: self.stagings.get(output)?.private_file("notes.json"),
            fingerprint: self.fingerprint.clone()?,
            cannot_write: format!(
                "cannot write {}",
                self.outputs[output].destination.path().display()
            ),
        })
    }
}

impl Notes {
    /// What an earlier run of the same work wrote last.
    pub fn read<V: DeserializeOwned>(&self) -> Option<V> {
        let page: Page<V> = serde_json::from_slice(&std::fs::read(&self.path).ok()?).ok()?;
        (page.format == FORMAT && page.fingerprint == self.fingerprint).then_some(page.notes)
    }

    pub fn write(&self, notes: &impl Serialize) -> Result<()> {
        let page = Page { format: FORMAT, fingerprint: self.fingerprint.clone(), notes };
        let draft = self.path.with_extension("draft");
        std::fs::write(&draft, serde_json::to_vec(&page).expect("notes are plain data"))
            .and_then(|()| std::fs::rename(&draft, &self.path))
            .context(|| &self.cannot_write)
    }
}

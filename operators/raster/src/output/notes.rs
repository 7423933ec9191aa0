use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::place::get;
use super::record;
use super::workspace::Workspace;
use crate::prelude::*;

/// A request to an object store holds up the worker that makes it.
const INTERVAL_ON_STORE: Duration = Duration::from_secs(2);

/// All that a step must know, beside its stored blocks, to continue an unfinished run.
///
/// It is a small file in the output's hidden folder. A step must cope with notes that are older or newer than its
/// blocks, or none.
#[derive(Clone)]
pub struct Notes {
    workspace: Arc<Workspace>,
    written: Arc<Mutex<Option<Instant>>>,
}

impl Notes {
    pub(super) fn new(workspace: &Arc<Workspace>) -> Self {
        Self { workspace: Arc::clone(workspace), written: Arc::default() }
    }

    /// Returns the last notes of an earlier run of the same work, if their checksum holds.
    pub fn read<V: DeserializeOwned>(&self) -> Option<V> {
        Some(record::decode(&get(&self.workspace.notes()).ok()??)?.0)
    }

    /// Replaces the notes. On an object store it does so at most every two seconds.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be written.
    pub fn write(&self, notes: &impl Serialize) -> Result<()> {
        let Self { workspace, written } = self;
        let mut written = lock(written);
        if !workspace.is_on_store() {
            let draft = workspace.folder.join(format!("notes-{}", workspace.process));
            let moved = std::fs::write(&draft, record::encode(notes))
                .and_then(|()| std::fs::rename(&draft, workspace.notes()));
            return workspace.explain(moved.context(|| workspace.cannot_write()));
        }
        if written.is_none_or(|last| last.elapsed() >= INTERVAL_ON_STORE) {
            workspace.put(&workspace.notes(), record::encode(notes))?;
            *written = Some(Instant::now());
        }
        Ok(())
    }
}

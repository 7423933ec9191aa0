//! Runs as others find them on disk.

use std::fs::File;
use std::path::{Path, PathBuf};

use serde_json::Value;
use swathflow_raster::source::read_text;
use swathflow_raster::vsi;
use swathflow_tiles::{Context, Result};

use super::history::{History, home_of};

/// One run, which may still be going.
pub struct PastRun {
    /// Its event log and its programs' logs.
    pub folder: PathBuf,
}

impl PastRun {
    /// Those of the workflow at `path`, in order of time.
    pub fn all_of(path: &Path) -> Vec<Self> {
        let folders = vsi::list(&home_of(path).join("runs")).unwrap_or_default();
        folders.into_iter().map(|folder| Self { folder }).collect()
    }

    /// Those of every workflow that is or was in `folder`, each with its file.
    pub fn all_in(folder: &Path) -> Vec<(PathBuf, Self)> {
        let homes = vsi::list(&home_of(&folder.join("any")).with_file_name("")).unwrap_or_default();
        let files = homes.iter().filter_map(|home| Some(folder.join(home.file_name()?)));
        files
            .flat_map(|file| Self::all_of(&file).into_iter().map(move |run| (file.clone(), run)))
            .collect()
    }

    /// The time of its start.
    pub fn id(&self) -> String {
        self.folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// A run holds a lock on its log.
    pub fn is_running(&self) -> bool {
        File::open(self.folder.join(History::EVENTS)).is_ok_and(|log| {
            matches!(log.try_lock_shared(), Err(std::fs::TryLockError::WouldBlock))
        })
    }

    /// Less a line that is still being written.
    pub fn events(&self) -> Vec<Value> {
        read_text(&self.folder.join(History::EVENTS))
            .unwrap_or_default()
            .lines()
            .flat_map(serde_json::from_str)
            .collect()
    }

    /// Its programs' logs, as `STEP/NAME.log`.
    pub fn logs(&self) -> Vec<String> {
        let steps =
            vsi::list(&self.folder).unwrap_or_default().into_iter().filter(|it| it.is_dir());
        let name = |log: PathBuf| Some(log.strip_prefix(&self.folder).ok()?.to_str()?.to_owned());
        steps.flat_map(|step| vsi::list(&step)).flatten().filter_map(name).collect()
    }

    /// Asks it to stop, as Ctrl-C would.
    pub fn cancel(&self) -> Result<()> {
        File::create(self.folder.join(History::CANCEL))
            .map(drop)
            .context(|| "cannot cancel the run")
    }
}

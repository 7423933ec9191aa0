//! The runs of workflows, as other processes find them on disk.

use std::fs::File;

use serde_json::Value;
use swathflow_raster::source::read_text;

use crate::history::{RunLog, state_folder};
use crate::prelude::*;

/// One run, which may still be going.
pub struct PastRun {
    /// The folder with the run's event log and its programs' logs.
    pub folder: PathBuf,
}

impl PastRun {
    /// Lists the runs of the workflow at `path`, in order of time.
    pub fn all_of(path: &Path) -> Vec<Self> {
        let folders = vsi::list(&state_folder(path).join("runs")).unwrap_or_default();
        folders.into_iter().map(|folder| Self { folder }).collect()
    }

    /// Lists the runs of every workflow that is or was in `folder`, each with the workflow's file.
    pub fn all_in(folder: &Path) -> Vec<(PathBuf, Self)> {
        let homes =
            vsi::list(&state_folder(&folder.join("any")).with_file_name("")).unwrap_or_default();
        let files = homes.iter().filter_map(|home| Some(folder.join(home.file_name()?)));
        files
            .flat_map(|file| Self::all_of(&file).into_iter().map(move |run| (file.clone(), run)))
            .collect()
    }

    /// Returns the run's name, which is the time of its start.
    pub fn id(&self) -> String {
        self.folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// Tells whether the run is still going, by the lock that it holds on its log.
    pub fn is_running(&self) -> bool {
        File::open(self.folder.join(RunLog::EVENTS)).is_ok_and(|log| {
            matches!(log.try_lock_shared(), Err(std::fs::TryLockError::WouldBlock))
        })
    }

    /// Returns the lines of the event log, less one that is still being written.
    pub fn events(&self) -> Vec<Value> {
        let text = read_text(&self.folder.join(RunLog::EVENTS)).unwrap_or_default();
        text.lines().flat_map(serde_json::from_str).collect()
    }

    /// Lists the logs of the run's programs, as `STEP/NAME.log`.
    pub fn logs(&self) -> Vec<String> {
        let steps =
            vsi::list(&self.folder).unwrap_or_default().into_iter().filter(|it| it.is_dir());
        let name = |log: PathBuf| Some(log.strip_prefix(&self.folder).ok()?.to_str()?.to_owned());
        steps.flat_map(|step| vsi::list(&step)).flatten().filter_map(name).collect()
    }

    /// Asks the run to stop, as Ctrl-C would.
    ///
    /// # Errors
    ///
    /// Fails if the run's folder cannot be written.
    pub fn cancel(&self) -> Result<()> {
        std::fs::write(self.folder.join(RunLog::CANCEL), "").context(|| "cannot cancel the run")
    }
}

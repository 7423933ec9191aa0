use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use swathflow_runner::Cluster;

use super::claim::Claim;
use super::place::remove;
use super::staged_rasters::StagedRasters;
use super::workspace::Workspace;
use super::{FileSink, Notes, Rasters, Scratch};
use crate::prelude::*;

/// One process's access to the unfinished files of one output, in a hidden folder beside where they will go.
///
/// A [`Transaction`](super::Transaction) has one for each output. Every process must make the calls that take the
/// cluster, in the same order.
pub struct Staging {
    pub(super) workspace: Arc<Workspace>,
    /// The files that it must publish, or none if it is only read back.
    pub(super) names: Vec<String>,
    pub(super) rasters: OnceLock<Arc<StagedRasters>>,
    /// The local files that this process has made whole, by their names in the destination.
    pub(super) attached: Mutex<BTreeMap<String, PathBuf>>,
    /// The rasters that are to be copied, by their names in the destination.
    pub(super) copies: Mutex<BTreeMap<String, PathBuf>>,
    /// The lock, on the leader.
    claim: Mutex<Option<Claim>>,
    is_forgotten: AtomicBool,
}

impl Staging {
    pub(super) fn new(workspace: Workspace, names: Vec<String>, claim: Option<Claim>) -> Self {
        Self {
            workspace: Arc::new(workspace),
            names,
            rasters: OnceLock::new(),
            attached: Mutex::default(),
            copies: Mutex::default(),
            claim: Mutex::new(claim),
            is_forgotten: AtomicBool::new(false),
        }
    }

    /// Starts the files of `images`, which may differ in their grids, and returns their sink. The sound blocks of
    /// earlier attempts at the same work are kept.
    ///
    /// # Errors
    ///
    /// Fails if the files cannot be written, or another process has failed.
    ///
    /// # Panics
    ///
    /// Panics if it is called twice, or if two layers hold the same result.
    pub fn begin(&self, cluster: &Cluster, images: Vec<Arc<Rasters>>) -> Result<FileSink> {
        let rasters = Arc::new(StagedRasters::begin(cluster, &self.workspace, images)?);
        assert!(self.rasters.set(Arc::clone(&rasters)).is_ok(), "the files were begun before");
        let wanted = rasters.resume(cluster)?;
        Ok(FileSink::new(rasters, wanted))
    }

    /// Syncs the files that have grown much, so that the commit has little to wait for. Workers go on meanwhile.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be written.
    pub fn checkpoint(&self) -> Result<()> {
        self.rasters.get().map_or(Ok(()), |rasters| rasters.sync_some())
    }

    /// Completes the rasters so that every process can read them, unless that has been done. Each process works on
    /// so many `threads`.
    ///
    /// # Errors
    ///
    /// Fails if a block is missing, a file cannot be written, or another process has failed.
    pub fn seal(&self, cluster: &Cluster, threads: usize) -> Result<()> {
        self.rasters.get().map_or(Ok(()), |rasters| rasters.seal(cluster, threads))
    }

    /// Returns the path from which to read the raster of `layer`.
    ///
    /// # Errors
    ///
    /// Fails if the working directory cannot be found.
    ///
    /// # Panics
    ///
    /// Panics unless the rasters are [sealed](Self::seal).
    pub fn sealed(&self, layer: usize) -> Result<PathBuf> {
        let rasters = self.rasters.get().filter(|rasters| rasters.sealed.get().is_some());
        rasters.expect("the rasters were sealed").files[layer].sealed_path()
    }

    /// Opens the notes for a later attempt, if the work can be resumed.
    pub fn notes(&self) -> Option<Notes> {
        self.workspace.is_resumable().then(|| Notes::new(&self.workspace))
    }

    /// Opens the files that the processes pass to each other.
    pub fn scratch(&self) -> Scratch {
        Scratch(Arc::clone(&self.workspace))
    }

    /// Returns the local path at which one process makes a file that is not written in blocks. It has the
    /// destination's own name, in an empty folder.
    ///
    /// # Errors
    ///
    /// Fails if the folder cannot be made.
    pub fn other_file(&self) -> Result<PathBuf> {
        let folder = self.workspace.local()?.join("other");
        drop(fs::remove_dir_all(&folder));
        self.workspace
            .explain(fs::create_dir(&folder).context(|| self.workspace.cannot_write()))?;
        let name = self.workspace.destination.path().file_name().unwrap_or_default();
        lock(&self.attached).insert(name.to_string_lossy().into_owned(), folder.join(name));
        Ok(folder.join(name))
    }

    /// Returns the local path at which one process makes the file that is to be `name` in the destination's folder.
    ///
    /// # Errors
    ///
    /// Fails if its folder cannot be made.
    pub fn attach(&self, name: &str) -> Result<PathBuf> {
        let path = self.place_for(name)?;
        lock(&self.attached).insert(name.to_owned(), path.clone());
        Ok(path)
    }

    /// Has the commit copy the raster `from` as `name`. Every process calls this, and whichever is free makes the
    /// copy. A GeoTIFF must be copied from one.
    pub fn attach_raster(&self, name: &str, from: &Path) {
        lock(&self.copies).insert(name.to_owned(), from.to_owned());
    }

    pub(super) fn place_for(&self, name: &str) -> Result<PathBuf> {
        Ok(self.workspace.local()?.join(format!("attached+{}", name.replace('/', "+"))))
    }

    /// Leaves nothing for a later run to continue from.
    pub fn forget_progress(&self) {
        self.is_forgotten.store(true, Relaxed);
    }

    /// Fails if this process leads, and has lost the lock.
    pub(super) fn check_claim(&self) -> Result<()> {
        lock(&self.claim).as_ref().map_or(Ok(()), Claim::check)
    }

    /// Stops this process's writing. The leader removes what no later run can use, and returns the lock.
    pub(super) fn close(&self, is_published: bool) -> Option<Claim> {
        let workspace = &self.workspace;
        self.rasters.get().inspect(|rasters| rasters.close());
        workspace.remove_local();
        let claim = lock(&self.claim).take()?;
        if !is_published && claim.check().is_err() {
            return Some(claim);
        }
        // One shard from each process is a moment's work.
        let has_shards = || {
            let shards = workspace.shards_of(&workspace.ticket.name());
            shards.is_err() || shards.is_ok_and(|shards| shards.len() > workspace.processes)
        };
        let is_wanted =
            workspace.is_resumable() && !is_published && !self.is_forgotten.load(Relaxed);
        if !is_wanted || workspace.ticket.earlier.is_empty() && !has_shards() {
            workspace.remove_own();
            workspace.remove_earlier();
            drop(remove(&workspace.notes()));
        }
        Some(claim)
    }
}

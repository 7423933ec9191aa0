//! The rasters of one output, from their first block until they are sealed.

use std::cmp::Reverse;
use std::fs::File;
use std::sync::{Mutex, OnceLock};

use swathflow_runner::Cluster;

use super::Rasters;
use super::batching::{Batcher, Pending};
use super::files::{Sealed, StagedFile};
use super::index::{Index, Layout};
use super::place::refresh;
use super::shards::Shards;
use super::tasks::{WAITING_THREADS, each_in_threads, share_out};
use super::workspace::Workspace;
use crate::prelude::*;

/// A file is synced in the background once it has so many new bytes, so that little is left for the commit.
const SYNC_BYTES: u64 = 1 << 20;

pub(super) struct StagedRasters {
    pub images: Vec<Arc<Rasters>>,
    /// The files of all images, numbered through.
    pub files: Arc<[StagedFile]>,
    pub sealed: OnceLock<Vec<Sealed>>,
    workspace: Arc<Workspace>,
    /// The places of the blocks, on the leader. Elsewhere it is empty.
    index: Arc<Mutex<Index>>,
    shards: Arc<Shards>,
    batcher: Batcher,
}

impl StagedRasters {
    pub fn begin(
        cluster: &Cluster,
        workspace: &Arc<Workspace>,
        images: Vec<Arc<Rasters>>,
    ) -> Result<Self> {
        let layers = images.iter().flat_map(|it| (0..it.layers.len()).map(move |at| (it, at)));
        let staged = |(number, (image, layer))| StagedFile::new(workspace, image, layer, number);
        let files: Arc<[_]> = layers.enumerate().map(staged).collect();
        let index = Arc::<Mutex<Index>>::default();
        // Headers are made last, by any process. One is tried now, for its length and its errors.
        if let Some(first) = files.first().filter(|_| cluster.process() == 0) {
            let sample = first.header_bytes()?;
            files
                .iter()
                .for_each(|it| lock(&index).add_file(it.blocks.ids().len(), it.room(sample)));
        }
        let served = Arc::clone(&index);
        let service = cluster.serve(move |_, request| lock(&served).answer(request))?;
        let shards = Arc::new(Shards::new(workspace, &files, service));
        let writer = Arc::clone(&shards);
        let store = move |blocks| writer.store(blocks);
        let batcher =
            Batcher::new(workspace.is_on_store(), cluster.own_workers(), cluster.status(), store);
        let workspace = Arc::clone(workspace);
        Ok(Self { images, files, sealed: OnceLock::new(), workspace, index, shards, batcher })
    }

    /// Takes over the sound blocks of earlier attempts, and returns the rectangles that each image still lacks.
    pub fn resume(&self, cluster: &Cluster) -> Result<Vec<Vec<Rect>>> {
        let Self { workspace, images, .. } = self;
        if workspace.ticket.earlier.is_empty() {
            return Ok(images.iter().map(|image| vec![Rect::whole(image.size)]).collect());
        }
        let mut shards = Vec::new();
        for name in workspace.ticket.earlier.iter().filter(|_| cluster.process() == 0) {
            shards.extend(workspace.shards_of(name)?);
        }
        let salvage = |shard| self.shards.salvage(shard, |block| self.batcher.push(block));
        let threads = cluster.own_workers().min(WAITING_THREADS);
        share_out(cluster, threads, Vec::new(), shards.into_iter(), salvage, || {
            self.batcher.flush()
        })?;
        let wanted = cluster.share(|| {
            let (index, mut end) = (lock(&self.index), 0);
            let lacking = |image: &Arc<Rasters>| {
                let files = end..end + image.layers.len();
                end = files.end;
                image.blocks().rectangles_of(|id| files.clone().any(|file| !index.has(file, id)))
            };
            Ok(Vec::from_iter(images.iter().map(lacking)))
        })?;
        if cluster.process() == 0 && !workspace.is_on_store() {
            workspace.remove_earlier();
        }
        Ok(wanted)
    }

    /// Queues the compressed block at `rect` of `file`.
    pub fn push(&self, file: usize, rect: Rect, bytes: Vec<u8>) -> Result<()> {
        let block = self.files[file].blocks.tile_at(rect.top, rect.left);
        self.batcher.push(Pending { file, block, checksum: crc32fast::hash(&bytes), bytes })
    }

    /// Syncs the files that have grown much. One that gets overviews is only published as a copy.
    pub fn sync_some(&self) -> Result<()> {
        let mut files = self.shards.take_unsynced(SYNC_BYTES);
        files.retain(|file| !file.layer().has_overviews || self.workspace.processes > 1);
        files.iter().try_for_each(|file| file.with_file(File::sync_data))
    }

    /// Stores all of this process's blocks, and syncs them if another process may complete their file.
    pub fn flush(&self, status: &Status) -> Result<()> {
        self.batcher.flush()?;
        let files =
            self.shards.take_unsynced(if self.workspace.processes > 1 { 0 } else { u64::MAX });
        each_in_threads(WAITING_THREADS, status, files, |file| file.with_file(File::sync_data))
            .map(drop)
    }

    pub fn close(&self) {
        self.batcher.close();
    }

    /// Lists the layout of each file, the largest first. Only the leader has any, once all have flushed.
    pub fn layouts(&self) -> impl Iterator<Item = Layout> + Send + use<> {
        let index = Arc::clone(&self.index);
        let mut files =
            Vec::from_iter((0..self.files.len()).filter(|_| self.workspace.process == 0));
        files.sort_by_cached_key(|&file| Reverse(lock(&index).bytes(file)));
        files.into_iter().map(move |file| lock(&index).layout(file))
    }

    /// Completes all files where every process can read them, unless that has been done.
    pub fn seal(&self, cluster: &Cluster, threads: usize) -> Result<()> {
        if self.sealed.get().is_some() {
            return Ok(());
        }
        self.batcher.flush()?;
        cluster.gather(())?;
        let status = cluster.status();
        let seal = |layout: Layout| {
            let file = &self.files[layout.file];
            Ok((layout.file, file.seal(&layout, &file.sealed_path()?, status)?))
        };
        let sealed = share_out(cluster, threads, Vec::new(), self.layouts(), seal, || Ok(()))?;
        self.sealed.get_or_init(|| BTreeMap::from_iter(sealed).into_values().collect());
        refresh(&self.workspace.folder);
        Ok(())
    }
}

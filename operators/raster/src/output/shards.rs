//! Shards: each is one [record](super::record) of the blocks that a process has stored at one time.
//!
//! On a disk the blocks' bytes go straight into the staged files. On an object store they follow the record. A shard
//! need not be synced, since a later attempt trusts only the blocks whose checksums hold.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use swathflow_runner::Service;

use super::batching::Pending;
use super::files::StagedFile;
use super::index::{Entry, Request};
use super::place::{get, refresh};
use super::record;
use super::workspace::{SHARDS, Workspace};
use crate::prelude::*;
use crate::tiff::{Span, read_at};

/// One process's writer of the shards of one output.
pub(super) struct Shards {
    workspace: Arc<Workspace>,
    files: Arc<[StagedFile]>,
    index: Service<Request, Vec<Option<u64>>>,
    made: AtomicUsize,
    /// The bytes that this process has written to each staged file since it last synced it.
    unsynced: Mutex<BTreeMap<usize, u64>>,
}

impl Shards {
    pub fn new(
        workspace: &Arc<Workspace>,
        files: &Arc<[StagedFile]>,
        index: Service<Request, Vec<Option<u64>>>,
    ) -> Self {
        Self {
            workspace: Arc::clone(workspace),
            files: Arc::clone(files),
            index,
            made: AtomicUsize::new(0),
            unsynced: Mutex::default(),
        }
    }

    /// Stores `blocks` as one shard.
    pub fn store(&self, mut blocks: Vec<Pending>) -> Result<()> {
        blocks.sort_by_key(|block| (block.file, block.block));
        let mut end = 0;
        let entries = Vec::from_iter(blocks.iter().map(|it| {
            let span = Span(end, it.bytes.len() as u64);
            end = span.end();
            Entry(it.file, it.block, it.checksum, span)
        }));
        let name = format!("{}-{}", self.workspace.process, self.made.fetch_add(1, Relaxed));
        match self.workspace.is_on_store() {
            true => self.store_as_object(&name, blocks, entries),
            false => self.workspace.explain(self.store_in_files(&name, &blocks, entries)),
        }
    }

    fn store_in_files(&self, name: &str, blocks: &[Pending], entries: Vec<Entry>) -> Result<()> {
        // An NFS client may write back all of a page, so no two hosts can share one.
        let page = if self.workspace.processes > 1 { page_size() } else { 1 };
        let offsets = self.index.call(Request::Reserve { page, entries })?;
        let granted = blocks.iter().zip(offsets).filter_map(|(block, at)| Some((block, at?)));
        let granted = Vec::from_iter(granted);
        for blocks in granted.chunk_by(|one, other| one.0.file == other.0.file) {
            let number = blocks[0].0.file;
            self.files[number].with_file(|file| {
                blocks.iter().try_for_each(|(block, at)| file.write_all_at(&block.bytes, *at))
            })?;
            let bytes: usize = blocks.iter().map(|(block, _)| block.bytes.len()).sum();
            *lock(&self.unsynced).entry(number).or_default() += bytes as u64;
        }
        if !self.workspace.is_resumable() || granted.is_empty() {
            return Ok(());
        }
        let entries = Vec::from_iter(granted.iter().map(|(it, at)| {
            Entry(it.file, it.block, it.checksum, Span(*at, it.bytes.len() as u64))
        }));
        self.workspace.put(&self.workspace.folder.join(SHARDS).join(name), record::encode(&entries))
    }

    fn store_as_object(&self, name: &str, blocks: Vec<Pending>, entries: Vec<Entry>) -> Result<()> {
        let Self { workspace, .. } = self;
        let mut object = record::encode(&entries);
        let start = object.len();
        object.reserve_exact(blocks.iter().map(|block| block.bytes.len()).sum());
        blocks.into_iter().for_each(|block| object.extend(block.bytes));
        let shard = format!("{}/{SHARDS}/{name}", workspace.ticket.name());
        self.keep_copy(&shard, &object)?;
        if workspace.is_resumable() || workspace.processes > 1 {
            workspace.put(&workspace.folder.with_file_name(&shard), object)?;
        }
        self.record(shard, start, entries)
    }

    fn keep_copy(&self, shard: &str, object: &[u8]) -> Result<()> {
        let Some(path) = self.workspace.copy_of(shard)? else { return Ok(()) };
        std::fs::write(&path, object).context(|| format!("cannot write {}", path.display()))
    }

    /// Tells the leader of `entries`, whose offsets count from `start` in the object `shard`.
    fn record(&self, shard: String, start: usize, mut entries: Vec<Entry>) -> Result<()> {
        entries.iter_mut().for_each(|Entry(.., span)| span.0 += start as u64);
        self.index.call(Request::Record { shard, entries }).map(drop)
    }

    /// Takes over the sound blocks of an earlier attempt's `shard`. On a disk they go to `copy`. An object never
    /// changes, so it serves where it is.
    pub fn salvage(&self, shard: String, copy: impl Fn(Pending) -> Result<()>) -> Result<()> {
        let path = self.workspace.folder.with_file_name(&shard);
        refresh(&path);
        let object = get(&path)?.unwrap_or_default();
        let Some((mut entries, rest)) = record::decode::<Vec<Entry>>(&object) else {
            return Ok(());
        };
        entries.retain(|&Entry(file, block, ..)| {
            self.files.get(file).is_some_and(|file| file.blocks.ids().contains(&block))
        });
        if self.workspace.is_on_store() {
            entries.retain(|&Entry(_, _, checksum, span)| {
                rest.get(span.0 as usize..span.end() as usize).map(crc32fast::hash)
                    == Some(checksum)
            });
            self.keep_copy(&shard, &object)?;
            return self.record(shard, object.len() - rest.len(), entries);
        }
        let earlier = path.ancestors().nth(2).expect("a shard lies in an attempt's folder");
        for entries in entries.chunk_by(|one, other| one.0 == other.0) {
            let staged = &self.files[entries[0].0];
            // A commit that was cut short may have moved the file in.
            let opened = File::open(earlier.join(staged.staged_name()));
            let Ok(opened) = opened.or_else(|_| File::open(staged.published())) else { continue };
            for &Entry(file, block, checksum, span) in entries {
                let read = read_at(&opened, span.range());
                if let Some(bytes) = read.ok().filter(|bytes| crc32fast::hash(bytes) == checksum) {
                    copy(Pending { file, block, checksum, bytes })?;
                }
            }
        }
        Ok(())
    }

    /// Returns the staged files to which this process has written at least `bytes` since they were last returned.
    pub fn take_unsynced(&self, bytes: u64) -> Vec<&StagedFile> {
        let mut unsynced = lock(&self.unsynced);
        let due = Vec::from_iter(unsynced.iter().filter(|it| *it.1 >= bytes).map(|it| *it.0));
        unsynced.retain(|_, written| *written < bytes);
        due.into_iter().map(|number| &self.files[number]).collect()
    }
}

fn page_size() -> u64 {
    // SAFETY: takes a constant.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) }.max(1) as u64
}

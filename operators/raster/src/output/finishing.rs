//! The first half of a commit, in which all processes complete, convert, sync or upload the files.

use std::fs::{self, File};

use serde::{Deserialize, Serialize};
use swathflow_runner::Cluster;

use super::files::StagedFile;
use super::header::with_suffix;
use super::index::Layout;
use super::place::move_in;
use super::tasks::{WAITING_THREADS, share_out};
use super::workspace::Workspace;
use super::{Format, Staging};
use crate::prelude::*;

/// The buffers of one copy by GDAL.
const COPY_BYTES: usize = 24 << 20;
/// The parts of one upload, and the blocks that are fetched for it.
const UPLOAD_BYTES: usize = 32 << 20;
/// S3 copies at most 5 GiB in one request.
const LARGEST_RENAMED: u64 = 4 << 30;

/// The form in which rasters are published, and the memory for making it.
#[derive(Clone, Copy, Default)]
pub struct Finishing<'a> {
    /// The format.
    pub format: Format,
    /// GDAL's creation options for GeoTIFFs.
    pub creation_options: &'a [(String, String)],
    /// The bytes that each process has to spare. One file at a time is finished however few they are.
    pub memory: usize,
}

/// A file that is ready.
#[derive(Serialize, Deserialize)]
pub(super) struct Finished {
    /// Its name in the destination.
    pub name: String,
    pub bytes: u64,
    /// Its path within the workspace, unless it has been uploaded to its destination.
    pub staged: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
enum Task {
    Raster(Layout),
    Copy(String),
    Attached(String),
}

impl Finishing<'_> {
    /// Returns how many threads of this process may seal the rasters of `staging`.
    pub fn threads_to_seal(&self, staging: &Staging) -> usize {
        let uploads =
            if staging.workspace.is_on_store() { self.memory / 2 / UPLOAD_BYTES } else { 0 };
        (1 + uploads).min(WAITING_THREADS)
    }

    /// Finishes the files of `outputs`, whose blocks are all stored, and returns those of each.
    pub(super) fn run(
        &self,
        cluster: &Cluster,
        outputs: &[&Staging],
    ) -> Result<Vec<Vec<Finished>>> {
        let (mut own, mut copies, mut layouts) = (Vec::new(), Vec::new(), Vec::new());
        for (output, staging) in outputs.iter().enumerate() {
            own.extend(
                lock(&staging.attached).keys().map(|it| (output, Task::Attached(it.clone()))),
            );
            copies.extend(lock(&staging.copies).keys().map(|it| (output, Task::Copy(it.clone()))));
            let task = move |layout| (output, Task::Raster(layout));
            layouts.extend(staging.rasters.get().map(|rasters| rasters.layouts().map(task)));
        }
        // A copy reads whole rows, and decodes a block many times unless the cache holds them.
        crate::set_cache_bytes((self.memory / 2).max(8 << 20));
        let threads = self.threads(cluster, outputs, copies.len());
        let status = cluster.status();
        let work = |(output, task): (usize, Task)| {
            let staging = outputs[output];
            Ok((output, staging.workspace.explain(self.finish(staging, task, status))?))
        };
        let tidy = || {
            outputs.iter().for_each(|staging| staging.workspace.remove_local());
            Ok(())
        };
        // Overviews take longest, and maps are a step's last output.
        let shared = layouts.into_iter().rev().flatten().chain(copies);
        let mut finished = Vec::from_iter(outputs.iter().map(|_| Vec::new()));
        for (output, files) in share_out(cluster, threads, own, shared, work, tidy)? {
            finished[output].extend(files);
        }
        Ok(finished)
    }

    fn threads(&self, cluster: &Cluster, outputs: &[&Staging], copies: usize) -> usize {
        let rasters = outputs.iter().filter_map(|staging| staging.rasters.get());
        let files = Vec::from_iter(rasters.flat_map(|rasters| &rasters.files[..]));
        let row_of_blocks = |file: &&StagedFile| {
            file.blocks.tile().rows * file.blocks.size().cols * file.layer().bytes_per_pixel()
        };
        let converted =
            files.iter().copied().filter(|it| !it.is_plain(self.format, self.creation_options));
        let widest = converted.map(|file| row_of_blocks(&file)).max();
        let is_uploaded = outputs.iter().any(|staging| staging.workspace.is_on_store());
        let each = widest
            .map_or(1, |row| COPY_BYTES.max(3 * row))
            .max(usize::from(is_uploaded) * UPLOAD_BYTES);
        let useful = cluster.own_workers().max(if widest.is_some() { 1 } else { WAITING_THREADS });
        // A process must not take more than its share at the start, and leave the others idle.
        let all_workers = cluster.workers_by_process().iter().sum();
        let share = ((files.len() + copies) * cluster.own_workers()).div_ceil(all_workers);
        useful.min(share).min(self.memory / 2 / each).max(1)
    }

    fn finish(&self, staging: &Staging, task: Task, status: &Status) -> Result<Vec<Finished>> {
        let files = match task {
            Task::Raster(layout) => return self.finish_raster(staging, &layout, status),
            Task::Attached(name) => vec![(lock(&staging.attached)[&name].clone(), name)],
            Task::Copy(name) => {
                let from = lock(&staging.copies)[&name].clone();
                let to = staging.place_for(&name)?;
                let cannot_copy = || format!("cannot copy {}", from.display());
                match self.format.for_file(&name) {
                    Format::GeoTiff => {
                        vsi::copy_to_disk(&from, &to).context(cannot_copy)?;
                        vec![(to, name)]
                    }
                    other => other.convert(&from, &to, &name).context(cannot_copy)?,
                }
            }
        };
        secure(&staging.workspace, files)
    }

    fn finish_raster(
        &self,
        staging: &Staging,
        layout: &Layout,
        status: &Status,
    ) -> Result<Vec<Finished>> {
        let (workspace, rasters) =
            (&staging.workspace, staging.rasters.get().expect("they were begun"));
        let file = &rasters.files[layout.file];
        let sealed = rasters.sealed.get().map(|sealed| sealed[layout.file]);
        let is_local = sealed.is_some() && !vsi::is_on_store(&file.sealed_path()?);
        if workspace.is_on_store() && !is_local && file.is_plain(self.format, self.creation_options)
        {
            let to = file.published();
            crate::check_inside(&to)?;
            let sealed =
                match sealed.filter(|it| it.sidecar.is_none() && it.bytes <= LARGEST_RENAMED) {
                    Some(sealed) => move_in(&file.sealed_path()?, &to).map(|()| sealed)?,
                    None => file.seal(layout, &to, status)?,
                };
            let name = &file.layer().name;
            let sidecar = sealed.sidecar.map(|bytes| (format!("{name}.aux.xml"), bytes));
            let files = sidecar.into_iter().chain([(name.clone(), sealed.bytes)]);
            return Ok(files.map(|(name, bytes)| Finished { name, bytes, staged: None }).collect());
        }
        let path = workspace.local()?.join(file.staged_name());
        let sealed =
            sealed.filter(|_| is_local).map_or_else(|| file.seal(layout, &path, status), Ok)?;
        let finished =
            secure(workspace, file.convert(&path, sealed, self.format, self.creation_options)?)?;
        if workspace.is_on_store() {
            [with_suffix(&path, ".aux.xml"), path]
                .iter()
                .for_each(|path| drop(fs::remove_file(path)));
        }
        Ok(finished)
    }
}

/// Syncs the local `files`, or uploads them in their order under their names.
fn secure(workspace: &Workspace, files: Vec<(PathBuf, String)>) -> Result<Vec<Finished>> {
    let secure = |(path, name): (PathBuf, String)| {
        let to = workspace.destination.folder().join(&name);
        let cannot_write = || format!("cannot write {}", to.display());
        let file = File::open(&path).context(cannot_write)?;
        let bytes = file.metadata().context(cannot_write)?.len();
        if workspace.is_on_store() {
            move_in(&path, &to)?;
            drop(fs::remove_file(&path));
            return Ok(Finished { name, bytes, staged: None });
        }
        file.sync_all().context(cannot_write)?;
        let staged = path.strip_prefix(&workspace.folder).context(cannot_write)?;
        Ok(Finished { name, bytes, staged: Some(staged.to_owned()) })
    };
    files.into_iter().map(secure).collect()
}

//! The second half of a commit: the leader's changes to one destination.
//!
//! On a disk, files are moved both in and out through the attempt's folder. So a leader that wakes after another
//! has taken over can do neither.

use std::fs::{self, File};
use std::io::Write;

use super::destination::{HIDDEN, PUBLISHING, is_style, set_aside};
use super::finishing::Finished;
use super::place::{PathKind, find, move_in, names_in, refresh, remove, sync_folder};
use super::workspace::Workspace;
use super::{Destination, Format, MANIFEST, Manifest};
use crate::prelude::*;

pub(super) struct Publisher<'a>(pub &'a Workspace);

impl Publisher<'_> {
    fn folder(&self) -> &Path {
        self.0.destination.folder()
    }

    fn has_manifest(&self) -> bool {
        matches!(self.0.destination, Destination::Folder(_))
    }

    /// Writes the manifest of `files` in the workspace, so that a full disk leaves the old result whole.
    pub fn draft_manifest(&self, manifest: &Manifest, files: &[Finished]) -> Result<()> {
        let mut manifest = manifest.clone();
        manifest.files.extend(files.iter().map(|file| (file.name.clone(), file.bytes)));
        if self.has_manifest() { self.draft(MANIFEST, &manifest).map(drop) } else { Ok(()) }
    }

    fn draft(&self, name: &str, manifest: &Manifest) -> Result<PathBuf> {
        let path = self.0.local()?.join(name);
        let text = serde_json::to_string_pretty(manifest).expect("a manifest is plain data") + "\n";
        let write = |mut file: File| {
            file.write_all(text.as_bytes())?;
            if self.0.is_on_store() { Ok(()) } else { file.sync_all() }
        };
        let cannot_write = || format!("cannot write {}", self.folder().join(MANIFEST).display());
        File::create(&path).and_then(write).context(cannot_write).map(|()| path)
    }

    /// Records that `names` and the files of earlier runs are ours, should the commit be cut short.
    pub fn announce(&self, mut record: Manifest, names: &[String]) -> Result<()> {
        let destination = &self.0.destination;
        let ours = destination.earlier_work()?.1.into_iter().chain(names.iter().cloned());
        ours.for_each(|name| _ = record.files.entry(name).or_insert(0));
        move_in(&self.draft(PUBLISHING, &record)?, &destination.publishing())
    }

    /// Clears the way for `names`. A folder loses its manifest, and the files of an earlier run that are neither among
    /// them nor kept by `plan`.
    pub fn make_way(&self, names: &[String], plan: &Manifest) -> Result<()> {
        let folder = self.folder();
        vsi::forget(folder);
        if self.has_manifest() {
            let (finished, mut stale) = self.0.destination.earlier_work()?;
            let files = finished.iter().flat_map(|it| &it.files);
            for (name, &bytes) in files.filter(|(name, _)| is_style(name)) {
                if find(&folder.join(name))? != PathKind::File(bytes) {
                    set_aside(&folder.join(name), &[""])?;
                }
            }
            names.iter().chain(plan.files.keys()).for_each(|name| _ = stale.remove(name));
            self.move_out(MANIFEST)?;
            for name in &stale {
                self.move_out(name)?;
                // Only those of its folders that are now empty go.
                let own = Path::new(name).ancestors().skip(1).filter(|it| it.file_name().is_some());
                own.for_each(|inner| drop(fs::remove_dir(folder.join(inner))));
            }
        }
        // On a shared disk each look for a sidecar is a request, so empty folders are passed over.
        let mut is_empty = BTreeMap::new();
        for name in names {
            let parent = Path::new(name).parent().unwrap_or(Path::new(""));
            if !*is_empty.entry(parent).or_insert_with(|| has_no_files(&folder.join(parent))) {
                self.clear_sidecars(name)?;
            }
        }
        Ok(())
    }

    /// Clears the sidecars of `name`. An ENVI header goes first and comes last, so that it never
    /// describes other pixels than its own.
    fn clear_sidecars(&self, name: &str) -> Result<()> {
        let path = self.folder().join(name);
        let Some(header) = Format::header_of(name) else {
            return set_aside(&path, &[".ovr", ".msk", ".aux.xml", "-wal", "-shm"]);
        };
        self.move_out(&header)?;
        set_aside(&path, &[".ovr", ".msk", ".hdr"])
    }

    fn move_out(&self, name: &str) -> Result<()> {
        let path = self.folder().join(name);
        if find(&path)? == PathKind::Nothing {
            return Ok(());
        }
        match self.0.is_on_store() {
            true => remove(&path),
            false => fs::rename(&path, self.0.folder.join("replaced"))
                .context(|| format!("cannot write {}", path.display())),
        }
    }

    /// Moves each of `files` that is still in the workspace to its name.
    pub fn move_in(&self, files: &[Finished]) -> Result<()> {
        refresh(&self.0.folder);
        let mut parents = BTreeSet::new();
        for (staged, name) in files.iter().filter_map(|it| Some((it.staged.as_ref()?, &it.name))) {
            let path = self.folder().join(name);
            move_in(&self.0.folder.join(staged), &path)?;
            parents.extend(path.parent().map(Path::to_owned));
        }
        parents.iter().for_each(|parent| sync_folder(parent));
        Ok(())
    }

    /// Publishes the [draft](Self::draft_manifest) of a folder's manifest.
    pub fn move_manifest_in(&self) -> Result<()> {
        if self.has_manifest() {
            move_in(&self.0.local()?.join(MANIFEST), &self.folder().join(MANIFEST))?;
            sync_folder(self.folder());
        }
        Ok(())
    }
}

fn has_no_files(folder: &Path) -> bool {
    let names = || names_in(&Path::new(".").join(folder));
    !vsi::is_on_store(folder) && names().is_ok_and(|names| names.iter().all(|name| name == HIDDEN))
}

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use swathflow_tiles::{Context, Result, bail};

use super::header::with_suffix;
use super::{Format, MANIFEST, Manifest};

const HIDDEN: &str = ".swathflow";

/// While files are being moved in, this lists all that are ours, old and new.
const PUBLISHING: &str = "publishing.json";

/// Where a step's files go.
#[derive(Clone, Debug)]
pub enum Destination {
    /// This file, and any others beside it.
    File(PathBuf),
    /// A folder with a manifest.
    Folder(PathBuf),
}

/// What is to be done about a destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It already holds this result.
    UpToDate,
    /// It is to be written.
    Write,
}

impl Destination {
    /// As the user gave it.
    pub fn path(&self) -> &Path {
        let (Self::File(path) | Self::Folder(path)) = self;
        path
    }

    /// The folder that files' names are relative to.
    pub fn folder(&self) -> &Path {
        match self {
            Self::File(path) => path.parent().unwrap_or(Path::new("")),
            Self::Folder(path) => path,
        }
    }

    pub(super) fn staging_folder(&self) -> PathBuf {
        let name = match self {
            Self::File(path) => {
                format!("file-{}", path.file_name().unwrap_or_default().to_string_lossy())
            }
            Self::Folder(_) => "folder".to_owned(),
        };
        self.folder().join(HIDDEN).join(name)
    }

    /// Whether to write the files `names` for `wanted`, or why that must not be done.
    pub fn examine(&self, wanted: &Manifest, names: &[String], overwrite: bool) -> Result<Verdict> {
        let folder = self.folder();
        if folder.exists() && !folder.is_dir() {
            bail!("{} is a file, and the output needs a folder there", folder.display());
        }
        let (finished, ours) = self.earlier_work()?;
        let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        let inputs: BTreeSet<_> =
            wanted.inputs.iter().filter_map(|input| identity(Path::new(&input.path))).collect();
        for name in names.iter().chain(&ours) {
            let path = folder.join(name);
            if identity(&path).is_some_and(|file| inputs.contains(&file)) {
                bail!(
                    "{} is an input, and is never written over; choose another output",
                    path.display()
                );
            }
            if path.is_dir() {
                bail!("{} is a folder, and the output needs a file there", path.display());
            }
            if path.exists() && !path.is_file() {
                bail!("{} is not a regular file, and an output cannot be streamed", path.display());
            }
            if path.symlink_metadata().is_ok() && !ours.contains(name) && !overwrite {
                bail!("{} exists; use --overwrite to replace it", path.display());
            }
        }
        let Some(finished) = finished.filter(|_| !overwrite) else { return Ok(Verdict::Write) };
        if let Some(difference) = finished.difference(wanted) {
            bail!("{} was made {difference}; use --overwrite to replace it", folder.display());
        }
        let intact = |name: &String| {
            folder
                .join(name)
                .metadata()
                .is_ok_and(|file| finished.files.get(name) == Some(&file.len()))
        };
        let same = (&finished.version, &finished.inputs) == (&wanted.version, &wanted.inputs)
            && wanted.can_tell_changes();
        Ok(if same && names.iter().all(intact) { Verdict::UpToDate } else { Verdict::Write })
    }

    /// The manifest of a finished run, and the files that any earlier run wrote.
    fn earlier_work(&self) -> Result<(Option<Manifest>, BTreeSet<String>)> {
        let Self::Folder(folder) = self else { return Ok(Default::default()) };
        let finished = Manifest::read(&folder.join(MANIFEST))?;
        let cut_short = Manifest::read(&folder.join(HIDDEN).join(PUBLISHING))?;
        let ours = finished
            .iter()
            .chain(&cut_short)
            .flat_map(|manifest| manifest.files.keys().cloned())
            .collect();
        Ok((finished, ours))
    }

    /// Moves each staged file to its name. A folder loses the files of an earlier run
    /// that this one does not have, and gets its manifest last.
    pub(super) fn publish(&self, staged: &[(PathBuf, String)], manifest: &Manifest) -> Result<()> {
        let (folder, mut manifest) = (self.folder(), manifest.clone());
        let cannot_write = |name: &str| format!("cannot write {}", folder.join(name).display());
        for (path, name) in staged {
            manifest
                .files
                .insert(name.clone(), path.metadata().context(|| cannot_write(name))?.len());
        }
        let move_in = |from: &Path, to: &Path| {
            to.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::rename(from, to))
        };
        let move_all = || {
            staged
                .iter()
                .try_for_each(|(_, name)| make_way(folder, name).context(|| cannot_write(name)))?;
            staged.iter().try_for_each(|(path, name)| {
                move_in(path, &folder.join(name)).context(|| cannot_write(name))
            })
        };
        let parents = BTreeSet::from_iter(staged.iter().filter_map(|(_, name)| {
            Some(Path::new(".").join(folder).join(name).parent()?.to_owned())
        }));
        // Some file systems cannot sync a folder, and the files are in place by now.
        let sync_folders = || {
            parents
                .iter()
                .for_each(|parent| drop(File::open(parent).and_then(|parent| parent.sync_all())))
        };
        if let Self::File(_) = self {
            return move_all().map(|()| sync_folders());
        }

        // Both lists are written before anything is touched, so a full disk leaves the old result whole.
        let stale: Vec<_> = self
            .earlier_work()?
            .1
            .into_iter()
            .filter(|name| !manifest.files.contains_key(name))
            .collect();
        let mut all = manifest.clone();
        all.files.extend(stale.iter().map(|name| (name.clone(), 0)));
        let (new_manifest, new_list) =
            (self.staging_folder().join(MANIFEST), self.staging_folder().join(PUBLISHING));
        let publishing = folder.join(HIDDEN).join(PUBLISHING);
        let begin = || {
            write_synced(&new_manifest, &manifest)?;
            write_synced(&new_list, &all)?;
            fs::rename(&new_list, &publishing)?;
            [MANIFEST]
                .into_iter()
                .chain(stale.iter().map(String::as_str))
                .try_for_each(|name| remove(&folder.join(name)))
        };
        begin().context(|| cannot_write(MANIFEST))?;
        move_all()?;
        sync_folders();
        fs::rename(&new_manifest, folder.join(MANIFEST))
            .and_then(|()| remove(&publishing))
            .context(|| cannot_write(MANIFEST))?;
        sync_folders();
        Ok(())
    }
}

/// An ENVI header goes first and comes last, so that it never describes other pixels than its own.
fn make_way(folder: &Path, name: &str) -> io::Result<()> {
    let path = folder.join(name);
    match Format::header_of(name) {
        Some(header) => {
            remove(&folder.join(header)).and_then(|()| set_aside(&path, &[".ovr", ".msk", ".hdr"]))
        }
        None => set_aside(&path, &[".ovr", ".msk", ".aux.xml", "-wal", "-shm"]),
    }
}

/// GDAL would take an earlier file's overviews and statistics for the new one's. They may be the user's
/// work, so they are renamed and not deleted.
fn set_aside(path: &Path, suffixes: &[&str]) -> io::Result<()> {
    let sidecars = suffixes.iter().map(|suffix| with_suffix(path, suffix));
    sidecars.filter(|sidecar| sidecar.is_file()).try_for_each(|sidecar| {
        let free = (1..)
            .map(|number| with_suffix(&sidecar, &format!(".old{number}")))
            .find(|aside| !aside.exists());
        fs::rename(sidecar, free.expect("the numbers do not end"))
    })
}

fn write_synced(path: &Path, manifest: &Manifest) -> io::Result<()> {
    fs::write(path, serde_json::to_string_pretty(manifest)? + "\n")?;
    File::open(path)?.sync_all()
}

fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
        .or_else(|cause| if cause.kind() == ErrorKind::NotFound { Ok(()) } else { Err(cause) })
}

//! The file operations of publishing, on disk or on S3.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;

use crate::prelude::*;
use crate::vsi::{is_on_store, store, tidied};

/// The kind of thing that lies at a path.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PathKind {
    Nothing,
    /// A file, with its length.
    File(u64),
    Folder,
    BrokenLink,
    /// A device, a pipe or a socket.
    Stream,
}

pub(super) fn find(path: &Path) -> Result<PathKind> {
    if is_on_store(path) {
        let stat = store::look_up(path)?.map(|object| object.stat);
        return Ok(stat.map_or(PathKind::Nothing, |stat| {
            if stat.is_folder { PathKind::Folder } else { PathKind::File(stat.bytes) }
        }));
    }
    Ok(match path.metadata() {
        Ok(found) if found.is_file() => PathKind::File(found.len()),
        Ok(found) if found.is_dir() => PathKind::Folder,
        Ok(_) => PathKind::Stream,
        Err(_) if path.is_symlink() => PathKind::BrokenLink,
        Err(_) => PathKind::Nothing,
    })
}

/// An identity that all paths of one file share.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Identity {
    Inode(u64, u64),
    Object(PathBuf),
}

pub(super) fn identity(path: &Path) -> Option<Identity> {
    match is_on_store(path) {
        true => Some(Identity::Object(tidied(path))),
        false => path.metadata().ok().map(|file| Identity::Inode(file.dev(), file.ino())),
    }
}

fn on_disk(path: &Path, outcome: io::Result<()>) -> Result<()> {
    outcome.context(|| format!("cannot write {}", path.display()))
}

/// Makes the local file `from`, or one beside `to`, appear whole at `to`.
///
/// # Errors
///
/// Fails if `to` lies outside the confinement, or cannot be written.
pub fn move_in(from: &Path, to: &Path) -> Result<()> {
    crate::check_inside(to)?;
    match (is_on_store(from), is_on_store(to)) {
        (true, _) => store::rename(from, to),
        (false, true) => store::upload(from, to),
        (false, false) => {
            on_disk(to, to.parent().map_or(Ok(()), fs::create_dir_all))?;
            on_disk(to, fs::rename(from, to))
        }
    }
}

/// Removes the file `path`, if there is one.
///
/// # Errors
///
/// Fails if the file is there and cannot be removed.
pub fn remove(path: &Path) -> Result<()> {
    if is_on_store(path) {
        return store::remove(path);
    }
    match fs::remove_file(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
        outcome => on_disk(path, outcome),
    }
}

/// Removes a hidden `folder`. What cannot be removed harms nothing.
pub fn remove_hidden(folder: &Path) {
    match is_on_store(folder) {
        true => drop(store::remove_all(folder)),
        false => drop(fs::remove_dir_all(folder)),
    }
}

/// Syncs `folder` if it can. Some file systems cannot sync a folder, and its files are in place by now.
pub(super) fn sync_folder(folder: &Path) {
    if !is_on_store(folder) {
        drop(File::open(Path::new(".").join(folder)).and_then(|folder| folder.sync_all()));
    }
}

/// Makes what other hosts have done to `path` and the folders above it visible here.
pub fn refresh(path: &Path) {
    if is_on_store(path) {
        return crate::vsi::forget(path);
    }
    // NFS remembers that a name is absent, until the folder that would hold it is opened again.
    let path = Path::new(".").join(path);
    Vec::from_iter(path.ancestors()).iter().rev().for_each(|folder| drop(folder.read_dir()));
}

/// Reads all that the file `path` holds at this moment, if there is one.
pub(super) fn get(path: &Path) -> Result<Option<Vec<u8>>> {
    if is_on_store(path) {
        return store::get(path);
    }
    match fs::read(path) {
        Err(cause) if is_absence(&cause) => Ok(None),
        read => read.map(Some).context(|| format!("cannot read {}", path.display())),
    }
}

/// Lists what `folder` holds at this moment, which is nothing if it is not there.
pub(super) fn names_in(folder: &Path) -> Result<Vec<String>> {
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    if is_on_store(folder) {
        return Ok(store::list_now(folder)?.iter().map(|(path, _)| name(path)).collect());
    }
    let names = |all: fs::ReadDir| all.map(|entry| Ok(name(&entry?.path()))).collect();
    match folder.read_dir().and_then(names) {
        Err(cause) if is_absence(&cause) => Ok(Vec::new()),
        names => names.context(|| format!("cannot list {}", folder.display())),
    }
}

fn is_absence(cause: &io::Error) -> bool {
    use ErrorKind::{NotADirectory, NotFound, StaleNetworkFileHandle};
    matches!(cause.kind(), NotFound | NotADirectory | StaleNetworkFileHandle)
}

/// Lists those of the local `folder` and the folders above it that do not exist, innermost first.
pub(super) fn absent_folders(folder: &Path) -> Vec<PathBuf> {
    let is_absent = |path: &&Path| !path.as_os_str().is_empty() && !path.exists();
    folder.ancestors().take_while(is_absent).map(Path::to_owned).collect()
}

//! Changes to S3, and what they need to know of it. They show in [`stat`](super::stat) and the like only
//! after [`forget`](super::forget).

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use gdal::config::{clear_thread_local_config_option, set_thread_local_config_option};

use super::catalogue::{self, entries, probe};
use super::fault::{Fault, capture_debug_log};
use super::handle::Contents;
use super::job::{is_stopping, retry};
use super::names::native;
use super::object::{Object, Stat};
use super::reader::Reader;
use crate::prelude::*;

/// GDAL holds one part of an upload in memory, and S3 takes up to 10,000.
const SMALLEST_PART_MIB: u64 = 8;
const MOST_PARTS: u64 = 9000;

fn cannot(verb: &str, path: &Path) -> String {
    format!("cannot {verb} {}", path.display())
}

/// Returns what is at `path`, on any store.
pub(crate) fn look_up(path: &Path) -> Result<Option<Object>> {
    catalogue::look_up(path).context_in(path, || cannot("read", path))
}

/// Lists what `folder` holds at this moment.
///
/// # Errors
///
/// Fails if the folder cannot be listed within the retry timeout.
pub fn list_now(folder: &Path) -> Result<Vec<(PathBuf, Stat)>> {
    let listing = retry(|| entries(folder, usize::MAX)).context(|| cannot("list", folder))?;
    Ok(listing.into_iter().map(|(name, object)| (folder.join(name), object.stat)).collect())
}

/// Copies the local file `from`. The store shows all of it or none.
///
/// # Errors
///
/// Fails if `from` cannot be read, or if the upload is refused or times out.
pub fn upload(from: &Path, to: &Path) -> Result<()> {
    let attempt = || {
        let file = File::open(from).map_err(unreadable)?;
        let length = file.metadata().map_err(unreadable)?.len();
        if length >> 20 < SMALLEST_PART_MIB {
            return send(&file, length, to);
        }
        let before = match retry(|| probe(to)) {
            Err(Fault::Denied) => None,
            found => found?,
        };
        send(&file, length, to)?;
        // S3 can report the failure to join the parts in an answer whose status is success.
        let is_joined = match retry(|| probe(to))? {
            Some(now) if before.is_some_and(|old| old.has_contents_of(&now)) => {
                now.stat.bytes == length && has_bytes_of(&file, to)?
            }
            now => now.is_some_and(|now| now.stat.bytes == length),
        };
        let unjoined = || Fault::Transient("the store has not joined its parts".to_owned());
        is_joined.then_some(()).ok_or_else(unjoined)
    };
    retry(attempt).context(|| cannot("write", to))
}

/// Compares `object` with a `file` of its length. Only that tells a repeated upload from a lost one.
fn has_bytes_of(file: &File, object: &Path) -> Result<bool, Fault> {
    catalogue::forget(object);
    let Some(reader) = Reader::open(object)? else { return Ok(false) };
    for piece in reader.pieces() {
        let (offset, theirs) = piece?;
        let mut ours = vec![0; theirs.len()];
        file.read_exact_at(&mut ours, offset).map_err(unreadable)?;
        if ours != theirs {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Makes an empty file, or renews its time.
///
/// # Errors
///
/// Fails if the request is refused or times out.
pub fn touch(path: &Path) -> Result<()> {
    retry(|| send(io::empty(), 0, path)).context(|| cannot("write", path))
}

fn unreadable(cause: io::Error) -> Fault {
    Fault::Permanent(format!("its staged copy cannot be read: {cause}"))
}

fn send(mut from: impl Read, length: u64, to: &Path) -> Result<(), Fault> {
    let name = native(to)?;
    let part_mib = (length >> 20).div_ceil(MOST_PARTS).max(SMALLEST_PART_MIB);
    drop(set_thread_local_config_option("VSIS3_CHUNK_SIZE", &part_mib.to_string()));
    let (is_sent, fault) = capture_debug_log(|| {
        // SAFETY: takes C strings.
        let file = unsafe { gdal_sys::VSIFOpenL(name.as_ptr(), c"wb".as_ptr()) };
        if file.is_null() {
            return Ok(false);
        }
        let (mut piece, mut left, mut is_written) =
            (vec![0; length.min(1 << 20) as usize], length, true);
        // Closing would publish what was sent so far, so an early return leaves the handle open for good.
        while left > 0 && is_written {
            let piece = &mut piece[..left.min(1 << 20) as usize];
            if is_stopping() {
                return Err(Fault::Permanent("the run was stopped".to_owned()));
            }
            from.read_exact(piece).map_err(unreadable)?;
            left -= piece.len() as u64;
            // SAFETY: the handle is open, and the buffer has that length.
            is_written =
                unsafe { gdal_sys::VSIFWriteL(piece.as_ptr().cast(), piece.len(), 1, file) } == 1;
        }
        // SAFETY: the handle is open. After a failed write, this abandons the upload.
        Ok(unsafe { gdal_sys::VSIFCloseL(file) } == 0 && is_written)
    });
    drop(clear_thread_local_config_option("VSIS3_CHUNK_SIZE"));
    is_sent?.then_some(()).ok_or_else(|| fault.unwrap_or_else(Fault::no_answer))
}

/// Repeats `change` until the file `path` is gone.
fn until_gone(path: &Path, change: impl Fn() -> i32) -> Result<(), Fault> {
    retry(|| match probe(path)?.map(|_| capture_debug_log(&change)) {
        None | Some((0, _)) => Ok(()),
        Some((_, fault)) => Err(fault.unwrap_or_else(Fault::no_answer)),
    })
}

/// Removes the file `path`, if there is one.
///
/// # Errors
///
/// Fails if the request is refused or times out.
pub fn remove(path: &Path) -> Result<()> {
    let unlink = || {
        let name = native(path)?;
        // SAFETY: takes a C string.
        until_gone(path, || unsafe { gdal_sys::VSIUnlink(name.as_ptr()) })
    };
    unlink().context(|| cannot("remove", path))
}

/// Removes all that `folder` holds.
///
/// # Errors
///
/// Fails if a request is refused or times out.
pub fn remove_all(folder: &Path) -> Result<()> {
    (list_now(folder)?.iter())
        .try_for_each(|(path, stat)| if stat.is_folder { remove_all(path) } else { remove(path) })
}

/// Renames the file `from`, which the object store does by copying it.
///
/// # Errors
///
/// Fails if a request is refused or times out.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    let rename = || {
        let (old, new) = (native(from)?, native(to)?);
        // SAFETY: takes C strings.
        until_gone(from, || unsafe { gdal_sys::VSIRename(old.as_ptr(), new.as_ptr()) })
    };
    rename().context(|| cannot("rename", from))
}

/// Stores `bytes` at `path`. The store shows all of them or none.
///
/// # Errors
///
/// Fails if the request is refused or times out.
pub fn put(path: &Path, bytes: Vec<u8>) -> Result<()> {
    retry(|| send(&bytes[..], bytes.len() as u64, path)).context(|| cannot("write", path))
}

/// Stores `bytes` at `path` unless a file is there, and tells whether `path` now holds `bytes`.
///
/// # Errors
///
/// Fails if a request is refused or times out.
pub fn put_if_absent(path: &Path, bytes: Vec<u8>) -> Result<bool> {
    match get(path)? {
        Some(found) => Ok(found == bytes),
        None => put(path, bytes).map(|()| true),
    }
}

/// Reads all that `path` holds at this moment, or returns `None` if there is no such file.
///
/// # Errors
///
/// Fails if the request is refused or times out.
pub fn get(path: &Path) -> Result<Option<Vec<u8>>> {
    catalogue::forget(path);
    let whole = look_up(path)?.map(|object| 0..object.stat.bytes);
    whole.map(|whole| Ok(get_ranges(path, &[whole])?.remove(0))).transpose()
}

/// Reads `ranges` of what `path` holds at this moment.
///
/// # Errors
///
/// Fails if there is no such file, if a range passes its end, or if a request is refused or times out.
pub fn get_ranges(path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Vec<u8>>> {
    catalogue::forget(path);
    let read = || {
        let absent = || Fault::Permanent("there is no such file".to_owned());
        let mut reader = Reader::open(path)?.ok_or_else(absent)?;
        let parts = ranges.iter().map(|range| {
            let mut part = vec![0; (range.end - range.start) as usize];
            reader.read_at(range.start, &mut part).map(|()| part)
        });
        parts.collect::<Result<_, Fault>>()
    };
    read().context(|| cannot("read", path))
}

/// A file that is written to the store as a stream. Nothing shows unless it is [finished](Self::finish).
pub struct Upload {
    path: PathBuf,
    copy: tempfile::NamedTempFile,
}

impl Upload {
    /// Starts the file `path`, which will have about `expected_bytes`.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be used.
    pub fn new(path: &Path, _expected_bytes: u64) -> Result<Self> {
        let copy = tempfile::NamedTempFile::new().context(|| cannot("write", path))?;
        Ok(Self { path: path.to_owned(), copy })
    }

    /// Makes the file appear whole, in the place of any older one.
    ///
    /// # Errors
    ///
    /// Fails if a request is refused or times out.
    pub fn finish(self) -> Result<()> {
        upload(self.copy.path(), &self.path)
    }
}

impl io::Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.copy.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

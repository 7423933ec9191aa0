//! Changes to S3, and reads of what it holds at this moment. Changes show in [`stat`](super::stat) and
//! the like only after [`forget`](super::forget).
//!
//! Requests are retried until the retry timeout, or until the calling thread's job stops.

use std::fs::File;
use std::io::{self, BufReader};
use std::ops::Range;

use swathflow_store::{Bucket, Entry, Fault};

use super::names::bucket_and_key;
use super::object::{Object, Stat};
use super::{catalogue, s3};
use crate::prelude::*;

fn cannot(verb: &str, path: &Path) -> String {
    format!("cannot {verb} {}", path.display())
}

/// Runs `action` on the bucket and key of `path`. An error says that it cannot `verb` that.
fn at<T>(
    path: &Path,
    verb: &str,
    action: impl FnOnce(&Bucket, &str) -> Result<T, Fault>,
) -> Result<T> {
    s3::locate(path).and_then(|(bucket, key)| action(&bucket, &key)).context(|| cannot(verb, path))
}

/// Returns what is at `path`, on any store, as of the last [`forget`](super::forget).
pub(crate) fn look_up(path: &Path) -> Result<Option<Object>> {
    catalogue::look_up(path).context_in(path, || cannot("read", path))
}

/// Lists what `folder` holds.
///
/// # Errors
///
/// Fails if a request is refused or times out.
pub fn list_now(folder: &Path) -> Result<Vec<(PathBuf, Stat)>> {
    let listing = s3::entries(folder, usize::MAX).context(|| cannot("list", folder))?;
    Ok(listing.into_iter().map(|(name, object)| (folder.join(name), object.stat)).collect())
}

/// Reads all that `path` holds, or returns `None` if there is no such file.
///
/// # Errors
///
/// Fails if the request is refused or times out.
pub fn get(path: &Path) -> Result<Option<Vec<u8>>> {
    at(path, "read", Bucket::get)
}

/// Reads `ranges` of what `path` holds. Near ones share a request, and requests run side by side.
///
/// # Errors
///
/// Fails if there is no such file, if a range passes its end, or if a request is refused or times out.
pub fn get_ranges(path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Vec<u8>>> {
    at(path, "read", |bucket, key| bucket.get_ranges(key, ranges))
}

/// Stores `bytes` at `path`. The store shows all of them or none.
///
/// # Errors
///
/// Fails if the request is refused or times out.
pub fn put(path: &Path, bytes: Vec<u8>) -> Result<()> {
    at(path, "write", |bucket, key| bucket.put(key, bytes))
}

/// Stores `bytes` at `path` unless a file is there, and tells whether `path` now holds `bytes`.
///
/// # Errors
///
/// Fails if a request is refused or times out.
pub fn put_if_absent(path: &Path, bytes: Vec<u8>) -> Result<bool> {
    at(path, "write", |bucket, key| bucket.put_if_absent(key, bytes))
}

/// Makes an empty file, or renews its time.
///
/// # Errors
///
/// Fails if the request is refused or times out.
pub fn touch(path: &Path) -> Result<()> {
    put(path, Vec::new())
}

/// A file that is written to the store as a stream. Nothing shows unless it is [finished](Self::finish).
///
/// Each holds one part of at least 5 MiB, and [`store_bytes`](super::store_bytes) has room for one.
pub struct Upload {
    path: PathBuf,
    stream: swathflow_store::Upload,
}

impl Upload {
    /// Starts the file `path`. It may grow to 48 GiB, or to a tenth more than `expected_bytes`.
    ///
    /// # Errors
    ///
    /// Fails if the path or the store's settings are not valid.
    pub fn new(path: &Path, expected_bytes: u64) -> Result<Self> {
        let stream = at(path, "write", |bucket, key| bucket.upload(key, expected_bytes))?;
        Ok(Self { path: path.to_owned(), stream })
    }

    /// Makes the file appear whole, in the place of any older one.
    ///
    /// # Errors
    ///
    /// Fails if a write has failed, or if a request is refused or times out.
    pub fn finish(self) -> Result<()> {
        self.stream.finish().context(|| cannot("write", &self.path))
    }
}

impl io::Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}

/// Copies the local file `from`. The store shows all of it or none.
///
/// # Errors
///
/// Fails if `from` cannot be read, or if the upload is refused or times out.
pub fn upload(from: &Path, to: &Path) -> Result<()> {
    let file = File::open(from).context(|| cannot("read", from))?;
    let length = file.metadata().context(|| cannot("read", from))?.len();
    let mut upload = Upload::new(to, length)?;
    let copied = io::copy(&mut BufReader::with_capacity(256 << 10, file), &mut upload);
    copied.map_err(|cause| cause.to_string()).context(|| cannot("write", to))?;
    upload.finish()
}

/// Removes the file `path`, if there is one.
///
/// # Errors
///
/// Fails if a request is refused or times out.
pub fn remove(path: &Path) -> Result<()> {
    // A bucket with versions would keep a mark for each absent file that is removed.
    at(path, "remove", |bucket, key| match bucket.head(key)? {
        Some(_) => bucket.remove(&[key.to_owned()]),
        None => Ok(()),
    })
}

/// Removes all that `folder` holds, several files at a time.
///
/// # Errors
///
/// Fails if a request is refused or times out.
pub fn remove_all(folder: &Path) -> Result<()> {
    at(folder, "remove", |bucket, key| {
        let mut folders = vec![key.to_owned()];
        let mut files = Vec::new();
        while let Some(folder) = folders.pop() {
            for (name, entry) in bucket.list(&folder, usize::MAX)? {
                let kind = if entry == Entry::Folder { &mut folders } else { &mut files };
                kind.push(format!("{folder}/{name}"));
            }
        }
        bucket.remove(&files)
    })
}

/// Renames the file `from`, if there is one, within its bucket. The store copies it, which Amazon does up
/// to 5 GB.
///
/// # Errors
///
/// Fails if `to` is in another bucket, or if a request is refused or times out.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    at(from, "rename", |bucket, old| {
        let (target, new) = bucket_and_key(to)?;
        if target != bucket_and_key(from)?.0 {
            return Err(Fault::Permanent("the new name is in another bucket".to_owned()));
        }
        if old == new || bucket.head(old)?.is_none() {
            return Ok(());
        }
        bucket.copy(old, &new)?;
        bucket.remove(&[old.to_owned()])
    })
}

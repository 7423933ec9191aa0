//! S3, through the client of this thread's job.

use std::ffi::CString;
use std::path::{Path, PathBuf};

use swathflow_store::{Bucket, Entry, Fault, Metadata, Reader, Settings};

use super::handle::Contents;
use super::job::client;
use super::names::{bucket_and_key, is_self_checking};
use super::object::{Listing, Object, Stat};
use crate::gdal_calls::text;
use crate::row_reads::read_row;

/// Returns the settings that GDAL has for `bucket`: those of its configuration, and the variables.
pub(super) fn settings(bucket: &str) -> Settings<'static> {
    let place = CString::new(format!("/vsis3/{bucket}/")).unwrap_or_default();
    Settings::new(move |name| {
        let name = CString::new(name).ok()?;
        // SAFETY: takes C strings, and returns one that is copied at once.
        Some(unsafe {
            text(gdal_sys::VSIGetPathSpecificOption(place.as_ptr(), name.as_ptr(), c"".as_ptr()))
        })
    })
}

/// Returns the bucket that holds `path`, and its key there.
pub(super) fn locate(path: &Path) -> Result<(Bucket, String), Fault> {
    let (bucket, key) = bucket_and_key(path)?;
    Ok((client()?.bucket(&bucket, &settings(&bucket))?, key))
}

fn file(Metadata { bytes, modified, tag }: Metadata) -> Object {
    Object { stat: Stat { bytes, modified, is_folder: false }, tag }
}

/// Lists what `folder` holds now: all of it, or at least `enough`.
pub(super) fn entries(folder: &Path, enough: usize) -> Result<Listing, Fault> {
    let (bucket, key) = locate(folder)?;
    let listed = bucket.list(&key, enough)?.into_iter().map(|(name, entry)| match entry {
        Entry::File(metadata) => (name.into(), file(metadata)),
        Entry::Folder => (name.into(), Object::FOLDER),
    });
    Ok(listed.collect())
}

/// Returns what is at `path` now.
pub(super) fn probe(path: &Path) -> Result<Option<Object>, Fault> {
    let (bucket, key) = locate(path)?;
    match bucket.head(&key) {
        // A folder is only what its files' names start with.
        Ok(None) | Err(Fault::Denied) if !bucket.list(&key, 1)?.is_empty() => {
            Ok(Some(Object::FOLDER))
        }
        found => Ok(found?.map(file)),
    }
}

/// An open object.
pub(super) struct S3File {
    path: PathBuf,
    reader: Reader,
    may_be_raw: bool,
}

impl S3File {
    pub fn open(path: &Path, Object { stat, tag }: Object) -> Result<Self, Fault> {
        let (bucket, key) = locate(path)?;
        let reader =
            bucket.open(&key, Metadata { bytes: stat.bytes, modified: stat.modified, tag })?;
        Ok(Self { path: path.to_owned(), reader, may_be_raw: !is_self_checking(path) })
    }
}

impl Contents for S3File {
    fn path(&self) -> &Path {
        &self.path
    }

    fn length(&self) -> u64 {
        self.reader.length()
    }

    fn read_at(&mut self, offset: u64, bytes: &mut [u8]) -> Result<(), Fault> {
        match self.may_be_raw {
            true => read_row(&mut self.reader, &self.path, offset, bytes),
            false => self.reader.read_at(offset, bytes),
        }
    }

    fn read_each(&mut self, offsets: &[u64], parts: &mut [&mut [u8]]) -> Result<(), Fault> {
        // Only GDAL's TIFF driver asks in this way.
        self.may_be_raw = false;
        self.reader
            .read_each(offsets.iter().zip(parts).map(|(at, part)| (*at, &mut **part)).collect())
    }
}

//! The metadata of files and folders.

use std::collections::BTreeMap;
use std::ffi::{CStr, OsString};

/// The metadata of a file or folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stat {
    /// The length in bytes.
    pub bytes: u64,
    /// The time of the last change, in seconds since 1970.
    pub modified: i64,
    /// Whether the path is a folder.
    pub is_folder: bool,
}

/// A file or folder on a store.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Object {
    pub stat: Stat,
    /// S3's ETag, which changes with the contents.
    pub tag: Option<String>,
}

impl Object {
    pub(super) const FOLDER: Self =
        Self { stat: Stat { bytes: 0, modified: 0, is_folder: true }, tag: None };

    pub(super) fn has_contents_of(&self, other: &Self) -> bool {
        let tags = self.tag.as_ref().zip(other.tag.as_ref());
        self.stat.bytes == other.stat.bytes && tags.is_none_or(|(one, other)| one == other)
    }
}

pub(super) type Listing = BTreeMap<OsString, Object>;

// GDAL's `stat` always has 64-bit offsets, and would overrun a smaller one.
const _: () = assert!(size_of::<libc::off_t>() == 8);

pub(super) fn stat_by_gdal(name: &CStr) -> Option<Stat> {
    // SAFETY: GDAL's type is the system's `stat` with 64-bit offsets, which it fills in.
    let found = unsafe {
        let mut found = std::mem::zeroed::<libc::stat>();
        (gdal_sys::VSIStatL(name.as_ptr(), (&raw mut found).cast()) == 0).then_some(found)
    }?;
    Some(Stat {
        bytes: found.st_size as u64,
        modified: found.st_mtime,
        is_folder: found.st_mode & libc::S_IFMT == libc::S_IFDIR,
    })
}

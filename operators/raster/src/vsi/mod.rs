//! Files and folders wherever GDAL reaches: on disk, in archives and on object stores.
//!
//! On a store, GDAL takes many a failed request for an absent file or for the end of one. So the paths
//! that [`path_of`] gives lead through a layer of ours, which repeats such requests or fails.

mod catalogue;
mod checked;
mod connection;
mod handle;
mod names;
mod plugin;
mod reader;
mod retry;
mod stamps;
pub mod store;

pub use catalogue::forget;
pub(crate) use checked::{checked, safe_to_open, unchecked};
pub(crate) use connection::Connection;
pub(crate) use handle::Handle;
pub use names::{is_on_s3, is_on_store, path_of, shown, store_bytes};
pub(crate) use names::{tidied, translated};
pub use retry::check_io_errors;
pub use stamps::Stamps;

use std::ffi::{CStr, CString, c_int};
use std::io::Write;
use std::path::{Path, PathBuf};

use swathflow_tiles::{Context, Result, Status, bail};

use crate::gdal_calls::{c_path, catch_gdal_errors, take_list};
use plugin::Contents;

/// What is known of a file or folder without opening it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stat {
    /// Its length.
    pub bytes: u64,
    /// When it was last changed, in seconds since 1970.
    pub modified: i64,
    /// Whether it is a folder.
    pub is_folder: bool,
}

/// Starts a job: forgets all that is known of stores, and repeats no request once `status` has failed.
pub fn begin(status: &Status) {
    retry::begin(status);
    catalogue::forget_all();
}

/// `None` if there is nothing at `path`. Links are followed.
pub fn stat(path: &Path) -> Option<Stat> {
    match is_on_store(path) {
        true => Some(catalogue::look_up(path).ok()??.stat),
        false => stat_by_gdal(&c_path(path).ok()?),
    }
}

fn stat_by_gdal(name: &CStr) -> Option<Stat> {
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

/// As [`std::path::absolute`], which would spoil a URL.
pub(crate) fn absolute(path: &Path) -> std::io::Result<PathBuf> {
    match path.as_os_str().as_encoded_bytes().starts_with(b"/vsi") {
        true if is_on_store(path) => Ok(tidied(path)),
        true => Ok(path.to_owned()),
        false => std::path::absolute(path),
    }
}

/// Tells whether a VRT's `source` counts from the VRT's folder. GDAL reads the attribute in any case.
pub(crate) fn is_relative_to_vrt(source: roxmltree::Node) -> bool {
    let flag = source.attributes().find(|it| it.name().eq_ignore_ascii_case("relativeToVRT"));
    let is_raw =
        source.parent().and_then(|it| it.attribute("subClass")) == Some("VRTRawRasterBand");
    flag.map_or(is_raw, |flag| flag.value() != "0")
}

/// The same for all paths that lead to one file or folder.
pub fn canonical(path: &Path) -> std::io::Result<PathBuf> {
    if is_on_store(path) { Ok(tidied(path)) } else { path.canonicalize() }
}

/// Whether `path` is a folder.
pub fn is_folder(path: &Path) -> bool {
    stat(path).is_some_and(|found| found.is_folder)
}

/// Whether `path` is a file.
pub fn is_file(path: &Path) -> bool {
    stat(path).is_some_and(|found| !found.is_folder)
}

/// What `folder` holds, by name, less what is hidden.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    crate::check_inside(folder)?;
    let unreadable = || format!("cannot list {}", folder.display());
    let here = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    let name = c_path(here).context(unreadable)?;
    // SAFETY: takes a C string, and returns a list that is ours.
    let by_gdal =
        || catch_gdal_errors(|| Ok(unsafe { take_list(gdal_sys::VSIReadDir(name.as_ptr())) }));
    let mut names = match is_on_store(folder) {
        true => catalogue::listing(folder).context(unreadable)?.keys().map(PathBuf::from).collect(),
        false => by_gdal().context(unreadable)?,
    };
    // GDAL gives no cause. On disk even an empty folder has `.` and `..`.
    if names.is_empty() && !folder.to_string_lossy().starts_with("/vsi") {
        here.read_dir().context(unreadable)?;
    }
    names.retain(|name| !name.as_os_str().as_encoded_bytes().starts_with(b"."));
    names.sort();
    Ok(names.into_iter().map(|name| folder.join(name)).collect())
}

/// The bytes of a file of at most `limit`.
pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    crate::check_inside(path)?;
    let shown = path.display();
    if path.metadata().is_ok_and(|it| std::os::unix::fs::FileTypeExt::is_fifo(&it.file_type())) {
        bail!("{shown} is a pipe, and it is read more than once; save it as a file");
    }
    if path.is_dir() {
        bail!("{shown} is a folder, and not a file of text");
    }
    if let Some(found) = stat(path).filter(|found| found.bytes > limit) {
        bail!("{shown} has {} bytes, and the limit for its kind is {limit}", found.bytes);
    }
    Stamps::note(&[path.to_owned()]);
    let ingest = |name: CString| {
        let (mut bytes, mut length) = (std::ptr::null_mut(), 0);
        // SAFETY: on success GDAL gives a buffer of `length` bytes that is ours to free.
        unsafe {
            let read: c_int = gdal_sys::VSIIngestFile(
                std::ptr::null_mut(),
                name.as_ptr(),
                &mut bytes,
                &mut length,
                limit as i64,
            );
            let copy =
                (read != 0).then(|| std::slice::from_raw_parts(bytes, length as usize).to_vec());
            gdal_sys::VSIFree(bytes.cast());
            copy.ok_or_else(std::io::Error::last_os_error)
        }
    };
    catch_gdal_errors(|| Ok(ingest(c_path(path)?)?)).context(|| format!("cannot read {shown}"))
}

/// Copies the file `from` to the local `to`.
pub fn copy_to_disk(from: &Path, to: &Path) -> Result<(), Box<dyn std::error::Error>> {
    const PIECE: usize = 4 << 20;
    if !is_on_store(from) {
        return Ok(std::fs::copy(from, to).map(drop)?);
    }
    let mut reader = reader::Reader::open(from)?.ok_or("there is no such file")?;
    let (mut file, mut piece) = (std::fs::File::create(to)?, vec![0; PIECE]);
    for offset in (0..reader.length()).step_by(PIECE) {
        let piece = &mut piece[..(reader.length() - offset).min(PIECE as u64) as usize];
        reader.read_at(offset, piece)?;
        file.write_all(piece)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_measures_and_reads() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        for name in ["b é", ".hidden"] {
            std::fs::write(at(name), "12345").unwrap();
        }
        std::fs::create_dir(at("a")).unwrap();
        assert_eq!(list(folder.path()), Ok(vec![at("a"), at("b é")]));
        assert_eq!((list(&at("a")), list(&at("c")).is_err()), (Ok(Vec::new()), true));
        assert!(is_folder(&at("a")) && is_file(&at("b é")) && stat(&at("c")).is_none());
        assert_eq!(stat(&at("b é")).map(|found| found.bytes), Some(5));
        assert_eq!(read(&at("b é"), 5), Ok(b"12345".to_vec()));
        assert!(read(&at("b é"), 4).unwrap_err().to_string().contains("limit"));
    }
}

//! Finding, listing and reading files, on a disk or a store alike.

use std::ffi::CString;
use std::io::Write;

use super::object::stat_by_gdal;
use super::{Stamps, Stat, catalogue, confined, is_on_store, reader, tidied};
use crate::gdal_calls::{c_path, take_list};
use crate::prelude::*;

/// Returns the metadata of `path`, or `None` if nothing is there. Links are followed.
pub fn stat(path: &Path) -> Option<Stat> {
    match is_on_store(path) {
        true => Some(catalogue::look_up(path).ok()??.stat),
        false => stat_by_gdal(&c_path(path).ok()?),
    }
}

/// Makes `path` absolute. [`std::path::absolute`] would spoil a URL.
pub(crate) fn absolute(path: &Path) -> std::io::Result<PathBuf> {
    match path.as_os_str().as_encoded_bytes().starts_with(b"/vsi") {
        true if is_on_store(path) => Ok(tidied(path)),
        true => Ok(path.to_owned()),
        false => std::path::absolute(path),
    }
}

/// Returns the one path that all paths to a file or folder share.
///
/// # Errors
///
/// Fails if a local `path` does not exist.
pub fn canonical(path: &Path) -> std::io::Result<PathBuf> {
    if is_on_store(path) { Ok(tidied(path)) } else { path.canonicalize() }
}

/// Tells whether `path` is a folder.
pub fn is_folder(path: &Path) -> bool {
    stat(path).is_some_and(|found| found.is_folder)
}

/// Tells whether `path` is a file.
pub fn is_file(path: &Path) -> bool {
    stat(path).is_some_and(|found| !found.is_folder)
}

/// Lists the entries of `folder` in order of name, without hidden ones.
///
/// # Errors
///
/// Fails if the folder cannot be listed, or lies outside the confinement.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    confined::check_inside(folder)?;
    let unreadable = || format!("cannot list {}", folder.display());
    let here = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    let name = c_path(here).context_in(folder, unreadable)?;
    // SAFETY: takes a C string, and returns a list that is ours.
    let by_gdal =
        || catch_gdal_errors(|| Ok(unsafe { take_list(gdal_sys::VSIReadDir(name.as_ptr())) }));
    let on_store = || catalogue::listing(folder).context_in(folder, unreadable);
    let mut names = match is_on_store(folder) {
        true => on_store()?.keys().map(PathBuf::from).collect(),
        false => by_gdal().context_in(folder, unreadable)?,
    };
    // GDAL gives no cause. On disk even an empty folder has `.` and `..`.
    if names.is_empty() && !folder.to_string_lossy().starts_with("/vsi") {
        here.read_dir().context_in(folder, unreadable)?;
    }
    names.retain(|name| !name.as_os_str().as_encoded_bytes().starts_with(b"."));
    names.sort();
    Ok(names.into_iter().map(|name| folder.join(name)).collect())
}

/// Reads a whole file.
///
/// # Errors
///
/// Fails if `path` is a pipe or a folder, has more than `limit` bytes, lies outside the confinement
/// or cannot be read.
pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    confined::check_inside(path)?;
    let shown = path.display();
    if path.metadata().is_ok_and(|it| std::os::unix::fs::FileTypeExt::is_fifo(&it.file_type())) {
        refuse!(path, "is a pipe, and it is read more than once; save it as a file");
    }
    if path.is_dir() {
        refuse!(path, "is a folder, and not a file of text");
    }
    if let Some(found) = stat(path).filter(|found| found.bytes > limit) {
        refuse!(path, "has {} bytes, and the limit for its kind is {limit}", found.bytes);
    }
    Stamps::note(&[path.to_owned()]);
    let ingest = |name: CString| {
        let (mut bytes, mut length) = (std::ptr::null_mut(), 0);
        let unopened = std::ptr::null_mut();
        // SAFETY: on success GDAL gives a buffer of `length` bytes that is ours to free.
        unsafe {
            let read = gdal_sys::VSIIngestFile(
                unopened,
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
    catch_gdal_errors(|| Ok(ingest(c_path(path)?)?))
        .context_in(path, || format!("cannot read {shown}"))
}

/// Reads a text file as UTF-8, without a byte order mark and with `\n` for every line end.
///
/// # Errors
///
/// Fails as [`read`] does, with a limit of 256 MiB.
pub fn read_text(path: &Path) -> Result<String> {
    // SNAP describes a deep stack in tens of megabytes.
    let bytes = read(path, 256 << 20)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Returns `path` with the links of its folder resolved. Its own name stays, even that of a link:
/// it may hold a date.
pub fn resolved(path: &Path) -> PathBuf {
    if is_on_store(path) {
        return tidied(path);
    }
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let folder = absolute.parent().and_then(|folder| folder.canonicalize().ok());
    folder.zip(path.file_name()).map_or(absolute.clone(), |(folder, name)| folder.join(name))
}

/// Copies the file `from` to the local `to`.
///
/// # Errors
///
/// Fails if `from` cannot be read, or `to` cannot be written.
pub fn copy_to_disk(from: &Path, to: &Path) -> Result<(), Box<dyn std::error::Error>> {
    if !is_on_store(from) {
        return Ok(std::fs::copy(from, to).map(drop)?);
    }
    let reader = reader::Reader::open(from)?.ok_or("there is no such file")?;
    let mut file = std::fs::File::create(to)?;
    for piece in reader.pieces() {
        file.write_all(&piece?)?;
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

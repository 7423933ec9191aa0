//! Files and folders wherever GDAL reaches: on disk, in archives and on object stores.

use std::ffi::{CString, c_int};
use std::path::{Path, PathBuf};

use swathflow_tiles::{Context, Result, bail};

use crate::gdal_calls::{c_path, strictly, take_list};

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

/// `None` if there is nothing at `path`. Links are followed.
pub fn stat(path: &Path) -> Option<Stat> {
    let name = c_path(path).ok()?;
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
    let unreadable = || format!("cannot list {}", folder.display());
    let here = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    let name = c_path(here).context(unreadable)?;
    // SAFETY: takes a C string, and returns a list that is ours.
    let mut names = strictly(|| Ok(unsafe { take_list(gdal_sys::VSIReadDir(name.as_ptr())) }))
        .context(unreadable)?;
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
    let shown = path.display();
    if let Some(found) = stat(path).filter(|found| found.bytes > limit) {
        bail!("{shown} has {} bytes, and the limit for its kind is {limit}", found.bytes);
    }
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
    strictly(|| Ok(ingest(c_path(path)?)?)).context(|| format!("cannot read {shown}"))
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

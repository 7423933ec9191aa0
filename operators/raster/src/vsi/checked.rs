//! A file system for GDAL in which a short read is an error.
//!
//! GDAL's raw formats take a failed read, or half an HTTP body, for the end of the file, and fill the rest
//! with zeros. So their pixels are read under [`CHECKED_PREFIX`], which passes each call on to GDAL's own handler.

use std::ffi::{OsStr, OsString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use roxmltree::Document;
use swathflow_store::Fault;

use super::connection::Connection;
use super::handle::{Contents, Handle};
use super::job::end_job;
use super::names::{CHECKED_PREFIX, is_self_checking, store_path};
use super::plugin::{self, Calls, path};
use super::vrt::{VrtSource, vrt_sources};
use crate::gdal_calls::c_path;

/// Returns the name under which to read the pixels of `name`, which GDAL opens with `driver`.
pub(crate) fn checked(name: &Path, driver: &str) -> PathBuf {
    let checks_itself = ["GTiff", "netCDF", "HDF", "JP2"].iter().any(|it| driver.starts_with(it));
    match Connection::parse(name, Path::new("")) {
        _ if checks_itself => name.to_owned(),
        Some(connection) => connection.with_file(&checked_file(&connection.file)),
        None if super::is_file(name) => checked_file(name),
        None => name.to_owned(),
    }
}

/// Returns the name under which to open `name` for any purpose: a checked one for [remote netCDF](is_mapped).
pub(crate) fn safe_to_open(name: &Path) -> PathBuf {
    match Connection::parse(name, Path::new("")) {
        Some(connection) if is_mapped(&connection.file) => {
            connection.with_file(&checked_file(&connection.file))
        }
        None if is_mapped(name) => checked_file(name),
        _ => name.to_owned(),
    }
}

/// Tells whether `file` is netCDF that is not on a disk. GDAL maps that into memory, and after a failed read
/// its reader waits for the page for ever.
fn is_mapped(file: &Path) -> bool {
    let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
    file.as_os_str().as_bytes().starts_with(b"/vsi")
        && unchecked(file) == file
        && ["nc", "nc4", "cdf", "grd"].iter().any(|known| extension == *known)
}

/// Returns `name` without a leading [`CHECKED_PREFIX`].
pub(crate) fn unchecked(name: &Path) -> &Path {
    let rest = name.as_os_str().as_bytes().strip_prefix(CHECKED_PREFIX.as_bytes());
    rest.filter(|rest| rest.starts_with(b"/")).map_or(name, |it| OsStr::from_bytes(it).as_ref())
}

fn checked_file(file: &Path) -> PathBuf {
    let file = store_path(file.as_os_str()).unwrap_or(file.to_owned());
    let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
    if is_self_checking(&file) && !is_mapped(&file) {
        return file;
    }
    // A VRT's relative names count from where a link leads, and GDAL follows links only on a disk.
    let is_linked_vrt = extension == "vrt" && file.is_symlink();
    match if is_linked_vrt { file.canonicalize() } else { super::absolute(&file) } {
        Ok(absolute) => OsString::from_iter([CHECKED_PREFIX.as_ref(), absolute.as_os_str()]).into(),
        Err(_) => file,
    }
}

/// Rewrites the text of a VRT in `folder`, so that its sources are read with the same checks.
fn with_checked_sources(text: &str, folder: &Path) -> Option<String> {
    let document = Document::parse(text).ok()?;
    let (mut rewritten, mut copied) = (String::new(), 0);
    for VrtSource { node, name, base, is_relative_to_vrt, is_raw, .. } in
        vrt_sources(&document, folder)
    {
        let name = Path::new(name.trim());
        let source = match Connection::parse(name, base) {
            // It gets the VRT's own prefix, and GDAL 3.12 refuses an absolute name here.
            _ if is_raw && is_relative_to_vrt && name.is_relative() => continue,
            Some(connection) => connection.with_file(&checked_file(&connection.file)),
            None if name.to_str()?.contains(':') && !super::is_file(&base.join(name)) => continue,
            None => checked_file(&base.join(name)),
        };
        let source = source.to_str()?.replace('&', "&amp;").replace('<', "&lt;");
        let tag = node.tag_name().name();
        let shared = node.attribute("shared").map(|it| format!(r#" shared="{it}""#));
        rewritten += &text[copied..node.range().start];
        rewritten +=
            &format!(r#"<{tag} relativeToVRT="0"{}>{source}</{tag}>"#, shared.unwrap_or_default());
        copied = node.range().end;
    }
    Some(rewritten + &text[copied..])
}

struct CheckedFile {
    path: PathBuf,
    handle: Handle,
    length: u64,
    /// The text that is served in place of a VRT's own.
    rewritten: Option<String>,
    /// The byte at which a read failed. A driver goes on to the next line, and each request would be waited for.
    stopped_at: Option<u64>,
}

impl CheckedFile {
    /// Returns `None` if there is no such file.
    fn open(path: &Path) -> Result<Option<Self>, Fault> {
        const IDENTIFYING_BYTES: u64 = 1024;
        // GDAL opens a folder too, to see what it is.
        let Some(mut handle) = Handle::open(path).filter(|_| !path.is_dir()) else {
            return Ok(None);
        };
        let length = handle.length();
        let mut file =
            Self { path: path.to_owned(), handle, length, rewritten: None, stopped_at: None };
        if file.text(length.min(IDENTIFYING_BYTES))?.contains("<VRTDataset") {
            let folder = path.parent().unwrap_or(path);
            file.rewritten = with_checked_sources(&file.text(length)?, folder);
        }
        Ok(Some(file))
    }

    /// Reads the first `length` bytes, as far as they are UTF-8.
    fn text(&mut self, length: u64) -> Result<String, Fault> {
        let mut bytes = vec![0; length as usize];
        self.read_at(0, &mut bytes)?;
        Ok(bytes.utf8_chunks().next().map(|start| start.valid().to_owned()).unwrap_or_default())
    }
}

impl Contents for CheckedFile {
    fn path(&self) -> &Path {
        &self.path
    }

    fn length(&self) -> u64 {
        self.rewritten.as_ref().map_or(self.length, |text| text.len() as u64)
    }

    fn read_at(&mut self, offset: u64, bytes: &mut [u8]) -> Result<(), Fault> {
        if let Some(text) = &self.rewritten {
            bytes.copy_from_slice(&text.as_bytes()[offset as usize..][..bytes.len()]);
            return Ok(());
        }
        if self.stopped_at.is_none() {
            let read = self.handle.read_at(offset, bytes);
            self.stopped_at = (read < bytes.len()).then_some(offset + read as u64);
        }
        let Some(byte) = self.stopped_at else { return Ok(()) };
        let fault = Fault::Permanent(format!("reading stopped at byte {byte} of {}", self.length));
        if !is_mapped(&self.path) {
            return Err(fault);
        }
        // The page must be given, and nothing that is made of it will count.
        end_job(&self.path, &fault);
        bytes.fill(0);
        Ok(())
    }
}

/// Sets the calls of this file system.
pub(super) fn checked_calls(calls: &mut Calls) {
    calls.stat = Some(stat);
    calls.read_dir = Some(read_dir);
    calls.open = Some(open);
}

unsafe extern "C" fn stat(
    _: *mut c_void,
    name: *const c_char,
    to: *mut gdal_sys::VSIStatBufL,
    flags: c_int,
) -> c_int {
    // SAFETY: GDAL passes a C string, and a buffer that it can fill itself.
    unsafe {
        c_path(&path("/", name)).map_or(-1, |it| gdal_sys::VSIStatExL(it.as_ptr(), to, flags))
    }
}

unsafe extern "C" fn read_dir(
    _: *mut c_void,
    name: *const c_char,
    limit: c_int,
) -> *mut *mut c_char {
    // SAFETY: GDAL passes a C string, and frees the list.
    unsafe {
        c_path(&path("/", name)).map_or(null_mut(), |it| gdal_sys::VSIReadDirEx(it.as_ptr(), limit))
    }
}

unsafe extern "C" fn open(_: *mut c_void, name: *const c_char, mode: *const c_char) -> *mut c_void {
    // SAFETY: GDAL passes C strings.
    unsafe { plugin::open_to_read(&path("/", name), mode, CheckedFile::open) }
}

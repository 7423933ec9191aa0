//! Read-only file systems for GDAL's drivers, which put our catalogue and readers between them and its own.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use swathflow_store::Fault;

use super::catalogue::{look_up, searchable};
use super::handle::Contents;
use super::names::PREFIX;
use super::reader::Reader;

/// The functions through which GDAL uses a file system.
pub(super) type Calls = gdal_sys::VSIFilesystemPluginCallbacksStruct;

/// Plugs in a file system whose own `open`, which `complete` sets, goes through [`open_to_read`].
pub(super) fn add_handler(prefix: &str, complete: fn(&mut Calls)) {
    let prefix = CString::new(prefix).expect("it has no zero byte").into_raw();
    // SAFETY: GDAL gives a zeroed struct and copies it. It keeps the prefix, which is never freed.
    unsafe {
        let calls = gdal_sys::VSIAllocFilesystemPluginCallbacksStruct();
        (*calls).tell = Some(tell);
        (*calls).seek = Some(seek);
        (*calls).read = Some(read);
        (*calls).eof = Some(eof);
        (*calls).flush = Some(flush);
        (*calls).close = Some(close);
        complete(&mut *calls);
        gdal_sys::VSIInstallPluginHandler(prefix, calls);
        gdal_sys::VSIFreeFilesystemPluginCallbacksStruct(calls);
    }
}

struct File {
    reader: Box<dyn Contents>,
    position: u64,
    is_at_end: bool,
}

/// Returns the path of `name`, from which GDAL has cut a file system's prefix, under `root`.
///
/// # Safety
/// `name` is a C string.
pub(super) unsafe fn path(root: &str, name: *const c_char) -> PathBuf {
    // SAFETY: the caller's promise.
    Path::new(root).join(OsStr::from_bytes(unsafe { CStr::from_ptr(name) }.to_bytes()))
}

/// # Safety
/// `handle` came from [`open`], is not closed, and is used by one thread at a time.
unsafe fn file<'a>(handle: *mut c_void) -> &'a mut File {
    // SAFETY: the caller's promise.
    unsafe { &mut *handle.cast() }
}

/// Turns a buffer of GDAL's into a slice. It is zeroed first, as a slice must not be uninitialised.
///
/// # Safety
/// `start` has room for `length` bytes, which nothing else uses meanwhile.
unsafe fn zeroed<'a>(start: *mut c_void, length: usize) -> &'a mut [u8] {
    // An empty buffer may be null.
    let start = if length == 0 { std::ptr::dangling_mut() } else { start.cast::<u8>() };
    // SAFETY: the caller's promise.
    unsafe {
        start.write_bytes(0, length);
        std::slice::from_raw_parts_mut(start, length)
    }
}

/// Logs a failure, which our calls into GDAL return whatever a driver makes of it.
fn report(path: &Path, fault: &Fault) {
    let message = CString::new(format!("{}: {fault}", path.display())).unwrap_or_default();
    // SAFETY: the format takes one C string.
    unsafe { gdal_sys::CPLError(gdal_sys::CPLErr::CE_Failure, 1, c"%s".as_ptr(), message.as_ptr()) }
}

/// Returns what was found, or `None` with the cause where GDAL looks for it.
fn found<T>(path: &Path, outcome: Result<Option<T>, Fault>) -> Option<T> {
    let cause = match outcome {
        Ok(Some(found)) => return Some(found),
        Ok(None) => libc::ENOENT,
        Err(Fault::Denied) => libc::EACCES,
        Err(fault) => {
            report(path, &fault);
            libc::EIO
        }
    };
    errno::set_errno(errno::Errno(cause));
    None
}

unsafe extern "C" fn stat(
    _: *mut c_void,
    name: *const c_char,
    to: *mut gdal_sys::VSIStatBufL,
    _: c_int,
) -> c_int {
    // SAFETY: GDAL passes a C string, and the system's `stat` with 64-bit offsets, zeroed.
    let (path, to) = unsafe { (path(PREFIX, name), &mut *to.cast::<libc::stat>()) };
    let Some(object) = found(&path, look_up(&path)) else { return -1 };
    (to.st_size, to.st_mtime) = (object.stat.bytes as i64, object.stat.modified);
    to.st_mode = if object.stat.is_folder { libc::S_IFDIR } else { libc::S_IFREG };
    0
}

/// Lists a folder. Without a list, drivers ask for each sidecar by name.
unsafe extern "C" fn read_dir(_: *mut c_void, name: *const c_char, _: c_int) -> *mut *mut c_char {
    // SAFETY: GDAL passes a C string.
    let path = unsafe { path(PREFIX, name) };
    let Some(listing) = found(&path, searchable(&path)) else { return null_mut() };
    let names = listing.keys().filter_map(|name| CString::new(name.as_bytes()).ok());
    // SAFETY: the list has room for every name and a final null, and GDAL frees what it allocated.
    unsafe {
        let list =
            gdal_sys::CPLCalloc(listing.len() + 1, size_of::<*mut c_char>()).cast::<*mut c_char>();
        names.enumerate().for_each(|(at, name)| *list.add(at) = gdal_sys::CPLStrdup(name.as_ptr()));
        list
    }
}

unsafe extern "C" fn open(_: *mut c_void, name: *const c_char, mode: *const c_char) -> *mut c_void {
    // SAFETY: GDAL passes C strings.
    unsafe { open_to_read(&path(PREFIX, name), mode, Reader::open) }
}

/// Returns GDAL's handle for what `open` finds at `path`, or null.
///
/// # Safety
/// `mode` is a C string.
pub(super) unsafe fn open_to_read<C: Contents + 'static>(
    path: &Path,
    mode: *const c_char,
    open: fn(&Path) -> Result<Option<C>, Fault>,
) -> *mut c_void {
    // SAFETY: the caller's promise.
    let writes = unsafe { CStr::from_ptr(mode) }.to_bytes().iter().any(|it| b"wa+".contains(it));
    let reader = found(path, if writes { Err(Fault::Denied) } else { open(path) });
    reader.map_or(null_mut(), |reader| {
        let file = File { reader: Box::new(reader), position: 0, is_at_end: false };
        Box::into_raw(Box::new(file)).cast()
    })
}

unsafe extern "C" fn tell(handle: *mut c_void) -> u64 {
    // SAFETY: GDAL passes what `open` gave.
    unsafe { file(handle) }.position
}

unsafe extern "C" fn seek(handle: *mut c_void, offset: u64, whence: c_int) -> c_int {
    // SAFETY: GDAL passes what `open` gave.
    let file = unsafe { file(handle) };
    let from = match whence {
        libc::SEEK_SET => 0,
        libc::SEEK_CUR => file.position,
        _ => file.reader.length(),
    };
    (file.position, file.is_at_end) = (from.wrapping_add(offset), false);
    0
}

unsafe extern "C" fn read(
    handle: *mut c_void,
    to: *mut c_void,
    size: usize,
    count: usize,
) -> usize {
    // SAFETY: GDAL passes what `open` gave.
    let file = unsafe { file(handle) };
    let wanted = size.saturating_mul(count);
    let length = file.reader.length().saturating_sub(file.position).min(wanted as u64) as usize;
    file.is_at_end = length < wanted;
    if length == 0 {
        return 0;
    }
    // SAFETY: the buffer has room for `wanted` bytes.
    let bytes = unsafe { zeroed(to, length) };
    if let Err(fault) = file.reader.read_at(file.position, bytes) {
        report(file.reader.path(), &fault);
        file.is_at_end = true;
        return 0;
    }
    file.position += length as u64;
    length / size
}

unsafe extern "C" fn read_multi_range(
    handle: *mut c_void,
    count: c_int,
    to: *mut *mut c_void,
    offsets: *const u64,
    lengths: *const usize,
) -> c_int {
    if count <= 0 {
        return 0;
    }
    // SAFETY: GDAL passes what `open` gave, and `count` offsets, lengths and separate buffers of those lengths.
    let (reader, offsets, mut parts) = unsafe {
        let part = |at| zeroed(*to.add(at), *lengths.add(at));
        let offsets = std::slice::from_raw_parts(offsets, count as usize);
        (&mut file(handle).reader, offsets, Vec::from_iter((0..offsets.len()).map(part)))
    };
    let is_cut_short = (offsets.iter().zip(&parts))
        .any(|(offset, part)| offset.saturating_add(part.len() as u64) > reader.length());
    let mut read =
        || reader.read_each(offsets, &mut parts).map_err(|it| report(reader.path(), &it));
    if !is_cut_short && read().is_ok() { 0 } else { -1 }
}

unsafe extern "C" fn eof(handle: *mut c_void) -> c_int {
    // SAFETY: GDAL passes what `open` gave.
    unsafe { file(handle) }.is_at_end.into()
}

extern "C" fn flush(_: *mut c_void) -> c_int {
    0
}

unsafe extern "C" fn close(handle: *mut c_void) -> c_int {
    // SAFETY: GDAL passes what `open` gave, and does not use it again.
    drop(unsafe { Box::from_raw(handle.cast::<File>()) });
    0
}

/// Sets the calls of the file system for object stores.
pub(super) fn store_calls(calls: &mut Calls) {
    calls.stat = Some(stat);
    calls.read_dir = Some(read_dir);
    calls.open = Some(open);
    calls.read_multi_range = Some(read_multi_range);
}

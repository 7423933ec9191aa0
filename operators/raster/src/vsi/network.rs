//! Calls into GDAL's own network file systems, which serve HDFS and the prefixes that we leave to it.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};
use std::path::Path;
use std::ptr::null_mut;

use gdal_sys::CPLErr;
use swathflow_store::Fault;

use super::names::native;
use crate::gdal_calls::{take_list, text};

// The bindings lack `cpl_vsi_error.h`.
unsafe extern "C" {
    safe fn VSIErrorReset();
    safe fn VSIGetLastErrorNo() -> c_int;
    safe fn VSIGetLastErrorMsg() -> *const c_char;
}

thread_local! {
    static HAS_FAILED: Cell<bool> = const { Cell::new(false) };
}

unsafe extern "C" fn note(class: CPLErr::Type, _: c_int, _: *const c_char) {
    HAS_FAILED.set(HAS_FAILED.get() || class >= CPLErr::CE_Failure);
}

/// The failure that some calls into GDAL met.
pub(super) enum Trouble {
    Absent,
    Fault(Fault),
}

/// Classifies the last error of GDAL's file layer on this thread.
fn last_trouble() -> Option<Trouble> {
    // SAFETY: the message is a C string that this thread owns.
    let message = unsafe { text(VSIGetLastErrorMsg()) };
    let has_status = |status: &str| message.starts_with(&format!("HTTP response code: {status}"));
    // The numbers are those of `cpl_vsi_error.h`.
    Some(Trouble::Fault(match VSIGetLastErrorNo() {
        0 if !HAS_FAILED.get() => return None,
        2 | 5 if has_status("404") => return Some(Trouble::Absent),
        2 | 5 if has_status("401") || has_status("403") => Fault::Denied,
        2 if message.contains("certificate") => Fault::Permanent(message),
        2 => Fault::Transient(message),
        _ => Fault::no_answer(),
    }))
}

/// Runs `calls`, and keeps their failures from any caller that would take them as final.
pub(super) fn quietly<T>(calls: impl FnOnce() -> T) -> (T, Option<Trouble>) {
    HAS_FAILED.set(false);
    VSIErrorReset();
    // SAFETY: the handler is a plain function, and the stack of handlers is this thread's own.
    unsafe { gdal_sys::CPLPushErrorHandler(Some(note)) };
    let outcome = (calls(), last_trouble());
    // SAFETY: pops what was pushed above, and forgets this thread's last error.
    unsafe {
        gdal_sys::CPLPopErrorHandler();
        gdal_sys::CPLErrorReset();
    }
    // GDAL would give it as the reason why a driver does not know the file.
    VSIErrorReset();
    outcome
}

/// Requests the HTTP headers of `name`, and returns the ETag among them.
pub(super) fn entity_tag(name: &CStr) -> Option<String> {
    // SAFETY: takes C strings, and returns a list of `KEY=VALUE` that is ours.
    let headers = unsafe {
        take_list(gdal_sys::VSIGetFileMetadata(name.as_ptr(), c"HEADERS".as_ptr(), null_mut()))
    };
    headers.iter().find_map(|header| {
        let (key, value) = header.to_str()?.split_once('=')?;
        key.eq_ignore_ascii_case("ETag").then(|| value.trim_matches('"').to_owned())
    })
}

/// Clears GDAL's cache of `path`. GDAL keeps failed and cut answers as it does good ones.
pub(super) fn forget_in_gdal(path: &Path) {
    if let Ok(name) = native(path) {
        // SAFETY: takes a C string.
        quietly(|| unsafe { gdal_sys::VSICurlPartialClearCache(name.as_ptr()) });
    }
}

//! Listings of an object store. "Absent" is only ever the store's own answer, where GDAL would also say so of a
//! request that failed.

use std::ffi::{CStr, OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::ptr::null_mut;

use super::fault::{Fault, capture_debug_log, quietly};
use super::job::{is_stopping, retry_reading, with_job};
use super::names::{depth, is_on_s3, native, tidied};
use super::object::{Listing, Object, Stat, stat_by_gdal};
use crate::gdal_calls::{take_list, text};
use crate::prelude::*;

/// The longest listing that is kept. In a longer folder, files are asked for one by one.
const LONGEST_SEARCHED: usize = 5000;

/// Returns what is at `path`, as of the last [`forget`].
pub(super) fn look_up(path: &Path) -> Result<Option<Object>, Fault> {
    let path = tidied(path);
    match depth(&path) {
        None => return Ok(None),
        Some(0) => return searchable(&path).map(|_| Some(Object::FOLDER)),
        Some(_) => {}
    }
    let Some((folder, name)) = path.parent().zip(path.file_name()) else { return Ok(None) };
    if let Some(listing) = searchable(folder)? {
        return Ok(listing.get(name).cloned());
    }
    if let Some(known) = with_job(|job| job.probed.get(&path).cloned()) {
        return known;
    }
    // A folder on S3 is only what its files' names start with.
    let found = retry_reading(&path, || match probe(&path) {
        no_file @ (Ok(None) | Err(Fault::Denied)) if is_on_s3(&path) => {
            if entries(&path, 1)?.is_empty() { no_file } else { Ok(Some(Object::FOLDER)) }
        }
        found => found,
    });
    with_job(|job| job.probed.insert(path, found.clone()));
    found
}

/// Returns the listing that answers for all of `folder`'s files, if there can be one.
pub(super) fn searchable(folder: &Path) -> Result<Option<Arc<Listing>>, Fault> {
    let folder = tidied(folder);
    if !is_on_s3(&folder) || depth(&folder).is_none() {
        return Ok(None);
    }
    if let Some(known) = with_job(|job| job.listed.get(&folder).cloned()) {
        return Ok(known);
    }
    let listing = retry_reading(&folder, || match entries(&folder, LONGEST_SEARCHED) {
        Err(Fault::Denied) => Ok(None),
        listing => Ok(Some(listing?).filter(|listing| listing.len() < LONGEST_SEARCHED)),
    })?;
    Ok(with_job(|job| job.listed.entry(folder).or_insert(listing.map(Arc::new)).clone()))
}

/// Returns all that `folder` holds, as of the last [`forget`].
pub(super) fn listing(folder: &Path) -> Result<Arc<Listing>, Fault> {
    match searchable(folder)? {
        Some(listing) => Ok(listing),
        None if !look_up(folder)?.is_some_and(|found| found.stat.is_folder) => Ok(Arc::default()),
        None => retry_reading(folder, || entries(folder, usize::MAX)).map(Arc::new),
    }
}

/// Makes one attempt at the first `limit` of what `folder` holds now.
pub(super) fn entries(folder: &Path, limit: usize) -> Result<Listing, Fault> {
    let name = native(folder)?;
    // SAFETY: takes a C string. Each entry is read before the next is asked for, and the handle is closed once.
    let (listing, fault) = capture_debug_log(|| unsafe {
        // On HDFS the next call takes a failure for an empty folder. This one gives at least `.`.
        if !is_on_s3(folder) && take_list(gdal_sys::VSIReadDir(name.as_ptr())).is_empty() {
            return None;
        }
        let open = gdal_sys::VSIOpenDir(name.as_ptr(), 0, std::ptr::null());
        (!open.is_null()).then(|| {
            let found = std::iter::from_fn(|| gdal_sys::VSIGetNextDirEntry(open).as_ref());
            let listing = Listing::from_iter(found.take(limit).map(|entry| {
                let is_folder = entry.nMode as libc::mode_t & libc::S_IFMT == libc::S_IFDIR;
                let tag = gdal_sys::CSLFetchNameValue(entry.papszExtra, c"ETag".as_ptr());
                let object = Object {
                    stat: Stat { bytes: entry.nSize, modified: entry.nMTime, is_folder },
                    tag: Some(text(tag)).filter(|tag| !tag.is_empty()),
                };
                (OsStr::from_bytes(CStr::from_ptr(entry.pszName).to_bytes()).to_owned(), object)
            }));
            gdal_sys::VSICloseDir(open);
            listing
        })
    });
    match (listing, fault) {
        (Some(listing), None) => Ok(listing),
        (None, None) if is_on_s3(folder) => Ok(Listing::new()),
        (_, Some(fault)) if fault != Fault::no_answer() => forget_in_gdal(folder).and(Err(fault)),
        _ if is_stopping() => Err(Fault::no_answer()),
        // A request for a file says more.
        _ => match forget_in_gdal(folder).and_then(|()| probe(&folder.join(".swathflow"))) {
            Err(fault @ (Fault::Transient(_) | Fault::Permanent(_))) => Err(fault),
            _ => Err(Fault::no_answer()),
        },
    }
}

/// Makes one attempt at what is at `path` now. On S3 it finds files only.
pub(super) fn probe(path: &Path) -> Result<Option<Object>, Fault> {
    const EXISTS_NATURE_AND_ERROR: c_int = 0x1 | 0x2 | 0x8;
    let name = native(path)?;
    forget_in_gdal(path)?;
    let found = quietly(|| {
        if is_on_s3(path) {
            return Some(entity_tag(&name)).filter(|_| !Fault::was_met());
        }
        // SAFETY: takes a C string, and GDAL's type is the system's `stat`.
        let status = unsafe {
            let mut found = std::mem::zeroed::<libc::stat>();
            gdal_sys::VSIStatExL(name.as_ptr(), (&raw mut found).cast(), EXISTS_NATURE_AND_ERROR)
        };
        (status == 0).then_some(None)
    });
    let Some(tag) = found else {
        let fault = Fault::of_last_error();
        return forget_in_gdal(path).and(fault.map_or(Ok(None), Err));
    };
    let stat = quietly(|| stat_by_gdal(&name)).ok_or_else(Fault::no_answer)?;
    Ok(Some(Object { stat, tag }))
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
pub(super) fn forget_in_gdal(path: &Path) -> Result<(), Fault> {
    let name = native(path)?;
    // SAFETY: takes a C string.
    quietly(|| unsafe { gdal_sys::VSICurlPartialClearCache(name.as_ptr()) });
    Ok(())
}

/// Drops what is known of `path` on a store, of all below it and of the folders above it.
pub fn forget(path: &Path) {
    if super::is_on_store(path) {
        let path = tidied(path);
        let is_apart = |known: &Path| !known.starts_with(&path) && !path.starts_with(known);
        with_job(|job| job.listed.retain(|known, _| is_apart(known)));
        with_job(|job| job.probed.retain(|known, _| is_apart(known)));
        drop(forget_in_gdal(&path));
    }
}

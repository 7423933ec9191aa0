//! Listings of an object store, which each job keeps. "Absent" is only ever the store's own answer.

use swathflow_store::Fault;

use super::job::{reading, with_job};
use super::names::{depth, is_on_s3, is_on_store, tidied};
use super::network::forget_in_gdal;
use super::object::{Listing, Object};
use super::{hdfs, s3};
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
    let probe = if is_on_s3(&path) { s3::probe } else { hdfs::probe };
    let found = reading(&path, || probe(&path));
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
    let listing = reading(&folder, || match s3::entries(&folder, LONGEST_SEARCHED) {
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
        None if is_on_s3(folder) => {
            reading(folder, || s3::entries(folder, usize::MAX)).map(Arc::new)
        }
        None => reading(folder, || hdfs::entries(folder)).map(Arc::new),
    }
}

/// Drops what is known of `path` on a store, of all below it and of the folders above it.
pub fn forget(path: &Path) {
    if is_on_store(path) {
        let path = tidied(path);
        let is_apart = |known: &Path| !known.starts_with(&path) && !path.starts_with(known);
        with_job(|job| job.listed.retain(|known, _| is_apart(known)));
        with_job(|job| job.probed.retain(|known, _| is_apart(known)));
        if !is_on_s3(&path) {
            forget_in_gdal(&path);
        }
    }
}

//! Reads of an object as a file format makes them: many, and mostly small.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use crate::bucket::{Bucket, Metadata, Version, path_of};
use crate::cache::PAGE_BYTES;
use crate::fault::{Fault, Result};
use crate::ranges::{Part, copy_overlap};
use crate::runtime::lock;

/// A longer read is fetched exactly, and not kept.
const LONGEST_CACHED: usize = 128 << 10;
/// An object of this size is fetched at once.
const SMALL_OBJECT: u64 = 64 << 10;
const LONGEST_READ_AHEAD: u64 = 1 << 20;

/// An open object, which gives the bytes of one version or fails.
///
/// Small reads go through the pages that the client keeps, so opening an object again costs no request.
/// A run of consecutive reads is fetched ahead by a quarter of its length so far.
pub struct Reader {
    bucket: Bucket,
    version: Arc<Version>,
    /// The bytes that the latest consecutive reads cover.
    run: Range<u64>,
}

impl Bucket {
    /// Opens the object `key`, which a listing or [`head`](Self::head) gave as `listed`.
    ///
    /// # Errors
    ///
    /// Fails if no object can have that key.
    pub fn open(&self, key: &str, listed: Metadata) -> Result<Reader> {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        let mut versions = lock(&self.versions);
        if versions.get(key).is_none_or(|known| known.listed != listed) {
            let number = OPENED.fetch_add(1, Relaxed);
            let version = Version { number, path: path_of(key)?, listed, served: OnceLock::new() };
            versions.insert(key.to_owned(), Arc::new(version));
        }
        Ok(Reader { bucket: self.clone(), version: Arc::clone(&versions[key]), run: 0..0 })
    }
}

impl Reader {
    /// Returns the object's length in bytes.
    pub fn length(&self) -> u64 {
        self.version.listed.bytes
    }

    /// Fills `bytes` from `offset`.
    ///
    /// # Errors
    ///
    /// Fails if that passes the object's end, if the object has changed, or if a request is refused or
    /// times out.
    pub fn read_at(&mut self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let end = self.end_of(offset, bytes)?;
        let start = if offset == self.run.end { self.run.start } else { offset };
        self.run = start..end;
        if bytes.len() > LONGEST_CACHED {
            return self.read_each(vec![(offset, bytes)]);
        }
        let mut part = (offset, bytes);
        let Some(missing) = self.copy_cached(&mut part) else { return Ok(()) };
        let ahead = match self.length() {
            ..=SMALL_OBJECT => SMALL_OBJECT,
            _ => ((offset - start) / 4).min(LONGEST_READ_AHEAD),
        };
        let last = (end + ahead).next_multiple_of(PAGE_BYTES).min(self.length());
        let mut fetched = vec![0; (last - missing) as usize];
        self.fetch(vec![(missing, &mut fetched)])?;
        copy_overlap(missing, &fetched, &mut part);
        let mut cache = lock(&self.bucket.shared.pages);
        for (page, bytes) in (missing / PAGE_BYTES..).zip(fetched.chunks(PAGE_BYTES as usize)) {
            cache.insert((self.version.number, page), bytes.into());
        }
        Ok(())
    }

    /// Fills each of `parts` from its offset, with requests that run side by side and fetch nothing ahead.
    ///
    /// # Errors
    ///
    /// Fails as [`read_at`](Self::read_at) does.
    pub fn read_each(&self, parts: Vec<(u64, &mut [u8])>) -> Result<()> {
        let mut wanted = Vec::new();
        for mut part in parts {
            self.end_of(part.0, part.1)?;
            // Leaving out the cached parts after a missing one would break up its request.
            if !wanted.is_empty() {
                wanted.push(part);
            } else if let Some(missing) = self.copy_cached(&mut part) {
                let (offset, bytes) = part;
                let known = missing.saturating_sub(offset);
                wanted.push((offset + known, &mut bytes[known as usize..]));
            }
        }
        self.fetch(wanted)
    }

    fn end_of(&self, offset: u64, bytes: &[u8]) -> Result<u64> {
        let end = offset.checked_add(bytes.len() as u64).filter(|end| *end <= self.length());
        end.ok_or_else(|| Fault::permanent("it is shorter than it should be"))
    }

    /// Fills `part` as far as its pages are cached, and returns the offset of the first that is not.
    fn copy_cached(&self, part: &mut Part) -> Option<u64> {
        let end = part.0 + part.1.len() as u64;
        for page in part.0 / PAGE_BYTES..end.div_ceil(PAGE_BYTES) {
            let cached = lock(&self.bucket.shared.pages).get((self.version.number, page));
            let Some(bytes) = cached else { return Some(page * PAGE_BYTES) };
            copy_overlap(page * PAGE_BYTES, &bytes, part);
        }
        None
    }

    fn fetch(&self, parts: Vec<Part>) -> Result<()> {
        let Version { path, served, .. } = &*self.version;
        self.bucket.fetch(path, Some(self.length()), served, parts)
    }
}

//! WebHDFS, through GDAL. That takes many a failed request for an absent file or the end of one, so
//! each is checked here.

use std::ffi::{CStr, OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;

use swathflow_store::Fault;

use super::handle::{Contents, Handle};
use super::job::{is_stopping, retry};
use super::names::native;
use super::network::{Trouble, forget_in_gdal, quietly};
use super::object::{Listing, Object, Stat, stat_by_gdal};
use crate::gdal_calls::take_list;

/// Lists what `folder` holds now.
pub(super) fn entries(folder: &Path) -> Result<Listing, Fault> {
    let name = native(folder)?;
    retry()?.run(|| {
        let (listing, trouble) = quietly(|| list(&name));
        if let (Some(listing), None) = (listing, &trouble) {
            return Ok(listing);
        }
        forget_in_gdal(folder);
        match trouble {
            Some(Trouble::Fault(fault)) if fault != Fault::no_answer() => Err(fault),
            _ if is_stopping() => Err(Fault::no_answer()),
            // A request for a file says more.
            _ => match probe_once(&folder.join(".swathflow")) {
                Err(fault @ (Fault::Transient(_) | Fault::Permanent(_))) => Err(fault),
                _ => Err(Fault::no_answer()),
            },
        }
    })
}

fn list(folder: &CStr) -> Option<Listing> {
    // SAFETY: takes a C string. Each entry is read before the next is asked for, and the handle is closed once.
    unsafe {
        // The next call takes a failure for an empty folder. This one gives at least `.`.
        take_list(gdal_sys::VSIReadDir(folder.as_ptr())).first()?;
        let open = NonNull::new(gdal_sys::VSIOpenDir(folder.as_ptr(), 0, std::ptr::null()))?;
        let found = std::iter::from_fn(|| gdal_sys::VSIGetNextDirEntry(open.as_ptr()).as_ref());
        let listing = Listing::from_iter(found.map(|entry| {
            let is_folder = entry.nMode as libc::mode_t & libc::S_IFMT == libc::S_IFDIR;
            let stat = Stat { bytes: entry.nSize, modified: entry.nMTime, is_folder };
            let name = OsStr::from_bytes(CStr::from_ptr(entry.pszName).to_bytes());
            (name.to_owned(), Object { stat, tag: None })
        }));
        gdal_sys::VSICloseDir(open.as_ptr());
        Some(listing)
    }
}

/// Returns what is at `path` now.
pub(super) fn probe(path: &Path) -> Result<Option<Object>, Fault> {
    retry()?.run(|| probe_once(path))
}

fn probe_once(path: &Path) -> Result<Option<Object>, Fault> {
    const EXISTS_NATURE_AND_ERROR: c_int = 0x1 | 0x2 | 0x8;
    let name = native(path)?;
    forget_in_gdal(path);
    // SAFETY: takes a C string, and GDAL's type is the system's `stat`.
    let (status, trouble) = quietly(|| unsafe {
        let mut found = std::mem::zeroed::<libc::stat>();
        gdal_sys::VSIStatExL(name.as_ptr(), (&raw mut found).cast(), EXISTS_NATURE_AND_ERROR)
    });
    if status != 0 {
        forget_in_gdal(path);
        return match trouble {
            Some(Trouble::Absent) => Ok(None),
            Some(Trouble::Fault(fault)) => Err(fault),
            None => Err(Fault::no_answer()),
        };
    }
    let stat = quietly(|| stat_by_gdal(&name)).0.ok_or_else(Fault::no_answer)?;
    Ok(Some(Object { stat, tag: None }))
}

/// An open file, whose reads give every byte or fail.
pub(super) struct HdfsFile {
    path: PathBuf,
    length: u64,
    open: Option<Handle>,
}

impl HdfsFile {
    pub fn new(path: &Path, length: u64) -> Self {
        Self { path: path.to_owned(), length, open: None }
    }

    fn read_once(&mut self, offset: u64, bytes: &mut [u8]) -> Result<(), Fault> {
        if self.open.is_none() {
            let name = native(&self.path)?;
            let mut options =
                [c"DISABLE_READDIR_ON_OPEN=YES".as_ptr().cast_mut(), std::ptr::null_mut()];
            // SAFETY: takes C strings, and a list that ends in null, which it only reads.
            let (opened, _) = quietly(|| unsafe {
                gdal_sys::VSIFOpenEx2L(name.as_ptr(), c"rb".as_ptr(), 0, options.as_mut_ptr())
            });
            self.open = NonNull::new(opened).map(Handle);
        }
        let read = self.open.as_mut().map(|file| quietly(|| file.read_at(offset, bytes)).0);
        if read == Some(bytes.len()) {
            return Ok(());
        }
        if self.open.take().is_none() {
            // SAFETY: takes nothing. GDAL 3.13 keeps a failure to open past a partial clearing.
            quietly(|| unsafe { gdal_sys::VSICurlClearCache() });
        }
        match probe_once(&self.path)? {
            Some(now) if now.stat.bytes == self.length => Err(Fault::no_answer()),
            _ => Err(Fault::Changed),
        }
    }
}

impl Contents for HdfsFile {
    fn path(&self) -> &Path {
        &self.path
    }

    fn length(&self) -> u64 {
        self.length
    }

    fn read_at(&mut self, offset: u64, bytes: &mut [u8]) -> Result<(), Fault> {
        retry()?.run(|| self.read_once(offset, bytes))
    }
}

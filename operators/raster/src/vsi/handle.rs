//! Files that are open for reading, through GDAL's own handlers or ours.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::ptr::NonNull;

use swathflow_store::Fault;

use crate::gdal_calls::c_path;

pub(crate) struct Handle(pub(super) NonNull<gdal_sys::VSILFILE>);

impl Handle {
    pub fn open(path: &Path) -> Option<Self> {
        let name = c_path(path).ok()?;
        // SAFETY: takes C strings.
        NonNull::new(unsafe { gdal_sys::VSIFOpenL(name.as_ptr(), c"rb".as_ptr()) }).map(Self)
    }

    pub fn length(&mut self) -> u64 {
        // SAFETY: the handle is open.
        unsafe {
            gdal_sys::VSIFSeekL(self.0.as_ptr(), 0, libc::SEEK_END);
            gdal_sys::VSIFTellL(self.0.as_ptr())
        }
    }

    /// Reads into `bytes` from `offset`, and returns how many came.
    pub fn read_at(&mut self, offset: u64, bytes: &mut [u8]) -> usize {
        let file = self.0.as_ptr();
        // SAFETY: the handle is open, and the buffer has that length.
        unsafe {
            match gdal_sys::VSIFSeekL(file, offset, libc::SEEK_SET) {
                0 => gdal_sys::VSIFReadL(bytes.as_mut_ptr().cast(), 1, bytes.len(), file),
                _ => 0,
            }
        }
    }
}

impl Read for Handle {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        // SAFETY: the handle is open, and the buffer has that length.
        Ok(unsafe {
            gdal_sys::VSIFReadL(bytes.as_mut_ptr().cast(), 1, bytes.len(), self.0.as_ptr())
        })
    }
}

impl Seek for Handle {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let file = self.0.as_ptr();
        let (start, step) = match to {
            SeekFrom::Start(offset) => (offset, 0),
            // SAFETY: the handle is open.
            SeekFrom::Current(step) => (unsafe { gdal_sys::VSIFTellL(file) }, step),
            SeekFrom::End(step) => (self.length(), step),
        };
        let offset = start.checked_add_signed(step).ok_or(io::ErrorKind::InvalidInput)?;
        // SAFETY: the handle is open.
        match unsafe { gdal_sys::VSIFSeekL(file, offset, libc::SEEK_SET) } {
            0 => Ok(offset),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and ours.
        unsafe { gdal_sys::VSIFCloseL(self.0.as_ptr()) };
    }
}

/// The bytes of an open file.
pub(super) trait Contents {
    fn path(&self) -> &Path;

    fn length(&self) -> u64;

    /// Fills `bytes`, which must not reach past the end.
    fn read_at(&mut self, offset: u64, bytes: &mut [u8]) -> Result<(), Fault>;

    /// Fills each of `parts` from its offset.
    fn read_each(&mut self, offsets: &[u64], parts: &mut [&mut [u8]]) -> Result<(), Fault> {
        offsets.iter().zip(parts).try_for_each(|(&offset, part)| self.read_at(offset, part))
    }
}

//! Reads of a file on a store that give every byte or fail. GDAL's own end early when a request fails,
//! and its raw formats fill the rest with zeros.

use std::ffi::{c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr::NonNull;

use super::catalogue::{look_up, probe};
use super::fault::{Fault, quietly};
use super::handle::{Contents, Handle};
use super::job::retry_reading;
use super::names::native;
use super::object::Object;

pub(super) struct Reader {
    path: PathBuf,
    object: Object,
    open: Option<Handle>,
}

impl Reader {
    /// Opens `path`, or returns `None` if there is no such file.
    pub fn open(path: &Path) -> Result<Option<Self>, Fault> {
        let object = look_up(path)?.filter(|object| !object.stat.is_folder);
        Ok(object.map(|object| Self { path: path.to_owned(), object, open: None }))
    }

    /// Reads the whole file in pieces, and gives each with its offset.
    pub fn pieces(mut self) -> impl Iterator<Item = Result<(u64, Vec<u8>), Fault>> {
        const PIECE: usize = 4 << 20;
        (0..self.length()).step_by(PIECE).map(move |offset| {
            let mut piece = vec![0; (self.length() - offset).min(PIECE as u64) as usize];
            self.read_at(offset, &mut piece).map(|()| (offset, piece))
        })
    }

    fn handle(&mut self) -> Result<Option<*mut gdal_sys::VSILFILE>, Fault> {
        if self.open.is_none() {
            let name = native(&self.path)?;
            let mut options =
                [c"DISABLE_READDIR_ON_OPEN=YES".as_ptr().cast_mut(), std::ptr::null_mut()];
            // SAFETY: takes C strings, and a list that ends in null, which it only reads.
            let opened = quietly(|| unsafe {
                gdal_sys::VSIFOpenEx2L(name.as_ptr(), c"rb".as_ptr(), 0, options.as_mut_ptr())
            });
            self.open = NonNull::new(opened).map(Handle);
        }
        Ok(self.open.as_ref().map(|handle| handle.0.as_ptr()))
    }

    /// Drops what a failed read left, and finds out why it failed.
    fn start_again(&mut self) -> Fault {
        if self.open.take().is_none() {
            // SAFETY: takes nothing. GDAL 3.13 keeps a failure to open on HDFS past a partial clearing.
            quietly(|| unsafe { gdal_sys::VSICurlClearCache() });
        }
        match probe(&self.path) {
            Ok(Some(now)) if now.has_contents_of(&self.object) => Fault::no_answer(),
            Ok(_) => {
                Fault::Permanent("it was replaced or removed while it was being read".to_owned())
            }
            // The object is known to exist, so a denial must not pass for its absence.
            Err(denied @ Fault::Denied) => Fault::Permanent(denied.to_string()),
            Err(fault) => fault,
        }
    }
}

impl Contents for Reader {
    fn path(&self) -> &Path {
        &self.path
    }

    fn length(&self) -> u64 {
        self.object.stat.bytes
    }

    fn read_at(&mut self, offset: u64, bytes: &mut [u8]) -> Result<(), Fault> {
        let path = self.path.clone();
        retry_reading(&path, || {
            self.handle()?;
            let read = self.open.as_mut().map(|file| quietly(|| file.read_at(offset, bytes)));
            if read == Some(bytes.len()) { Ok(()) } else { Err(self.start_again()) }
        })
    }

    /// Makes the requests side by side and, should one fail, in turn.
    fn read_each(&mut self, offsets: &[u64], parts: &mut [&mut [u8]]) -> Result<(), Fault> {
        let lengths = Vec::from_iter(parts.iter().map(|part| part.len()));
        let mut starts =
            Vec::from_iter(parts.iter_mut().map(|part| part.as_mut_ptr().cast::<c_void>()));
        // GDAL never ends if it is asked for an empty part.
        if let Some(file) = self.handle()?.filter(|_| !lengths.contains(&0)) {
            // SAFETY: the handle is open, the three lists are equally long, and each buffer has its length.
            let status = quietly(|| unsafe {
                let (count, starts) = (parts.len() as c_int, starts.as_mut_ptr());
                gdal_sys::VSIFReadMultiRangeL(
                    count,
                    starts,
                    offsets.as_ptr(),
                    lengths.as_ptr(),
                    file,
                )
            });
            if status == 0 {
                return Ok(());
            }
        }
        offsets.iter().zip(parts).try_for_each(|(&offset, part)| self.read_at(offset, part))
    }
}

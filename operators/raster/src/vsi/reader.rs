//! Reads of a file on a store that give every byte, or fail their job.

use std::path::Path;

use swathflow_store::Fault;

use super::catalogue::look_up;
use super::handle::Contents;
use super::hdfs::HdfsFile;
use super::job::reading;
use super::names::is_on_s3;
use super::s3::S3File;

pub(super) struct Reader(Box<dyn Contents>);

impl Reader {
    /// Opens `path`, or returns `None` if there is no such file.
    pub fn open(path: &Path) -> Result<Option<Self>, Fault> {
        let Some(object) = look_up(path)?.filter(|object| !object.stat.is_folder) else {
            return Ok(None);
        };
        Ok(Some(Self(match is_on_s3(path) {
            true => Box::new(S3File::open(path, object)?),
            false => Box::new(HdfsFile::new(path, object.stat.bytes)),
        })))
    }

    /// Reads the whole file in pieces.
    pub fn pieces(mut self) -> impl Iterator<Item = Result<Vec<u8>, Fault>> {
        const PIECE: usize = 8 << 20;
        (0..self.length()).step_by(PIECE).map(move |offset| {
            let mut piece = vec![0; (self.length() - offset).min(PIECE as u64) as usize];
            self.read_at(offset, &mut piece).map(|()| piece)
        })
    }

    fn read(
        &mut self,
        read: impl FnOnce(&mut dyn Contents) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let path = self.path().to_owned();
        reading(&path, || match read(&mut *self.0) {
            // The object is known to exist, so a denial must not pass for its absence.
            Err(denied @ Fault::Denied) => Err(Fault::Permanent(denied.to_string())),
            outcome => outcome,
        })
    }
}

impl Contents for Reader {
    fn path(&self) -> &Path {
        self.0.path()
    }

    fn length(&self) -> u64 {
        self.0.length()
    }

    fn read_at(&mut self, offset: u64, bytes: &mut [u8]) -> Result<(), Fault> {
        self.read(|file| file.read_at(offset, bytes))
    }

    fn read_each(&mut self, offsets: &[u64], parts: &mut [&mut [u8]]) -> Result<(), Fault> {
        self.read(|file| file.read_each(offsets, parts))
    }
}

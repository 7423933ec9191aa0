//! The members of a zip, as streams.
//!
//! GDAL's own `/vsizip/` inflates at half the speed, and a TIFF that it opens there may be inflated to its end first.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use zip::{CompressionMethod, ZipArchive};

use crate::prelude::*;
use crate::vsi::{Handle, Stamps};

/// The most bytes of a member that is read whole.
const LONGEST_TEXT: u64 = 256 << 20;

/// The directory of a zip, on a disk or an object store.
pub struct Archive {
    path: PathBuf,
    zip: ZipArchive<BufReader<Handle>>,
}

impl Archive {
    /// Reads the directory of the zip at `path`.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read, or is not a whole zip.
    pub fn open(path: &Path) -> Result<Self> {
        crate::check_inside(path)?;
        Stamps::note(&[path.to_owned()]);
        let file = open(path).context_in(path, || format!("cannot open {}", path.display()))?;
        match ZipArchive::new(BufReader::with_capacity(64 << 10, file)) {
            Ok(zip) => Ok(Self { path: path.to_owned(), zip }),
            Err(cause) => {
                refuse!(path, "is cut short, or is not a zip; download it again ({cause})")
            }
        }
    }

    /// Lists the members' paths, in order of name.
    pub fn names(&self) -> Vec<String> {
        BTreeSet::from_iter(self.zip.file_names().flatten().map(String::from)).into_iter().collect()
    }

    /// Describes the member `name`.
    ///
    /// # Errors
    ///
    /// Fails if there is none, or if it is neither stored nor deflated.
    pub fn member(&mut self, name: &str) -> Result<Member> {
        let unreadable = || format!("cannot read {name} in {}", self.path.display());
        let index = self.zip.index_for_name(name).ok_or("there is no such member");
        let index = index.context_in(&self.path, unreadable)?;
        let file = self.zip.by_index_raw(index).context_in(&self.path, unreadable)?;
        let is_deflated = file.compression() == CompressionMethod::DEFLATE;
        let is_plain =
            (is_deflated || file.compression() == CompressionMethod::STORE) && !file.encrypted();
        let Some(start) = file.data_start().filter(|_| is_plain) else {
            refuse!(
                self.path,
                "holds {name} encrypted, or packed by another method than deflate; unzip it"
            );
        };
        Ok(Member {
            archive: self.path.clone(),
            name: name.to_owned(),
            length: file.size(),
            packed: [start, file.compressed_size()],
            is_deflated,
            checksum: file.crc32(),
        })
    }

    /// Reads the member `name` as text.
    ///
    /// # Errors
    ///
    /// Fails if it cannot be read, or is damaged.
    pub fn read_text(&mut self, name: &str) -> Result<String> {
        let (member, mut bytes) = (self.member(name)?, Vec::new());
        let read =
            member.reader().and_then(|reader| reader.take(LONGEST_TEXT).read_to_end(&mut bytes));
        read.map_err(|cause| member.cannot_read(cause))?;
        Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
    }
}

fn open(path: &Path) -> io::Result<Handle> {
    Handle::open(path).ok_or_else(io::Error::last_os_error)
}

/// One file within a zip.
#[derive(Clone, Debug)]
pub struct Member {
    /// The zip.
    pub archive: PathBuf,
    /// The path within the zip.
    pub name: String,
    /// The length once it is unpacked.
    pub length: u64,
    /// The offset and the length of its bytes in the zip.
    packed: [u64; 2],
    is_deflated: bool,
    checksum: u32,
}

impl Member {
    pub(crate) fn reader(&self) -> io::Result<MemberReader> {
        let mut file = open(&self.archive)?;
        file.seek(SeekFrom::Start(self.packed[0]))?;
        let packed = BufReader::with_capacity(256 << 10, file.take(self.packed[1]));
        let bytes: Box<dyn Read> = match self.is_deflated {
            true => Box::new(flate2::bufread::DeflateDecoder::new(packed)),
            false => Box::new(packed),
        };
        Ok(MemberReader {
            member: self.clone(),
            bytes,
            position: 0,
            hasher: crc32fast::Hasher::new(),
        })
    }

    pub(crate) fn cannot_read(&self, cause: impl std::fmt::Display) -> Error {
        let (name, archive) = (&self.name, self.archive.display());
        Error::failed(format!("cannot read {name} in {archive}, which may be damaged: {cause}"))
            .in_file(&self.archive)
    }
}

/// A member's bytes. A seek reads all that lies before its goal, and the end fails unless the checksum holds.
pub(crate) struct MemberReader {
    member: Member,
    bytes: Box<dyn Read>,
    position: u64,
    hasher: crc32fast::Hasher,
}

impl Read for MemberReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        self.position += count as u64;
        let is_end = self.position >= self.member.length || count == 0 && !buffer.is_empty();
        if is_end && self.hasher.clone().finalize() != self.member.checksum {
            return Err(io::Error::other("its checksum is wrong"));
        }
        Ok(count)
    }
}

impl Seek for MemberReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let goal = match to {
            SeekFrom::Start(offset) => offset,
            SeekFrom::Current(offset) => self.position.saturating_add_signed(offset),
            SeekFrom::End(offset) => self.member.length.saturating_add_signed(offset),
        };
        if goal < self.position {
            *self = self.member.reader()?;
        }
        // The inflater is fastest with room for many bytes at once.
        let mut skipped = vec![0; (goal - self.position).min(256 << 10) as usize];
        while self.position < goal {
            let count = (goal - self.position).min(skipped.len() as u64) as usize;
            self.read_exact(&mut skipped[..count])?;
        }
        Ok(goal)
    }
}

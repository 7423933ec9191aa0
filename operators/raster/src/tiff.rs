//! The directories of a tiled TIFF in this machine's byte order. GDAL makes their tags, and we say where they and
//! their blocks lie.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

const TILE_OFFSETS: u16 = 324;
const TILE_BYTE_COUNTS: u16 = 325;
const LONG: u16 = 4;
const LONG8: u16 = 16;
const CLASSIC: u64 = 42;
const BIG: u64 = 43;
/// An image and its overviews have fewer directories. The chain of a damaged file may have no end.
const MOST_DIRECTORIES: usize = 64;
const BYTE_ORDER: &[u8] = if cfg!(target_endian = "big") { b"MM" } else { b"II" };

/// The offset and the length of a block in its file.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Span(pub u64, pub u64);

impl Span {
    pub fn end(self) -> u64 {
        self.0 + self.1
    }

    pub fn range(self) -> Range<u64> {
        self.0..self.end()
    }
}

/// A tag's type, and the bytes of its values.
struct Field(u16, Vec<u8>);

pub(crate) struct Tiff {
    /// The bytes of an offset: 4, or 8 in a BigTIFF.
    word: usize,
    directories: Vec<BTreeMap<u16, Field>>,
}

impl Tiff {
    /// Reads the directories of the file whose bytes `read` gives.
    fn read(read: impl Fn(Range<u64>) -> io::Result<Vec<u8>>) -> io::Result<Self> {
        let bytes = |at: u64, length: usize| read(at..at.saturating_add(length as u64));
        if bytes(0, 2)? != BYTE_ORDER {
            return Err(io::Error::other("it is no TIFF in this machine's byte order"));
        }
        let word = if decode(&bytes(2, 2)?) == BIG { 8 } else { 4 };
        let mut tiff = Self { word, directories: Vec::new() };
        let mut at = decode(&bytes(word as u64, word)?);
        while at != 0 {
            let count = decode(&bytes(at, tiff.count_bytes())?) as usize;
            if count > u16::MAX.into() || tiff.directories.len() == MOST_DIRECTORIES {
                return Err(io::Error::other("its directories are damaged"));
            }
            let table = bytes(at + tiff.count_bytes() as u64, count * tiff.entry_bytes() + word)?;
            let (entries, next) = table.split_at(table.len() - word);
            let field = |entry: &[u8]| {
                let (kind, (count, value)) =
                    (decode(&entry[2..4]) as u16, entry[4..].split_at(word));
                let length = (decode(count) as usize).saturating_mul(bytes_of(kind));
                let values = match value.get(..length) {
                    Some(values) => values.to_vec(),
                    None => bytes(decode(value), length)?,
                };
                Ok((decode(&entry[..2]) as u16, Field(kind, values)))
            };
            let fields =
                entries.chunks(tiff.entry_bytes()).map(field).collect::<io::Result<_>>()?;
            tiff.directories.push(fields);
            at = decode(next);
        }
        Ok(tiff)
    }

    /// Reads the directories of a local `file`.
    pub fn of_file(file: &File) -> io::Result<Self> {
        let length = file.metadata()?.len();
        Self::read(|range| match range.end <= length {
            true => read_at(file, range),
            false => Err(io::ErrorKind::UnexpectedEof.into()),
        })
    }

    /// Returns the first value of a `tag` of the first directory.
    pub fn number(&self, tag: u16) -> Option<u64> {
        let Field(kind, values) = self.directories.first()?.get(&tag)?;
        values.get(..bytes_of(*kind)).map(decode)
    }

    /// Reads the directories of a file that is in memory.
    pub fn of_bytes(file: &[u8]) -> io::Result<Self> {
        Self::read(|range| {
            let bytes = file.get(range.start as usize..range.end as usize);
            bytes.map(<[u8]>::to_vec).ok_or(io::ErrorKind::UnexpectedEof.into())
        })
    }

    /// Makes it a BigTIFF if it must hold about so many `bytes`.
    pub fn make_room_for(&mut self, bytes: u64) {
        self.word = if bytes > 4_000_000_000 { 8 } else { self.word };
    }

    /// Returns where the blocks of each directory lie.
    pub fn blocks(&self) -> Vec<Vec<Span>> {
        let spans = |fields: &BTreeMap<u16, Field>| {
            let [offsets, lengths] = [TILE_OFFSETS, TILE_BYTE_COUNTS].map(|tag| {
                let field = fields.get(&tag).into_iter();
                field.flat_map(|Field(kind, values)| values.chunks(bytes_of(*kind)).map(decode))
            });
            offsets.zip(lengths).map(|(offset, length)| Span(offset, length)).collect()
        };
        self.directories.iter().map(spans).collect()
    }

    /// Says where the `blocks` of one `directory` lie.
    pub fn set_blocks(&mut self, directory: usize, blocks: &[Span]) {
        let (word, fields) = (self.word, &mut self.directories[directory]);
        let offsets = blocks.iter().flat_map(|span| encode(span.0, word));
        fields.insert(TILE_OFFSETS, Field(if word == 8 { LONG8 } else { LONG }, offsets.collect()));
        let lengths = blocks.iter().flat_map(|span| encode(span.1, 4));
        fields.insert(TILE_BYTE_COUNTS, Field(LONG, lengths.collect()));
    }

    /// Returns the start of a file: its signature, any `notice`, and the directories.
    pub fn head(&self, notice: &[u8]) -> Vec<u8> {
        let start = (2 * self.word + notice.len()).next_multiple_of(2);
        let mut head = [&self.signature(start as u64), notice].concat();
        head.resize(start, 0);
        [head, self.directories_at(start as u64)].concat()
    }

    /// Writes the directories after the `end` of `file`, and then points its signature to them.
    pub fn append_to(&self, file: &File, end: u64) -> io::Result<()> {
        let start = end.next_multiple_of(2);
        file.write_all_at(&self.directories_at(start), start)?;
        file.write_all_at(&self.signature(start), 0)
    }

    /// Returns the first bytes of a file whose directories lie from `start`.
    pub fn signature(&self, start: u64) -> Vec<u8> {
        let version: &[u64] = if self.word == 8 { &[BIG, 8, 0] } else { &[CLASSIC] };
        let version = version.iter().flat_map(|&value| encode(value, 2));
        BYTE_ORDER.iter().copied().chain(version).chain(encode(start, self.word)).collect()
    }

    /// Returns the directories as they lie from the even offset `start`: first all tables, and then their values.
    pub fn directories_at(&self, start: u64) -> Vec<u8> {
        let (word, mut bytes, mut apart) = (self.word, Vec::new(), Vec::new());
        for (number, fields) in (1..).zip(&self.directories) {
            bytes.extend(encode(fields.len() as u64, self.count_bytes()));
            for (&tag, Field(kind, values)) in fields {
                bytes.extend([tag, *kind].map(u16::to_ne_bytes).concat());
                bytes.extend(encode((values.len() / bytes_of(*kind)) as u64, word));
                let at = bytes.len();
                match values.len() <= word {
                    true => bytes.extend(values),
                    false => apart.push((at, values)),
                }
                bytes.resize(at + word, 0);
            }
            let next = start + (bytes.len() + word) as u64;
            bytes.extend(encode(if number < self.directories.len() { next } else { 0 }, word));
        }
        // A reader's first request then holds all but the longest lists of blocks.
        apart.sort_by_key(|(_, values)| values.len());
        for (at, values) in apart {
            let offset = start + bytes.len() as u64;
            bytes.splice(at..at + word, encode(offset, word));
            bytes.extend(values);
            bytes.resize(bytes.len().next_multiple_of(2), 0);
        }
        bytes
    }

    fn count_bytes(&self) -> usize {
        if self.word == 8 { 8 } else { 2 }
    }

    fn entry_bytes(&self) -> usize {
        4 + 2 * self.word
    }
}

pub(crate) fn read_at(file: &File, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    file.read_exact_at(&mut bytes, range.start).map(|()| bytes)
}

/// Returns the size of one value of the TIFF type `kind`.
fn bytes_of(kind: u16) -> usize {
    match kind {
        3 | 8 => 2,
        4 | 9 | 11 | 13 => 4,
        5 | 10 | 12 | 16..=18 => 8,
        _ => 1,
    }
}

/// Returns the bytes of a `u64` that hold a number of so many `bytes`.
fn low(bytes: usize) -> Range<usize> {
    if cfg!(target_endian = "big") { 8 - bytes..8 } else { 0..bytes }
}

fn decode(bytes: &[u8]) -> u64 {
    let mut all = [0; 8];
    all[low(bytes.len())].copy_from_slice(bytes);
    u64::from_ne_bytes(all)
}

fn encode(value: u64, bytes: usize) -> impl Iterator<Item = u8> {
    assert!(bytes == 8 || value >> (8 * bytes) == 0, "{value} is too large for this TIFF");
    low(bytes).map(move |at| value.to_ne_bytes()[at])
}

#[cfg(test)]
mod tests {
    use gdal::{Dataset, DriverManager};

    use super::*;

    #[test]
    fn gdal_reads_blocks_in_any_order_with_the_directory_before_or_after_them() {
        let cases = [("NO", 1, 1000), ("NO", 3, 1000), ("YES", 2, 1000), ("NO", 1, 5 << 30)];
        for ((big, blocks, start), is_after) in
            cases.into_iter().flat_map(|it| [(it, false), (it, true)])
        {
            let made = tempfile::NamedTempFile::new().unwrap();
            let options =
                format!("TILED=YES BLOCKXSIZE=16 BLOCKYSIZE=16 SPARSE_OK=TRUE BIGTIFF={big}");
            let driver = DriverManager::get_driver_by_name("GTiff").unwrap();
            let options = options.parse().unwrap();
            drop(driver.create_with_band_type_with_options::<u8, _>(
                made.path(),
                16,
                16 * blocks,
                1,
                &options,
            ));
            let empty = File::open(made.path()).unwrap();
            let mut tiff = Tiff::of_file(&empty).unwrap();
            let spans: Vec<_> =
                (0..blocks as u64).rev().map(|place| Span(start + 256 * place, 256)).collect();
            let end = spans[0].end();
            tiff.make_room_for(end);
            tiff.set_blocks(0, &spans);

            let file = File::create(made.path()).unwrap();
            let write = |bytes: &[u8], at| file.write_all_at(bytes, at).unwrap();
            (1..).zip(&spans).for_each(|(value, span)| write(&[value; 256], span.0));
            write(&if is_after { tiff.signature(end) } else { tiff.head(b"odd") }, 0);
            write(&tiff.directories_at(end), end);
            let dataset = Dataset::open(made.path()).unwrap();
            let pixels = dataset.rasterband(1).unwrap().read_band_as::<u8>().unwrap();
            let expected = (1..=blocks as u8).flat_map(|value| [value; 256]);
            assert_eq!(pixels.data(), Vec::from_iter(expected));
            assert_eq!(Tiff::of_file(&empty).unwrap().blocks(), [spans]);
        }
    }
}

//! Tells a TIFF's directory where its blocks went.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;

const TILE_OFFSETS: u64 = 324;
const TILE_BYTE_COUNTS: u64 = 325;
const LONG: u16 = 4;
const LONG8: u16 = 16;

/// Where a block lies in its file.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(super) struct Span(pub u64, pub u64);

impl Span {
    pub fn end(self) -> u64 {
        self.0 + self.1
    }
}

/// Writes the offsets and lengths of `blocks` at `end`, and points the first directory at them. The
/// file has this machine's byte order.
pub(super) fn write_block_index(file: &File, blocks: &[Span], mut end: u64) -> io::Result<()> {
    let read = |at: u64, bytes: u64| -> io::Result<u64> {
        let mut buffer = [0; 8];
        let start = if cfg!(target_endian = "big") { 8 - bytes as usize } else { 0 };
        file.read_exact_at(&mut buffer[start..][..bytes as usize], at)
            .map(|()| u64::from_ne_bytes(buffer))
    };
    let big = read(2, 2)? == 43;
    let (word, count_bytes) = if big { (8, 8) } else { (4, 2) };
    let encode = |value: u64| match big {
        true => Ok(value.to_ne_bytes().to_vec()),
        false => u32::try_from(value)
            .map(|value| value.to_ne_bytes().to_vec())
            .map_err(|_| ErrorKind::FileTooLarge),
    };
    let directory = read(word, word)?;
    let mut written = 0;
    for entry in (0..read(directory, count_bytes)?)
        .map(|index| directory + count_bytes + index * (4 + 2 * word))
    {
        let field = match read(entry, 2)? {
            TILE_OFFSETS => |span: &Span| span.0,
            TILE_BYTE_COUNTS => |span: &Span| span.1,
            _ => continue,
        };
        let mut value =
            blocks.iter().map(|span| encode(field(span))).collect::<Result<Vec<_>, _>>()?.concat();
        // A single value stands in the entry itself.
        if blocks.len() > 1 {
            end = end.next_multiple_of(8);
            file.write_all_at(&value, end)?;
            (value, end) = (encode(end)?, end + value.len() as u64);
        }
        let kind = if big { LONG8 } else { LONG }.to_ne_bytes().to_vec();
        file.write_all_at(&[kind, encode(blocks.len() as u64)?, value].concat(), entry + 2)?;
        written += 1;
    }
    if written == 2 {
        Ok(())
    } else {
        Err(io::Error::other("GDAL's header has no index of blocks"))
    }
}

//! Tells a TIFF's directory where its blocks went.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;

const TILE_OFFSETS: u64 = 324;
const TILE_BYTE_COUNTS: u64 = 325;
const LONG: u16 = 4;
const LONG8: u16 = 16;

/// The offset and the length of a block in its file.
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

#[cfg(test)]
mod tests {
    use gdal::{Dataset, DriverManager};

    use super::*;

    #[test]
    fn gdal_reads_blocks_appended_in_any_order_to_either_kind_of_tiff() {
        for (big, blocks) in [("NO", 1), ("NO", 3), ("YES", 1), ("YES", 2)] {
            let made = tempfile::NamedTempFile::new().unwrap();
            let options =
                format!("TILED=YES BLOCKXSIZE=16 BLOCKYSIZE=16 SPARSE_OK=TRUE BIGTIFF={big}")
                    .parse()
                    .unwrap();
            let driver = DriverManager::get_driver_by_name("GTiff").unwrap();
            drop(driver.create_with_band_type_with_options::<u8, _>(
                made.path(),
                16,
                16 * blocks,
                1,
                &options,
            ));
            let file = File::options().read(true).write(true).open(made.path()).unwrap();
            let start = file.metadata().unwrap().len();
            let spans: Vec<_> =
                (0..blocks as u64).rev().map(|place| Span(start + 256 * place, 256)).collect();
            (1..)
                .zip(&spans)
                .for_each(|(value, span)| file.write_all_at(&[value; 256], span.0).unwrap());
            write_block_index(&file, &spans, spans[0].end()).unwrap();
            let pixels = Dataset::open(made.path())
                .unwrap()
                .rasterband(1)
                .unwrap()
                .read_band_as::<u8>()
                .unwrap();
            assert_eq!(
                pixels.data(),
                Vec::from_iter((1..=blocks as u8).flat_map(|value| [value; 256]))
            );
        }
    }
}

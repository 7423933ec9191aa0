//! Cloud-optimised GeoTIFF: the directories, then the smallest overview, and the full image last.
//!
//! The notice, and each block's leader and trailer, follow <https://gdal.org/drivers/raster/cog.html>.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use crate::tiff::{Span, Tiff, read_at};

const LAYOUT: &str = "LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n\
    BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n ";
/// The length of a block's leader, and of its trailer.
const MARGIN: u64 = 4;

/// Copies the tiled GeoTIFF `from`, which has overviews, in the optimised order. No block is decoded.
pub(super) fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let from = File::open(from)?;
    let mut tiff = Tiff::of_file(&from)?;
    let levels = tiff.blocks();
    let count = levels.iter().map(Vec::len).sum::<usize>() as u64;
    tiff.make_room_for(from.metadata()?.len() + 2 * MARGIN * count);
    levels.iter().enumerate().for_each(|(level, blocks)| tiff.set_blocks(level, blocks));

    let notice = format!("GDAL_STRUCTURAL_METADATA_SIZE={:06} bytes\n{LAYOUT}", LAYOUT.len());
    let mut end = tiff.head(notice.as_bytes()).len() as u64;
    for (level, blocks) in levels.iter().enumerate().rev() {
        let moved = blocks.iter().map(|&Span(_, length)| match length {
            0 => Span(0, 0),
            _ => {
                end += length + 2 * MARGIN;
                Span(end - MARGIN - length, length)
            }
        });
        tiff.set_blocks(level, &Vec::from_iter(moved));
    }

    let mut to = BufWriter::with_capacity(2 << 20, File::create(to)?);
    to.write_all(&tiff.head(notice.as_bytes()))?;
    for span in levels.iter().rev().flatten().filter(|span| span.1 > 0) {
        let block = read_at(&from, span.range())?;
        let trailer = block.last_chunk::<4>().unwrap_or(&[0; 4]);
        let parts = [&(span.1 as u32).to_le_bytes()[..], &block, trailer];
        parts.into_iter().try_for_each(|part| to.write_all(part))?;
    }
    to.flush()
}

#[test]
fn every_level_keeps_its_pixels_and_the_smallest_comes_first() {
    use gdal::{Dataset, DriverManager, Metadata};

    let folder = tempfile::tempdir().unwrap();
    let [from, to] = ["from.tif", "to.tif"].map(|name| folder.path().join(name));
    let driver = DriverManager::get_driver_by_name("GTiff").unwrap();
    let options = "TILED=YES BLOCKXSIZE=64 BLOCKYSIZE=64 COMPRESS=ZSTD".parse().unwrap();
    let mut made =
        driver.create_with_band_type_with_options::<u32, _>(&from, 300, 200, 1, &options).unwrap();
    let mut pixels = gdal::raster::Buffer::new((300, 200), (0..60_000).collect::<Vec<u32>>());
    made.rasterband(1).unwrap().write((0, 0), (300, 200), &mut pixels).unwrap();
    made.build_overviews("AVERAGE", &[2, 4], &[]).unwrap();
    made.close().unwrap();
    copy(&from, &to).unwrap();

    let levels = |path: &Path| {
        let dataset = Dataset::open(path).unwrap();
        let band = dataset.rasterband(1).unwrap();
        [band.overview(1).unwrap(), band.overview(0).unwrap(), band].map(|level| {
            let offset = level.metadata_item("BLOCK_OFFSET_0_0", "TIFF").unwrap();
            (offset.parse::<u64>().unwrap(), level.read_band_as::<u32>().unwrap().data().to_vec())
        })
    };
    assert!(levels(&to).is_sorted_by_key(|level| level.0));
    assert!(levels(&to).map(|level| level.1) == levels(&from).map(|level| level.1));
}

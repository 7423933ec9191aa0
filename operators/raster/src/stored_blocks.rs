//! Reads whole blocks of the GeoTIFFs that we write. GDAL takes longer to open such a file, and to pass a block
//! through its cache, than the block takes to decode.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::prelude::*;
use crate::tiff::{Span, Tiff};

const IMAGE_WIDTH: u16 = 256;
const IMAGE_LENGTH: u16 = 257;
const BITS_PER_SAMPLE: u16 = 258;
const COMPRESSION: u16 = 259;
const FILL_ORDER: u16 = 266;
const SAMPLES_PER_PIXEL: u16 = 277;
const PREDICTOR: u16 = 317;
const TILE_WIDTH: u16 = 322;
const TILE_LENGTH: u16 = 323;
const SAMPLE_FORMAT: u16 = 339;
const ZSTD: u64 = 50_000;

/// Our blocks are no longer a side.
const LONGEST_EDGE: usize = 1024;

thread_local! {
    /// A decoder, and the bytes that it was last given. All files share them.
    static DECODER: RefCell<(zstd::bulk::Decompressor<'static>, Vec<u8>)> = RefCell::default();
}

/// An open local GeoTIFF of one band, whose tiles are plain ZSTD.
pub(crate) struct StoredBlocks {
    file: File,
    pub sample_type: SampleType,
    grid: Grid,
    spans: Vec<Span>,
}

impl StoredBlocks {
    /// Opens `path`, or returns `None` if it is laid out in any other way, or is damaged.
    pub fn open(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        let tiff = Tiff::of_file(&file).ok()?;
        let or_one = |tag| tiff.number(tag).unwrap_or(1);
        if [COMPRESSION, FILL_ORDER, SAMPLES_PER_PIXEL, PREDICTOR].map(or_one) != [ZSTD, 1, 1, 1] {
            return None;
        }
        let sample_type = match (or_one(SAMPLE_FORMAT), or_one(BITS_PER_SAMPLE)) {
            (1, 8) => u8::TYPE,
            (1, 16) => u16::TYPE,
            (1, 32) => u32::TYPE,
            (2, 16) => i16::TYPE,
            (3, 32) => f32::TYPE,
            (3, 64) => f64::TYPE,
            (6, 64) => Complex32::TYPE,
            _ => return None,
        };
        let shape = |tags: [u16; 2], longest: usize| {
            let edge =
                |tag| Some(tiff.number(tag)? as usize).filter(|it| (1..=longest).contains(it));
            Some(Shape::new(edge(tags[0])?, edge(tags[1])?))
        };
        let size = shape([IMAGE_LENGTH, IMAGE_WIDTH], crate::opening::MAX_EDGE)?;
        let grid = Grid::new(size, shape([TILE_LENGTH, TILE_WIDTH], LONGEST_EDGE)?);
        let spans = tiff.blocks().swap_remove(0);
        let lengths = 1..=2 * (grid.tile().area() * sample_type.bytes()) as u64 + 1024;
        let is_whole =
            spans.len() == grid.ids().len() && spans.iter().all(|it| lengths.contains(&it.1));
        is_whole.then_some(Self { file, sample_type, grid, spans })
    }

    /// Tells whether `rect` consists of whole blocks.
    pub fn has_whole_blocks(&self, rect: Rect) -> bool {
        let block = self.grid.tile();
        rect.area() > 0 && rect == rect.touched_cells(block).times(block).clip(self.grid.size())
    }

    /// Reads the whole blocks in `rect` as (band, row, column). `P` must be the stored type.
    pub fn read<P: Stored>(&self, rect: Rect) -> io::Result<Array3<P>> {
        let (block, Shape { rows, cols }) = (self.grid.tile(), rect.shape());
        if rect.shape() == block {
            return Ok(self.block(self.grid.tile_at(rect.top, rect.left))?.insert_axis(Axis(0)));
        }
        let mut pixels = Array3::from_elem((1, rows, cols), bytemuck::Zeroable::zeroed());
        for id in self.grid.overlapping(rect) {
            let (place, own) = (self.grid.rect(id).relative_to(&rect), self.grid.rect(id).shape());
            let block = self.block(id)?;
            pixels
                .slice_mut(s![0, place.rows(), place.cols()])
                .assign(&block.slice(s![..own.rows, ..own.cols]));
        }
        Ok(pixels)
    }

    /// Decodes the block `id`, with its padding beyond the image.
    pub fn block<P: Stored>(&self, id: usize) -> io::Result<Array2<P>> {
        let (Span(offset, length), block) = (self.spans[id], self.grid.tile());
        let mut samples = bytemuck::zeroed_vec::<P>(block.area());
        let decoded = DECODER.with_borrow_mut(|(decoder, stored)| {
            stored.resize(stored.len().max(length as usize), 0);
            let stored = &mut stored[..length as usize];
            self.file.read_exact_at(stored, offset)?;
            decoder.decompress_to_buffer(stored, bytemuck::cast_slice_mut::<P, u8>(&mut samples))
        })?;
        if decoded != size_of_val(&samples[..]) {
            return Err(io::Error::other(format!("block {id} has too few samples")));
        }
        Ok(Array2::from_shape_vec(block.dim(), samples).expect("sized to fit"))
    }
}

#[cfg(test)]
mod tests {
    use gdal::DriverManager;
    use gdal::raster::Buffer;

    use super::*;

    const SIZE: Shape = Shape::new(40, 75);
    const OURS: &str = "TILED=YES BLOCKXSIZE=32 BLOCKYSIZE=16 COMPRESS=ZSTD";

    fn written(options: &str) -> tempfile::NamedTempFile {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (driver, options) =
            (DriverManager::get_driver_by_name("GTiff").unwrap(), options.parse().unwrap());
        let dataset = driver.create_with_band_type_with_options::<i16, _>(
            file.path(),
            SIZE.cols,
            SIZE.rows,
            1,
            &options,
        );
        // The first blocks are empty, which a sparse file leaves out.
        let values = (0..SIZE.area() as i16).map(|at| (1500 - at).min(0));
        let mut pixels = Buffer::new((SIZE.cols, SIZE.rows), values.collect());
        dataset.unwrap().rasterband(1).unwrap().write((0, 0), pixels.shape(), &mut pixels).unwrap();
        file
    }

    #[test]
    fn whole_blocks_have_the_pixels_that_gdal_reads() {
        for more in ["", "BIGTIFF=YES"] {
            let file = written(&format!("{OURS} {more}"));
            let (blocks, dataset) =
                (StoredBlocks::open(file.path()).unwrap(), Dataset::open(file.path()).unwrap());
            assert_eq!(blocks.sample_type, i16::TYPE);
            for rect in [
                Rect::whole(SIZE),
                Rect::at(16, 32, Shape::new(16, 32)),
                Rect::at(32, 64, Shape::new(8, 11)),
            ] {
                assert!(blocks.has_whole_blocks(rect));
                assert_eq!(
                    blocks.read::<i16>(rect).unwrap(),
                    crate::gdal_calls::read::<i16>(&dataset, &[1], rect).unwrap()
                );
            }
            for rect in [Rect::at(1, 0, Shape::new(16, 32)), Rect::at(32, 64, Shape::new(16, 32))] {
                assert!(!blocks.has_whole_blocks(rect));
            }
        }
    }

    #[test]
    fn other_layouts_are_left_to_gdal() {
        let others = ["PREDICTOR=2", "ENDIANNESS=INVERTED", "SPARSE_OK=TRUE"]
            .map(|more| format!("{OURS} {more}"));
        for options in others.iter().map(String::as_str).chain(["COMPRESS=ZSTD", "TILED=YES"]) {
            assert!(StoredBlocks::open(written(options).path()).is_none(), "{options}");
        }
    }

    #[test]
    fn a_damaged_header_or_a_short_file_never_panics() {
        let file = written(&format!("{OURS} BIGTIFF=YES"));
        let whole = std::fs::read(file.path()).unwrap();
        let read = |bytes: &[u8]| {
            std::fs::write(file.path(), bytes).unwrap();
            let blocks = StoredBlocks::open(file.path())
                .filter(|it| it.has_whole_blocks(Rect::whole(SIZE)))?;
            blocks.read::<i16>(Rect::whole(SIZE)).ok()
        };
        assert!(read(&whole).is_some() && read(&whole[..whole.len() - 1]).is_none());
        let damaged = (0..400).flat_map(|at| {
            [0, 16, 255].map(|byte| [&whole[..at], &[byte], &whole[at + 1..]].concat())
        });
        assert!(damaged.filter(|bytes| read(bytes).is_none()).count() > 300);
    }
}

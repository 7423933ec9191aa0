use swathflow_tiles::LayerSample;
use swathflow_tiles::prelude::*;

use super::RasterFile;
use super::file::cannot_read;
use crate::confinement::check_raster;
use crate::gdal_calls::read;
use crate::opening::{open_alone, open_file_allowance};
use crate::prelude::*;
use crate::sidecars::is_tiff;
use crate::stored_blocks::StoredBlocks;

/// The bytes that GDAL keeps for an open file of ours: its decoder's window, and a block before and after.
const OPEN_FILE_BYTES: usize = (400 << 10) + 4 * 256 * 256 * size_of::<f32>();

/// The files that earlier stages have written, as a [`LayerStore`]. Their pixels are read as they are stored.
#[derive(Clone, Debug)]
pub struct LayerFiles {
    /// The file of each layer.
    pub paths: BTreeMap<LayerId, PathBuf>,
    most_open: usize,
    open: Arc<Slots>,
}

/// Each reader that keeps its file open holds a clone of the handle within.
#[derive(Debug, Default)]
struct Slots(Arc<()>);

impl Default for LayerFiles {
    fn default() -> Self {
        Self { paths: BTreeMap::new(), most_open: open_file_allowance(2), open: Arc::default() }
    }
}

impl LayerFiles {
    /// Returns the same files, of which this process keeps only as many open as `bytes` allow. The others
    /// are opened for each read.
    pub fn keeping_open(&self, bytes: usize) -> Self {
        let most_open = open_file_allowance(1).min(bytes / OPEN_FILE_BYTES);
        Self { paths: self.paths.clone(), most_open, open: Arc::default() }
    }

    /// Lists the files of those of `layers` that have been written.
    pub fn paths_of(&self, layers: impl IntoIterator<Item = LayerId>) -> Vec<PathBuf> {
        layers.into_iter().filter_map(|id| self.paths.get(&id).cloned()).collect()
    }
}

impl LayerStore for LayerFiles {
    fn has(&self, id: LayerId) -> bool {
        self.paths.contains_key(&id)
    }

    fn source<P: LayerSample>(&self, id: LayerId) -> Source<Tile<P>> {
        let (path, open, most_open) =
            (self.paths.get(&id).cloned(), Arc::clone(&self.open), self.most_open);
        Source::new(move || {
            let Some(path) = path.clone() else { bail!("no stage has written the layer {id}") };
            let slot = (Arc::strong_count(&open.0) <= most_open).then(|| Arc::clone(&open.0));
            // A GeoTIFF needs no tags or sidecars, which take GDAL longer to find than a block does to decode.
            let described = (!is_tiff(&path)).then(|| RasterFile::open(&*path)).transpose()?;
            let (described, mut kept) = (described.map(|(file, _)| file), None);
            if slot.is_some() && described.is_none() {
                check_raster(&path).map_err(|error| error.in_file(&path))?;
                kept = StoredBlocks::open(&path).map(OpenFile::Blocks);
            }
            Ok(move |rect| {
                let file = match (kept.take().filter(|file| file.suits(rect)), &described) {
                    (Some(file), _) => file,
                    (None, Some(described)) => OpenFile::Gdal(described.dataset()?),
                    (None, None) => OpenFile::Gdal(open_alone(&path)?),
                };
                let tile = file.read_as_stored(&path, rect);
                kept = slot.as_ref().map(|_| file);
                tile
            })
        })
    }
}

/// A layer is read without GDAL until a part of a block is wanted, whose rest GDAL's cache then keeps.
enum OpenFile {
    Blocks(StoredBlocks),
    Gdal(Dataset),
}

impl OpenFile {
    fn suits(&self, rect: Rect) -> bool {
        match self {
            Self::Blocks(blocks) => blocks.has_whole_blocks(rect),
            Self::Gdal(_) => true,
        }
    }

    fn read<P: Stored>(&self, rect: Rect) -> Result<Array3<P>, String> {
        match self {
            Self::Blocks(blocks) => blocks.read(rect).map_err(|error| error.to_string()),
            Self::Gdal(dataset) => read(dataset, &[1], rect),
        }
    }

    fn read_as_stored<P: LayerSample>(&self, path: &Path, rect: Rect) -> Result<Tile<P>> {
        let sample_type = match self {
            Self::Blocks(blocks) => blocks.sample_type,
            Self::Gdal(dataset) => SampleType::of_band(dataset, 1),
        };
        macro_rules! read_one_of {
            ($($stored:ty),*) => {$(
                if sample_type == <$stored>::TYPE {
                    let pixels = self.read::<$stored>(rect).map_err(|cause| cannot_read(path, cause))?;
                    if let Some(tile) = P::restore(LayerSample::erase(Tile::new(rect, pixels))) {
                        return Ok(tile);
                    }
                }
            )*};
        }
        read_one_of!(u8, u16, i16, u32, f32, f64, Complex32);
        bail!(in path, "{} has samples of another type than its stage writes", path.display())
    }
}

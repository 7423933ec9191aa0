use swathflow_tiles::LayerSample;
use swathflow_tiles::prelude::*;

use super::RasterFile;
use super::file::cannot_read;
use crate::gdal_calls::read_once;
use crate::opening::{open_alone, open_file_allowance};
use crate::prelude::*;
use crate::sidecars::is_tiff;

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
            Ok(move |rect| {
                let open =
                    || described.as_ref().map_or_else(|| open_alone(&path), RasterFile::dataset);
                let dataset = kept.take().map_or_else(open, Ok)?;
                let tile = read_as_stored(&path, &dataset, rect);
                kept = slot.as_ref().map(|_| dataset);
                tile
            })
        })
    }
}

fn read_as_stored<P: LayerSample>(path: &Path, dataset: &Dataset, rect: Rect) -> Result<Tile<P>> {
    macro_rules! read_one_of {
        ($($stored:ty),*) => {$(
            if SampleType::of_band(dataset, 1) == <$stored>::TYPE {
                let pixels = read_once::<$stored>(dataset, rect).map_err(|cause| cannot_read(path, cause))?;
                if let Some(tile) = P::restore(LayerSample::erase(Tile::new(rect, pixels))) {
                    return Ok(tile);
                }
            }
        )*};
    }
    read_one_of!(u8, u16, i16, u32, f32, f64, Complex32);
    bail!(in path, "{} has samples of another type than its stage writes", path.display())
}

//! Outputs: rasters, tables and polygons that are whole or absent.
//!
//! Workers regroup tiles into storage blocks and compress them ([`EncodeBlocks`]). Process 0 appends
//! them to files in a hidden folder and journals them ([`Staging`]). When every process has reported
//! success, the files are completed and moved to their [`Destination`], or uploaded.

mod blocks;
mod delivery;
mod destination;
mod envi;
pub mod exchange;
mod files;
mod format;
mod geopackage;
mod header;
mod journal;
mod lease;
mod manifest;
mod overviews;
mod place;
mod polygons;
mod sink;
mod staging;
mod table;
mod tiff;
mod workspace;

pub use blocks::{Block, EncodeBlocks, Encoder, store_blocks};
pub use delivery::deliver;
pub use destination::{Destination, Verdict};
pub use envi::check_envi;
pub use format::Format;
pub use geopackage::{
    FeatureRecord, FeatureWriter, Features, MAX_FEATURE_COLUMNS, Shapes, point_to_wkb,
};
pub use header::check_creation_options;
pub(crate) use header::{Fallible, in_memory, options};
pub use manifest::{InputFile, MANIFEST, Manifest, resolved};
pub use place::{move_in, remove, remove_hidden};
pub use polygons::to_wkb;
pub use sink::FileSink;
pub use staging::{Finished, Staging};
pub use table::{TableWriter, write_row};

use swathflow_tiles::{Grid, LayerId, Rect, Shape};

use crate::{Georeferencing, SampleType, Stored};

/// The version of what an output raster's pixels and tags mean.
pub const RASTER_FORMAT: u32 = 1;

/// One output file.
#[derive(Clone, Debug)]
pub struct Layer {
    /// The result of a stage that it holds.
    pub id: LayerId,
    /// Its path within the destination.
    pub name: String,
    /// The type of its samples.
    pub sample_type: SampleType,
    /// The number of bands.
    pub bands: usize,
    /// Their names, if they have any.
    pub band_names: Vec<String>,
    /// The value that marks no data.
    pub nodata: Option<f64>,
    /// Its own metadata.
    pub tags: Vec<(String, String)>,
    /// Whether a GeoTIFF of it gets overviews and statistics.
    pub has_overviews: bool,
}

impl Layer {
    /// One band of `P`, described by `description`. No data is NaN for floats, and else 0.
    pub fn new<P: Stored>(name: impl Into<String>, description: &str) -> Self {
        let nodata = Some(if [f32::TYPE, f64::TYPE].contains(&P::TYPE) { f64::NAN } else { 0.0 });
        Self {
            id: LayerId::new("unnamed"),
            name: name.into(),
            sample_type: P::TYPE,
            bands: 1,
            band_names: Vec::new(),
            nodata,
            tags: Vec::new(),
            has_overviews: false,
        }
        .tag("DESCRIPTION", description)
    }

    /// Makes it the file of the result `id`, so that a [`FileSink`] writes that to it.
    pub fn holding(self, id: LayerId) -> Self {
        Self { id, ..self }
    }

    /// With one more item of metadata.
    pub fn tag(mut self, key: &str, value: impl ToString) -> Self {
        self.tags.push((key.to_owned(), value.to_string()));
        self
    }

    /// The value of its tag `key`.
    pub fn tagged(&self, key: &str) -> Option<&str> {
        self.tags.iter().rfind(|it| it.0 == key).map(|it| &it.1[..])
    }

    /// Whether the mean of two of its values means anything.
    pub fn is_continuous(&self) -> bool {
        [f32::TYPE, f64::TYPE].contains(&self.sample_type)
            && self.tagged("CLASSES").is_none()
            && self.tagged("DESCRIPTION") != Some("wrapped phase")
    }

    /// The size of a pixel.
    pub fn bytes_per_pixel(&self) -> usize {
        self.bands * self.sample_type.bytes()
    }
}

/// The files that one step writes. They share a grid.
#[derive(Clone, Debug)]
pub struct Rasters {
    /// In pixels.
    pub size: Shape,
    /// The storage block. Its edges are multiples of 16, and do not follow the tiles.
    pub block: Shape,
    /// Where they lie.
    pub georeferencing: Georeferencing,
    /// Metadata for all of them.
    pub tags: Vec<(String, String)>,
    /// The files.
    pub layers: Vec<Layer>,
}

impl Rasters {
    /// The storage blocks.
    pub fn blocks(&self) -> Grid {
        Grid::new(self.size, self.block)
    }

    /// Tells whether `rect` is made of whole storage blocks.
    pub fn is_whole_blocks(&self, rect: Rect) -> bool {
        let spans = |start: usize, end: usize, block: usize, size: usize| {
            start.is_multiple_of(block) && (end.is_multiple_of(block) || end == size)
        };
        spans(rect.top, rect.bottom, self.block.rows, self.size.rows)
            && spans(rect.left, rect.right, self.block.cols, self.size.cols)
    }

    /// The size of a pixel, over all files.
    pub fn bytes_per_pixel(&self) -> usize {
        self.layers.iter().map(Layer::bytes_per_pixel).sum()
    }
}

//! The file of SHP masks: one byte band for each eight pixels of the window.

use super::{Extent, GeoGrid, RasterFile};
use crate::layer::Layer;
use crate::prelude::*;

const FORMAT: u32 = 1;
const FORMAT_TAG: &str = "SHP_MASK_FORMAT";
const WINDOW_TAG: &str = "SHP_WINDOW";

/// A file of masks of statistically homogeneous pixels (SHPs).
#[derive(Clone, Debug)]
pub struct ShpMasks {
    /// The search window that each mask covers.
    pub window: Shape,
    /// The grid of the pixels.
    pub frame: GeoGrid,
    file: RasterFile,
}

impl ShpMasks {
    /// Describes the output `name` for masks of `window`.
    pub fn layer(name: &str, window: Shape) -> Layer {
        let layer = Layer::new::<u8>(
            name,
            "bit n % 8 of band n / 8 + 1 is set if pixel n of the window, row by row from 0, is homogeneous with its centre",
        );
        (Layer { bands: window.area().div_ceil(8), nodata: None, ..layer })
            .tag(FORMAT_TAG, FORMAT)
            .tag(WINDOW_TAG, window)
    }

    /// Describes `path`.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be opened, or does not hold masks of this format.
    pub fn open(path: &Path) -> Result<Self> {
        let (file, dataset) = RasterFile::open(path)?;
        match tag(&dataset, FORMAT_TAG) {
            None => refuse!(
                path,
                "holds no SHP masks; write them with `swathflow shp --neighbours FILE`"
            ),
            Some(format) if format != FORMAT.to_string() => {
                refuse!(
                    path,
                    "has SHP masks of format {format}, and this swathflow reads format {FORMAT}"
                )
            }
            Some(_) => {}
        }
        let window = tag(&dataset, WINDOW_TAG).and_then(|text| text.parse::<Shape>().ok());
        let fits = |window: &Shape| {
            (file.bands, file.sample_type) == (window.area().div_ceil(8), u8::TYPE)
        };
        let Some(window) = window.filter(fits) else {
            refuse!(
                path,
                "has {} band(s) of {}, which do not suit its tag {WINDOW_TAG}",
                file.bands,
                file.sample_type.name()
            )
        };
        Ok(Self { window, frame: GeoGrid::of(&file, &dataset), file })
    }

    /// Lists every file that the masks depend on.
    pub fn files(&self) -> &[PathBuf] {
        &self.file.files
    }

    /// Reads windows that count from the corner of `extent`. Each worker needs its own.
    pub fn reader(&self, extent: Extent) -> impl FnMut(Rect) -> Result<Tile<u8>> + use<> {
        let (file, mut opened) = (self.file.clone(), None);
        let bands = Vec::from_iter(1..=file.bands);
        move |rect| {
            let dataset = file.opened(&mut opened)?;
            Ok(Tile::new(rect, file.read(dataset, &bands, extent.in_file(rect))?))
        }
    }
}

use ndarray::Zip;

use super::image::Image;
use super::mask_codes::MaskRule;
use super::overlay::{Overlay, OverlayReader};
use super::planes::all_valid;
use super::{GeoGrid, RasterFile};
use crate::prelude::*;

/// A raster that says which pixels of another to keep. It is resampled by nearest neighbour, and where
/// it has no data, or does not reach, nothing is kept.
#[derive(Clone, Debug)]
pub struct Mask {
    overlay: Arc<Overlay>,
    dropped: MaskRule,
}

impl Mask {
    /// Lays `path` over `grid`. It drops the pixels with one of `classes` or, with none, those
    /// with 0. Landsat's `QA_PIXEL` and Sentinel-2's `SCL` then drop their fill, clouds and
    /// shadows.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be opened, has several bands or does not overlap `grid`.
    pub fn open(path: &Path, classes: &[f64], grid: &GeoGrid) -> Result<Self> {
        let (file, dataset) = RasterFile::open(path)?;
        let mut image = Image::of(file, &dataset, false)?;
        image.select(image.bands.iter().filter(|band| !band.is_alpha).cloned().collect());
        if image.bands.len() != 1 {
            refuse!(path, "has {} bands, and a mask must have one", image.bands.len());
        }
        let dropped = match classes {
            [] => MaskRule::by_default(&image, &dataset)?,
            _ => MaskRule::Classes(classes.to_vec()),
        };
        Self::laid(image, dropped, grid)
    }

    /// Lays the mask over another `grid`.
    pub(super) fn over(self, grid: &GeoGrid) -> Result<Self> {
        Self::laid(self.overlay.image.clone(), self.dropped, grid)
    }

    fn laid(image: Image, dropped: MaskRule, grid: &GeoGrid) -> Result<Self> {
        let overlay =
            Overlay { mapping: grid.mapping_to(&image.frame, true)?, image, averages: false };
        Ok(Self { overlay: Arc::new(overlay), dropped })
    }

    /// Lists every file that the mask depends on.
    pub fn files(&self) -> &[PathBuf] {
        &self.overlay.image.file.files
    }

    pub(super) fn reader(&self) -> MaskReader {
        MaskReader { reader: OverlayReader::new(&self.overlay), dropped: self.dropped.clone() }
    }
}

pub(super) struct MaskReader {
    reader: OverlayReader,
    dropped: MaskRule,
}

impl MaskReader {
    /// Returns 1 for the pixels of the grid's `window` that are kept, as a tile at `rect`.
    pub fn read(&mut self, window: Rect, rect: Rect) -> Result<Tile<u8>> {
        let classes = self.reader.read(window, rect)?.band(0);
        let kept = Zip::from(&classes.samples.to_f64())
            .map_collect(|class| u8::from(class.is_finite() && !self.dropped.contains(*class)));
        Ok(all_valid([Some(Tile::new(rect, kept)), classes.mask]).expect("there is a mask"))
    }
}

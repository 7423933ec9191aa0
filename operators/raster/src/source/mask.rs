use std::path::{Path, PathBuf};
use std::sync::Arc;

use ndarray::Zip;
use swathflow_tiles::{Rect, Result, Tile, bail};

use super::image::{Image, all_valid};
use super::mask_codes::MaskRule;
use super::overlay::{Overlay, OverlayReader};
use super::{GeoGrid, RasterFile};

/// A raster that says which pixels of another to keep. It is resampled by nearest neighbour, and where
/// it has no data, or does not reach, nothing is kept.
#[derive(Clone, Debug)]
pub struct Mask {
    overlay: Arc<Overlay>,
    dropped: MaskRule,
}

impl Mask {
    /// Lays `path` over `frame`. It drops the pixels with one of `classes` or, with none, those
    /// with 0. Landsat's `QA_PIXEL` and Sentinel-2's `SCL` then drop their fill, clouds and
    /// shadows.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be opened, has several bands or does not overlap `grid`.
    pub fn open(path: &Path, classes: &[f64], frame: &GeoGrid) -> Result<Self> {
        let (file, dataset) = RasterFile::open(path)?;
        let mut image = Image::of(file, &dataset, false)?;
        image.select(image.bands.iter().filter(|band| !band.is_alpha).cloned().collect());
        if image.bands.len() != 1 {
            bail!(
                in path,
                "{} has {} bands, and a mask must have one",
                path.display(),
                image.bands.len()
            );
        }
        let dropped = match classes {
            [] => MaskRule::by_default(&image, &dataset)?,
            _ => MaskRule::Classes(classes.to_vec()),
        };
        Self::laid(image, dropped, frame)
    }

    /// Lays it over another `frame`.
    pub(super) fn over(self, frame: &GeoGrid) -> Result<Self> {
        Self::laid(self.overlay.image.clone(), self.dropped, frame)
    }

    fn laid(image: Image, dropped: MaskRule, frame: &GeoGrid) -> Result<Self> {
        let overlay =
            Overlay { mapping: frame.mapping_to(&image.frame, true)?, image, averages: false };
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

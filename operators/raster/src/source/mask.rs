use std::path::{Path, PathBuf};
use std::sync::Arc;

use ndarray::Zip;
use swathflow_tiles::{Rect, Result, Tile, bail};

use super::Frame;
use super::image::{Image, all_valid};
use super::overlay::{Overlay, OverlayReader};

/// A raster that says which pixels of another to keep. It is resampled by nearest neighbour, and where
/// it has no data, or does not reach, nothing is kept.
#[derive(Clone, Debug)]
pub struct Mask {
    overlay: Arc<Overlay>,
    dropped: Vec<f64>,
}

impl Mask {
    /// Lays `path` over `frame`. It drops the pixels with one of `classes` or, with none, those with 0.
    pub fn open(path: &Path, classes: &[f64], frame: &Frame) -> Result<Self> {
        let mut image = Image::open(path, false)?;
        image.select(image.bands.iter().filter(|band| !band.is_alpha).cloned().collect());
        if image.bands.len() != 1 {
            bail!("{} has {} bands, and a mask must have one", path.display(), image.bands.len());
        }
        let overlay =
            Overlay { mapping: frame.mapping_to(&image.frame, true)?, image, averages: false };
        Ok(Self {
            overlay: Arc::new(overlay),
            dropped: if classes.is_empty() { vec![0.0] } else { classes.to_vec() },
        })
    }

    /// Every file that it depends on.
    pub fn files(&self) -> &[PathBuf] {
        &self.overlay.image.file.files
    }

    pub(super) fn reader(&self) -> MaskReader {
        MaskReader { reader: OverlayReader::new(&self.overlay), dropped: self.dropped.clone() }
    }
}

pub(super) struct MaskReader {
    reader: OverlayReader,
    dropped: Vec<f64>,
}

impl MaskReader {
    /// 1 for the pixels of the frame's `window` that are kept, as a tile at `rect`.
    pub fn read(&mut self, window: Rect, rect: Rect) -> Result<Tile<u8>> {
        let classes = self.reader.read(window, rect)?.band(0);
        let kept = Zip::from(&classes.samples.to_f64())
            .map_collect(|class| u8::from(class.is_finite() && !self.dropped.contains(class)));
        Ok(all_valid([Some(Tile::new(rect, kept)), classes.mask]).expect("there is a mask"))
    }
}

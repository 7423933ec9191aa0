use std::path::{Path, PathBuf};
use std::sync::Arc;

use gdal::Dataset;
use swathflow_tiles::{Context, Rect, Result, Tile, bail};

use super::image::Image;
use super::{Address, Extent, Frame, RasterFile};
use crate::Stored;
use crate::gdal_calls::read;

/// A raster of labels: whole numbers from 1, of any type. 0 and the file's own no data are no data.
#[derive(Clone, Debug)]
pub struct Labels {
    /// The part that is read.
    pub extent: Extent,
    image: Image,
}

impl Labels {
    /// Describes `path`, or the part `crop` of it.
    pub fn open(path: &Path, crop: Option<Rect>) -> Result<Self> {
        Self::at(path.into(), crop)
    }

    pub(super) fn at(address: Address, crop: Option<Rect>) -> Result<Self> {
        let (file, dataset) = RasterFile::open(address)?;
        let image = Image::of(file, &dataset, false)?;
        if image.bands.len() != 1 {
            bail!(
                "{} has {} bands, and labels have one",
                image.file.path.display(),
                image.bands.len()
            );
        }
        Ok(Self { extent: Extent::new(&image.frame, image.file.block, crop)?, image })
    }

    /// Its grid, before any crop.
    pub fn frame(&self) -> &Frame {
        &self.image.frame
    }

    /// Every file that it depends on.
    pub fn files(&self) -> &[PathBuf] {
        &self.image.file.files
    }
}

/// Reads windows of [`Labels`], which count from the crop's corner. Each worker needs its own.
pub struct LabelReader {
    labels: Arc<Labels>,
    dataset: Option<Dataset>,
}

impl LabelReader {
    /// The file is opened at the first read.
    pub fn new(labels: &Arc<Labels>) -> Self {
        Self { labels: Arc::clone(labels), dataset: None }
    }

    /// The labels of `rect`, with 0 for no data.
    pub fn read(&mut self, rect: Rect) -> Result<Tile<u32>> {
        let (image, window) = (&self.labels.image, self.labels.extent.in_file(rect));
        let dataset = image.file.opened(&mut self.dataset)?;
        if image.file.sample_type == u32::TYPE
            && image.bands[0].nodata == [0.0]
            && image.bands[0].masked_by.is_none()
        {
            return Ok(Tile::new(
                rect,
                read(dataset, &[1], window).context(|| image.file.cannot_read())?,
            ));
        }
        let values = image.read(dataset, window, rect)?.band(0).to_f64();
        if let Some(odd) =
            values.iter().find(|&&value| !value.is_nan() && f64::from(value as u32) != value)
        {
            bail!(
                "{} holds {odd}, and labels are whole numbers from 0 to {}; tag it as no data if it is",
                image.frame.name,
                u32::MAX
            );
        }
        Ok(Tile::new(rect, values.mapv(|value| value as u32)))
    }
}

use super::image::Image;
use super::{Address, Extent, GeoGrid, RasterFile};
use crate::prelude::*;

/// A raster of labels: whole numbers from 1, of any type. 0 and the file's own no data are no data.
#[derive(Clone, Debug)]
pub struct Labels {
    /// The part that is read.
    pub extent: Extent,
    image: Image,
    /// The amount that is added to each label as it is read: 1 if 0 is a segment.
    shift: u32,
}

impl Labels {
    /// Describes `path`, or the part `crop` of it.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be opened or has several bands, or if `crop` reaches beyond it.
    pub fn open(path: &Path, crop: Option<Rect>) -> Result<Self> {
        Self::at(path.into(), crop)
    }

    pub(super) fn at(address: Address, crop: Option<Rect>) -> Result<Self> {
        let (file, dataset) = RasterFile::open(address)?;
        let image = Image::of(file, &dataset, false)?;
        if image.bands.len() != 1 {
            refuse!(image.file.path, "has {} bands, and labels have one", image.bands.len());
        }
        Ok(Self { extent: image.frame.extent(image.file.block, crop)?, image, shift: 0 })
    }

    /// Counts 0 as a segment if the file names another no-data value. Labels are then read one higher.
    pub fn with_zero_as_segment(self) -> Self {
        let shift = u32::from(self.image.bands[0].tagged.is_some_and(|nodata| nodata != 0.0));
        Self { shift, ..self }
    }

    /// Returns the source of the labels, with 0 for no data. Rectangles count from the crop's corner.
    pub fn source(&self) -> Source<Tile<u32>> {
        let labels = Arc::new(self.clone());
        Source::new(move || {
            let mut reader = LabelReader::new(&labels);
            Ok(move |rect| reader.read(rect))
        })
    }

    /// Returns how much higher a label is read than it is stored.
    pub fn shift(&self) -> u32 {
        self.shift
    }

    /// Returns the grid, before any crop.
    pub fn frame(&self) -> &GeoGrid {
        &self.image.frame
    }

    /// Lists every file that the labels depend on.
    pub fn files(&self) -> &[PathBuf] {
        &self.image.file.files
    }
}

/// A reader of windows of [`Labels`], which count from the crop's corner. Each worker needs its own.
pub struct LabelReader {
    labels: Arc<Labels>,
    dataset: Option<Dataset>,
}

impl LabelReader {
    /// Creates a reader, which opens the file at the first read.
    pub fn new(labels: &Arc<Labels>) -> Self {
        Self { labels: Arc::clone(labels), dataset: None }
    }

    /// Reads the labels of `rect`, with 0 for no data.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read, or holds a value that is no label.
    pub fn read(&mut self, rect: Rect) -> Result<Tile<u32>> {
        let (image, window) = (&self.labels.image, self.labels.extent.in_file(rect));
        let dataset = image.file.opened(&mut self.dataset)?;
        if image.file.sample_type == u32::TYPE
            && image.bands[0].nodata == [0.0]
            && image.bands[0].masked_by.is_none()
        {
            return Ok(Tile::new(rect, image.file.read(dataset, &[1], window)?));
        }
        let values = image.read(dataset, window, rect)?.band(0).to_f64();
        let (shift, largest) = (self.labels.shift, u32::MAX - self.labels.shift);
        let is_label = |value: f64| f64::from((value as u32).min(largest)) == value;
        if let Some(odd) = values.iter().find(|&&value| !value.is_nan() && !is_label(value)) {
            bail!(
                in image.file.path,
                "{} holds {odd}, and labels are whole numbers from 0 to {largest}; tag it as no data if it is",
                image.frame.name
            );
        }
        let labels = values.mapv(|value| if value.is_nan() { 0 } else { value as u32 + shift });
        Ok(Tile::new(rect, labels))
    }
}

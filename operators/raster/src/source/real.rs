use std::cell::OnceCell;

use swathflow_tiles::{ImageTile, Samples};

use swathflow_kernels::groups::{MOST_COHERENCE, clamp_coherence};

use super::fills::{Content, is_sentinel};
use super::image::Image;
use super::{Address, Calibration, Extent, FillSearch, GeoGrid, RasterFile, Sourced};
use crate::prelude::*;

/// The distance that rounding may carry a value past its range.
const ROUNDING: f32 = 1e-3;

/// One band of physical values, such as phase or coherence. Clones are cheap.
#[derive(Clone, Debug)]
pub struct RealRaster(Arc<Image>);

impl RealRaster {
    /// Describes the raster at `path`. A refusal says that it is not `what`, such as `a coherence`.
    ///
    /// # Errors
    ///
    /// Fails if the raster cannot be opened, or is not one real band.
    pub fn open(path: &Path, what: &str) -> Result<Self> {
        Self::at(path.into(), what)
    }

    /// Describes the raster at `address`. A refusal says that it is not `what`, such as `a coherence`.
    ///
    /// # Errors
    ///
    /// Fails if the raster cannot be opened, or is not one real band.
    pub fn at(address: Address, what: &str) -> Result<Self> {
        let (file, dataset) = RasterFile::open(address)?;
        Self::of(file, &dataset, what)
    }

    pub(super) fn of(file: RasterFile, dataset: &Dataset, what: &str) -> Result<Self> {
        if !file.is_one_band() || file.sample_type.is_complex() {
            let (bands, stored) = (file.bands, file.sample_type.name());
            refuse!(
                file.path,
                "is not {what}: it has {bands} band(s) of {stored}, not one real band"
            );
        }
        Ok(Self(Arc::new(Image::of(file, dataset, false)?)))
    }

    /// Adds the `wavelength` that the format gives, unless a tag gives one.
    pub(super) fn or_with_wavelength(self, wavelength: Option<Sourced<f64>>) -> Self {
        let mut image = Arc::unwrap_or_clone(self.0);
        image.file.wavelength = image.file.wavelength.or(wavelength);
        Self(Arc::new(image))
    }

    /// Treats untagged fills as no data, as far as `search` allows.
    pub(super) fn search_fills(&mut self, content: Content, search: &FillSearch) {
        Arc::make_mut(&mut self.0).search_fills(content, search);
    }

    /// Tells whether the values have no scale or offset.
    pub(super) fn is_as_stored(&self) -> bool {
        let calibration = self.0.bands[0].calibration;
        (calibration.scale, calibration.offset) == (1.0, 0.0)
    }

    /// Returns the file's metadata.
    pub fn file(&self) -> &RasterFile {
        &self.0.file
    }

    /// Returns the grid of the pixels.
    pub fn frame(&self) -> &GeoGrid {
        &self.0.frame
    }

    /// Returns the extent of the part `crop`, or of the whole raster.
    ///
    /// # Errors
    ///
    /// Fails if `crop` reaches beyond the raster.
    pub fn extent(&self, crop: Option<Rect>) -> Result<Extent> {
        self.frame().extent(self.file().block, crop)
    }

    /// Opens a reader. Each worker needs its own.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be opened.
    pub fn reader(&self) -> Result<RealReader> {
        Ok(RealReader {
            dataset: self.file().direct_dataset()?,
            image: Arc::clone(&self.0),
            full_coherence: OnceCell::new(),
        })
    }
}

/// A reader of windows of a [`RealRaster`].
pub struct RealReader {
    image: Arc<Image>,
    dataset: Dataset,
    /// The value that stands for a coherence of 1.
    full_coherence: OnceCell<Result<f32>>,
}

impl RealReader {
    /// Reads `window` as (row, column), with the scale and offset applied, and NaN for no data.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read.
    pub fn read(&self, window: Rect) -> Result<Array2<f32>> {
        let band = self.image.read(&self.dataset, window, window)?.band(0);
        let calibration = self.image.bands[0].calibration;
        let scale = self.image.file.address.scale.unwrap_or(calibration.scale);
        let (scale, offset) = (scale as f32, calibration.offset as f32);
        let physical =
            |stored: f32| if stored.is_finite() { stored * scale + offset } else { f32::NAN };
        Ok(match band {
            ImageTile { samples: Samples::F32(tile), mask: None } => {
                tile.into_plane().mapv_into(physical)
            }
            _ => band.to_f64().index_axis(Axis(0), 0).mapv(|stored| physical(stored as f32)),
        })
    }

    /// Reads `window` with all the digits that the file has, converted to our convention.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read.
    pub fn read_f64(&self, window: Rect) -> Result<Array2<f64>> {
        let band = self.image.read(&self.dataset, window, window)?.band(0);
        let stored = match band {
            ImageTile { samples: Samples::F64(tile), mask: None } => tile.into_plane(),
            _ => band.to_f64().index_axis_move(Axis(0), 0),
        };
        let Calibration { scale, offset, .. } = self.image.bands[0].calibration;
        let values =
            stored.mapv_into(|it| if it.is_finite() { it * scale + offset } else { f64::NAN });
        Ok(match self.image.file.address.convert {
            Some(convert) => values.mapv_into(|it| if it.is_nan() { it } else { convert(it) }),
            None => values,
        })
    }

    /// Reads `window` as [`read`](Self::read) does, for values that must lie from `low` to `high`.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read, or if a value lies outside, which the error explains with
    /// `rule`.
    pub fn read_within(
        &self,
        window: Rect,
        low: f32,
        high: f32,
        rule: &str,
    ) -> Result<Array2<f32>> {
        self.check_within(self.read(window)?, window, [low, high], rule)
    }

    fn check_within(
        &self,
        values: Array2<f32>,
        window: Rect,
        [low, high]: [f32; 2],
        rule: &str,
    ) -> Result<Array2<f32>> {
        let is_outside = |value: f32| (value < low - ROUNDING) | (value > high + ROUNDING);
        // The first test vectorises, and the second finds the place.
        if values.fold(false, |found, &value| found | is_outside(value))
            && let Some(((row, col), value)) =
                values.indexed_iter().find(|(_, value)| is_outside(**value))
        {
            let (row, col) = (window.top + row, window.left + col);
            refuse!(self.image.file.path, "holds {value} at row {row}, column {col}, but {rule}");
        }
        Ok(values)
    }

    /// Reads coherence from 0 to 1, with 0 for no data. Bytes without a scale count up to 255.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read, or if a value lies well outside that range.
    pub fn read_coherence(&self, window: Rect) -> Result<Array2<f32>> {
        let full = self.full_coherence.get_or_init(|| self.find_full_coherence()).clone()?;
        let mut values = self.read(window)?;
        // Most windows need no more than this test, which vectorises.
        let is_odd = |value: f32| !value.is_nan() & !(0.0..=MOST_COHERENCE).contains(&value);
        if full != 1.0 || values.fold(false, |any, &it| any | is_odd(it)) {
            values.mapv_inplace(|it| if is_sentinel(it.into()) { 0.0 } else { it / full });
            let rule = "coherence lies between 0 and 1";
            values = self.check_within(values, window, [0.0, MOST_COHERENCE], rule)?;
        }
        Ok(values.mapv_into(clamp_coherence))
    }

    fn find_full_coherence(&self) -> Result<f32> {
        let (file, band) = (&self.image.file, &self.image.bands[0]);
        let scale = file.address.scale.unwrap_or(band.calibration.scale);
        if file.sample_type != u8::TYPE || scale != 1.0 {
            return Ok(1.0);
        }
        // A mask of 0 and 1 can stand in for coherence.
        let sample = self.image.stored(&self.dataset).sample(band.number)?;
        let highest = sample.values().fold(0.0, f64::max);
        Ok(if highest == 1.0 { 1.0 } else { u8::MAX.into() })
    }
}

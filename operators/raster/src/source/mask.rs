use ndarray::Zip;

use super::image::Image;
use super::mask_codes::MaskRule;
use super::overlay::{Overlay, OverlayReader};
use super::planes::all_valid;
use super::vectors::{Accepted, Vectors};
use super::{GeoGrid, RasterFile, is_vector_file};
use crate::prelude::*;

/// A raster or polygons that say which pixels of an image to keep.
///
/// A raster is resampled by nearest neighbour, and where it has no data, or does not reach, nothing is kept.
/// Polygons keep the pixels whose centres lie in them.
#[derive(Clone, Debug)]
pub struct Mask(Kind);

#[derive(Clone, Debug)]
enum Kind {
    /// A raster, and the values that it drops.
    Raster(Arc<Overlay>, MaskRule),
    Polygons(PathBuf, Arc<Vectors>),
}

impl Mask {
    /// Lays `path` over `grid`. A raster drops the pixels with one of `classes` or, with none, those
    /// with 0. Landsat's `QA_PIXEL` and Sentinel-2's `SCL` then drop their fill, clouds and
    /// shadows.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be opened, has several bands or does not overlap `grid`, or if polygons
    /// come with `classes`.
    pub fn open(path: &Path, classes: &[f64], grid: &GeoGrid) -> Result<Self> {
        if is_vector_file(path) {
            if !classes.is_empty() {
                refuse!(path, "has polygons, and --mask-values needs a raster");
            }
            let polygons = Vectors::open(path, grid, None, Accepted::Polygons)?;
            return Ok(Self(Kind::Polygons(path.to_owned(), Arc::new(polygons))));
        }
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
        match self.0 {
            Kind::Raster(overlay, dropped) => Self::laid(overlay.image.clone(), dropped, grid),
            Kind::Polygons(path, _) => Self::open(&path, &[], grid),
        }
    }

    fn laid(image: Image, dropped: MaskRule, grid: &GeoGrid) -> Result<Self> {
        let overlay =
            Overlay { mapping: grid.mapping_to(&image.frame, true)?, image, averages: false };
        Ok(Self(Kind::Raster(Arc::new(overlay), dropped)))
    }

    /// Lists every file that the mask depends on.
    pub fn files(&self) -> &[PathBuf] {
        match &self.0 {
            Kind::Raster(overlay, _) => &overlay.image.file.files,
            Kind::Polygons(_, polygons) => &polygons.files,
        }
    }

    pub(super) fn reader(&self) -> MaskReader {
        MaskReader { mask: self.clone(), opened: None }
    }
}

pub(super) struct MaskReader {
    mask: Mask,
    opened: Option<OverlayReader>,
}

impl MaskReader {
    /// Returns 1 for the pixels of the grid's `window` that are kept, as a tile at `rect`.
    pub fn read(&mut self, window: Rect, rect: Rect) -> Result<Tile<u8>> {
        let (overlay, dropped) = match &self.mask.0 {
            Kind::Raster(overlay, dropped) => (overlay, dropped),
            Kind::Polygons(_, polygons) => {
                return Ok(Tile::new(rect, polygons.burn(window, 1).mapv(|it| u8::from(it > 0))));
            }
        };
        let reader = self.opened.get_or_insert_with(|| OverlayReader::new(overlay));
        let classes = reader.read(window, rect)?.band(0);
        let kept = Zip::from(&classes.samples.to_f64())
            .map_collect(|class| u8::from(class.is_finite() && !dropped.contains(*class)));
        Ok(all_valid([Some(Tile::new(rect, kept)), classes.mask]).expect("there is a mask"))
    }
}

//! Classes on a grid, from rasters or from labelled points and polygons.

use gdal::raster::RasterBand;
use swathflow_tiles::ImageTile;

use super::folders::stem;
use super::vectors::Accepted;
use super::{GeoGrid, Labels, RasterFile, date_of_path, is_vector_file};
use crate::layer::Layer;
use crate::prelude::*;

/// The quality layers of Sentinel-2, Landsat and HLS, which hold classes or bits.
const QUALITY_LAYERS: [&str; 6] = ["SCL", "QA60", "QA_PIXEL", "QA_RADSAT", "QA_AEROSOL", "Fmask"];

/// A class for some pixels of a grid. 0 is a class like any other, unless the file says that it is no data.
#[derive(Clone, Debug)]
pub struct Classes {
    /// The name for its columns: its file's, or that of a quality layer with its date.
    pub name: String,
    /// The text of each class from 1, if classes have texts.
    pub texts: Option<Arc<[String]>>,
    /// The classes, as labels.
    pub labels: Labels,
}

/// Returns the quality layer that `path` is named after, if any.
fn quality_layer(path: &Path) -> Option<&'static str> {
    let words = format!("_{}_", stem(path).to_uppercase().replace(['.', '-'], "_"));
    QUALITY_LAYERS.into_iter().find(|layer| words.contains(&format!("_{}_", layer.to_uppercase())))
}

/// Tells whether `band` has a colour table that is more than a scale of greys.
fn has_colours(band: &RasterBand) -> bool {
    band.color_table().is_some_and(|table| {
        let colours = (0..table.entry_count()).filter_map(|at| table.entry_as_rgb(at));
        colours.into_iter().any(|it| it.r != it.g || it.g != it.b)
    })
}

impl Classes {
    /// Tells whether the raster at `path` holds classes, which have no mean: it has a colour table or names
    /// for its values, is a product's quality layer, or is our own labels or classes.
    pub fn are_in(path: &Path) -> bool {
        let Ok((file, dataset)) = RasterFile::open(path) else { return false };
        let Ok(band) = dataset.rasterband(1) else { return false };
        if tag(&dataset, "SWATHFLOW_FORMAT").is_some() && file.sample_type == u32::TYPE {
            return true;
        }
        // SAFETY: the band is open, and the list is only compared with null.
        let has_names =
            !unsafe { gdal_sys::GDALGetRasterCategoryNames(band.c_rasterband()) }.is_null();
        let is_thematic = band.metadata_item("LAYER_TYPE", "").is_some_and(|it| it == "thematic");
        let is_whole = ![f32::TYPE, f64::TYPE].contains(&file.sample_type);
        let is_marked =
            has_names || is_thematic || has_colours(&band) || quality_layer(path).is_some();
        file.bands == 1 && (tag(&dataset, "CLASSES").is_some() || is_whole && is_marked)
    }

    /// Lays the raster, points or polygons of `path` over the part `crop` of `grid`. Features have their class
    /// in `column`, or else in the one called `class`, or in their only one.
    ///
    /// # Errors
    ///
    /// Fails as [`Labels::over`] does, or if it is unclear which column has the classes.
    pub fn over(
        path: &Path,
        grid: &GeoGrid,
        crop: Option<Rect>,
        column: Option<&str>,
    ) -> Result<Self> {
        if is_vector_file(path) {
            let labels = Labels::laid(path, grid, crop, column, Accepted::Classes)?;
            return Ok(Self { name: super::vectors::name_of(path), texts: labels.names(), labels });
        }
        let labels = Labels::over(path, grid, crop, None)?;
        let (file, dataset) = RasterFile::open(path)?;
        let layer = quality_layer(path);
        let is_zero_a_class = file.nodata != Some(0.0) && layer != Some("SCL");
        let name = match (layer, date_of_path(path)) {
            (Some(layer), Some(date)) => format!("{layer}_{date}"),
            (layer, _) => layer.map_or(stem(path), str::to_owned),
        };
        let texts =
            Vec::from_iter((1..).map_while(|class| tag(&dataset, &Layer::class_tag(class))));
        let has_texts = (1..).zip(&texts).any(|(class, text): (u32, _)| class.to_string() != *text);
        let texts = (has_texts && !is_zero_a_class).then(|| texts.into());
        Ok(Self { name, texts, labels: labels.shifted(is_zero_a_class.into()) })
    }

    /// Returns the source of the classes as numbers, with NaN where there is none.
    pub fn source(&self) -> Source<ImageTile> {
        let shift = self.labels.shift();
        let class = move |label: u32| if label == 0 { f64::NAN } else { f64::from(label - shift) };
        self.labels.source().map(move |tile| Tile::new(tile.rect(), tile.view().mapv(class)).into())
    }
}

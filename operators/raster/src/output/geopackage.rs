use gdal::DriverManager;
use gdal::config::set_config_option;
use gdal::spatial_ref::SpatialRef;
use gdal::vector::{
    Feature, Geometry, LayerAccess, LayerOptions, OGRFieldType, OGRwkbGeometryType,
};

use crate::prelude::*;

/// The version of what the layers' columns mean.
const FORMAT: u32 = 1;

/// The most columns of values. SQLite allows 2,000 in all.
pub const MAX_FEATURE_COLUMNS: usize = 1990;

pub(super) const LITTLE_ENDIAN: u8 = 1;

/// The type of a layer's geometry.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "each variant is named after its type")]
pub enum GeometryType {
    Points,
    Polygons,
    MultiPolygons,
}

/// The description of a GeoPackage's layer.
pub struct Features<'a> {
    /// The layer's name.
    pub layer: &'a str,
    /// The type of the features' geometry.
    pub shapes: GeometryType,
    /// The names of the integer columns, which come first.
    pub counts: &'a [&'a str],
    /// The names of the floating-point columns.
    pub columns: &'a [String],
    /// The layer's metadata.
    pub tags: &'a [(String, String)],
}

/// One feature.
pub struct FeatureRecord<'a> {
    /// The feature's id.
    pub id: i64,
    /// The value of each integer column.
    pub counts: &'a [i64],
    /// The value of each floating-point column.
    pub values: &'a [Option<f64>],
    /// The geometry, as well-known binary.
    pub geometry: &'a [u8],
}

/// Encodes the point (x, y) as well-known binary.
pub fn point_to_wkb((x, y): (f64, f64)) -> Vec<u8> {
    let place = [x, y].map(f64::to_le_bytes);
    [&[LITTLE_ENDIAN][..], &OGRwkbGeometryType::wkbPoint.to_le_bytes(), place.as_flattened()]
        .concat()
}

/// A GeoPackage with one layer.
pub struct FeatureWriter {
    dataset: Dataset,
    cannot_write: String,
}

impl FeatureWriter {
    /// Creates the file `path`, which errors call `shown`.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be written.
    pub fn create(
        path: &Path,
        shown: &Path,
        placed: &Georeferencing,
        features: &Features,
    ) -> Result<Self> {
        let cannot_write = format!("cannot write {}", shown.display());
        let made = catch_gdal_errors(|| {
            // The file is staged, and synced whole. From GDAL 3.8 the index is built in memory up to a limit.
            let settings = [
                ("OGR_SQLITE_JOURNAL", "OFF"),
                ("OGR_SQLITE_SYNCHRONOUS", "OFF"),
                ("OGR_GPKG_MAX_RAM_USAGE_RTREE", "33554432"),
            ];
            settings.into_iter().try_for_each(|(key, value)| set_config_option(key, value))?;
            let mut dataset =
                DriverManager::get_driver_by_name("GPKG")?.create_vector_only(path)?;
            let crs = match placed.transform.is_some() && placed.has_crs() {
                true => placed.spatial_ref()?,
                // Without one, the driver would declare degrees.
                false => SpatialRef::from_wkt(r#"LOCAL_CS["Undefined Cartesian SRS"]"#)?,
            };
            let ty = match features.shapes {
                GeometryType::Points => OGRwkbGeometryType::wkbPoint,
                GeometryType::Polygons => OGRwkbGeometryType::wkbPolygon,
                GeometryType::MultiPolygons => OGRwkbGeometryType::wkbMultiPolygon,
            };
            let options = LayerOptions { name: features.layer, srs: Some(&crs), ty, options: None };
            let mut layer = dataset.create_layer(options)?;
            let counts = features.counts.iter().map(|&name| (name, OGRFieldType::OFTInteger64));
            let values = features.columns.iter().map(|name| (&name[..], OGRFieldType::OFTReal));
            layer.create_defn_fields(&Vec::from_iter(counts.chain(values)))?;
            layer.set_metadata_item("SWATHFLOW_FORMAT", &FORMAT.to_string(), "")?;
            for (key, value) in features.tags {
                layer.set_metadata_item(key, value, "")?;
            }
            // SAFETY: the dataset is open. The crate's transactions borrow it, and cannot be kept.
            checked(unsafe { gdal_sys::GDALDatasetStartTransaction(dataset.c_dataset(), 0) })?;
            Ok(dataset)
        });
        Ok(Self { dataset: made.context(|| &cannot_write)?, cannot_write })
    }

    /// Adds `record`.
    ///
    /// # Errors
    ///
    /// Fails if the feature is invalid, or cannot be written.
    pub fn append(&mut self, record: &FeatureRecord) -> Result<()> {
        let appended = catch_gdal_errors(|| {
            let layer = self.dataset.layer(0)?;
            let mut feature = Feature::new(layer.defn())?;
            for (field, &count) in record.counts.iter().enumerate() {
                feature.set_field_integer64(field, count)?;
            }
            for (field, value) in (record.counts.len()..).zip(record.values) {
                value.map_or(Ok(()), |value| feature.set_field_double(field, value))?;
            }
            feature.set_geometry(Geometry::from_wkb(record.geometry)?)?;
            // SAFETY: the feature is alive.
            checked(unsafe { gdal_sys::OGR_F_SetFID(feature.c_feature(), record.id) })?;
            Ok(feature.create(&layer)?)
        });
        appended.context(|| &self.cannot_write)
    }

    /// Completes the file and its spatial index.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be written.
    pub fn finish(self) -> Result<()> {
        let Self { dataset, cannot_write } = self;
        let finished = catch_gdal_errors(|| {
            // SAFETY: the dataset is open.
            checked(unsafe { gdal_sys::GDALDatasetCommitTransaction(dataset.c_dataset()) })?;
            Ok(dataset.close()?)
        });
        finished.context(|| cannot_write)
    }
}

fn checked(status: gdal_sys::OGRErr::Type) -> Fallible<()> {
    let is_done = status == gdal_sys::OGRErr::OGRERR_NONE;
    if is_done { Ok(()) } else { Err(format!("OGR failed with code {status}").into()) }
}

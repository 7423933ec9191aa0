use std::path::Path;

use gdal::config::set_config_option;
use gdal::spatial_ref::SpatialRef;
use gdal::vector::{
    Feature, Geometry, LayerAccess, LayerOptions, OGRFieldType, OGRwkbGeometryType,
};
use gdal::{Dataset, DriverManager, GeoTransform, Metadata};
use serde::{Deserialize, Serialize};
use swathflow_tiles::{Context, Result};

use crate::Georeferencing;
use crate::gdal_calls::strictly;

/// The version of what the layer's columns mean.
const FORMAT: u32 = 1;

/// The most columns of values. SQLite allows 2,000 in all.
pub const MAX_POLYGON_COLUMNS: usize = 1990;

/// One segment's geometry and attributes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PolygonRecord {
    /// Also the feature's id.
    pub label: u32,
    /// The number of pixels.
    pub pixels: u64,
    /// One for each other column.
    pub values: Vec<Option<f64>>,
    /// From [`to_wkb`].
    #[serde(with = "serde_bytes")]
    pub geometry: Vec<u8>,
}

/// `polygons`, whose rings are corners (row, column) with shells anticlockwise as an image is shown, as
/// well-known binary on the ground. It is a multipolygon if `multi`, and else the first polygon.
pub fn to_wkb(polygons: &[Vec<Vec<[u32; 2]>>], t: &GeoTransform, multi: bool) -> Vec<u8> {
    const LITTLE_ENDIAN: u8 = 1;
    let begin = |bytes: &mut Vec<u8>, kind: u32, count: usize| {
        bytes.push(LITTLE_ENDIAN);
        bytes.extend([kind, count as u32].map(u32::to_le_bytes).as_flattened());
    };
    let (is_turned, is_mirrored) = (t[2] != 0.0 || t[4] != 0.0, t[1] * t[5] > t[2] * t[4]);
    let mut bytes = Vec::with_capacity(
        64 + 16 * polygons.iter().flatten().map(|ring| ring.len() + 2).sum::<usize>(),
    );
    if multi {
        begin(&mut bytes, OGRwkbGeometryType::wkbMultiPolygon, polygons.len());
    }
    for rings in polygons {
        begin(&mut bytes, OGRwkbGeometryType::wkbPolygon, rings.len());
        for ring in rings {
            let mut points = vec![ring[0]];
            for &corner in ring[1..].iter().chain(&ring[..1]) {
                // On a turned grid, a neighbour's corner would lie a rounding error off a longer edge.
                while let Some(&last) = points.last().filter(|&&last| last != corner) {
                    let one_step = |axis: usize| {
                        corner[axis].clamp(last[axis].saturating_sub(1), last[axis] + 1)
                    };
                    points.push(if is_turned { [one_step(0), one_step(1)] } else { corner });
                }
            }
            if is_mirrored {
                points.reverse();
            }
            bytes.extend((points.len() as u32).to_le_bytes());
            for [row, col] in points.into_iter().map(|point| point.map(f64::from)) {
                bytes.extend(
                    [t[0] + col * t[1] + row * t[2], t[3] + col * t[4] + row * t[5]]
                        .map(f64::to_le_bytes)
                        .as_flattened(),
                );
            }
        }
    }
    bytes
}

/// A GeoPackage with one layer, `segments`.
pub struct PolygonWriter {
    dataset: Dataset,
    cannot_write: String,
}

impl PolygonWriter {
    /// Starts `path`, with `label`, `pixels` and `columns`. Errors name `shown`.
    pub fn create(
        path: &Path,
        shown: &Path,
        placed: &Georeferencing,
        columns: &[String],
        tags: &[(String, String)],
        multi: bool,
    ) -> Result<Self> {
        let cannot_write = format!("cannot write {}", shown.display());
        let made = strictly(|| {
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
            let ty = if multi {
                OGRwkbGeometryType::wkbMultiPolygon
            } else {
                OGRwkbGeometryType::wkbPolygon
            };
            let mut layer = dataset.create_layer(LayerOptions {
                name: "segments",
                srs: Some(&crs),
                ty,
                options: None,
            })?;
            let counts = ["label", "pixels"].map(|name| (name, OGRFieldType::OFTInteger64));
            layer.create_defn_fields(&Vec::from_iter(
                counts
                    .into_iter()
                    .chain(columns.iter().map(|name| (&name[..], OGRFieldType::OFTReal))),
            ))?;
            layer.set_metadata_item("SWATHFLOW_FORMAT", &FORMAT.to_string(), "")?;
            tags.iter().try_for_each(|(key, value)| layer.set_metadata_item(key, value, ""))?;
            // SAFETY: the dataset is open. The crate's transactions borrow it, and cannot be kept.
            checked(unsafe { gdal_sys::GDALDatasetStartTransaction(dataset.c_dataset(), 0) })?;
            Ok(dataset)
        });
        Ok(Self { dataset: made.context(|| &cannot_write)?, cannot_write })
    }

    /// Adds `records`.
    pub fn append(&mut self, records: &[PolygonRecord]) -> Result<()> {
        let appended = strictly(|| {
            let layer = self.dataset.layer(0)?;
            for record in records {
                let mut feature = Feature::new(layer.defn())?;
                feature.set_field_integer64(0, record.label.into())?;
                feature.set_field_integer64(1, record.pixels as i64)?;
                for (field, value) in (2..).zip(&record.values) {
                    value.map_or(Ok(()), |value| feature.set_field_double(field, value))?;
                }
                feature.set_geometry(Geometry::from_wkb(&record.geometry)?)?;
                // SAFETY: the feature is alive.
                checked(unsafe {
                    gdal_sys::OGR_F_SetFID(feature.c_feature(), record.label.into())
                })?;
                feature.create(&layer)?;
            }
            Ok(())
        });
        appended.context(|| &self.cannot_write)
    }

    /// Completes the file and its spatial index.
    pub fn finish(self) -> Result<()> {
        let Self { dataset, cannot_write } = self;
        let finished = strictly(|| {
            // SAFETY: the dataset is open.
            checked(unsafe { gdal_sys::GDALDatasetCommitTransaction(dataset.c_dataset()) })?;
            Ok(dataset.close()?)
        });
        finished.context(|| cannot_write)
    }
}

fn checked(status: gdal_sys::OGRErr::Type) -> Result<(), Box<dyn std::error::Error>> {
    if status == gdal_sys::OGRErr::OGRERR_NONE {
        Ok(())
    } else {
        Err(format!("OGR failed with code {status}").into())
    }
}

//! The header and tags of a staged GeoTIFF, which GDAL makes.

use gdal::vsi;

use super::legend::set_legend;
use super::{Layer, RASTER_FORMAT, Rasters};
use crate::gdal_calls::{create_dataset, in_memory, options, set_unit};
use crate::prelude::*;

/// A TIFF without pixels.
pub(super) struct Header {
    pub tiff: Vec<u8>,
    /// GDAL's `.aux.xml`, for a coordinate system that GeoTIFF cannot express.
    pub sidecar: Option<Vec<u8>>,
}

/// Appends `suffix` to the whole name of `path`.
pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub(super) fn layout(block: Shape) -> [(&'static str, String); 4] {
    [
        ("TILED", "YES".into()),
        ("BLOCKYSIZE", block.rows.to_string()),
        ("BLOCKXSIZE", block.cols.to_string()),
        ("COMPRESS", "ZSTD".into()),
    ]
}

fn create(path: &Path, rasters: &Rasters, layer: &Layer) -> Fallible<Dataset> {
    // Data that does not compress grows a little, and a file with many writers has gaps.
    let stored = rasters.blocks().ids().len() * rasters.block.area() * layer.bytes_per_pixel();
    let stored = stored + usize::from(layer.has_overviews) * stored / 3;
    let is_rgb = (layer.bands, layer.sample_type) == (3, u8::TYPE);
    let more = [
        ("BIGTIFF", if stored > 3_800_000_000 { "YES" } else { "NO" }),
        ("PHOTOMETRIC", if is_rgb { "RGB" } else { "MINISBLACK" }),
        ("INTERLEAVE", "PIXEL"),
        ("SPARSE_OK", "TRUE"),
        ("ENDIANNESS", "NATIVE"),
    ];
    let more = more.map(|(key, value)| (key, value.into()));
    let options = options(layout(rasters.block).into_iter().chain(more))?;
    let mut dataset =
        create_dataset("GTiff", path, rasters.size, layer.bands, layer.sample_type, &options)?;
    rasters.georeferencing.apply(&mut dataset)?;
    dataset.set_metadata_item("SWATHFLOW_FORMAT", &RASTER_FORMAT.to_string(), "")?;
    for (key, value) in rasters.tags.iter().chain(&layer.tags) {
        dataset.set_metadata_item(key, value, "")?;
    }
    for band in dataset.rasterbands().filter(|_| layer.nodata.is_some()) {
        band?.set_no_data_value(layer.nodata)?;
    }
    for (band, name) in dataset.rasterbands().zip(layer.band_descriptions()) {
        band?.set_description(name)?;
    }
    set_legend(&dataset, layer)?;
    if let Some(unit) = layer.tagged("UNITS") {
        dataset.rasterbands().try_for_each(|band| set_unit(&band?, unit))?;
    }
    Ok(dataset)
}

pub(super) fn header(rasters: &Rasters, layer: &Layer) -> Result<Header, String> {
    header_with(rasters, layer, |_| Ok(()))
}

/// Makes the header, with what `amend` adds to it.
pub(super) fn header_with(
    rasters: &Rasters,
    layer: &Layer,
    amend: impl FnOnce(&mut Dataset) -> Fallible<()>,
) -> Result<Header, String> {
    let path = in_memory();
    let tiff = catch_gdal_errors(|| {
        let mut dataset = create(&path, rasters, layer)?;
        amend(&mut dataset)?;
        dataset.close()?;
        Ok(vsi::get_vsi_mem_file_bytes_owned(&path)?)
    })?;
    let sidecar = vsi::get_vsi_mem_file_bytes_owned(with_suffix(&path, ".aux.xml")).ok();
    Ok(Header { tiff, sidecar })
}

/// Gives `trial` a small file like `layer`, and a folder in memory to copy that into.
pub(super) fn try_on_sample<T>(
    rasters: &Rasters,
    layer: &Layer,
    trial: impl FnOnce(&Dataset, &Path) -> Fallible<T>,
) -> Result<T, String> {
    let (path, folder) = (in_memory(), in_memory().with_extension(""));
    let small = Rasters { size: Shape::square(16), layers: Vec::new(), ..rasters.clone() };
    let outcome = catch_gdal_errors(|| trial(&create(&path, &small, layer)?, &folder));
    let made = vsi::read_dir(&folder, false).unwrap_or_default();
    for path in made.iter().map(|name| folder.join(name)).chain([path]) {
        drop(vsi::unlink_mem_file(path));
    }
    outcome
}

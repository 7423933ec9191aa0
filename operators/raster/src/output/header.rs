//! GDAL makes each file's header and tags, and any copy with other creation options.

use std::ffi::c_int;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering};

use gdal::cpl::CslStringList;
use gdal::{Dataset, Driver, DriverManager, Metadata, vsi};
use swathflow_tiles::{Error, Result, Shape};

use super::{Layer, RASTER_FORMAT, Rasters};
use crate::Stored;
use crate::gdal_calls::{c_path, catch_gdal_errors};

pub(crate) type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

/// A TIFF without pixels.
pub(super) struct Header {
    pub tiff: Vec<u8>,
    /// GDAL's `.aux.xml`, for a coordinate system that GeoTIFF cannot express.
    pub sidecar: Option<Vec<u8>>,
}

pub(super) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub(crate) fn in_memory() -> PathBuf {
    static MADE: AtomicU64 = AtomicU64::new(0);
    format!("/vsimem/swathflow-{}.tif", MADE.fetch_add(1, Ordering::Relaxed)).into()
}

pub(crate) fn options<'a>(
    pairs: impl IntoIterator<Item = (&'a str, String)>,
) -> Fallible<CslStringList> {
    let mut list = CslStringList::new();
    pairs.into_iter().try_for_each(|(key, value)| list.set_name_value(key, &value))?;
    Ok(list)
}

fn layout(block: Shape) -> [(&'static str, String); 4] {
    [
        ("TILED", "YES".into()),
        ("BLOCKYSIZE", block.rows.to_string()),
        ("BLOCKXSIZE", block.cols.to_string()),
        ("COMPRESS", "ZSTD".into()),
    ]
}

fn create(path: &Path, rasters: &Rasters, layer: &Layer) -> Fallible<Dataset> {
    // Data that does not compress grows a little, and a resumed file may hold a few dead blocks.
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
    let options = options(
        layout(rasters.block).into_iter().chain(more.map(|(key, value)| (key, value.into()))),
    )?;
    let (driver, name) = (DriverManager::get_driver_by_name("GTiff")?, c_path(path)?);
    let [cols, rows, bands] =
        [rasters.size.cols, rasters.size.rows, layer.bands].map(|count| count as c_int);
    // SAFETY: the name and the options outlive the call. The crate's own call cannot make complex bands.
    let made = unsafe {
        gdal_sys::GDALCreate(
            driver.c_driver(),
            name.as_ptr(),
            cols,
            rows,
            bands,
            layer.sample_type.0,
            options.as_ptr(),
        )
    };
    if made.is_null() {
        return Err("GDAL made no file".into());
    }
    // SAFETY: the handle is open, and nothing else owns it.
    Ok(unsafe { Dataset::from_c_dataset(made) })
}

fn describe(dataset: &mut Dataset, rasters: &Rasters, layer: &Layer) -> Fallible<()> {
    rasters.georeferencing.apply(dataset)?;
    dataset.set_metadata_item("SWATHFLOW_FORMAT", &RASTER_FORMAT.to_string(), "")?;
    for (key, value) in rasters.tags.iter().chain(&layer.tags) {
        dataset.set_metadata_item(key, value, "")?;
    }
    for band in dataset.rasterbands().filter(|_| layer.nodata.is_some()) {
        band?.set_no_data_value(layer.nodata)?;
    }
    for (band, name) in dataset.rasterbands().zip(&layer.band_names) {
        band?.set_description(name)?;
    }
    Ok(())
}

pub(super) fn header(rasters: &Rasters, layer: &Layer) -> Result<Header, String> {
    let path = in_memory();
    let tiff = catch_gdal_errors(|| {
        let mut dataset = create(&path, rasters, layer)?;
        describe(&mut dataset, rasters, layer)?;
        dataset.close()?;
        Ok(vsi::get_vsi_mem_file_bytes_owned(&path)?)
    })?;
    Ok(Header {
        tiff,
        sidecar: vsi::get_vsi_mem_file_bytes_owned(with_suffix(&path, ".aux.xml")).ok(),
    })
}

fn copy(from: &Dataset, to: &Path, block: Shape, asked: &[(String, String)]) -> Fallible<()> {
    let is_asked = |key: &str, value: Option<&str>| {
        asked.iter().any(|(k, v)| {
            k.eq_ignore_ascii_case(key) && value.is_none_or(|value| v.eq_ignore_ascii_case(value))
        })
    };
    let striped = ["NO", "FALSE", "OFF", "0"].into_iter().any(|no| is_asked("TILED", Some(no)));
    let defaults =
        layout(block).into_iter().filter(|(key, _)| !(striped && key.starts_with("BLOCK")));
    let defaults =
        defaults.chain([("BIGTIFF", "IF_SAFER".into())]).filter(|(key, _)| !is_asked(key, None));
    let options =
        options(defaults.chain(asked.iter().map(|(key, value)| (&key[..], value.clone()))))?;
    let driver = DriverManager::get_driver_by_name("GTiff")?;
    Ok(create_copy(&driver, from, to, &options)?.close()?)
}

pub(super) fn create_copy(
    driver: &Driver,
    from: &Dataset,
    to: &Path,
    options: &CslStringList,
) -> Fallible<Dataset> {
    let name = c_path(to)?;
    // SAFETY: the options outlive the call, and the last message is a C string that GDAL owns.
    if unsafe { gdal_sys::GDALValidateCreationOptions(driver.c_driver(), options.as_ptr()) } == 0 {
        // SAFETY: as above.
        return Err(unsafe { crate::gdal_calls::text(gdal_sys::CPLGetLastErrorMsg()) }.into());
    }
    // SAFETY: the handles are open, and the name and the options outlive the call.
    let made = unsafe {
        gdal_sys::GDALCreateCopy(
            driver.c_driver(),
            name.as_ptr(),
            from.c_dataset(),
            1,
            options.as_ptr(),
            None,
            null_mut(),
        )
    };
    if made.is_null() {
        return Err("GDAL made no copy".into());
    }
    // SAFETY: the handle is open, and nothing else owns it.
    Ok(unsafe { Dataset::from_c_dataset(made) })
}

/// Copies the finished file `from` with the creation options `asked`.
pub(super) fn copy_with(
    from: &Path,
    to: &Path,
    block: Shape,
    asked: &[(String, String)],
) -> Result<(), String> {
    catch_gdal_errors(|| copy(&Dataset::open(from)?, to, block, asked))
}

/// A file like `layer` but for its size, to try a copy on.
pub(super) fn sample_of(path: &Path, rasters: &Rasters, layer: &Layer) -> Fallible<Dataset> {
    let mut small = create(path, &shrunk(rasters), layer)?;
    describe(&mut small, rasters, layer).map(|()| small)
}

fn shrunk(rasters: &Rasters) -> Rasters {
    Rasters { size: Shape::square(16), layers: Vec::new(), ..rasters.clone() }
}

/// Tries the creation options `asked` on a small file of each kind, so that they fail before the work.
pub fn check_creation_options(rasters: &Rasters, asked: &[(String, String)]) -> Result<()> {
    let small = shrunk(rasters);
    let mut tried = Vec::new();
    for layer in rasters.layers.iter().filter(|_| !asked.is_empty()) {
        if !tried.contains(&layer.sample_type) {
            tried.push(layer.sample_type);
            let (from, folder) = (in_memory(), in_memory().with_extension(""));
            let outcome = catch_gdal_errors(|| {
                copy(
                    &sample_of(&from, rasters, layer)?,
                    &folder.join("copy.tif"),
                    small.block,
                    asked,
                )?;
                let made = vsi::read_dir(&folder, false)?;
                made.iter().try_for_each(|name| vsi::unlink_mem_file(folder.join(name)))?;
                let has_own_sidecar =
                    || header(&small, layer).is_ok_and(|header| header.sidecar.is_some());
                match made.len() - 1 {
                    extra if extra > usize::from(has_own_sidecar()) => {
                        Err("they need a second file beside it; use gdal_translate on the result"
                            .into())
                    }
                    _ => Ok(()),
                }
            });
            drop(vsi::unlink_mem_file(&from));
            outcome.map_err(|cause| {
                Error::usage(format!("--co does not suit {}: {cause}", layer.name))
            })?;
        }
    }
    Ok(())
}

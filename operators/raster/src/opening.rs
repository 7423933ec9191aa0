//! Opening rasters with GDAL, within the confinement and the limit on open files.

use std::sync::Once;

use gdal::{DatasetOptions, GdalOpenFlags};
use rustix::process::{Resource, getrlimit};

use crate::gdal_calls::take_list;
use crate::prelude::*;
use crate::{hdf5_library, sidecars};

/// The longest edge of a raster, in pixels.
pub const MAX_EDGE: usize = 1 << 20;
/// The most bands in a file.
pub const MAX_FILE_BANDS: usize = 4096;

/// The words by which GDAL's drivers say that a header's size is impossible.
const SIGNS_OF_SIZE: [&str; 7] =
    ["dimension", "band count", "too small", "overflow", "too large", "too big", "limitation"];

/// Returns how many files each of `readers` in this process may keep open.
pub(crate) fn open_file_allowance(readers: usize) -> usize {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(1 << 20) as usize / 3 / readers
}

/// GDAL keeps up to a hundred sources of VRTs open, whatever the limit on open files.
fn limit_pool_of_sources() {
    const SIZE: &str = "GDAL_MAX_DATASET_POOL_SIZE";
    if gdal::config::get_config_option(SIZE, "").is_ok_and(|size| size.is_empty()) {
        let size = (open_file_allowance(1) / 2).clamp(2, 100);
        drop(gdal::config::set_config_option(SIZE, &size.to_string()));
    }
}

pub(crate) fn open(path: &Path) -> Result<Dataset> {
    match sidecars::is_alone(path) {
        true => open_alone(path),
        false => open_with(path, path, GdalOpenFlags::GDAL_OF_RASTER, None),
    }
}

/// Opens a GeoTIFF as if it had no sidecar, which spares GDAL listing its folder.
pub(crate) fn open_alone(path: &Path) -> Result<Dataset> {
    let names = [&*path.file_name().unwrap_or_default().to_string_lossy()];
    let (open_flags, sibling_files) = (GdalOpenFlags::GDAL_OF_RASTER, Some(&names[..]));
    open_as(path, path, DatasetOptions { open_flags, sibling_files, ..Default::default() })
}

/// Opens what GDAL knows by `name`, and the user by `path`.
pub(crate) fn open_with(
    name: &Path,
    path: &Path,
    open_flags: GdalOpenFlags,
    allowed_drivers: Option<&[&str]>,
) -> Result<Dataset> {
    open_as(name, path, DatasetOptions { open_flags, allowed_drivers, ..Default::default() })
}

fn open_as(name: &Path, path: &Path, mut options: DatasetOptions) -> Result<Dataset> {
    static FIRST: Once = Once::new();
    FIRST.call_once(limit_pool_of_sources);
    vsi::install();
    hdf5_library::prepare();
    let path = vsi::unchecked(path);
    crate::confinement::check_raster(path).map_err(|error| error.in_file(path))?;
    options.open_flags |= GdalOpenFlags::GDAL_OF_VERBOSE_ERROR;
    let is_vector = options.open_flags.contains(GdalOpenFlags::GDAL_OF_VECTOR);
    let allowed_drivers = options.allowed_drivers;
    let shown = path.display();
    let explain = |cause: String| {
        let is_about_size = SIGNS_OF_SIZE.iter().any(|sign| cause.to_lowercase().contains(sign));
        match cause.trim_start_matches(&format!("{shown}: ")).trim_end_matches('.') {
            _ if cause.contains("not recognized") && vsi::is_file(path) => match allowed_drivers {
                Some([driver]) => format!("it is not {driver}, or is damaged or cut short"),
                _ if is_vector => "it is not recognized as a vector file, or is damaged".to_owned(),
                _ => "it is not recognized as a raster; a raw file needs its header beside it, such as a .hdr, .par, .rsc or .vrt".to_owned(),
            },
            cause if is_about_size => format!(
                "{cause}; it is cut short or its header is wrong, and the limit is {MAX_EDGE} pixels a side and {MAX_FILE_BANDS} bands"
            ),
            cause => cause.to_owned(),
        }
    };
    catch_gdal_errors(|| Ok(Dataset::open_ex(vsi::safe_to_open(name), options)?))
        .map_err(explain)
        .and_then(|dataset| hdf5_library::check_threads(&dataset).map(|()| dataset))
        .context_in(path, || format!("cannot open {shown}"))
}

/// Lists the files that make up `dataset`: its data, headers and sidecars, and a VRT's sources.
pub(crate) fn file_list(dataset: &Dataset) -> Vec<PathBuf> {
    // SAFETY: the dataset is open, and the list is ours.
    let files = unsafe { take_list(gdal_sys::GDALGetFileList(dataset.c_dataset())) };
    files.iter().map(|file| vsi::unchecked(file).to_owned()).collect()
}

//! A finished raster's copy as ENVI.

use std::path::{Path, PathBuf};

use gdal::{Dataset, DriverManager, Metadata, vsi};
use swathflow_tiles::{Error, Result, Shape};

use super::header::{Fallible, create_copy, in_memory, options, sample_of};
use super::{Format, Rasters};
use crate::Georeferencing;
use crate::gdal_calls::{catch_gdal_errors, envi_key, open};

fn copy(from: &Dataset, to: &Path) -> Fallible<()> {
    let driver = DriverManager::get_driver_by_name("ENVI")?;
    let mut copy = create_copy(&driver, from, to, &options([("INTERLEAVE", "BSQ".into())])?)?;
    // GDAL keeps tags in the .aux.xml, which other programs neither read nor copy.
    for tag in from.metadata_domain("").unwrap_or_default() {
        if let Some((key, value)) = tag.split_once('=') {
            copy.set_metadata_item(&envi_key(key), value, "ENVI")?;
        }
    }
    // It would be the path in the staging folder.
    copy.set_description(&from.metadata_item("DESCRIPTION", "").unwrap_or_default())?;
    Ok(copy.close()?)
}

/// Copies the raster `from` to `to`, which ends in `.img`. Returns the files, each with what it is called
/// when the raster is `name`.
pub(super) fn copy_as_envi(
    from: &Path,
    to: &Path,
    name: &str,
) -> Result<Vec<(PathBuf, String)>, String> {
    let staged = Format::files_of(&to.file_name().unwrap_or_default().to_string_lossy());
    let paths = Vec::from_iter(staged.iter().map(|file| to.with_file_name(file)));
    // GDAL would try to open what a cut copy left, and keep its tags.
    paths.iter().for_each(|path| drop(std::fs::remove_file(path)));
    catch_gdal_errors(|| {
        // A setting in the environment must not drop the control points.
        gdal::config::set_thread_local_config_option("GDAL_PAM_ENABLED", "YES")?;
        let copied = copy(&open(from)?, to);
        gdal::config::clear_thread_local_config_option("GDAL_PAM_ENABLED")?;
        copied
    })?;
    Ok(paths.into_iter().zip(Format::files_of(name)).collect())
}

/// Fails if ENVI would put `rasters` elsewhere on the ground: its header cannot describe every turned grid.
pub fn check_envi(rasters: &Rasters) -> Result<()> {
    let (Some(wanted), Some(layer)) = (rasters.georeferencing.transform, rasters.layers.first())
    else {
        return Ok(());
    };
    let (from, folder) = (in_memory(), in_memory().with_extension(""));
    let found = catch_gdal_errors(|| {
        let to = folder.join("copy.img");
        copy(&sample_of(&from, rasters, layer)?, &to)?;
        Ok(Georeferencing::of(&Dataset::open(to)?).transform)
    });
    let made = vsi::read_dir(&folder, false).unwrap_or_default();
    for path in made.iter().map(|name| folder.join(name)).chain([from]) {
        drop(vsi::unlink_mem_file(path));
    }
    let Shape { rows, cols } = rasters.size;
    let pixel = wanted[1].hypot(wanted[4]).min(wanted[2].hypot(wanted[5]));
    let is_close = |found: &[f64; 6]| {
        let reach = [1, cols, rows, 1, cols, rows];
        (0..6).all(|at| (found[at] - wanted[at]).abs() * reach[at] as f64 <= 1e-4 * pixel)
    };
    let cause = match found {
        Ok(Some(found)) if is_close(&found) => return Ok(()),
        Ok(_) => "its header cannot describe this turned or sheared grid".to_owned(),
        Err(cause) => cause,
    };
    Err(Error::usage(format!("--format ENVI does not suit {}: {cause}", layer.name)))
}

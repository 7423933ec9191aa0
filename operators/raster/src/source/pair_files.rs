use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use swathflow_tiles::{Context, Result, bail};

use super::listing::is_raster;
use super::{Date, RasterFile};

/// The complex GeoTIFF and ENVI files of `folder` that have two dates in their name, by those dates.
pub fn list_interferograms(folder: &Path) -> Result<BTreeMap<[Date; 2], PathBuf>> {
    let unreadable = || format!("cannot list {}", folder.display());
    let mut found = BTreeMap::new();
    for entry in folder.read_dir().context(unreadable)? {
        let path = entry.context(unreadable)?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let [first, second] = Vec::from_iter(Date::find_all(&name).map(|(date, _)| date))[..]
        else {
            continue;
        };
        let is_candidate = !name.starts_with('.')
            && path.is_file()
            && (is_raster(&path) || name.ends_with(".int"));
        if !is_candidate || !RasterFile::open(&path)?.0.sample_type.is_complex() {
            continue;
        }
        if first >= second {
            bail!("{} must have the earlier date first in its name", path.display());
        }
        if let Some(other) = found.insert([first, second], path.clone()) {
            bail!("{} and {} are the same pair; move one", other.display(), path.display());
        }
    }
    if found.is_empty() {
        bail!(
            "{} holds no complex GeoTIFF or ENVI file with two dates in its name, such as 20180106_20180118.int.tif",
            folder.display()
        );
    }
    Ok(found)
}

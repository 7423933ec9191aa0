//! Interferograms that are to be averaged over saved SHPs.

use crate::prelude::*;

/// Lists the complex GeoTIFF and ENVI files of `folder` that have two dates in their name, by those dates.
///
/// # Errors
///
/// Fails if there is none, if one cannot be opened or has its later date first, or if two have the
/// same dates.
pub fn list_interferograms(folder: &Path) -> Result<BTreeMap<[Date; 2], PathBuf>> {
    let (folders, mut found) = (Folders::default(), BTreeMap::new());
    for path in folders.list(folder)? {
        let [first, second] = Date::all_in(&name(&path))[..] else { continue };
        let is_candidate = (folders.is_raster(&path) || extension(&path) == "int")
            && !folders.is_vrt_header(&path);
        if !is_candidate || !RasterFile::open(&path)?.0.sample_type.is_complex() {
            continue;
        }
        if first >= second {
            refuse!(path, "must have the earlier date first in its name");
        }
        if let Some(other) = found.insert([first, second], path.clone()) {
            refuse!(other, "and {} are the same pair; move one", path.display());
        }
    }
    if found.is_empty() {
        refuse!(
            folder,
            "holds no complex GeoTIFF or ENVI file with two dates in its name, such as 20180106_20180118.int.tif"
        );
    }
    Ok(found)
}

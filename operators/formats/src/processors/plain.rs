//! Any raster that GDAL opens, such as a GeoTIFF with a date in its name.

use super::{geocoded, multiband, sarscape, tops};
use crate::prelude::*;

pub(crate) fn slcs(path: &Path, search: &Search) -> Result<Vec<Slc>> {
    let mut slc = Slc::named("GDAL", path.into());
    let (file, dataset) = match RasterFile::open(path) {
        Ok(opened) => opened,
        // An unreadable file is refused later, unless it is excluded or only its name is needed.
        Err(error) => {
            slc.taken = slc.taken.or_else(|| date_of_folder(path));
            if !Date::is_pair(&name(path)) {
                sarscape::add_facts(&mut slc, &search.folders);
            }
            return Ok(vec![Slc { defect: Some(SlcDefect::Unreadable(error)), ..slc }]);
        }
    };
    if file.bands > 1 && file.sample_type.is_complex() {
        return multiband::of_raster(&file, &dataset, search);
    }
    let is_pair = tag(&dataset, "SECOND_DATE").is_some() || Date::is_pair(&name(path));
    let tagged = || Some(Sourced::new(tag(&dataset, "DATE")?.parse().ok()?, "the tag DATE", path));
    // The name of a subdataset ends in its array's.
    let of_file = || Slc::named("", file.files.first()?.into()).taken;
    if slc.taken.is_none() && !is_pair {
        slc.taken = tagged().or_else(of_file).or_else(|| date_of_folder(path));
    }
    slc.format = match &*file.driver {
        "GTiff" => "GeoTIFF",
        "VRT" => "VRT",
        "ENVI" | "raw" => "ENVI",
        _ => slc.format,
    };
    match (file.sample_type.is_complex(), file.bands, search.parts) {
        (true, ..) => {}
        (_, 2, Some(parts)) => slc = slc.in_two_bands(parts),
        _ => slc.defect = Some(SlcDefect::Real),
    }
    if tops::is_measurement(&file, &dataset) {
        slc.alignment = Alignment::RawTops;
    }
    if slc.format == "ENVI" && !is_pair {
        sarscape::add_facts(&mut slc, &search.folders);
    }
    slc.views =
        if file.driver == "VRT" { file.files.into_iter().skip(1).collect() } else { Vec::new() };
    Ok(vec![geocoded::with_tags(slc, &dataset)])
}

fn date_of_folder(path: &Path) -> Option<Sourced<Date>> {
    let date = parent_name(path).parse().ok().filter(|_| !Date::is_pair(&name(path)))?;
    Some(Sourced::new(date, "the folder", path))
}

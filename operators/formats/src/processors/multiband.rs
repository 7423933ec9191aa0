//! One file with a complex band for each date, as FRInGE and MiaplPy write.

use crate::prelude::*;

pub(super) fn of_raster(file: &RasterFile, dataset: &Dataset, search: &Search) -> Result<Vec<Slc>> {
    let describe = |band: gdal::raster::RasterBand| {
        let item = |key: &str| band.metadata_item(key, "slc").or(band.metadata_item(key, ""));
        let day = item("Date").and_then(|text| Date::from_stamp(&text));
        let timed = item("AcquisitionTime").and_then(|text| Date::from_stamp(&text));
        let tagged = timed.filter(|timed| day.is_none_or(|day| day.day == timed.day)).or(day);
        let described = || Date::in_name(&band.description().ok()?);
        let (path, metadata) = (&file.path, "the bands' metadata");
        let of_description = || Some(Sourced::new(described()?, "the bands' descriptions", path));
        let metres = item("Wavelength").and_then(|text| text.trim().parse().ok());
        Slc {
            taken: tagged.map(|date| Sourced::new(date, metadata, path)).or_else(of_description),
            wavelength: metres.and_then(|metres| Sourced::wavelength(metres, metadata, path)),
            ..Slc::default()
        }
    };
    let bands = dataset.rasterbands().flatten().map(describe).collect();
    slcs("multi-band", file.address(), bands, search)
}

pub(super) fn check_count(path: &Path, bands: usize) -> Result<()> {
    if bands > MAX_DATES {
        refuse!(path, "claims {bands} bands, and the limit is {MAX_DATES} dates");
    }
    Ok(())
}

/// Completes `bands`, which have only the date, wavelength and baseline that the file gives.
pub(super) fn slcs(
    format: &'static str,
    file: &Address,
    bands: Vec<Slc>,
    search: &Search,
) -> Result<Vec<Slc>> {
    let (name, count) = (file.path.display(), bands.len());
    check_count(&file.path, count)?;
    if let Some(listed) = search.band_dates.filter(|listed| listed.len() != count) {
        bail!(in file.path, "--dates lists {} dates, and {name} has {count} bands", listed.len());
    }
    let slc = |(at, band): (usize, Slc)| {
        let listed =
            search.band_dates.map(|all| Sourced { value: all[at], source: "--dates".to_owned() });
        let differs =
            listed.iter().zip(&band.taken).any(|(one, own)| !one.value.matches(&own.value));
        let taken = listed.or(band.taken);
        Slc {
            warning: differs
                .then(|| format!("--dates is used, although the bands of {name} have other dates")),
            defect: taken.is_none().then_some(SlcDefect::UndatedBand),
            wavelength: band.wavelength,
            baseline: band.baseline,
            is_one_of_many: true,
            taken,
            ..Slc::named(format, file.at_band(at + 1))
        }
    };
    Ok(bands.into_iter().enumerate().map(slc).collect())
}

//! GAMMA, and SNAP's export for StaMPS, which has its layout: big-endian files, and `.par` files that describe them.

mod baselines;
mod parameters;

use jiff::civil;
use swathflow_raster::source::headers::{par, rsc};

use super::roi_pac;
use crate::prelude::*;
use baselines::pair_baseline;
use parameters::{Parameters, date, looks_left, wavelength};

pub(super) struct Gamma;

impl Processor for Gamma {
    fn slcs(&self, path: &Path, search: &Search) -> Claim<Slc> {
        let kind = extension(path);
        let is_named = ["slc", "rslc"].contains(&&*kind);
        let Some(par) = par::par_of(path, &search.folders).filter(|_| !is_sidecar(path)) else {
            return Ok(None);
        };
        let keys = KeyValues::read(&par)?;
        let is_complex =
            keys.text("image_format").is_some_and(|stored| stored.ends_with("COMPLEX"));
        if !is_named && !is_complex || kind.starts_with("tif") {
            return Ok(None);
        }
        let has_resampled =
            || !search.folders.matching(&parent(path), |it| it.ends_with(".rslc")).is_empty();
        let mut slc = Slc {
            wavelength: wavelength(&keys),
            looks_left: looks_left(&keys).unwrap_or(false),
            flattening: Some(Flattening::No),
            alignment: match &*kind {
                "rslc" => Alignment::Resampled,
                _ if has_resampled() => Alignment::Original,
                _ if search.folders.appended(path, "TOPS_par").is_some() => Alignment::RawTops,
                _ => Alignment::Unknown,
            },
            near_range: keys.number("near_range_slc").filter(|_| kind != "rslc"),
            burst: (lower_name(path).split(['.', '_']))
                .find(|word| ["iw1", "iw2", "iw3"].contains(word))
                .map(str::to_uppercase),
            ..Slc::named("GAMMA", par::described(path, &keys)?)
        };
        let own = date(&keys).filter(|_| is_named || !Date::is_pair(&name(path)));
        if let Some(date) =
            own.filter(|date| slc.taken.is_none() || !is_of_reference(date, path, search))
        {
            slc.set_header_date(Sourced::new(date, "date and start_time", &par));
        }
        slc.baseline =
            slc.taken.as_ref().and_then(|taken| baselines::of_date(path, taken.value, search));
        Ok(Some(vec![slc]))
    }

    /// A mosaic lies beside the swaths that it is made of.
    fn drop_repeats(&self, slcs: &mut Vec<(Slc, bool)>, burst: Option<&str>) {
        if slcs.iter().any(|(slc, _)| slc.format == "GAMMA" && slc.burst.is_none()) {
            slcs.retain(|(slc, _)| slc.burst.is_some() == burst.is_some());
        }
    }

    /// PyRate's GeoTIFFs keep GAMMA's files beside them.
    fn add_to_converted(&self, layer: &mut PairLayer, dataset: &Dataset, search: &Search) {
        if tag(dataset, "INSAR_PROCESSOR").is_some_and(|it| it == "GAMMA") {
            let path = &layer.address.path;
            layer.baseline = dates_in_name(path).and_then(|it| pair_baseline(path, it, search));
        }
    }

    fn overpass(&self, file: &DatedFile, day: Date, search: &Search) -> Option<Overpass> {
        let is_converted = || tagged(&file.path, "INSAR_PROCESSOR").is_some_and(|it| it == "GAMMA");
        let parameters = (file.format == "GAMMA" || is_converted())
            .then(|| Parameters::near(&file.path, search))?;
        Some(Overpass {
            time: parameters.on(day).find_map(|keys| date(keys)?.time),
            heading: parameters.on(day).find_map(|keys| keys.number("heading")),
        })
    }

    fn other_interferograms(&self, folder: &Path, search: &Search) -> Vec<PathBuf> {
        search.folders.matching(folder, |name| name.ends_with(".diff"))
    }

    fn raw_layer(&self, path: &Path, search: &Search) -> Result<Option<PairLayer>> {
        let has = |suffix| search.folders.appended(path, suffix).is_some();
        if raw_binary(path).as_deref() != Some(path) || has("xml") || has("vrt") {
            return Ok(None);
        }
        let is_complex = ["int", "diff"].contains(&&*extension(path));
        let stored = if is_complex { num_complex::Complex32::TYPE } else { f32::TYPE };
        let mut layer = match roi_pac::keys_beside(path, search) {
            Some(keys) if keys.text("PROCESSOR") == Some("gamma") => loaded(path, stored, &keys)?,
            Some(_) => return Ok(None),
            None if RasterFile::open(path).is_ok_and(|it| it.0.driver != "raw") => return Ok(None),
            None => match Parameters::near(path, search).raster(path, stored)? {
                Some(address) => PairLayer::new("GAMMA", address),
                None => return Ok(None),
            },
        };
        if let Some(dates) = dates_in_name(path) {
            let parameters = Parameters::near(path, search);
            layer.wavelength = layer.wavelength.or_else(|| parameters.of(dates[0], wavelength));
            layer.looks_left |= parameters.of(dates[0], looks_left).unwrap_or(false);
            layer.baseline = layer.baseline.or_else(|| pair_baseline(path, dates, search));
        }
        Ok(Some(layer))
    }

    /// StaMPS's `geo` folder has floats of the SLCs' size.
    fn geometry_beside(&self, image: &Path, grid: &GeoGrid, search: &Search) -> Geometries {
        let par = par::par_of(image, &search.folders).filter(|_| extension(image) == "rslc");
        let Some((par, home)) = par.zip(search.folders.beside(&parent(image), "geo")) else {
            return Ok(Vec::new());
        };
        let layout = RawLayout::new(grid.size, f32::TYPE, true);
        let layer = |ending: &str| {
            let mut all = search.folders.matching(&home, |name| name.ends_with(ending)).into_iter();
            let found =
                all.find(|it| vsi::stat(it).is_some_and(|it| it.bytes == layout.file_bytes()))?;
            Some(Address::raw(&found, layout, &par))
        };
        Ok(of_one_piece([
            (GeometryKind::Longitude, layer(".lon").map(Address::without_zeros)),
            (GeometryKind::Latitude, layer(".lat").map(Address::without_zeros)),
            (GeometryKind::Height, layer("dem.rdc")),
        ]))
    }
}

/// Describes a file by its `.rsc` file. MintPy leaves an `.rsc` file beside each file that it has
/// loaded, which stays as GAMMA wrote it.
fn loaded(path: &Path, stored: SampleType, keys: &KeyValues) -> Result<PairLayer> {
    let rows = keys.number("LENGTH").map_or_else(|| keys.required("FILE_LENGTH"), Ok)?;
    let size = checked_size(rows, keys.required("WIDTH")?, &keys.path)?;
    let is_big_endian = !keys.text("BYTE_ORDER").is_some_and(|it| it.starts_with("little"));
    let raw = Address::raw(path, RawLayout::new(size, stored, is_big_endian), &keys.path);
    let address =
        Address { georeferencing: rsc::map_grid(|key| keys.value(key)), ..raw.without_zeros() };
    Ok(roi_pac::described("GAMMA", address, keys))
}

/// Tells whether the `.par` files of all dates have `own` for their date, as SNAP gives each that
/// of the reference.
fn is_of_reference(own: &Date, path: &Path, search: &Search) -> bool {
    struct SharedDay(Option<civil::Date>);
    let read = || {
        let pars = search.folders.matching(&parent(path), |name| name.ends_with(".rslc.par"));
        let named = BTreeSet::from_iter(pars.iter().map(|it| Date::in_name(&name(it))));
        let mut days = pars.iter().map(|it| Some(date(&KeyValues::read(it).ok()?)?.day));
        let first = days.next().flatten();
        SharedDay(first.filter(|_| named.len() > 1 && days.all(|day| day == first)))
    };
    search.once(&parent(path), read).0 == Some(own.day)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn reads_a_date_padded_or_not(
            year in 1991..2100, month in 1..=12, day in 1..=28, second in 0..86_400, width in 1..3_usize,
            rest in "( 8 28 59.6906)?",
        ) {
            let text = format!("date: {year} {month:0width$}  {day:0width$}{rest}\nstart_time: {second}.7 s");
            let (hour, minute, second) = (second / 3600, second / 60 % 60, second % 60);
            prop_assert_eq!(
                date(&KeyValues::parse(&text, "x".as_ref())).unwrap().to_string(),
                format!("{year}{month:02}{day:02}T{hour:02}{minute:02}{second:02}")
            );
        }
    }
}

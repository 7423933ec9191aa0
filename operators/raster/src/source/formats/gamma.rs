//! GAMMA: big-endian files without a header, and `.par` files that describe them.

use std::path::Path;

use jiff::{SignedDuration, civil};
use swathflow_tiles::{Result, Shape, bail};

use super::{Claim, Search};
use crate::source::address::{RawLayout, checked_size};
use crate::source::folders::{Folders, ancestors, extension, is_sidecar, lower_name, name, parent};
use crate::source::slc::Alignment;
use crate::source::text::Keys;
use crate::source::{Address, Date, Fact, Flattening, Slc};
use crate::{Georeferencing, SampleType, Stored, vsi};

/// The keys of the rows and the columns in each kind of `.par`: of an image, a map, an interferogram and a
/// differential one.
const SIZES: [(&str, &str); 4] = [
    ("azimuth_lines", "range_samples"),
    ("nlines", "width"),
    ("interferogram_azimuth_lines", "interferogram_width"),
    ("az_samp_1", "range_samp_1"),
];

pub(super) fn claim(path: &Path, search: &Search) -> Claim {
    let kind = extension(path);
    let is_named = ["slc", "rslc"].contains(&&*kind);
    let Some(par) = par_of(path, &search.folders).filter(|_| !is_sidecar(path)) else {
        return Ok(None);
    };
    let keys = Keys::read(&par)?;
    let is_complex = keys.text("image_format").is_some_and(|stored| stored.ends_with("COMPLEX"));
    if !is_named && !is_complex || kind.starts_with("tif") {
        return Ok(None);
    }
    let has_resampled =
        || !search.folders.matching(&parent(path), |it| it.ends_with(".rslc")).is_empty();
    let mut slc = Slc {
        wavelength: wavelength(&keys),
        flattening: Some(Flattening::No),
        alignment: match &*kind {
            "rslc" => Alignment::Resampled,
            _ if has_resampled() => Alignment::Original,
            _ if search.folders.appended(path, "TOPS_par").is_some() => Alignment::RawTops,
            _ => Alignment::Unsaid,
        },
        near_range: keys.number("near_range_slc").filter(|_| kind != "rslc"),
        burst: (lower_name(path).split(['.', '_']))
            .find(|word| ["iw1", "iw2", "iw3"].contains(word))
            .map(str::to_uppercase),
        ..Slc::named("GAMMA", described(path, &keys)?)
    };
    if let Some(date) = date(&keys).filter(|_| is_named || !Date::is_pair(&name(path))) {
        slc.take_own_date(Fact::new(date, "date and start_time", &par));
    }
    Ok(Some(vec![slc]))
}

/// `x.slc` has `x.slc.par` or `x_slc.par`, and sometimes `x.par`.
fn par_of(path: &Path, folders: &Folders) -> Option<std::path::PathBuf> {
    let (stem, kind) = (name(&path.with_extension("")), extension(path));
    (folders.appended(path, "par"))
        .or_else(|| folders.beside(path, &format!("{stem}_{kind}.par")))
        .or_else(|| folders.sidecar(path, "par").filter(|_| kind.ends_with("slc")))
}

/// `path` as the `.par` beside it describes it, if there is one.
pub(in crate::source) fn described_beside(path: &Path) -> Result<Option<Address>> {
    let par = par_of(path, &Folders::default()).filter(|_| vsi::is_file(path));
    par.map(|par| described(path, &Keys::read(&par)?)).transpose()
}

fn described(path: &Path, keys: &Keys) -> Result<Address> {
    let stored = match keys.text("image_format").or(keys.text("data_format")) {
        Some("FCOMPLEX") => num_complex::Complex32::TYPE,
        Some("SCOMPLEX") => SampleType::COMPLEX_I16,
        Some("FLOAT" | "REAL*4") => f32::TYPE,
        Some("SHORT" | "INTEGER*2") => i16::TYPE,
        Some("BYTE") => u8::TYPE,
        other => bail!(
            "{} has `{}` for image_format, and not FCOMPLEX, SCOMPLEX, FLOAT, SHORT or BYTE",
            keys.path.display(),
            other.unwrap_or_default()
        ),
    };
    let line_header = keys.text("line_header_size").map(|_| keys.required("line_header_size"));
    let layout = RawLayout {
        line_header: line_header.transpose()?.unwrap_or(0),
        ..RawLayout::new(size(keys)?, stored, true)
    };
    Ok(Address { georeferencing: map_grid(keys), ..Address::raw(path, layout, &keys.path) })
}

fn size(keys: &Keys) -> Result<Shape> {
    let (rows, cols) =
        SIZES.into_iter().find(|(_, cols)| keys.text(cols).is_some()).unwrap_or(SIZES[0]);
    checked_size(keys.required(rows)?, keys.required(cols)?, &keys.path)
}

fn wavelength(keys: &Keys) -> Option<Fact<f64>> {
    Fact::wavelength_at(keys.number("radar_frequency")?, "radar_frequency", &keys.path)
}

/// Any time that follows the day is not always that of the image.
fn date(keys: &Keys) -> Option<Date> {
    let mut fields = keys.text("date")?.split_whitespace();
    let (year, month, day) = (fields.next()?, fields.next()?, fields.next()?);
    let day = format!("{year}{month:0>2}{day:0>2}").parse::<Date>().ok()?.day;
    let seconds = keys.number::<f64>("start_time").filter(|it| (0.0..86_400.0).contains(it));
    let time = seconds.map(|it| civil::Time::midnight() + SignedDuration::from_secs(it as i64));
    Some(Date { day, time })
}

/// The corner is taken for that of the first pixel, as MintPy and PyRate take it.
fn map_grid(keys: &Keys) -> Option<Georeferencing> {
    let (x, y, epsg) = match keys.text("DEM_projection")? {
        "EQA" => ("lon", "lat", Some(4326)),
        "UTM" => {
            let is_south = keys.number::<f64>("false_northing").is_some_and(|metres| metres > 0.0);
            let zone = keys.number::<u32>("projection_zone").filter(|zone| (1..=60).contains(zone));
            ("east", "north", zone.map(|zone| zone + if is_south { 32700 } else { 32600 }))
        }
        _ => ("east", "north", None),
    };
    let number = |key: &str, axis: &str| keys.number(&format!("{key}_{axis}"));
    let is_wgs84 =
        keys.text("datum_name").is_some_and(|it| it.starts_with("WGS") && it.ends_with("84"));
    Georeferencing::on_map(
        [
            number("corner", x)?,
            number("post", x)?,
            0.0,
            number("corner", y)?,
            0.0,
            number("post", y)?,
        ],
        epsg.filter(|_| is_wgs84),
    )
}

/// The `.par` files in and above a folder of interferograms, which name none of them.
pub(in crate::source) struct Parameters(Vec<Keys>);

impl Parameters {
    /// For the files that lie beside `path`.
    pub fn near(path: &Path, folders: &Folders) -> Self {
        let is_par = |name: &str| [".par", "_par", ".off"].iter().any(|end| name.ends_with(end));
        let paths = ancestors(path).take(3).flat_map(|folder| folders.matching(&folder, is_par));
        Self(paths.filter_map(|path| Keys::read(&path).ok()).collect())
    }

    /// The floats at `path`, by the size that fits its length. 0 is no data.
    pub fn floats(&self, path: &Path) -> Result<Option<Address>> {
        let sized = Vec::from_iter(self.0.iter().filter_map(|keys| Some((size(keys).ok()?, keys))));
        let (name, Some(bytes)) = (path.display(), vsi::stat(path).map(|found| found.bytes)) else {
            return Ok(None);
        };
        let mut fitting =
            Vec::from_iter(sized.iter().filter(|(size, _)| 4 * size.area() as u64 == bytes));
        fitting.sort_by_key(|(_, keys)| keys.text("DEM_projection").is_none());
        let Some((size, keys)) = fitting.first() else {
            let nearest =
                sized.iter().min_by_key(|(size, _)| bytes.abs_diff(4 * size.area() as u64));
            let Some((size, keys)) = nearest else { return Ok(None) };
            bail!(
                "{name} is cut short, or no .par near it has its size: it has {bytes} bytes, and {} describes {size} floats",
                keys.path.display()
            );
        };
        if let Some((other, its)) = fitting.iter().find(|(other, _)| other != size) {
            bail!(
                "{name} could have the {size} pixels of {} or the {other} of {}; move one of those",
                keys.path.display(),
                its.path.display()
            );
        }
        let raw = Address::raw(path, RawLayout::new(*size, f32::TYPE, true), &keys.path);
        Ok(Some(Address { georeferencing: map_grid(keys), fill: Some(0.0), ..raw }))
    }

    /// That of the acquisition on `day` or, if none is, of any.
    pub fn wavelength(&self, day: Date) -> Option<Fact<f64>> {
        let own = self.0.iter().filter(|keys| date(keys).is_some_and(|date| date.day == day.day));
        own.chain(&self.0).find_map(wavelength)
    }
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
                date(&Keys::parse(&text, "x".as_ref())).unwrap().to_string(),
                format!("{year}{month:02}{day:02}T{hour:02}{minute:02}{second:02}")
            );
        }

        #[test]
        fn accepts_only_a_size_within_the_limit(rows in "-?[0-9]{1,22}", cols in "[0-9]{1,7}") {
            let text = format!("range_samples: {cols}\nazimuth_lines: {rows}\nimage_format: FCOMPLEX");
            let fits = |edge: &str| edge.parse().is_ok_and(|edge: u32| (1..=1 << 20).contains(&edge));
            let found = described("x".as_ref(), &Keys::parse(&text, "x.par".as_ref()));
            prop_assert_eq!(found.is_ok(), fits(&rows) && fits(&cols));
        }
    }
}

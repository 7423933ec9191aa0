//! GAMMA's `.par` files, which describe big-endian files without a header.

use crate::prelude::*;
use crate::source::folders::{Folders, extension, name};
use crate::source::{Address, KeyValues, RawLayout, checked_size};

/// The keys of the rows and the columns in each kind of `.par`: of an image, a map, an interferogram and a
/// differential one.
const SIZES: [(&str, &str); 4] = [
    ("azimuth_lines", "range_samples"),
    ("nlines", "width"),
    ("interferogram_azimuth_lines", "interferogram_width"),
    ("az_samp_1", "range_samp_1"),
];

/// Finds the `.par` file of `path`. `x.slc` has `x.slc.par` or `x_slc.par`, and sometimes `x.par`.
pub fn par_of(path: &Path, folders: &Folders) -> Option<PathBuf> {
    let (stem, kind) = (name(&path.with_extension("")), extension(path));
    (folders.appended(path, "par"))
        .or_else(|| folders.beside(path, &format!("{stem}_{kind}.par")))
        .or_else(|| folders.sidecar(path, "par").filter(|_| kind.ends_with("slc")))
}

/// Describes `path` by the `.par` file beside it, if there is one.
pub(in crate::source) fn described_beside(path: &Path) -> Result<Option<Address>> {
    let par = par_of(path, &Folders::default()).filter(|_| vsi::is_file(path));
    par.map(|par| described(path, &KeyValues::read(&par)?)).transpose()
}

/// Returns `path` as `keys` describe it.
///
/// # Errors
///
/// Fails if the keys lack a valid size or sample format.
pub fn described(path: &Path, keys: &KeyValues) -> Result<Address> {
    let stored = match keys.text("image_format").or(keys.text("data_format")) {
        Some("FCOMPLEX") => Complex32::TYPE,
        Some("SCOMPLEX") => SampleType::COMPLEX_I16,
        Some("FLOAT" | "REAL*4") => f32::TYPE,
        Some("SHORT" | "INTEGER*2") => i16::TYPE,
        Some("BYTE") => u8::TYPE,
        other => refuse!(
            keys.path,
            "has `{}` for image_format, and not FCOMPLEX, SCOMPLEX, FLOAT, SHORT or BYTE",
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

/// Tells whether `path` is named as simulated phase, which is big-endian floats without a `.par` file.
pub(in crate::source) fn is_simulated_phase(path: &Path) -> bool {
    ["sim_unw", "sim_orb"].contains(&&*extension(path))
}

/// Returns the rows and columns that `keys` give.
///
/// # Errors
///
/// Fails if they are missing or beyond the limit.
pub fn size(keys: &KeyValues) -> Result<Shape> {
    let (rows, cols) =
        SIZES.into_iter().find(|(_, cols)| keys.text(cols).is_some()).unwrap_or(SIZES[0]);
    checked_size(keys.required(rows)?, keys.required(cols)?, &keys.path)
}

/// Returns any map grid. Its corner is taken for that of the first pixel, as MintPy and PyRate take it.
pub fn map_grid(keys: &KeyValues) -> Option<Georeferencing> {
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
    let [left, top] = [number("corner", x)?, number("corner", y)?];
    let transform = GeoTransform::axis_aligned(left, number("post", x)?, top, number("post", y)?);
    Georeferencing::on_map(transform, epsg.filter(|_| is_wgs84))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn accepts_only_a_size_within_the_limit(rows in "-?[0-9]{1,22}", cols in "[0-9]{1,7}") {
            let text = format!("range_samples: {cols}\nazimuth_lines: {rows}\nimage_format: FCOMPLEX");
            let fits = |edge: &str| edge.parse().is_ok_and(|edge: u32| (1..=1 << 20).contains(&edge));
            let found = described("x".as_ref(), &KeyValues::parse(&text, "x.par".as_ref()));
            prop_assert_eq!(found.is_ok(), fits(&rows) && fits(&cols));
        }
    }
}

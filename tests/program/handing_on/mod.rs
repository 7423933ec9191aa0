//! A finished time series for other programs and other measurements: `export`, `series` and `gnss`.

mod export;
mod gnss;
mod series;

use crate::ground::valley::{Seen, Valley};
use crate::prelude::*;

/// A place in the valley that is far from all else.
const CORNER: [f64; 2] = [-700.0, 650.0];

/// Makes `out`, in radar coordinates, from a valley with `motion`. It is relative to the place `reference`.
fn valley_result(reference: [f64; 2], motion: impl Fn(usize, &Seen) -> f64) -> Folder {
    let (folder, valley) = (Folder::new(), Valley::ASCENDING);
    valley.save(&folder, "isce", motion);
    let reference = format!("--reference-lonlat {} --reference-radius 60", valley.at(reference));
    folder.run(&format!(
        "displacement isce -o out --window 7x7 --min-shp 9 --test none --vertical {reference}"
    ));
    folder
}

/// Makes `out` from the pairs of Mexico City, or returns `None` if the test must skip.
fn mexico_result() -> Option<Folder> {
    let folder = Folder::with_real_data()?;
    folder.run(&format!("invert {MEXICO}/geotiffs -o out --reference-pixel 9,8"));
    Some(folder)
}

/// Reads the rows of a CSV file, each by the names of its columns.
fn rows_of(folder: &Folder, name: &str) -> Vec<BTreeMap<String, String>> {
    csv::Reader::from_path(folder.at(name)).unwrap().deserialize().map(Result::unwrap).collect()
}

/// Parses a field, of which an empty one is NaN.
fn number(field: &str) -> f64 {
    if field.is_empty() { f64::NAN } else { field.parse().unwrap() }
}

/// Counts the pixels of a picture that have the colour `rgb`.
fn count_colour(folder: &Folder, name: &str, rgb: [u8; 3]) -> usize {
    let picture = folder.open(name);
    let [red, green, blue] =
        [1, 2, 3].map(|band| picture.rasterband(band).unwrap().read_band_as::<u8>().unwrap());
    (0..red.data().len()).filter(|&at| [&red, &green, &blue].map(|it| it.data()[at]) == rgb).count()
}

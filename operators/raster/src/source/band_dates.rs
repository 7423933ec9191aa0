//! The days on which optical bands were taken.

use std::sync::LazyLock;

use gdal::raster::RasterBand;
use regex_lite::Regex;

use super::calibration::sources_of;
use super::folders::stem;
use super::{Date, RasterFile};
use crate::prelude::*;

const TAGS: [&str; 5] =
    ["DATE", "ACQUISITION_DATE", "DATE_ACQUIRED", "SENSING_TIME", "PRODUCT_START_TIME"];

/// The folders above a band that may be named after its product. A SAFE has it four down.
const FOLDERS: usize = 5;

/// The names of Sentinel-2's, Landsat's and HLS's products, up to the day of the acquisition.
static PRODUCT: LazyLock<Regex> = LazyLock::new(|| {
    let names = [
        r"S2[A-D]_(?:MSIL\w\w|T?\d\d?[A-Z]{3})_(\d{8})",
        r"L[COTEM]0\d_(?:L\w{3}_|[A-Z]{2}_)?\d{6}_(\d{8})",
        r"HLS\.[LS]30\.T\w{5}\.(\d{7})",
    ];
    Regex::new(&names.join("|")).expect("the pattern is valid")
});

/// Finds the day of a band: in its description, its tags, its file's name, the file's tags or its folders.
pub(super) fn date_of_band(
    file: &RasterFile,
    dataset: &Dataset,
    band: &RasterBand,
    name: Option<&str>,
) -> Option<Date> {
    let first_in = |text: String| Date::all_in(&text).first().copied();
    let tagged =
        |tag: &dyn Fn(&str) -> Option<String>| TAGS.iter().find_map(|it| first_in(tag(it)?));
    let source = &sources_of(file, band)[0];
    let found = (name.and_then(date_in_name))
        .or_else(|| tagged(&|key| band.metadata_item(key, "")))
        .or_else(|| date_in_name(&stem(source)))
        .or_else(|| tagged(&|key| tag(dataset, key)))
        .or_else(|| date_of_folders(source));
    found.map(|date| Date { time: None, ..date })
}

/// Finds the day of the file at `path` in its name, or else in those of its folders.
pub fn date_of_path(path: &Path) -> Option<Date> {
    let found = date_in_name(&stem(path)).or_else(|| date_of_folders(path));
    found.map(|date| Date { time: None, ..date })
}

fn date_in_name(name: &str) -> Option<Date> {
    date_of_product(name).or_else(|| Date::in_name(name))
}

fn date_of_product(name: &str) -> Option<Date> {
    let digits = PRODUCT.captures(name)?.iter().skip(1).flatten().next()?.as_str();
    let format = if digits.len() == 7 { "%Y%j" } else { "%Y%m%d" };
    Some(Date { day: jiff::civil::Date::strptime(format, digits).ok()?, time: None })
}

/// Finds the day of a product that `path` lies in, or that is all of the name that it gives for its folder.
fn date_of_folders(path: &Path) -> Option<Date> {
    let whole = vsi::absolute(path).ok()?;
    let mut names =
        whole.ancestors().skip(1).take(FOLDERS).filter_map(|it| it.file_name()?.to_str());
    names.find_map(date_of_product).or_else(|| {
        let name = path.parent()?.file_name()?.to_str()?;
        Date::find_all(name).find(|(_, place)| place.len() == name.len()).map(|(date, _)| date)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_day_of_a_product_and_no_other() {
        for (path, expected) in [
            ("T33UUP_20230601T100031_B04_10m.jp2", Some("20230601")),
            (
                "/S2A_MSIL2A_20230601T100031_N0509_20230602T1.SAFE/GRANULE/a/b/c/B04.jp2",
                Some("20230601"),
            ),
            ("/S2B_33UUP_20230601_0_L2A/red.tif", Some("20230601")),
            ("LC08_L2SP_016037_20170813_20200903_02_T1_SR_B4.TIF", Some("20170813")),
            ("HLS.S30.T33UUP.2023152T100031.v2.0.B04.tif", Some("20230601")),
            ("/2023-06-01/B04.tif", Some("20230601")),
            ("/run_20230601/B04.tif", None),
            ("/20200101_20200113.unw.tif", None),
        ] {
            assert_eq!(date_of_path(path.as_ref()).map(|it| it.to_string()).as_deref(), expected);
        }
    }
}

//! What a band is called, and what its stored values mean.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use gdal::raster::RasterBand;
use gdal::{Dataset, Metadata};
use regex_lite::Regex;

use super::RasterFile;

/// A physical value is `scale` times the stored one plus `offset`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Calibration {
    /// The factor.
    pub scale: f64,
    /// What is then added.
    pub offset: f64,
    /// Whether the band is named as Sentinel-2's or Landsat's, whose products have an offset, and
    /// nothing was found that gives it.
    pub is_doubtful: bool,
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// `B04` in `T33UUP_20230601T100031_B04_10m.jp2`, and `B4` in `LC08_..._SR_B4.TIF`.
static BAND_IN_NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^|[_.-])(B\d\d?|B8A)(?:[_.-]|$)"));
static PRODUCT_NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"T\d\d[A-Z]{3}_\d{8}T|^L[COTE]0\d_L"));

const SENTINEL_BANDS: [&str; 13] =
    ["1", "2", "3", "4", "5", "6", "7", "8", "8A", "9", "10", "11", "12"];
const SENTINEL_QUANTIFICATION: f64 = 10_000.0;

/// The band's name, its calibration, and the fill value of the product that it belongs to. A product's
/// metadata file is added to those that `file` depends on.
pub(super) fn calibrate(
    file: &mut RasterFile,
    dataset: &Dataset,
    band: &RasterBand,
) -> (Option<String>, Calibration, Option<f64>) {
    let stem = file.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let in_name = BAND_IN_NAME
        .captures_iter(&stem)
        .last()
        .filter(|_| file.bands == 1)
        .map(|found| found[1].to_owned());
    let described = band
        .metadata_item("BANDNAME", "")
        .or(band.description().ok())
        .filter(|name| !name.trim().is_empty());

    let tag = |key: &str| {
        band.metadata_item(key, "")
            .or_else(|| dataset.metadata_item(key, ""))?
            .trim()
            .parse::<f64>()
            .ok()
    };
    let own = Some((band.scale().unwrap_or(1.0), band.offset().unwrap_or(0.0)));
    let tagged = tag("BOA_ADD_OFFSET").or(tag("RADIO_ADD_OFFSET")).map(|offset| {
        let quantification = tag("BOA_QUANTIFICATION_VALUE").or(tag("QUANTIFICATION_VALUE"));
        let scale = quantification.map_or(
            own.filter(|own| own.0 != 1.0).map_or(SENTINEL_QUANTIFICATION.recip(), |own| own.0),
            f64::recip,
        );
        (scale, offset * scale)
    });
    let product = in_name
        .as_ref()
        .and_then(|name| sentinel(&file.path, name).or_else(|| landsat(&file.path, &stem, name)));
    // An offset of the band's own has the product's in it already. A scale alone does not.
    let found = own
        .filter(|own| own.1 != 0.0)
        .or(tagged)
        .or(product.as_ref().map(|product| product.1))
        .or(own.filter(|own| own.0 != 1.0));
    let (scale, offset) = found.unwrap_or((1.0, 0.0));
    let calibration =
        Calibration { scale, offset, is_doubtful: found.is_none() && PRODUCT_NAME.is_match(&stem) };
    let fill = product.is_some().then_some(0.0);
    file.files.extend(product.map(|product| product.0));
    (in_name.or(described), calibration, fill)
}

fn number_after(text: &str, before: &str) -> Option<f64> {
    pattern(&format!(r"{before}\s*([-+0-9.eE]+)")).captures(text)?[1].parse().ok()
}

/// From the product's metadata, which lies four folders above a band in a SAFE, or beside it.
fn sentinel(path: &Path, band: &str) -> Option<(PathBuf, (f64, f64))> {
    let index =
        SENTINEL_BANDS.iter().position(|&name| name == band.trim_start_matches(['B', '0']))?;
    let absolute = std::path::absolute(path).ok()?;
    let folders = absolute.ancestors().skip(1).take(5);
    let mut candidates = folders
        .flat_map(|folder| ["MTD_MSIL2A.xml", "MTD_MSIL1C.xml"].map(|name| folder.join(name)));
    let (text, metadata) = candidates
        .find_map(|candidate| Some((std::fs::read_to_string(&candidate).ok()?, candidate)))?;
    let quantification = number_after(&text, "<(?:BOA_)?QUANTIFICATION_VALUE[^>]*>")
        .unwrap_or(SENTINEL_QUANTIFICATION);
    // Products from before 2022 have no offset.
    let offset =
        number_after(&text, &format!(r#"<(?:BOA|RADIO)_ADD_OFFSET\s+band_id="{index}"\s*>"#))
            .unwrap_or(0.0);
    Some((metadata, (quantification.recip(), offset / quantification)))
}

/// From the `_MTL.txt` beside a band. A level-2 file gives its own factors before those of level 1.
fn landsat(path: &Path, stem: &str, band: &str) -> Option<(PathBuf, (f64, f64))> {
    let product = stem.strip_suffix(band)?.trim_end_matches("SR_");
    let metadata = path.with_file_name(format!("{product}MTL.txt"));
    let text = std::fs::read_to_string(&metadata).ok()?;
    let factor = |kind| number_after(&text, &format!("REFLECTANCE_{kind}_BAND_{} =", &band[1..]));
    Some((metadata, factor("MULT").zip(factor("ADD"))?))
}

//! The names of optical bands, and the scale and offset of their stored values.

use std::sync::LazyLock;

use gdal::raster::{GdalDataType, RasterBand};
use regex_lite::Regex;

use super::folders::stem;
use super::{RasterFile, read_text};
use crate::prelude::*;

/// A physical value is `scale` times the stored one plus `offset`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Calibration {
    /// The factor on the stored value.
    pub scale: f64,
    /// The offset, which is added after scaling.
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

/// Only Sentinel-2 has `B04` or `B8A` in 16 unsigned bits, and only Landsat has `SR_B4`.
static RENAMED_BAND: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)(?:^|[_.-])(B0[1-9]|B1[0-2]|B8A|SR_B\d)(?:[_.-]|$)"));

const SENTINEL_BANDS: [&str; 13] =
    ["1", "2", "3", "4", "5", "6", "7", "8", "8A", "9", "10", "11", "12"];
const SENTINEL_QUANTIFICATION: f64 = 10_000.0;

/// Returns the band's name, its calibration, and the fill value of the product that it belongs to.
/// A product's metadata file is added to those that `file` depends on.
pub(super) fn calibrate(
    file: &mut RasterFile,
    dataset: &Dataset,
    band: &RasterBand,
) -> (Option<String>, Calibration, Option<f64>) {
    let sources = sources_of(file, band);
    let is_one_band = file.bands == 1 || sources[0] != file.path;
    let in_name = band_in_name(&sources[0]).filter(|_| is_one_band);
    // Our own files repeat their description on the band, which is then no name. ENVI's has no commas.
    let of_file = crate::tag(dataset, "DESCRIPTION").map(|it| it.replace(',', ";"));
    let described = band
        .metadata_item("BANDNAME", "")
        .or(band.description().ok().filter(|it| Some(it.replace(',', ";")) != of_file))
        .filter(|name| !name.trim().is_empty());

    let tag = |key: &str| {
        let text = band.metadata_item(key, "").or_else(|| dataset.metadata_item(key, ""))?;
        text.trim().parse::<f64>().ok()
    };
    let own = Some((band.scale().unwrap_or(1.0), band.offset().unwrap_or(0.0)));
    let tagged = tag("BOA_ADD_OFFSET").or(tag("RADIO_ADD_OFFSET")).map(|offset| {
        let quantification = tag("BOA_QUANTIFICATION_VALUE").or(tag("QUANTIFICATION_VALUE"));
        let own_scale = own.map(|own| own.0).filter(|&scale| scale != 1.0);
        let scale = quantification.map(f64::recip).or(own_scale);
        let scale = scale.unwrap_or(SENTINEL_QUANTIFICATION.recip());
        (scale, offset * scale)
    });
    let renamed = band_in_capitals(&sources[0])
        .filter(|_| is_one_band && band.band_type() == GdalDataType::UInt16);
    let of_product = in_name.as_ref().or(renamed.as_ref());
    let products: Vec<_> = sources.iter().map(|source| product_of(source, of_product?)).collect();
    let factors = |product: &Option<Product>| product.as_ref().map(|product| product.1);
    let product = products[0]
        .clone()
        .filter(|_| products.iter().all(|other| factors(other) == factors(&products[0])));
    // An offset of the band's own has the product's in it already. A scale alone does not.
    let found = own
        .filter(|own| own.1 != 0.0)
        .or(tagged)
        .or(product.as_ref().map(|product| product.1))
        .or(own.filter(|own| own.0 != 1.0));
    let (scale, offset) = found.unwrap_or((1.0, 0.0));
    let is_named_so =
        renamed.is_some() || in_name.is_some() && PRODUCT_NAME.is_match(&stem(&sources[0]));
    let calibration = Calibration { scale, offset, is_doubtful: found.is_none() && is_named_so };
    let fill = (is_named_so || tagged.is_some() || product.is_some()).then_some(0.0);
    file.files.extend(product.map(|product| product.0));
    (in_name.or(described), calibration, fill)
}

/// A product's metadata file, and the scale and offset that it gives for one band.
type Product = (PathBuf, (f64, f64));

fn band_in_name(path: &Path) -> Option<String> {
    band_in_text(&stem(path))
}

/// Finds the last name such as `B04` in `text`.
pub(super) fn band_in_text(text: &str) -> Option<String> {
    BAND_IN_NAME.captures_iter(text).last().map(|found| found[1].to_owned())
}

/// Finds the name that a product's band keeps when its file is renamed, in any case.
fn band_in_capitals(path: &Path) -> Option<String> {
    let stem = stem(path).to_uppercase();
    Some(RENAMED_BAND.captures_iter(&stem).last()?[1].trim_start_matches("SR_").to_owned())
}

/// Returns the product's files that a VRT's band shows, or else the file itself.
pub(super) fn sources_of(file: &RasterFile, band: &RasterBand) -> Vec<PathBuf> {
    let listed = std::cell::LazyCell::new(|| crate::gdal_calls::band_xml(band));
    let is_shown = |source: &&PathBuf| {
        let name = source.file_name().unwrap_or_default().to_string_lossy();
        let is_listed =
            ['>', '/'].iter().any(|before| listed.contains(&format!("{before}{name}<")));
        is_listed && (PRODUCT_NAME.is_match(&name) || RENAMED_BAND.is_match(&name))
    };
    let sources: Vec<_> = file.files.iter().filter(is_shown).cloned().collect();
    if sources.is_empty() { vec![file.path.clone()] } else { sources }
}

/// Finds the product of a band. A link to the band, or to a folder above it, may lie away from the
/// metadata.
fn product_of(path: &Path, band: &str) -> Option<Product> {
    let mut places = [vsi::absolute(path), path.canonicalize()].into_iter().flatten();
    places.find_map(|path| sentinel(&path, band).or_else(|| landsat(&path, band)))
}

fn number_after(text: &str, before: &str) -> Option<f64> {
    pattern(&format!(r"{before}\s*([-+0-9.eE]+)")).captures(text)?[1].parse().ok()
}

/// Reads Sentinel-2's metadata, which lies four folders above a band in a SAFE, or beside it.
fn sentinel(path: &Path, band: &str) -> Option<Product> {
    let index =
        SENTINEL_BANDS.iter().position(|&name| name == band.trim_start_matches(['B', '0']))?;
    let folders = path.ancestors().skip(1).take(5);
    let mut candidates = folders
        .flat_map(|folder| ["MTD_MSIL2A.xml", "MTD_MSIL1C.xml"].map(|name| folder.join(name)));
    let (text, metadata) =
        candidates.find_map(|candidate| Some((read_text(&candidate).ok()?, candidate)))?;
    let quantification = number_after(&text, "<(?:BOA_)?QUANTIFICATION_VALUE[^>]*>")
        .unwrap_or(SENTINEL_QUANTIFICATION);
    // Products from before 2022 have no offset.
    let offset =
        number_after(&text, &format!(r#"<(?:BOA|RADIO)_ADD_OFFSET\s+band_id="{index}"\s*>"#))
            .unwrap_or(0.0);
    Some((metadata, (quantification.recip(), offset / quantification)))
}

/// Reads Landsat's `_MTL.txt` beside a band. A level-2 file gives its own factors before those of level 1.
fn landsat(path: &Path, band: &str) -> Option<Product> {
    let stem = stem(path);
    let product = stem.strip_suffix(band)?.trim_end_matches("SR_");
    let metadata = path.with_file_name(format!("{product}MTL.txt"));
    let text = read_text(&metadata).ok()?;
    let factor = |kind| number_after(&text, &format!("REFLECTANCE_{kind}_BAND_{} =", &band[1..]));
    Some((metadata, factor("MULT").zip(factor("ADD"))?))
}

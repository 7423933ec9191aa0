//! Recognises Sentinel-1 TOPS products that no processor has aligned.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::prelude::*;

/// A product's folder or archive, and one of its measurement files.
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^s1[a-z](_[ie]w_slc_.*\.(safe|zip)|-[ie]w\d?-slc-.*\.tiff?)$")
        .expect("the pattern is valid")
});

/// Fails if `path` is, by its name or its measurement files' names, a raw TOPS product.
pub(crate) fn refuse_by_name(path: &Path) -> Result<()> {
    let is_named = |path: &Path| NAME.is_match(&name(path));
    let measurements = match vsi::is_folder(path) {
        true => vsi::list(&path.join("measurement")).unwrap_or_default(),
        false => Vec::new(),
    };
    match is_named(path) || measurements.iter().any(|file| is_named(file)) {
        true => refuse(path),
        false => Ok(()),
    }
}

pub(crate) fn refuse(path: &Path) -> Result<()> {
    refuse!(
        path,
        "is a raw Sentinel-1 TOPS product, whose bursts correlation alone cannot align; give its SAFE folder or zip to `coregister` or `displacement`, with --dem FILE"
    )
}

/// Tells whether a file is a TOPS measurement, whatever its name.
pub(super) fn is_measurement(file: &RasterFile, dataset: &Dataset) -> bool {
    // A processor that has resampled it writes floats, and may keep the tags.
    if file.driver != "GTiff" || file.sample_type.name() != "CInt16" {
        return false;
    }
    match dataset.metadata_item("TIFFTAG_IMAGEDESCRIPTION", "") {
        Some(text) if text.starts_with("Sentinel-1") => {
            text.contains(" IW ") || text.contains(" EW ")
        }
        // A copy without tags still has the shape of an IW swath: whole bursts, a line to a strip.
        _ => {
            let holds = |bursts: usize| {
                file.size.rows.is_multiple_of(bursts)
                    && (1450..1560).contains(&(file.size.rows / bursts))
            };
            file.block.rows == 1
                && (20_000..27_000).contains(&file.size.cols)
                && (8..=11).any(holds)
        }
    }
}

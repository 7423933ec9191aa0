//! Recognises Sentinel-1 TOPS products that no processor has aligned.

use std::path::Path;
use std::sync::LazyLock;

use gdal::{Dataset, Metadata};
use regex_lite::Regex;
use swathflow_tiles::{Result, bail};

use super::RasterFile;

/// A product's folder or archive, and one of its measurement files.
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^s1[a-z](_[ie]w_slc_.*\.(safe|zip)|-[ie]w\d?-slc-.*\.tiff?)$")
        .expect("the pattern is valid")
});

/// Fails if `path` is, by its name or its measurement files' names, a raw TOPS product.
pub fn refuse_raw_tops(path: &Path) -> Result<()> {
    let is_named =
        |path: &Path| path.file_name().is_some_and(|name| NAME.is_match(&name.to_string_lossy()));
    let mut measurements = path.join("measurement").read_dir().into_iter().flatten().flatten();
    match is_named(path) || measurements.any(|file| is_named(&file.path())) {
        true => refuse(path),
        false => Ok(()),
    }
}

fn refuse(path: &Path) -> Result<()> {
    bail!(
        "{} is a raw Sentinel-1 TOPS product, whose bursts correlation alone cannot align; coregister it with ISCE2 topsStack, COMPASS (OPERA CSLC), GAMMA or SNAP, and give their SLCs as complex GeoTIFF or ENVI",
        path.display()
    )
}

/// Whether a file is a TOPS measurement, whatever its name.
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

impl RasterFile {
    /// Fails if its tags or its shape are those of a raw TOPS measurement.
    pub fn refuse_raw_tops(&self) -> Result<()> {
        if self.is_raw_tops { refuse(&self.path) } else { Ok(()) }
    }
}

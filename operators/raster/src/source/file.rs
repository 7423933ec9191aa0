use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gdal::{Dataset, Metadata};
use num_complex::Complex32;
use swathflow_tiles::{Context, Result, Shape, bail};

use super::{Date, Flattening, tops};
use crate::gdal_calls::{file_list, open, strictly};
use crate::{Georeferencing, SampleType};

/// The longest edge of a raster, in pixels.
pub const MAX_EDGE: usize = 1 << 20;

/// What a raster file says of itself.
#[derive(Clone, Debug)]
pub struct RasterFile {
    /// As it was given.
    pub path: PathBuf,
    /// GDAL's name for the format.
    pub driver: String,
    /// In pixels.
    pub size: Shape,
    /// The number of bands.
    pub bands: usize,
    /// That of the first band.
    pub sample_type: SampleType,
    /// That of the first band.
    pub nodata: Option<f64>,
    /// Every file that its pixels depend on.
    pub files: Vec<PathBuf>,
    /// The radar's wavelength in metres, and the tag that gives it.
    pub wavelength: Option<(f64, &'static str)>,
    /// What its tags say of its flat-earth and topographic phase.
    pub flattening: Option<Flattening>,
    /// The date that its tags say it is aligned with.
    pub(super) reference_date: Option<Date>,
    pub(super) is_raw_tops: bool,
    pub(super) block: Shape,
}

impl RasterFile {
    /// Opens and describes `path`.
    pub fn describe(path: &Path) -> Result<(Self, Georeferencing)> {
        let (file, dataset) = Self::open(path)?;
        Ok((file, georeferencing(&dataset)))
    }

    pub(super) fn open(path: &Path) -> Result<(Self, Dataset)> {
        let (mut file, dataset) = Self::open_alone(path)?;
        // GDAL lists a VRT's sources, but not what those are made of, and checks none of them.
        let mut pending = if file.driver == "VRT" { file.files.clone() } else { Vec::new() };
        let mut seen = BTreeSet::from_iter(path.canonicalize());
        while let Some(source) = pending.pop() {
            let extension = source.extension().unwrap_or_default().to_ascii_lowercase();
            let stands_alone = ["tif", "tiff", "jp2"].iter().any(|known| extension == *known);
            let is_new = source.canonicalize().is_ok_and(|source| seen.insert(source));
            if is_new
                && !stands_alone
                && open(&source).is_ok_and(|source| source.raster_count() > 0)
            {
                let parts = Self::open_alone(&source)?.0.files;
                file.files.extend(parts.iter().skip(1).cloned());
                pending.extend(parts);
            }
        }
        Ok((file, dataset))
    }

    /// The start of an error in reading its pixels.
    pub(super) fn cannot_read(&self) -> String {
        format!("cannot read {}, which may be damaged or cut short", self.path.display())
    }

    /// Whether a complex sample is its no-data value. GDAL's own mask looks at the real part alone, and would
    /// drop a sample such as 0+5i.
    pub(super) fn is_fill(&self, sample: Complex32) -> bool {
        let fill = self.nodata.map(|fill| fill as f32);
        fill.is_some_and(|fill| sample.re == fill && (sample.im == 0.0 || sample.im == fill))
    }

    fn open_alone(path: &Path) -> Result<(Self, Dataset)> {
        if path.is_dir() && open(path).is_err() {
            bail!("{} is a folder, not a raster", path.display());
        }
        let (dataset, name) = (open(path)?, path.display());
        let (cols, rows) = dataset.raster_size();
        if dataset.raster_count() == 0 {
            let first = dataset
                .metadata_item("SUBDATASET_1_NAME", "SUBDATASETS")
                .map(|first| format!("; name one of its subdatasets, such as {first}"));
            bail!("{name} has no bands{}", first.unwrap_or_default());
        }
        if rows.max(cols) > MAX_EDGE {
            bail!("{name} claims {rows}x{cols} pixels, and the limit is {MAX_EDGE} a side");
        }
        let (driver, band) =
            (dataset.driver().short_name(), dataset.rasterband(1).context(|| &name)?);
        // A VRT's own blocks say nothing of its sources', which these usually match.
        let (block_cols, block_rows) =
            if driver == "VRT" { (2048, 512) } else { band.block_size() };
        let wavelength = ["WAVELENGTH_METRES", "WAVELENGTH"].into_iter().find_map(|tag| {
            let metres: f64 = dataset.metadata_item(tag, "")?.trim().parse().ok()?;
            (0.001..10.0).contains(&metres).then_some((metres, tag))
        });
        let mut file = Self {
            path: path.to_owned(),
            size: Shape::new(rows, cols),
            bands: dataset.raster_count(),
            sample_type: SampleType::of_band(&dataset, 1),
            nodata: band.no_data_value(),
            files: file_list(&dataset),
            wavelength,
            flattening: Flattening::of(&dataset),
            reference_date: dataset
                .metadata_item("REFERENCE_DATE", "")
                .and_then(|date| date.parse().ok()),
            is_raw_tops: false,
            block: Shape::new(block_rows, block_cols),
            driver,
        };
        file.is_raw_tops = tops::is_measurement(&file, &dataset);
        file.check_length(&dataset)?;
        Ok((file, dataset))
    }

    /// GDAL reads the missing end of an ENVI file as zeros.
    fn check_length(&self, dataset: &Dataset) -> Result<()> {
        let number = |key| {
            dataset
                .metadata_item(key, "ENVI")
                .and_then(|value| value.trim().parse().ok())
                .unwrap_or(0)
        };
        if let ("ENVI", 0, Ok(file)) =
            (&*self.driver, number("file_compression"), self.path.metadata())
        {
            let expected = number("header_offset")
                + (self.size.area() * self.bands * self.sample_type.bytes()) as u64;
            if file.len() < expected {
                bail!(
                    "{} is cut short: it has {} bytes, and its header describes {expected}",
                    self.path.display(),
                    file.len()
                );
            }
        }
        Ok(())
    }
}

/// The tag `key` of the raster at `path`.
pub fn tagged(path: &Path, key: &str) -> Option<String> {
    open(path).ok()?.metadata_item(key, "")
}

/// The same as a finite number.
pub fn number_tagged(path: &Path, key: &str) -> Option<f64> {
    tagged(path, key)?.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

/// What GDAL cannot make sense of is left out, and does not stop the work.
pub(super) fn georeferencing(dataset: &Dataset) -> Georeferencing {
    let mut found = Georeferencing::default();
    drop(strictly(|| {
        found = Georeferencing::of(dataset);
        Ok(())
    }));
    found
}

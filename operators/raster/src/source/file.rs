use super::address::{Access, checked_size};
use super::gaps;
use super::headers::{envi, par, rsc};
use super::{Address, Date, Flattening, KeyValues, Sourced};
use crate::gdal_calls::{read, with_setting};
use crate::opening::{MAX_FILE_BANDS, file_list, open, open_alone};
use crate::prelude::*;

/// The tag that is `left` for a radar that looks to the left.
pub const LOOK_SIDE: &str = "LOOK_SIDE";

/// The metadata of a raster file.
#[derive(Clone, Debug)]
pub struct RasterFile {
    /// The path as it was given.
    pub path: PathBuf,
    /// GDAL's name for the format.
    pub driver: String,
    /// The size in pixels.
    pub size: Shape,
    /// The number of bands.
    pub bands: usize,
    /// The type of the addressed band, or of the first.
    pub sample_type: SampleType,
    /// The no-data value of that band.
    pub nodata: Option<f64>,
    /// Every file that the pixels depend on.
    pub files: Vec<PathBuf>,
    /// The radar's wavelength in metres.
    pub wavelength: Option<Sourced<f64>>,
    /// Whether the radar is known to look to the left.
    pub looks_left: bool,
    /// The unit of the band that is meant, if the file states one.
    pub unit: Option<String>,
    /// The state of the flat-earth and topographic phase, if it is known.
    pub flattening: Option<Flattening>,
    /// The date that the image was coregistered to, according to its tags.
    pub(super) reference_date: Option<Date>,
    /// The storage block, which is decoded whole.
    pub block: Shape,
    pub(super) address: Address,
}

impl RasterFile {
    /// Opens `address` and reads its header, without checking that the pixels are there.
    pub(super) fn open_unchecked(address: &Address) -> Result<(Self, Dataset)> {
        let (address, dataset) = decode(address)?;
        let (path, name) = (&address.path, address.path.display());
        let ((cols, rows), bands) = (dataset.raster_size(), dataset.raster_count());
        if bands == 0 {
            let first = dataset.metadata_item("SUBDATASET_1_NAME", "SUBDATASETS");
            let driver = dataset.driver().short_name().to_uppercase();
            refuse!(
                path,
                "is a container with no bands of its own; name one of its subdatasets, such as {}",
                first.unwrap_or(format!("{driver}:\"{name}\":ARRAY"))
            );
        }
        if bands > MAX_FILE_BANDS {
            refuse!(path, "claims {bands} bands, and the limit is {MAX_FILE_BANDS}");
        }
        if SampleType::of_band(&dataset, 1).bytes() == 0 {
            refuse!(path, "has a type of sample that GDAL cannot read, such as HDF5's booleans");
        }
        let (block_cols, block_rows) = dataset.rasterband(1).context(|| &name)?.block_size();
        let (driver, files) = match address.access {
            Access::ByDriver => (dataset.driver().short_name(), file_list(&dataset)),
            Access::Raw(_) => ("raw".to_owned(), vec![path.clone()]),
            Access::Array(..) | Access::Plane(..) => ("HDF5".to_owned(), vec![path.clone()]),
        };
        let described = Self {
            path: path.clone(),
            size: checked_size(rows as i64, cols as i64, path)?,
            sample_type: SampleType::of_band(&dataset, 1),
            nodata: None,
            files: [files, address.headers.clone()].concat(),
            wavelength: ["WAVELENGTH_METRES", "WAVELENGTH"].into_iter().find_map(|key| {
                let metres = tag(&dataset, key)?.trim().parse().ok()?;
                Sourced::wavelength(metres, &format!("the tag {key}"), path)
            }),
            looks_left: tag(&dataset, LOOK_SIDE).is_some_and(|it| it.eq_ignore_ascii_case("left")),
            unit: None,
            flattening: Flattening::of(&dataset),
            reference_date: tag(&dataset, "REFERENCE_DATE").and_then(|date| date.parse().ok()),
            block: Shape::new(block_rows, block_cols),
            address: address.clone(),
            driver,
            bands,
        };
        Ok((described.at_band(address.band, &dataset)?, dataset))
    }

    /// Describes another band of the same file.
    pub(super) fn at_band(mut self, number: Option<usize>, dataset: &Dataset) -> Result<Self> {
        self.address.band = number;
        let band = catch_gdal_errors(|| Ok(dataset.rasterband(self.band())?))
            .context_in(&self.path, || &self.address)?;
        self.sample_type = SampleType::of_band(dataset, self.band());
        self.nodata = band.no_data_value().or(self.address.fill);
        let stated = ["UNITS", "UNIT", "DATA_UNITS"].into_iter();
        let stated =
            stated.filter_map(|key| band.metadata_item(key, "").or_else(|| tag(dataset, key)));
        let of_header = dataset.metadata_item("data_units", "ENVI").or(self.address.unit.clone());
        let mut units = [band.unit()].into_iter().chain(stated).chain(of_header);
        self.unit = units.find(|unit| !unit.trim().is_empty());
        Ok(self)
    }

    /// Returns the address of the pixels.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Returns the band that is meant, from 1.
    pub(super) fn band(&self) -> usize {
        self.address.band.unwrap_or(1)
    }

    /// Tells whether the file has one band, or one is addressed.
    pub(super) fn is_one_band(&self) -> bool {
        self.bands == 1 || self.address.band.is_some()
    }

    pub(super) fn is_striped(&self) -> bool {
        self.block.cols >= self.size.cols
    }

    /// Opens the file again to read its pixels, so that a failed read is an error.
    pub(crate) fn dataset(&self) -> Result<Dataset> {
        if self.driver == "GTiff" && self.files == [&*self.path] {
            return open_alone(&self.path);
        }
        let path = vsi::checked(&self.address.path, &self.driver);
        Address { path, ..self.address.clone() }.open().map_err(|error| error.in_file(&self.path))
    }

    /// Opens the file as [`dataset`](Self::dataset) does. Strips of a local GeoTIFF that are not compressed then go
    /// straight to the caller, and only as far across as is asked for.
    pub(super) fn direct_dataset(&self) -> Result<Dataset> {
        match self.bands == 1 && self.is_striped() && self.path.is_file() {
            true => with_setting("GTIFF_DIRECT_IO", "YES", || self.dataset()),
            false => self.dataset(),
        }
    }

    /// Returns the dataset in `slot`, which is opened at the first call.
    pub(super) fn opened<'a>(&self, slot: &'a mut Option<Dataset>) -> Result<&'a Dataset> {
        Ok(match slot {
            Some(dataset) => dataset,
            closed => closed.insert(self.dataset()?),
        })
    }

    /// Returns the radar's wavelength in metres.
    pub fn metres(&self) -> Option<f64> {
        Some(self.wavelength.as_ref()?.value)
    }

    /// Fails if the file, which is to hold `what`, states another unit than radians.
    pub(super) fn check_radians(&self, what: &str) -> Result<()> {
        let is_plain = |unit: &str| ["1", "none", "unitless", "dimensionless"].contains(&unit);
        match self.unit.as_ref().map(|unit| (unit, unit.trim().to_lowercase())) {
            Some((unit, lower)) if !lower.starts_with("rad") && !is_plain(&lower) => {
                refuse!(self.path, "is tagged as being in {unit}, and {what} is in radians")
            }
            _ => Ok(()),
        }
    }

    /// Reads `window` of `bands`, which count from 1, from the open `dataset` as (band, row, column).
    pub(super) fn read<P: Stored>(
        &self,
        dataset: &Dataset,
        bands: &[usize],
        window: Rect,
    ) -> Result<Array3<P>> {
        read(dataset, bands, window).map_err(|cause| self.cannot_read(cause))
    }

    /// Returns the error for a read of the pixels that failed for `cause`.
    pub(super) fn cannot_read(&self, cause: impl std::fmt::Display) -> Error {
        cannot_read(&self.path, cause)
    }

    /// Tells whether a complex sample is the no-data value.
    pub(super) fn is_fill(&self, sample: Complex32) -> bool {
        let wide = Complex64::new(sample.re.into(), sample.im.into());
        self.nodata
            .is_some_and(|nodata| gaps::fills(nodata, true).any(|fill| gaps::is_fill(wide, fill)))
    }

    /// Reads the georeferencing. Any that GDAL cannot make sense of is left out, and does not stop
    /// the work.
    pub(crate) fn georeferencing(&self, dataset: &Dataset) -> Georeferencing {
        if let Some(known) = &self.address.georeferencing {
            return known.clone().with_window_of(dataset);
        }
        let mut found = Georeferencing::default();
        drop(catch_gdal_errors(|| {
            found = Georeferencing::of(dataset);
            Ok(())
        }));
        if let Some(grid) = found.transform.filter(|_| self.driver == "ROI_PAC" && !found.has_crs())
        {
            let own = self.files.iter().find(|it| it.extension().is_some_and(|end| end == "rsc"));
            let keys = own.and_then(|path| KeyValues::read(path).ok());
            let code = keys.and_then(|keys| rsc::epsg(|key| keys.value(key), grid));
            found = Georeferencing::on_map(grid, code).unwrap_or(found);
        }
        // ISCE2's headers give the counts of pixels or looks in radar geometry as if they were degrees.
        let are_looks = |GeoTransform([left, width, _, top, _, height])| {
            let is_whole = [width, height].iter().all(|it| *it >= 1.0 && it.fract() == 0.0);
            is_whole && (0.0..=width).contains(&left) && (0.0..=height).contains(&top)
        };
        let is_invented = found.transform.is_some_and(|grid| match &*self.driver {
            "ISCE" => grid[1] >= 1.0,
            "VRT" => are_looks(grid),
            _ => false,
        });
        if is_invented { Georeferencing::default() } else { found }.with_window_of(dataset)
    }
}

pub(super) fn cannot_read(path: &Path, cause: impl std::fmt::Display) -> Error {
    let name = path.display();
    Error::failed(format!("cannot read {name}, which may be damaged or cut short: {cause}"))
        .in_file(path)
}

/// Opens `address` or, for a raw file whose header GDAL misreads or does not know, a better one.
fn decode(address: &Address) -> Result<(Address, Dataset)> {
    let opened = address.open();
    let better = match (&address.access, &opened) {
        (Access::ByDriver, Ok(dataset)) => envi::corrected(address, dataset)?,
        (Access::ByDriver, Err(_)) if vsi::is_folder(&address.path) => {
            refuse!(address.path, "is a folder, not a raster")
        }
        (Access::ByDriver, Err(_)) => par::described_beside(&address.path)?,
        _ => None,
    };
    match better {
        Some(better) => better.open().map(|dataset| (better, dataset)),
        None => Ok((address.clone(), opened?)),
    }
}

/// Returns the tag `key` of the raster at `path`.
pub fn tagged(path: &Path, key: &str) -> Option<String> {
    tag(&open(path).ok()?, key)
}

/// Returns the tag `key` of the raster at `path`, if it is a finite number.
pub fn number_tagged(path: &Path, key: &str) -> Option<f64> {
    tagged(path, key)?.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

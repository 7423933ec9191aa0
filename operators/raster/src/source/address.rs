//! Addresses of rasters, for those that a path alone does not describe.

use gdal::GdalOpenFlags;

use super::MAX_EDGE;
use crate::gdal_calls::with_setting;
use crate::hdf5::Hdf5File;
use crate::opening::{open, open_with};
use crate::prelude::*;

/// A raster's file, the way that GDAL is to decode it, and the metadata that GDAL does not find.
#[derive(Clone, Debug, Default)]
pub struct Address {
    /// The file that holds the pixels, or a name that only GDAL knows.
    pub path: PathBuf,
    /// The one band that is meant, from 1, if the file has several.
    pub band: Option<usize>,
    /// The way to decode the file.
    pub access: Access,
    /// The header files that were read to describe the raster.
    pub headers: Vec<PathBuf>,
    /// The georeferencing, where GDAL finds none or a wrong one.
    pub georeferencing: Option<Georeferencing>,
    /// The no-data value that the format implies, without a tag.
    pub fill: Option<f64>,
    /// The factor from stored to physical values that the format implies.
    pub scale: Option<f64>,
    /// The unit that a header states, if GDAL does not pass it on.
    pub unit: Option<String>,
    /// The conversion of a geometry layer from the processor's convention to ours.
    pub convert: Option<fn(f64) -> f64>,
}

/// The way to decode a file.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Access {
    /// Decoding by the driver that GDAL finds for the file.
    #[default]
    ByDriver,
    /// Samples without a header, in this layout.
    Raw(RawLayout),
    /// An array of an HDF5 file, and the axis of its rows.
    Array(String, usize),
    /// One plane of an array of three axes, from 0.
    Plane(String, usize),
}

/// One band in a file that has no header that GDAL can use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RawLayout {
    /// The size in pixels.
    pub size: Shape,
    pub(super) sample_type: SampleType,
    pub(super) is_big_endian: bool,
    /// The bytes before the first line, and at the start of each.
    pub(super) file_header: u32,
    pub(super) line_header: u16,
}

impl RawLayout {
    /// Creates the layout of a file that holds nothing but samples.
    pub fn new(size: Shape, sample_type: SampleType, is_big_endian: bool) -> Self {
        Self { size, sample_type, is_big_endian, file_header: 0, line_header: 0 }
    }

    fn line_bytes(&self) -> usize {
        usize::from(self.line_header) + self.size.cols * self.sample_type.bytes()
    }

    /// Returns the length in bytes of a file with this layout.
    pub fn file_bytes(&self) -> u64 {
        u64::from(self.file_header) + (self.size.rows * self.line_bytes()) as u64
    }

    fn as_vrt(&self, path: &Path) -> std::io::Result<String> {
        // GDAL trims a name, so it must not start with a space.
        let name = vsi::absolute(path)?.to_string_lossy().into_owned();
        Ok(format!(
            r#"<VRTDataset rasterXSize="{}" rasterYSize="{}"><VRTRasterBand dataType="{}" subClass="VRTRawRasterBand"><SourceFilename relativeToVRT="0">{}</SourceFilename><ByteOrder>{}</ByteOrder><ImageOffset>{}</ImageOffset><PixelOffset>{}</PixelOffset><LineOffset>{}</LineOffset></VRTRasterBand></VRTDataset>"#,
            self.size.cols,
            self.size.rows,
            self.sample_type.name(),
            name.replace('&', "&amp;").replace('<', "&lt;"),
            if self.is_big_endian { "MSB" } else { "LSB" },
            u64::from(self.file_header) + u64::from(self.line_header),
            self.sample_type.bytes(),
            self.line_bytes(),
        ))
    }
}

/// Returns the size that `header` gives as a shape.
///
/// # Errors
///
/// Fails if an edge is not between 1 and [`MAX_EDGE`].
pub fn checked_size(rows: i64, cols: i64, header: &Path) -> Result<Shape> {
    if ![rows, cols].iter().all(|edge| (1..=MAX_EDGE as i64).contains(edge)) {
        refuse!(header, "claims {rows}x{cols} pixels, and the limit is {MAX_EDGE} a side");
    }
    Ok(Shape::new(rows as usize, cols as usize))
}

impl<P: AsRef<Path> + ?Sized> From<&P> for Address {
    fn from(path: &P) -> Self {
        Self { path: path.as_ref().to_owned(), ..Self::default() }
    }
}

impl Address {
    /// Addresses a raw file, whose `layout` was read from `header`.
    pub fn raw(path: &Path, layout: RawLayout, header: &Path) -> Self {
        Self { access: Access::Raw(layout), headers: vec![header.to_owned()], ..path.into() }
    }

    /// Addresses the plane `index`, from 0, of the array `name` of an HDF5 or netCDF file.
    pub fn plane(path: &Path, name: &str, index: usize) -> Self {
        Self { access: Access::Plane(name.to_owned(), index), ..path.into() }
    }

    /// Addresses the array `name` of an HDF5 or netCDF file, with its rows along `row_axis`.
    pub fn array(path: &Path, name: &str, row_axis: usize) -> Self {
        Self { access: Access::Array(name.to_owned(), row_axis), ..path.into() }
    }

    /// Marks 0 as no data.
    pub fn without_zeros(self) -> Self {
        Self { fill: Some(0.0), ..self }
    }

    /// Addresses one `band` of the same file, from 1.
    pub fn at_band(&self, band: usize) -> Self {
        Self { band: Some(band), ..self.clone() }
    }

    /// Tells whether the two open as one dataset, whatever their bands.
    pub(super) fn shares_dataset(&self, other: &Self) -> bool {
        self.path == other.path && self.access == other.access
    }

    pub(super) fn open(&self) -> Result<Dataset> {
        let unopened = || format!("cannot open {}", self.path.display());
        match &self.access {
            Access::ByDriver => open(&self.path),
            Access::Raw(layout) => {
                // From 3.12, GDAL lets a raw band read only what lies beside its VRT, and this has no place.
                const SOURCES: &str = "GDAL_VRT_RAWRASTERBAND_ALLOWED_SOURCE";
                let vrt = layout.as_vrt(&self.path).context(unopened)?;
                let flags = GdalOpenFlags::GDAL_OF_RASTER;
                with_setting(SOURCES, "ALL", || open_with(vrt.as_ref(), &self.path, flags, None))
            }
            Access::Array(name, axis) => {
                Hdf5File::open(&self.path)?.raster(name, None, *axis).context(unopened)
            }
            Access::Plane(name, index) => {
                Hdf5File::open(&self.path)?.raster(name, Some(*index), 0).context(unopened)
            }
        }
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.path.display())?;
        match &self.access {
            Access::Array(name, _) => write!(f, ":{name}")?,
            Access::Plane(name, index) => write!(f, ":{name}[{index}]")?,
            _ => {}
        }
        self.band.map_or(Ok(()), |band| write!(f, " (band {band})"))
    }
}

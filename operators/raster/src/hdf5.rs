//! HDF5 files, through GDAL's multidimensional interface. Unlike names of subdatasets, it takes any
//! path, and reaches the scalars that hold a product's facts.

use std::ffi::CString;
use std::ptr::null_mut;

use gdal::GdalOpenFlags;
use gdal::raster::MDArray;

use crate::gdal_calls::adopt;
use crate::opening::open_with;
use crate::prelude::*;

/// The most values that are read as metadata. Longer arrays are pixels.
const LONGEST_LIST: u64 = 1 << 20;

/// An open HDF5 file. Arrays go by their full names, such as `/data/VV`.
pub struct Hdf5File(Dataset);

impl Hdf5File {
    /// Opens `path`, as netCDF if it ends in `.nc`.
    ///
    /// # Errors
    ///
    /// Fails if the file is missing, damaged or of another format.
    pub fn open(path: &Path) -> Result<Self> {
        let driver = if path.extension().is_some_and(|it| it == "nc") { "netCDF" } else { "HDF5" };
        open_with(path, path, GdalOpenFlags::GDAL_OF_MULTIDIM_RASTER, Some(&[driver])).map(Self)
    }

    fn with_array<T>(&self, name: &str, look: impl FnOnce(&MDArray) -> Option<T>) -> Option<T> {
        let found = catch_gdal_errors(|| {
            let (groups, name) = name.rsplit_once('/').unwrap_or_default();
            let mut group = self.0.root_group()?;
            for step in groups.split_terminator('/').skip(1) {
                group = group.open_group(step, Default::default())?;
            }
            Ok(look(&group.open_md_array(name, Default::default())?))
        });
        found.ok().flatten()
    }

    /// Returns the length of each axis of the array `name`.
    pub fn shape(&self, name: &str) -> Option<Vec<usize>> {
        self.with_array(name, |array| {
            Some(array.dimensions().ok()?.iter().map(|axis| axis.size()).collect())
        })
    }

    /// Reads all values of the array `name`, unless there are over a million.
    pub fn numbers(&self, name: &str) -> Option<Vec<f64>> {
        let shape = self.shape(name)?;
        self.with_array(name, |array| {
            (array.num_elements() <= LONGEST_LIST)
                .then(|| array.read_as(vec![0; shape.len()], shape).ok())?
        })
    }

    /// Reads the first value of the array `name`.
    pub fn number(&self, name: &str) -> Option<f64> {
        self.numbers(name)?.first().copied()
    }

    /// Reads the middle row of the plane `index` of an array of three axes.
    pub fn middle_row(&self, name: &str, index: usize) -> Option<Vec<f64>> {
        let [_, rows, cols] = self.shape(name)?[..] else { return None };
        let start = vec![index as u64, rows as u64 / 2, 0];
        let count = vec![1, 1, cols.min(LONGEST_LIST as usize)];
        self.with_array(name, |array| array.read_as(start, count).ok())
    }

    /// Reads all strings of the array `name`, unless there are over a million.
    pub fn texts(&self, name: &str) -> Option<Vec<String>> {
        self.with_array(name, |array| {
            (array.num_elements() <= LONGEST_LIST).then(|| array.read_as_string_array().ok())?
        })
    }

    /// Reads the first string of the array `name`.
    pub fn text(&self, name: &str) -> Option<String> {
        self.texts(name)?.into_iter().next()
    }

    /// Reads the attribute `key` of the array `name`.
    pub fn attribute_of(&self, name: &str, key: &str) -> Option<String> {
        self.with_array(name, |array| Some(array.attribute(key).ok()?.read_as_string()))
    }

    /// Reads the attribute `key` of the file.
    pub fn attribute(&self, key: &str) -> Option<String> {
        catch_gdal_errors(|| Ok(self.0.root_group()?.attribute(key)?.read_as_string())).ok()
    }

    /// Opens the array `name` or one `plane` of it, with its rows along `axis` and its columns
    /// along the next. Any other axis gives bands.
    pub(crate) fn raster(&self, name: &str, plane: Option<usize>, axis: usize) -> Result<Dataset> {
        let viewed = catch_gdal_errors(|| {
            let name = CString::new(name)?;
            let slice = plane.map(|index| CString::new(format!("[{index},...]"))).transpose()?;
            // SAFETY: GDAL checks each handle for null, and releases take null. The view shares the
            // ownership of the array and its file, and is ours to close.
            unsafe {
                let root = gdal_sys::GDALDatasetGetRootGroup(self.0.c_dataset());
                let mut array =
                    gdal_sys::GDALGroupOpenMDArrayFromFullname(root, name.as_ptr(), null_mut());
                if let Some(slice) = &slice {
                    let part = gdal_sys::GDALMDArrayGetView(array, slice.as_ptr());
                    gdal_sys::GDALMDArrayRelease(std::mem::replace(&mut array, part));
                }
                let view = gdal_sys::GDALMDArrayAsClassicDataset(array, axis + 1, axis);
                gdal_sys::GDALMDArrayRelease(array);
                gdal_sys::GDALGroupRelease(root);
                adopt(view, "it is no raster")
            }
        });
        viewed.context(|| name)
    }
}

//! netCDF-4 files, through GDAL's multidimensional interface.

use std::ffi::{CString, c_int};
use std::ptr::{null, null_mut};

use gdal::{DatasetOptions, DriverManager, GdalOpenFlags};
use gdal_sys::{GDALAttributeH, GDALExtendedDataTypeH, GDALGroupH, GDALMDArrayH};
use ndarray::ArrayView2;

use crate::gdal_calls::{adopt, c_path, options};
use crate::prelude::*;

const DRIVER: &str = "netCDF";

/// The value of an attribute.
#[derive(Clone, Debug)]
pub enum NetcdfValue {
    /// A text.
    Text(String),
    /// Numbers, which are stored in the type of their variable.
    Numbers(Vec<f64>),
}

impl<T: Into<String>> From<T> for NetcdfValue {
    fn from(text: T) -> Self {
        Self::Text(text.into())
    }
}

/// The keys and values of the attributes of a file or a variable.
pub type NetcdfAttributes = Vec<(String, NetcdfValue)>;

/// A dimension, with its coordinate variable.
pub struct NetcdfAxis {
    /// The name of both.
    pub name: &'static str,
    /// The coordinates.
    pub values: Vec<f64>,
    /// The variable's attributes.
    pub attributes: NetcdfAttributes,
}

/// The description of a variable whose last two axes are rows and columns.
pub struct NetcdfVariable<'a> {
    /// The variable's name.
    pub name: &'a str,
    /// The names of its axes.
    pub axes: &'a [&'a str],
    /// The type of its samples.
    pub sample_type: SampleType,
    /// The fill value, which whatever is not written holds.
    pub nodata: Option<f64>,
    /// The rows and columns of a chunk, which is one step long on any other axis.
    pub chunk: Shape,
    /// The coordinate system, for a grid mapping.
    pub crs: Option<&'a Georeferencing>,
    /// The variable's attributes.
    pub attributes: NetcdfAttributes,
}

/// A handle of GDAL's, which is released when it is dropped.
struct Handle<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Handle<T> {
    /// # Safety
    /// `handle` is null, or ours to release with `release`.
    unsafe fn new(handle: *mut T, release: unsafe extern "C" fn(*mut T)) -> Fallible<Self> {
        Ok((!handle.is_null()).then(|| Self(handle, release)).ok_or("GDAL made nothing")?)
    }
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        // SAFETY: the promise of `new`.
        unsafe { (self.1)(self.0) }
    }
}

type Array = Handle<gdal_sys::GDALMDArrayHS>;

fn check(outcome: c_int) -> Fallible<()> {
    if outcome != 0 { Ok(()) } else { Err("GDAL failed without saying why".into()) }
}

/// Returns GDAL's type for `samples`, or for texts.
fn data_type(samples: Option<SampleType>) -> Fallible<Handle<gdal_sys::GDALExtendedDataTypeHS>> {
    // SAFETY: both take any number, and the type is ours.
    unsafe {
        let made = match samples {
            Some(SampleType(stored)) => gdal_sys::GDALExtendedDataTypeCreate(stored),
            None => gdal_sys::GDALExtendedDataTypeCreateString(0),
        };
        Handle::new(made, gdal_sys::GDALExtendedDataTypeRelease)
    }
}

type CreateAttribute<T> = unsafe extern "C" fn(
    *mut T,
    *const std::ffi::c_char,
    usize,
    *const u64,
    GDALExtendedDataTypeH,
    gdal_sys::CSLConstList,
) -> GDALAttributeH;

/// Gives `attributes` to a group or an array, whose numbers are `samples`.
fn annotate<T>(
    owner: &Handle<T>,
    create: CreateAttribute<T>,
    attributes: &NetcdfAttributes,
    samples: SampleType,
) -> Fallible<()> {
    for (key, value) in attributes {
        let (kind, shape) = match value {
            NetcdfValue::Text(_) => (data_type(None)?, Vec::new()),
            NetcdfValue::Numbers(all) => (data_type(Some(samples))?, vec![all.len() as u64]),
        };
        let key = CString::new(&**key)?;
        // SAFETY: the handles are open, the attribute is ours, and each list is passed with its length.
        check(unsafe {
            let made =
                create(owner.0, key.as_ptr(), shape.len(), shape.as_ptr(), kind.0, null_mut());
            let attribute = Handle::new(made, gdal_sys::GDALAttributeRelease)?;
            match value {
                NetcdfValue::Text(text) => {
                    gdal_sys::GDALAttributeWriteString(attribute.0, CString::new(&**text)?.as_ptr())
                }
                NetcdfValue::Numbers(all) => {
                    gdal_sys::GDALAttributeWriteDoubleArray(attribute.0, all.as_ptr(), all.len())
                }
            }
        })?;
    }
    Ok(())
}

fn root_of(dataset: &Dataset) -> Fallible<Handle<gdal_sys::GDALGroupHS>> {
    // SAFETY: the dataset is open, and the group is ours.
    unsafe {
        let root = gdal_sys::GDALDatasetGetRootGroup(dataset.c_dataset());
        Handle::new(root, gdal_sys::GDALGroupRelease)
    }
}

/// # Safety
/// `root` is an open group.
unsafe fn create_array(
    root: GDALGroupH,
    name: &str,
    axes: &[&str],
    samples: SampleType,
    chunk: Option<String>,
) -> Fallible<Array> {
    let (name, kind) = (CString::new(name)?, data_type(Some(samples))?);
    let options = options(chunk.map(|sizes| ("BLOCKSIZE", sizes)))?;
    // SAFETY: the list has `count` dimensions, and is released after its last use. The array is ours.
    unsafe {
        let mut count = 0;
        let list = gdal_sys::GDALGroupGetDimensions(root, &raw mut count, null_mut());
        let named = |axis: &&str| {
            let mut all = (0..count).map(|at| *list.add(at));
            all.find(|&it| crate::gdal_calls::text(gdal_sys::GDALDimensionGetName(it)) == *axis)
        };
        let made = axes.iter().map(named).collect::<Option<Vec<_>>>().map(|mut own| {
            let (name, axes, options) = (name.as_ptr(), own.len(), options.as_ptr());
            gdal_sys::GDALGroupCreateMDArray(root, name, axes, own.as_mut_ptr(), kind.0, options)
        });
        gdal_sys::GDALReleaseDimensions(list, count);
        Handle::new(made.ok_or("there is no such axis")?, gdal_sys::GDALMDArrayRelease)
    }
}

/// Writes `values` to the part of `array` that has `shape` and begins at `start`, as the `stored` type of the array.
///
/// # Safety
/// `array` is open.
unsafe fn write<P: Stored>(
    array: GDALMDArrayH,
    stored: SampleType,
    start: &[usize],
    shape: &[usize],
    values: &[P],
) -> Fallible<()> {
    let start = Vec::from_iter(start.iter().map(|&it| it as u64));
    let kind = data_type(Some(stored))?;
    // The driver would convert and write one value at a time, which is a hundred times slower.
    let mut converted = vec![0_u64; (values.len() * stored.bytes()).div_ceil(8)];
    // SAFETY: there is room for each value in its new type. The number of axes and of values is checked.
    check(unsafe {
        let [from_size, to_size] = [P::TYPE, stored].map(|it| it.bytes() as c_int);
        let (from, to, count) =
            (values.as_ptr().cast(), converted.as_mut_ptr().cast(), values.len() as _);
        gdal_sys::GDALCopyWords64(from, P::TYPE.0, from_size, to, stored.0, to_size, count);
        let axes = gdal_sys::GDALMDArrayGetDimensionCount(array);
        assert_eq!([start.len(), shape.len(), values.len()], [axes, axes, shape.iter().product()]);
        let (start, shape) = (start.as_ptr(), shape.as_ptr());
        gdal_sys::GDALMDArrayWrite(array, start, shape, null(), null(), kind.0, to, null(), 0)
    })
}

/// A netCDF-4 file whose variables are written one after another.
///
/// The file is closed after each, since netCDF keeps many megabytes of chunks for every variable of an open file.
pub struct NetcdfWriter {
    path: PathBuf,
    cannot_write: String,
}

#[expect(clippy::missing_errors_doc, reason = "each fails if the file cannot be written")]
impl NetcdfWriter {
    /// The memory that netCDF may keep for the variable that is being written.
    pub const BYTES: usize = 56 << 20;

    /// Tells whether GDAL has its driver.
    pub fn is_available() -> bool {
        DriverManager::get_driver_by_name(DRIVER).is_ok()
    }

    /// Creates the file `path`, which errors call `shown`. It follows `conventions`, and has `attributes` and `axes`.
    pub fn create(
        path: &Path,
        shown: &Path,
        conventions: &str,
        attributes: &NetcdfAttributes,
        axes: &[NetcdfAxis],
    ) -> Result<Self> {
        let cannot_write = format!("cannot write {}", shown.display());
        let created = catch_gdal_errors(|| {
            let (driver, name) = (DriverManager::get_driver_by_name(DRIVER)?, c_path(path)?);
            let options = options([("FORMAT", "NC4"), ("CONVENTIONS", conventions)])?;
            // SAFETY: the texts and the options outlive the calls, and all that is made is ours.
            unsafe {
                let (driver, name, options) = (driver.c_driver(), name.as_ptr(), options.as_ptr());
                let made = gdal_sys::GDALCreateMultiDimensional(driver, name, null_mut(), options);
                let dataset = adopt(made, "GDAL made no file")?;
                let root = root_of(&dataset)?;
                annotate(&root, gdal_sys::GDALGroupCreateAttribute, attributes, f64::TYPE)?;
                for NetcdfAxis { name, values, attributes } in axes {
                    let (own, length) = (CString::new(*name)?, values.len() as u64);
                    let (own, none) = (own.as_ptr(), null());
                    let made = gdal_sys::GDALGroupCreateDimension(
                        root.0,
                        own,
                        none,
                        none,
                        length,
                        null_mut(),
                    );
                    let _dimension = Handle::new(made, gdal_sys::GDALDimensionRelease)?;
                    let array = create_array(root.0, name, &[name], f64::TYPE, None)?;
                    annotate(&array, gdal_sys::GDALMDArrayCreateAttribute, attributes, f64::TYPE)?;
                    write(array.0, f64::TYPE, &[0], &[values.len()], values)?;
                }
                drop(root);
                Ok(dataset.close()?)
            }
        });
        created.context(|| &cannot_write)?;
        Ok(Self { path: path.to_owned(), cannot_write })
    }

    /// Adds `variable`, whose values `fill` writes.
    pub fn add(
        &self,
        variable: &NetcdfVariable,
        fill: impl FnOnce(&NetcdfArray) -> Result<()>,
    ) -> Result<()> {
        let opened = catch_gdal_errors(|| {
            let open_flags = GdalOpenFlags::GDAL_OF_MULTIDIM_RASTER | GdalOpenFlags::GDAL_OF_UPDATE;
            let allowed_drivers = Some(&[DRIVER][..]);
            let options = DatasetOptions { open_flags, allowed_drivers, ..Default::default() };
            let dataset = Dataset::open_ex(&self.path, options)?;
            Ok((define(&dataset, variable)?, dataset))
        });
        let (array, dataset) = opened.context(|| &self.cannot_write)?;
        let array =
            NetcdfArray { array, stored: variable.sample_type, cannot_write: &self.cannot_write };
        let filled = fill(&array);
        let closed = catch_gdal_errors(|| {
            drop(array);
            Ok(dataset.close()?)
        });
        filled.and(closed.context(|| &self.cannot_write))
    }
}

fn define(dataset: &Dataset, variable: &NetcdfVariable) -> Fallible<Array> {
    let NetcdfVariable { name, axes, sample_type, nodata, chunk, crs, attributes } = variable;
    let chunk = format!("{}{},{}", "1,".repeat(axes.len() - 2), chunk.rows, chunk.cols);
    // SAFETY: the handles are open, and GDAL copies the coordinate system.
    unsafe {
        let array = create_array(root_of(dataset)?.0, name, axes, *sample_type, Some(chunk))?;
        if let Some(nodata) = *nodata {
            check(gdal_sys::GDALMDArraySetNoDataValueAsDouble(array.0, nodata))?;
        }
        annotate(&array, gdal_sys::GDALMDArrayCreateAttribute, attributes, *sample_type)?;
        if let Some(crs) = crs {
            check(gdal_sys::GDALMDArraySetSpatialRef(array.0, crs.spatial_ref()?.to_c_hsrs()))?;
        }
        Ok(array)
    }
}

/// The variable of a [`NetcdfWriter`] that is being written.
pub struct NetcdfArray<'a> {
    array: Array,
    stored: SampleType,
    cannot_write: &'a str,
}

impl NetcdfArray<'_> {
    /// Writes `values` (row, column), from `start` on each of the variable's axes.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be written.
    ///
    /// # Panics
    ///
    /// Panics unless the variable has so many axes.
    pub fn write<P: Stored>(&self, start: &[usize], values: ArrayView2<P>) -> Result<()> {
        let shape = [&vec![1; start.len() - 2], values.shape()].concat();
        let values = values.as_standard_layout();
        let values = values.as_slice().expect("it is in standard layout");
        // SAFETY: the array is open.
        catch_gdal_errors(|| unsafe { write(self.array.0, self.stored, start, &shape, values) })
            .context(|| self.cannot_write)
    }
}

//! Plain HDF5 files, as h5py writes them. GDAL writes HDF5 only as netCDF, whose axes are arrays of their own.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ptr::null;

use ndarray::ArrayView2;

use crate::gdal_calls::c_path;
use crate::hdf5_library::{DEFAULT, Id, function, is_callable};
use crate::prelude::*;

const TRUNCATE: c_uint = 2;
const ANY_LENGTH: usize = usize::MAX;
const UTF_8: c_int = 1;
const PADDED_WITH_NULLS: c_int = 1;
const SELECT_ONLY: c_int = 0;
const TEXT: &CStr = c"H5T_C_S1_g";

/// Calls a function of HDF5 with these arguments and types, and gives its result unless that is negative.
macro_rules! call {
    ($name:literal($($argument:expr => $kind:ty),*) -> $result:ty) => {
        function::<extern "C" fn($($kind),*) -> $result>($name)
            .map(|call| call($($argument),*))
            .filter(|&result| result >= 0)
    };
}

/// An open object of any kind, which is closed when it is dropped.
struct Object(Id);

impl Object {
    /// Closes the object, which writes what HDF5 still holds of it.
    fn close(self) -> Option<()> {
        std::mem::ManuallyDrop::new(self).release()
    }

    fn release(&self) -> Option<()> {
        // SAFETY: that is its signature, and it checks the identifier.
        unsafe { call!(c"H5Idec_ref"(self.0 => Id) -> c_int) }.map(drop)
    }

    /// Copies the predefined type in the library's variable `name`.
    fn predefined(name: &CStr) -> Option<Self> {
        // SAFETY: that is the signature. The variable is an identifier, which was set when the library was first called.
        unsafe {
            let kind = *function::<*const Id>(name)?;
            call!(c"H5Tcopy"(kind => Id) -> Id).map(Self)
        }
    }

    /// Copies the type of `samples`, if those are floats.
    fn float(samples: SampleType) -> Option<Self> {
        let names = [(f32::TYPE, c"H5T_NATIVE_FLOAT_g"), (f64::TYPE, c"H5T_NATIVE_DOUBLE_g")];
        Self::predefined(names.into_iter().find(|it| it.0 == samples)?.1)
    }

    /// Creates the type of texts of `length` bytes.
    fn text(length: usize) -> Option<Self> {
        let kind = Self::predefined(TEXT)?;
        // SAFETY: these are the signatures.
        unsafe {
            call!(c"H5Tset_size"(kind.0 => Id, length => usize) -> c_int)?;
            match length {
                ANY_LENGTH => call!(c"H5Tset_cset"(kind.0 => Id, UTF_8 => c_int) -> c_int),
                _ => call!(c"H5Tset_strpad"(kind.0 => Id, PADDED_WITH_NULLS => c_int) -> c_int),
            }
        }?;
        Some(kind)
    }

    /// Creates the space of an array of `shape`, or without axes of one value.
    fn space(shape: &[usize]) -> Option<Self> {
        let shape = Vec::from_iter(shape.iter().map(|&length| length as u64));
        // SAFETY: that is its signature, and there is a length for each axis.
        unsafe {
            call!(c"H5Screate_simple"(shape.len() as c_int => c_int, shape.as_ptr() => *const u64, null() => *const u64) -> Id)
        }
        .map(Self)
    }

    fn set_attribute(&self, key: &str, value: &str) -> Option<()> {
        let (key, value) = (CString::new(key).ok()?, CString::new(value).ok()?);
        let (kind, space, text) = (Self::text(ANY_LENGTH)?, Self::space(&[])?, value.as_ptr());
        // SAFETY: these are the signatures. A text of any length is passed as a pointer to a C string.
        unsafe {
            let attribute = Self(call!(c"H5Acreate2"(
                self.0 => Id, key.as_ptr() => *const c_char, kind.0 => Id, space.0 => Id, DEFAULT => Id, DEFAULT => Id
            ) -> Id)?);
            call!(c"H5Awrite"(attribute.0 => Id, kind.0 => Id, &raw const text => *const *const c_char) -> c_int)?;
            attribute.close()
        }
    }

    fn create_array(&self, name: &str, kind: &Self, shape: &[usize]) -> Option<Self> {
        let (name, space) = (CString::new(name).ok()?, Self::space(shape)?);
        // SAFETY: these are the signatures, and the variable is an identifier.
        unsafe {
            let class = *function::<*const Id>(c"H5P_CLS_DATASET_CREATE_ID_g")?;
            let settings = Self(call!(c"H5Pcreate"(class => Id) -> Id)?);
            // Without the time of writing, the same result gives the same bytes.
            call!(c"H5Pset_obj_track_times"(settings.0 => Id, 0 => c_uint) -> c_int)?;
            call!(c"H5Dcreate2"(
                self.0 => Id, name.as_ptr() => *const c_char, kind.0 => Id, space.0 => Id,
                DEFAULT => Id, settings.0 => Id, DEFAULT => Id
            ) -> Id)
        }
        .map(Self)
    }

    /// Writes `bytes` of values of `kind` to the part of this array that has `shape` and begins at `start`.
    fn write(&self, kind: &Self, start: &[usize], shape: &[usize], bytes: &[u8]) -> Option<()> {
        let given = Self::space(shape)?;
        let count = shape.iter().product::<usize>();
        let [start, shape] =
            [start, shape].map(|all| Vec::from_iter(all.iter().map(|&it| it as u64)));
        // SAFETY: these are the signatures. The number of axes and of bytes is checked.
        unsafe {
            let part = Self(call!(c"H5Dget_space"(self.0 => Id) -> Id)?);
            let axes = call!(c"H5Sget_simple_extent_ndims"(part.0 => Id) -> c_int)? as usize;
            let size = call!(c"H5Tget_size"(kind.0 => Id) -> isize)? as usize;
            assert_eq!([start.len(), shape.len(), bytes.len()], [axes, axes, count * size]);
            call!(c"H5Sselect_hyperslab"(
                part.0 => Id, SELECT_ONLY => c_int, start.as_ptr() => *const u64, null() => *const u64,
                shape.as_ptr() => *const u64, null() => *const u64
            ) -> c_int)?;
            call!(c"H5Dwrite"(
                self.0 => Id, kind.0 => Id, given.0 => Id, part.0 => Id, DEFAULT => Id,
                bytes.as_ptr().cast() => *const c_void
            ) -> c_int)
        }
        .map(drop)
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        self.release();
    }
}

/// An HDF5 file whose arrays and attributes all lie in its root.
pub struct Hdf5Writer {
    arrays: BTreeMap<String, Object>,
    file: Object,
    shown: PathBuf,
}

#[expect(clippy::missing_errors_doc, reason = "each fails if the file cannot be written")]
impl Hdf5Writer {
    /// Tells whether GDAL came with an HDF5 library that may be called.
    pub fn is_available() -> bool {
        is_callable()
    }

    /// Creates the file `path`, which errors call `shown`, with `attributes`.
    pub fn create(path: &Path, shown: &Path, attributes: &[(&str, String)]) -> Result<Self> {
        let file = attempt(shown, || {
            let path = c_path(path).ok().filter(|_| is_callable())?;
            // SAFETY: that is its signature.
            let file = Object(unsafe {
                call!(c"H5Fcreate"(path.as_ptr() => *const c_char, TRUNCATE => c_uint, DEFAULT => Id, DEFAULT => Id) -> Id)
            }?);
            attributes.iter().try_for_each(|(key, value)| file.set_attribute(key, value))?;
            Some(file)
        })?;
        Ok(Self { arrays: BTreeMap::new(), file, shown: shown.to_owned() })
    }

    /// Writes the list `name` of `texts`, which is stored as NumPy's bytes of a fixed length.
    pub fn write_texts(&self, name: &str, texts: &[String]) -> Result<()> {
        let width = texts.iter().map(String::len).max().unwrap_or(0).max(1);
        let padded = texts.iter().flat_map(|it| it.bytes().chain(std::iter::repeat(0)).take(width));
        self.write_list(name, || Object::text(width), texts.len(), &Vec::from_iter(padded))
    }

    /// Writes the list `name` of `numbers`.
    pub fn write_numbers(&self, name: &str, numbers: &[f32]) -> Result<()> {
        let bytes = bytemuck::cast_slice(numbers);
        self.write_list(name, || Object::float(f32::TYPE), numbers.len(), bytes)
    }

    fn write_list(
        &self,
        name: &str,
        kind: impl FnOnce() -> Option<Object>,
        count: usize,
        bytes: &[u8],
    ) -> Result<()> {
        attempt(&self.shown, || {
            let kind = kind()?;
            let array = self.file.create_array(name, &kind, &[count])?;
            array.write(&kind, &[0], &[count], bytes).and_then(|()| array.close())
        })
    }

    /// Adds the array `name` of `samples`, which are floats, with `attributes`. Its last two axes are rows and columns.
    pub fn add_array(
        &mut self,
        name: &str,
        shape: &[usize],
        samples: SampleType,
        attributes: &[(&str, String)],
    ) -> Result<()> {
        let array = attempt(&self.shown, || {
            let array = self.file.create_array(name, &Object::float(samples)?, shape)?;
            attributes.iter().try_for_each(|(key, value)| array.set_attribute(key, value))?;
            Some(array)
        })?;
        self.arrays.insert(name.to_owned(), array);
        Ok(())
    }

    /// Writes the floats `values` (row, column) to the array `name`, from `start` on each of its axes.
    ///
    /// # Panics
    ///
    /// Panics unless that array was [added](Self::add_array), with so many axes.
    pub fn write<P: Stored>(
        &self,
        name: &str,
        start: &[usize],
        values: ArrayView2<P>,
    ) -> Result<()> {
        let shape = [&vec![1; start.len() - 2], values.shape()].concat();
        let values = values.as_standard_layout();
        let bytes = bytemuck::cast_slice(values.as_slice().expect("it is in standard layout"));
        attempt(&self.shown, || {
            self.arrays[name].write(&Object::float(P::TYPE)?, start, &shape, bytes)
        })
    }

    /// Completes and closes the file.
    pub fn finish(self) -> Result<()> {
        let Self { arrays, file, shown } = self;
        attempt(&shown, || arrays.into_values().chain([file]).try_for_each(Object::close))
    }
}

/// Makes `calls` to HDF5, and names the system's error if they fail.
fn attempt<T>(shown: &Path, calls: impl FnOnce() -> Option<T>) -> Result<T> {
    errno::set_errno(errno::Errno(0));
    let cause = || match errno::errno() {
        errno::Errno(0) => "HDF5 failed".to_owned(),
        error => error.to_string(),
    };
    calls().ok_or_else(cause).context(|| format!("cannot write {}", shown.display()))
}

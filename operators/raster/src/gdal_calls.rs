//! The calls that the `gdal` crate lacks, or whose failures it misses.

use std::cell::RefCell;
use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering};

use gdal::config::{clear_thread_local_config_option, set_thread_local_config_option};
use gdal::cpl::CslStringList;
use gdal::raster::RasterBand;
use gdal::{DatasetOptions, DriverManager, GdalOpenFlags};
use gdal_sys::{CPLErr, GDALDataType, GDALRWFlag};
use swathflow_tiles::Sample;

use crate::prelude::*;
use crate::row_reads::reading_window;

/// The result of calls into GDAL, which [`catch_gdal_errors`] turns into a message.
pub(crate) type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

/// A GDAL data type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SampleType(pub(crate) GDALDataType::Type);

impl SampleType {
    /// A complex sample of two signed 16-bit integers.
    pub const COMPLEX_I16: Self = Self(GDALDataType::GDT_CInt16);

    pub(crate) fn of_band(dataset: &Dataset, band: usize) -> Self {
        // SAFETY: the dataset is open, and GDAL checks both the band's number and its handle.
        unsafe {
            let band = gdal_sys::GDALGetRasterBand(dataset.c_dataset(), band as c_int);
            Self(gdal_sys::GDALGetRasterDataType(band))
        }
    }

    /// Returns the type that GDAL calls `name`, such as `Float32`.
    pub fn named(name: &str) -> Option<Self> {
        let name = CString::new(name).ok()?;
        // SAFETY: takes a C string.
        Some(Self(unsafe { gdal_sys::GDALGetDataTypeByName(name.as_ptr()) }))
            .filter(|it| it.bytes() > 0)
    }

    /// Returns the size of one sample in bytes.
    pub fn bytes(self) -> usize {
        // SAFETY: takes any number.
        unsafe { gdal_sys::GDALGetDataTypeSizeBytes(self.0) as usize }
    }

    /// Tells whether a sample has a real and an imaginary part.
    pub fn is_complex(self) -> bool {
        // SAFETY: takes any number.
        unsafe { gdal_sys::GDALDataTypeIsComplex(self.0) != 0 }
    }

    /// Returns GDAL's name for the type.
    pub fn name(self) -> String {
        // SAFETY: takes any number, and returns a static string or null.
        unsafe { text(gdal_sys::GDALGetDataTypeName(self.0)) }
    }
}

mod sealed {
    pub trait Sealed {}
}

/// A Rust type with the layout of a GDAL data type.
///
/// The trait is sealed, because GDAL writes into buffers of these types by the size that `TYPE` has.
pub trait Stored: Sample + sealed::Sealed {
    /// The GDAL data type with the same layout.
    const TYPE: SampleType;
}

macro_rules! stored {
    ($($sample:ty => $name:ident),*) => {$(
        impl sealed::Sealed for $sample {}

        impl Stored for $sample {
            const TYPE: SampleType = SampleType(GDALDataType::$name);
        }
    )*};
}

stored!(u8 => GDT_Byte, u16 => GDT_UInt16, i16 => GDT_Int16, u32 => GDT_UInt32);
stored!(f32 => GDT_Float32, f64 => GDT_Float64, Complex32 => GDT_CFloat32);
stored!(num_complex::Complex<i16> => GDT_CInt16);

/// Returns an unused name in GDAL's memory file system, which the whole process shares.
pub(crate) fn in_memory() -> PathBuf {
    static MADE: AtomicU64 = AtomicU64::new(0);
    format!("/vsimem/swathflow-{}.tif", MADE.fetch_add(1, Ordering::Relaxed)).into()
}

pub(crate) fn options<'a>(
    pairs: impl IntoIterator<Item = (&'a str, impl AsRef<str>)>,
) -> Fallible<CslStringList> {
    let mut list = CslStringList::new();
    pairs.into_iter().try_for_each(|(key, value)| list.set_name_value(key, value.as_ref()))?;
    Ok(list)
}

/// Runs `calls` with GDAL's setting `key` at `value` on this thread.
pub(crate) fn with_setting<T>(key: &str, value: &str, calls: impl FnOnce() -> T) -> T {
    set_thread_local_config_option(key, value).expect("a setting has no zero byte");
    let outcome = calls();
    drop(clear_thread_local_config_option(key));
    outcome
}

/// Takes ownership of a dataset that GDAL made, or fails with `failure` if it made none.
///
/// # Safety
/// `handle` is null, or an open dataset that nothing else owns.
pub(crate) unsafe fn adopt(handle: gdal_sys::GDALDatasetH, failure: &str) -> Fallible<Dataset> {
    // SAFETY: the caller's promise.
    Ok((!handle.is_null()).then(|| unsafe { Dataset::from_c_dataset(handle) }).ok_or(failure)?)
}

/// Creates an empty raster. The `gdal` crate's own call cannot make complex bands.
pub(crate) fn create_dataset(
    driver: &str,
    path: &Path,
    size: Shape,
    bands: usize,
    SampleType(stored): SampleType,
    options: &CslStringList,
) -> Fallible<Dataset> {
    let (driver, name) = (DriverManager::get_driver_by_name(driver)?, c_path(path)?);
    let [cols, rows, bands] = [size.cols, size.rows, bands].map(|count| count as c_int);
    // SAFETY: the name and the options outlive the call, and the result is ours.
    unsafe {
        let (driver, options) = (driver.c_driver(), options.as_ptr());
        let made = gdal_sys::GDALCreate(driver, name.as_ptr(), cols, rows, bands, stored, options);
        adopt(made, "GDAL made no file")
    }
}

/// Opens a raster to change it, with any driver or only with `drivers`.
pub(crate) fn open_for_update(path: &Path, drivers: Option<&[&str]>) -> Fallible<Dataset> {
    let open_flags = GdalOpenFlags::GDAL_OF_RASTER | GdalOpenFlags::GDAL_OF_UPDATE;
    let options = DatasetOptions { open_flags, allowed_drivers: drivers, ..Default::default() };
    Ok(Dataset::open_ex(path, options)?)
}

/// Copies a raster. GDAL alone would only warn of an unknown option, or of a type that it must change.
pub(crate) fn create_copy(
    driver: &str,
    from: &Dataset,
    to: &Path,
    options: &CslStringList,
) -> Fallible<Dataset> {
    let (driver, name) = (DriverManager::get_driver_by_name(driver)?, c_path(to)?);
    // SAFETY: the handles are open, the name and the options outlive the calls, the last message is a C
    // string that GDAL owns, and the copy is ours.
    unsafe {
        let (driver, from, options) = (driver.c_driver(), from.c_dataset(), options.as_ptr());
        if gdal_sys::GDALValidateCreationOptions(driver, options) == 0 {
            return Err(text(gdal_sys::CPLGetLastErrorMsg()).into());
        }
        let made =
            gdal_sys::GDALCreateCopy(driver, name.as_ptr(), from, 1, options, None, null_mut());
        adopt(made, "GDAL made no copy")
    }
}

/// Sets the unit of the values of `band`.
pub(crate) fn set_unit(band: &RasterBand, unit: &str) -> Fallible<()> {
    let unit = CString::new(unit)?;
    // SAFETY: the band is open, and GDAL copies the text.
    succeeded(unsafe { gdal_sys::GDALSetRasterUnitType(band.c_rasterband(), unit.as_ptr()) })
}

pub(crate) fn shape_of(dataset: &Dataset) -> Shape {
    Shape::new(dataset.raster_size().1, dataset.raster_size().0)
}

/// Reads or writes `window` of a band of any type. It is sampled to the size of `values`.
pub(crate) fn transfer_wide(
    band: &RasterBand,
    window: Rect,
    way: GDALRWFlag::Type,
    values: &mut Array2<Complex64>,
) -> Fallible<()> {
    let (shape, (rows, cols)) = (window.shape(), values.dim());
    let [x, y, width, height, cols, rows] =
        [window.left, window.top, shape.cols, shape.rows, cols, rows].map(|it| it as c_int);
    let values = values.as_slice_mut().expect("standard layout").as_mut_ptr().cast();
    // SAFETY: `values` holds a complex double for each of its rows and columns, packed.
    succeeded(unsafe {
        let (band, wide) = (band.c_rasterband(), GDALDataType::GDT_CFloat64);
        gdal_sys::GDALRasterIO(band, way, x, y, width, height, values, cols, rows, wide, 0, 0)
    })
}

/// Limits the memory in which GDAL keeps decoded blocks.
///
/// GDAL has one cache for the whole process, so the last call holds for every job. That changes their
/// speed and memory, and no result.
pub fn set_cache_bytes(bytes: usize) {
    // SAFETY: takes any number.
    unsafe { gdal_sys::GDALSetCacheMax64(bytes as i64) }
}

/// Stops GDAL printing, in the whole process. Our own calls return what it would have said, but after a
/// failure it says more as files close, and from threads of its own.
pub fn silence_gdal() {
    gdal::config::set_error_handler(|_, _, _| {});
}

/// # Safety
/// `pointer` is null or a C string.
pub(crate) unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}

pub(crate) fn c_path(path: &Path) -> Result<CString, String> {
    CString::new(path.as_os_str().as_encoded_bytes()).map_err(|cause| cause.to_string())
}

thread_local! {
    static FIRST_FAILURE: RefCell<Option<String>> = const { RefCell::new(None) };
}

unsafe extern "C" fn record(class: CPLErr::Type, _: c_int, message: *const c_char) {
    // SAFETY: GDAL passes a C string.
    let message = unsafe { text(message) };
    // libjpeg only warns of damage, and makes up the pixels.
    let damaged = ["Corrupt JPEG data", "Premature end", "Inconsistent progression sequence"]
        .iter()
        .any(|sign| message.contains(sign));
    // GDAL takes a sidecar for absent when its server fails, and only warns.
    let is_unserved = message.starts_with("HTTP response code on")
        && message.rsplit(' ').next().is_some_and(|code| code.starts_with('5') || code == "429");
    if class >= CPLErr::CE_Failure || damaged || is_unserved {
        FIRST_FAILURE
            .with_borrow_mut(|first| *first = first.take().or(Some(message.replace('\n', " "))));
    }
}

/// Runs `calls` with GDAL silent, and fails with the first failure that it logs, whatever they
/// return: it logs a VRT's missing source, or before 3.7 a failed write, and reports success.
pub(crate) fn catch_gdal_errors<T>(calls: impl FnOnce() -> Fallible<T>) -> Result<T, String> {
    let outer = FIRST_FAILURE.take();
    // SAFETY: the handler is a plain function, and the stack of handlers is this thread's own.
    unsafe { gdal_sys::CPLPushErrorHandler(Some(record)) };
    let outcome = calls();
    // SAFETY: pops what was pushed above.
    unsafe { gdal_sys::CPLPopErrorHandler() };
    FIRST_FAILURE.replace(outer).map_or(outcome.map_err(|cause| cause.to_string()), Err)
}

pub(crate) fn succeeded(status: CPLErr::Type) -> Fallible<()> {
    if status == CPLErr::CE_None { Ok(()) } else { Err("GDAL failed without saying why".into()) }
}

/// Returns the key that the tag `key` has in our ENVI headers.
pub(crate) fn envi_key(key: &str) -> String {
    format!("swathflow_{}", key.trim_start_matches("SWATHFLOW_").to_lowercase())
}

/// Lists the keys and values of the metadata `domain` of `dataset`.
pub(crate) fn metadata_items(dataset: &Dataset, domain: &str) -> Vec<(String, String)> {
    let entries = dataset.metadata_domain(domain).unwrap_or_default();
    let items = entries.iter().filter_map(|entry| entry.split_once('='));
    items.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// Returns the tag `key` of `dataset`, also of an ENVI output that has lost its `.aux.xml`.
pub fn tag(dataset: &Dataset, key: &str) -> Option<String> {
    dataset.metadata_item(key, "").or_else(|| dataset.metadata_item(&envi_key(key), "ENVI"))
}

/// # Safety
/// `list` is null, or one of GDAL's lists of strings that nothing else owns.
pub(crate) unsafe fn take_list(list: *mut *mut c_char) -> Vec<PathBuf> {
    // SAFETY: the caller's promise. The list is read before it is freed.
    unsafe {
        let entry =
            |at: c_int| OsStr::from_bytes(CStr::from_ptr(*list.add(at as usize)).to_bytes());
        let entries = (0..gdal_sys::CSLCount(list)).map(|at| entry(at).into()).collect();
        gdal_sys::CSLDestroy(list);
        entries
    }
}

/// Returns the XML that describes `band` if it is a VRT's, and else nothing. GDAL 3.6 aborts when a band of
/// a VRT without a file is asked for its own `vrt_sources`.
pub(crate) fn band_xml(band: &RasterBand) -> String {
    // SAFETY: the band is open, and so is its dataset. That owns the list, whose one string is copied at once.
    let (number, xml) = unsafe {
        let band = band.c_rasterband();
        let dataset = gdal_sys::GDALGetBandDataset(band);
        let list = gdal_sys::GDALGetMetadata(dataset, c"xml:VRT".as_ptr());
        (gdal_sys::GDALGetBandNumber(band), list.as_ref().map_or(String::new(), |it| text(*it)))
    };
    let Ok(document) = roxmltree::Document::parse(&xml) else { return String::new() };
    let mut bands =
        document.root_element().children().filter(|it| it.has_tag_name("VRTRasterBand"));
    bands.nth(number as usize - 1).map_or(String::new(), |band| xml[band.range()].to_owned())
}

/// Reads `rect` of `bands`, which count from 1, into `planes`.
pub(crate) fn read_into<P: Stored>(
    dataset: &Dataset,
    bands: &[usize],
    rect: Rect,
    planes: &mut [P],
) -> Result<(), String> {
    assert_eq!(planes.len(), bands.len() * rect.area());
    let mut bands: Vec<_> = bands.iter().map(|&band| band as c_int).collect();
    let [left, top, cols, rows] =
        [rect.left, rect.top, rect.shape().cols, rect.shape().rows].map(|n| n as c_int);
    let read = || {
        // SAFETY: `planes` holds `rows` by `cols` samples of `P::TYPE` for each band, packed.
        succeeded(unsafe {
            gdal_sys::GDALDatasetRasterIOEx(
                dataset.c_dataset(),
                GDALRWFlag::GF_Read,
                left,
                top,
                cols,
                rows,
                planes.as_mut_ptr().cast(),
                cols,
                rows,
                P::TYPE.0,
                bands.len() as c_int,
                bands.as_mut_ptr(),
                0,
                0,
                0,
                null_mut(),
            )
        })
    };
    reading_window(rows as usize, cols as usize, || catch_gdal_errors(read))
}

/// Reads `rect` of `bands` as (band, row, column).
pub(crate) fn read<P: Stored>(
    dataset: &Dataset,
    bands: &[usize],
    rect: Rect,
) -> Result<Array3<P>, String> {
    let mut planes = bytemuck::zeroed_vec(bands.len() * rect.area());
    read_into(dataset, bands, rect, &mut planes)?;
    Ok(Array3::from_shape_vec((bands.len(), rect.shape().rows, rect.shape().cols), planes)
        .expect("sized to fit"))
}

/// Reads `rect` of the mask that GDAL has for `band`, sampled to `size`. 0 is no data.
pub(crate) fn read_mask(
    dataset: &Dataset,
    band: usize,
    rect: Rect,
    size: Shape,
) -> Result<Vec<u8>, String> {
    let corner = (rect.left as isize, rect.top as isize);
    let [window, size] = [rect.shape(), size].map(|shape| (shape.cols, shape.rows));
    catch_gdal_errors(|| {
        let band = dataset.rasterband(band)?;
        Ok(band.open_mask_band()?.read_as(corner, window, size, None)?.into_shape_and_vec().1)
    })
}

//! The calls to the HDF5 library itself, for what GDAL does not pass on. It is the copy that GDAL has loaded.
//!
//! HDF5 locks its own calls only in a thread-safe build. For other builds GDAL 3.6.3 and later take a lock
//! that they do not export, so there we call HDF5 only once, before any file is opened.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;
use std::sync::{LazyLock, OnceLock};

use crate::gdal_calls::c_path;
use crate::prelude::*;

pub(crate) type Id = i64;
type Visitor = unsafe extern "C" fn(Id, *const c_char, *const c_int, *mut c_void) -> c_int;

pub(crate) const DEFAULT: Id = 0;
const EXTERNAL_LINK: c_int = 64;
const VIRTUAL_LAYOUT: c_int = 3;

/// Looks up the function or the variable `name`, if the library is loaded.
///
/// # Safety
/// `F` is a pointer to a function with its signature, which is the same since HDF5 1.10, or to the variable's type.
pub(crate) unsafe fn function<F>(name: &CStr) -> Option<F> {
    static LIBRARY: OnceLock<usize> = OnceLock::new();
    // A plugin of GDAL keeps its libraries' names to itself.
    let loaded = || {
        // Asking for its metadata loads one.
        gdal::DriverManager::get_driver_by_name("HDF5").ok()?.metadata_domain("");
        let maps = std::fs::read_to_string("/proc/self/maps").ok()?;
        let mut files = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
        let file =
            CString::new(files.find(|it| it.contains("/libhdf5") && !it.contains("_hl."))?).ok()?;
        // SAFETY: takes a C string, and loads nothing.
        Some(unsafe { libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) } as usize)
    };
    let library = *LIBRARY.get_or_init(|| loaded().unwrap_or(libc::RTLD_DEFAULT as usize));
    // SAFETY: the handle stays open, and the caller gives the type.
    unsafe {
        let symbol = libc::dlsym(library as *mut c_void, name.as_ptr());
        (!symbol.is_null()).then(|| std::mem::transmute_copy(&symbol))
    }
}

/// Whether HDF5 may be called from several threads at once. The first use sets the library up, while
/// every other thread that is about to open a file waits.
static IS_THREAD_SAFE: LazyLock<bool> = LazyLock::new(|| {
    // HDF5's clean-up at exit crashes on a file that it could not close, as on a full disk.
    // SAFETY: that is its signature. It does nothing once the library is in use.
    unsafe { function::<extern "C" fn() -> c_int>(c"H5dont_atexit").map(|skip| skip()) };
    silence();
    register_lzf();
    // The flag is a `bool` or, in old builds, an `unsigned`.
    let mut flag: c_uint = 0;
    // SAFETY: that is its signature, and the flag has room for either.
    let ask =
        unsafe { function::<extern "C" fn(*mut c_uint) -> c_int>(c"H5is_library_threadsafe") };
    ask.is_none_or(|ask| ask(&raw mut flag) >= 0 && flag != 0)
});

/// Readies HDF5 for a file that this thread is about to open.
pub(crate) fn prepare() {
    // Other builds have one setting for all threads.
    if *IS_THREAD_SAFE {
        silence();
    }
}

/// Tells whether the library is there and may be called at any time, and readies it for this thread.
pub(crate) fn is_callable() -> bool {
    prepare();
    // SAFETY: that is its signature.
    let start = unsafe { function::<extern "C" fn() -> c_int>(c"H5open") };
    *IS_THREAD_SAFE && start.is_some_and(|start| start() >= 0)
}

/// Fails for an HDF5 `dataset` if neither HDF5 nor GDAL would keep the workers' calls apart.
pub(crate) fn check_threads(dataset: &Dataset) -> Result<(), String> {
    let gdal_locks =
        || gdal::version::version_info("VERSION_NUM").parse().unwrap_or(0) >= 3_060_300;
    match *IS_THREAD_SAFE || gdal_locks() || !dataset.driver().short_name().starts_with("HDF5") {
        true => Ok(()),
        false => {
            Err("HDF5 was built without thread safety, which needs GDAL 3.6.3 or later".to_owned())
        }
    }
}

/// Stops HDF5 printing errors. netCDF turns off HDF5's printing only for the first thread that uses
/// it, and on the others its harmless probes fill the screen.
fn silence() {
    // SAFETY: that is its signature, and these arguments mean no printing.
    unsafe {
        function::<extern "C" fn(Id, *const c_void, *const c_void) -> c_int>(c"H5Eset_auto2")
            .map(|set| set(DEFAULT, null_mut(), null_mut()))
    };
}

/// Teaches HDF5 to read LZF, which h5py brings along and MintPy uses by default.
fn register_lzf() {
    type Decode = unsafe extern "C" fn(
        c_uint,
        usize,
        *const c_uint,
        usize,
        *mut usize,
        *mut *mut c_void,
    ) -> usize;
    /// `H5Z_class2_t`.
    #[repr(C)]
    struct Filter {
        version: c_int,
        id: c_int,
        encodes: c_uint,
        decodes: c_uint,
        name: *const c_char,
        hooks: [*const c_void; 2],
        decode: Decode,
    }
    let (name, hooks) = (c"lzf".as_ptr(), [std::ptr::null(); 2]);
    let filter =
        Filter { version: 1, id: 32_000, encodes: 0, decodes: 1, name, hooks, decode: decode_lzf };
    // SAFETY: that is its signature, and HDF5 copies the description.
    unsafe {
        function::<extern "C" fn(*const Filter) -> c_int>(c"H5Zregister")
            .map(|register| register(&filter))
    };
}

/// Replaces the `length` bytes of a chunk by what they stand for, and returns their number, or 0 for a failure.
///
/// # Safety
/// The arguments are those that HDF5 gives a filter. The third of the `settings` is the size of a chunk.
unsafe extern "C" fn decode_lzf(
    _flags: c_uint,
    count: usize,
    settings: *const c_uint,
    length: usize,
    capacity: *mut usize,
    buffer: *mut *mut c_void,
) -> usize {
    // SAFETY: HDF5 vouches for the lengths, and its own functions manage the buffers.
    let decoded = || unsafe {
        let size = *std::slice::from_raw_parts(settings, count).get(2)? as usize;
        let packed = std::slice::from_raw_parts((*buffer).cast::<u8>(), length);
        let plain =
            lzf_rust::decompress_into_vec(packed, size).ok().filter(|it| it.len() == size)?;
        let free = function::<extern "C" fn(*mut c_void) -> c_int>(c"H5free_memory")?;
        let allocate = function::<extern "C" fn(usize, bool) -> *mut c_void>(c"H5allocate_memory")?;
        let room = Some(allocate(size, false)).filter(|room| !room.is_null())?;
        room.cast::<u8>().copy_from_nonoverlapping(plain.as_ptr(), size);
        free(buffer.replace(room));
        *capacity = size;
        Some(size)
    };
    (count > 2).then(decoded).flatten().unwrap_or(0)
}

/// Returns the lengths of a chunk of the array `name`, if it has chunks and its file is on a disk.
pub(crate) fn chunk_of(path: &Path, name: &str) -> Option<Vec<usize>> {
    let (path, name) = (c_path(path).ok()?, CString::new(name).ok()?);
    let mut lengths = [0_u64; 8];
    // SAFETY: these are the signatures. HDF5 refuses the handle of a call that has failed, and writes at most as
    // many lengths as there is room for.
    let mut read = || unsafe {
        let open = function::<extern "C" fn(*const c_char, c_uint, Id) -> Id>(c"H5Fopen")?;
        let open_array = function::<extern "C" fn(Id, *const c_char, Id) -> Id>(c"H5Dopen2")?;
        let storage_of = function::<extern "C" fn(Id) -> Id>(c"H5Dget_create_plist")?;
        let chunk = function::<extern "C" fn(Id, c_int, *mut u64) -> c_int>(c"H5Pget_chunk")?;
        let release = function::<extern "C" fn(Id) -> c_int>(c"H5Idec_ref")?;
        let file = open(path.as_ptr(), 0, DEFAULT);
        let array = open_array(file, name.as_ptr(), DEFAULT);
        let storage = storage_of(array);
        let axes = chunk(storage, lengths.len() as c_int, lengths.as_mut_ptr());
        _ = [storage, array, file].map(|id| release(id));
        usize::try_from(axes).ok()
    };
    let axes = is_callable().then(&mut read)??;
    Some(lengths.get(..axes)?.iter().map(|&length| length as usize).collect())
}

/// Tells whether the file on a disk at `path` is known to hold all its arrays itself. HDF5 would
/// follow a link to another file, and read an array from any raw one. Without a thread-safe build,
/// no file is known to.
pub(crate) fn is_self_contained(path: &Path) -> bool {
    unsafe extern "C" fn leads_out(
        group: Id,
        name: *const c_char,
        kind: *const c_int,
        _: *mut c_void,
    ) -> c_int {
        // SAFETY: HDF5 passes a name, and a description of the link that starts with its kind.
        unsafe {
            c_int::from(
                *kind >= EXTERNAL_LINK
                    || *kind == 0 && is_stored_outside(group, name) != Some(false),
            )
        }
    }
    // SAFETY: these are the signatures. The file is opened to read, and closed once.
    let visited = || unsafe {
        let open = function::<extern "C" fn(*const c_char, c_uint, Id) -> Id>(c"H5Fopen")?;
        let visit: extern "C" fn(Id, c_int, c_int, Visitor, *mut c_void) -> c_int =
            function(c"H5Lvisit2").or_else(|| function(c"H5Lvisit"))?;
        let close = function::<extern "C" fn(Id) -> c_int>(c"H5Fclose")?;
        let file = Some(open(c_path(path).ok()?.as_ptr(), 0, DEFAULT)).filter(|&id| id >= 0)?;
        let outcome = visit(file, 0, 0, leads_out, null_mut());
        close(file);
        Some(outcome)
    };
    *IS_THREAD_SAFE && visited() == Some(0)
}

/// # Safety
/// `name` is a C string that names a link in the open `group`.
unsafe fn is_stored_outside(group: Id, name: *const c_char) -> Option<bool> {
    // SAFETY: these are the signatures, and what is opened is closed once.
    unsafe {
        let call =
            |name: &CStr, id: Id| function::<extern "C" fn(Id) -> c_int>(name).map(|it| it(id));
        let array = function::<extern "C" fn(Id, *const c_char, Id) -> Id>(c"H5Dopen2")?(
            group, name, DEFAULT,
        );
        if array < 0 {
            return Some(false);
        }
        let storage = function::<extern "C" fn(Id) -> Id>(c"H5Dget_create_plist")?(array);
        let is_outside = call(c"H5Pget_external_count", storage)? != 0
            || call(c"H5Pget_layout", storage)? == VIRTUAL_LAYOUT;
        call(c"H5Pclose", storage).and(call(c"H5Dclose", array)).map(|_| is_outside)
    }
}

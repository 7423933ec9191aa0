//! The calls to the HDF5 library itself, for what GDAL does not pass on. It is the copy that GDAL has loaded.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::path::Path;
use std::ptr::null_mut;
use std::sync::OnceLock;

use gdal::Metadata;

use crate::gdal_calls::c_path;

type Id = i64;
type Visitor = unsafe extern "C" fn(Id, *const c_char, *const c_int, *mut c_void) -> c_int;

const DEFAULT: Id = 0;
const EXTERNAL_LINK: c_int = 64;
const VIRTUAL_LAYOUT: c_int = 3;

/// The function `name`, if the library is loaded.
///
/// # Safety
/// `F` is a pointer to a function with its signature, which is the same since HDF5 1.10.
unsafe fn function<F>(name: &CStr) -> Option<F> {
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

/// netCDF turns off HDF5's printing only for the first thread that uses it, and on the others its
/// harmless probes fill the screen.
pub(crate) fn silence() {
    // SAFETY: that is its signature, and these arguments mean no printing.
    unsafe {
        function::<extern "C" fn(Id, *const c_void, *const c_void) -> c_int>(c"H5Eset_auto2")
            .map(|set| set(DEFAULT, null_mut(), null_mut()))
    };
}

/// Whether the file on a disk at `path` is known to hold all its arrays itself. HDF5 would follow a link to
/// another file, and read an array from any raw one.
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
    silence();
    visited() == Some(0)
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

//! Finding files by name, in any case.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::Date;
use crate::prelude::*;

const RASTERS: [&str; 9] = ["tif", "tiff", "gtiff", "cslc", "slc", "rslc", "img", "bsq", "vrt"];
const SIDECARS: [&str; 20] = [
    "hdr", "xml", "ovr", "aux", "msk", "sta", "enp", "sml", "par", "rsc", "txt", "json", "png",
    "jpg", "log", "res", "bmp", "ras", "kml", "md5",
];

/// Returns a file's own name.
pub fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Returns a file's own name in lower case.
pub fn lower_name(path: &Path) -> String {
    name(path).to_lowercase()
}

/// Returns a file's name without its extension.
pub fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// Returns a file's extension in lower case.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Returns the folder that `path` lies in, which may be `path/..`.
pub fn parent(path: &Path) -> PathBuf {
    match (path.file_name(), path.parent()) {
        (Some(_), Some(parent)) => parent.to_owned(),
        _ => path.join(".."),
    }
}

/// Returns the name of the folder that `path` lies in.
pub fn parent_name(path: &Path) -> String {
    let folder = parent(path);
    match folder.file_name() {
        Some(_) => name(&folder),
        None => name(&Path::new(".").join(folder).canonicalize().unwrap_or_default()),
    }
}

/// Lists the folders above `path`, nearest first and without end.
pub fn ancestors(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::iter::successors(Some(parent(path)), |folder| Some(parent(folder)))
}

/// Tells whether `path` is named as a header, a picture or the like.
pub fn is_sidecar(path: &Path) -> bool {
    SIDECARS.contains(&&*extension(path))
}

/// Returns the two dates of a folder whose whole name is a pair of dates.
pub fn names_a_pair(name: &str) -> Option<[Date; 2]> {
    Date::pair_in(name).filter(|_| name.chars().all(|it| it.is_ascii_digit() || "_-T".contains(it)))
}

struct Entries {
    paths: Vec<PathBuf>,
    by_lower_name: BTreeMap<String, usize>,
}

/// A cache of directory listings, in which names are found in any case.
#[derive(Default)]
pub struct Folders {
    listed: RefCell<HashMap<PathBuf, Result<Rc<Entries>>>>,
    hidden: BTreeSet<PathBuf>,
}

impl Folders {
    /// Creates a view of the folders that lacks the files in `hidden`.
    pub fn without(hidden: BTreeSet<PathBuf>) -> Self {
        Self { hidden, ..Self::default() }
    }

    fn entries(&self, folder: &Path) -> Result<Rc<Entries>> {
        let list = || {
            let mut paths = vsi::list(folder)?;
            paths.retain(|path| !self.hidden.contains(path));
            let by_lower_name = paths.iter().map(|path| lower_name(path)).zip(0..).collect();
            Ok(Rc::new(Entries { paths, by_lower_name }))
        };
        self.listed.borrow_mut().entry(folder.to_owned()).or_insert_with(list).clone()
    }

    /// Lists the entries of `folder` in order of name, without hidden ones.
    ///
    /// # Errors
    ///
    /// Fails if the folder cannot be listed.
    pub fn list(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        Ok(self.entries(folder)?.paths.clone())
    }

    /// Lists the entries of `folder` whose name, in lower case, is `wanted`. A folder that cannot
    /// be listed has none.
    pub fn matching(&self, folder: &Path, wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
        let Ok(entries) = self.entries(folder) else { return Vec::new() };
        let found = entries.by_lower_name.iter().filter(|(name, _)| wanted(name));
        found.map(|(_, &at)| entries.paths[at].clone()).collect()
    }

    /// Follows `steps`, such as `merged/SLC`, from `folder`, ignoring case.
    pub fn find(&self, folder: &Path, steps: &str) -> Option<PathBuf> {
        steps.split('/').try_fold(folder.to_owned(), |folder, step| {
            let (entries, exact) = (self.entries(&folder).ok()?, folder.join(step));
            let at = (entries.paths.binary_search(&exact).ok())
                .or(entries.by_lower_name.get(&step.to_lowercase()).copied())?;
            Some(entries.paths[at].clone())
        })
    }

    /// Finds the file `name` beside `path`.
    pub fn beside(&self, path: &Path, name: &str) -> Option<PathBuf> {
        self.find(&parent(path), name)
    }

    /// Finds the file that is `path` with `.suffix` added.
    pub fn appended(&self, path: &Path, suffix: &str) -> Option<PathBuf> {
        self.beside(path, &format!("{}.{suffix}", name(path)))
    }

    /// Finds the file that is `path` with `.suffix` added, or else with `suffix` in place of its extension.
    pub fn sidecar(&self, path: &Path, suffix: &str) -> Option<PathBuf> {
        self.appended(path, suffix).or_else(|| self.appended(&path.with_extension(""), suffix))
    }

    /// Tells whether `path` is named as a raster, or has a header. A data file that has lost its
    /// header counts too, so that it is named and not silently left out.
    pub fn is_raster(&self, path: &Path) -> bool {
        let is_named = RASTERS.contains(&&*extension(path))
            || !is_sidecar(path) && self.sidecar(path, "hdr").is_some();
        is_named && !vsi::is_folder(path)
    }

    /// Tells whether `path` is the VRT that describes another file, as `x.slc.vrt` does `x.slc`.
    pub fn is_vrt_header(&self, path: &Path) -> bool {
        extension(path) == "vrt" && self.beside(path, &name(&path.with_extension(""))).is_some()
    }
}

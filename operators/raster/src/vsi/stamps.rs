//! Notices that an input was overwritten, cut or removed while a step was reading it.

use std::cell::RefCell;
use std::os::unix::fs::MetadataExt;

use super::names::{is_on_store, store_path};
use super::network::{entity_tag, forget_in_gdal, quietly};
use super::object::{Object, stat_by_gdal};
use crate::gdal_calls::c_path;
use crate::prelude::*;

/// The state of one file, as far as it can be told without reading it.
#[derive(Clone, Debug, PartialEq)]
enum Stamp {
    OnDisk {
        /// The length, and the time of writing.
        contents: [i64; 3],
        /// The time of any change, which a writer cannot set back.
        changed: [i64; 2],
        /// The mode, owner, group and links, which move that time too.
        attributes: [u64; 4],
    },
    Remote(Object),
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let Some(virtual_name) = path.to_str().and_then(|it| it.strip_prefix("/vsi")) else {
            return Self::on_disk(path);
        };
        // A member of a local archive changes with that archive.
        let member = virtual_name.split_once('/').map_or("", |(_, it)| it).replace(['{', '}'], "");
        Path::new(&member).ancestors().find_map(Self::on_disk).or_else(|| Self::remote(path))
    }

    fn on_disk(path: &Path) -> Option<Self> {
        let file = path.metadata().ok().filter(|it| it.is_file())?;
        Some(Self::OnDisk {
            contents: [file.len() as i64, file.mtime(), file.mtime_nsec()],
            changed: [file.ctime(), file.ctime_nsec()],
            attributes: [file.mode().into(), file.uid().into(), file.gid().into(), file.nlink()],
        })
    }

    fn remote(path: &Path) -> Option<Self> {
        let name = c_path(path).ok()?;
        quietly(|| {
            let stat = stat_by_gdal(&name).filter(|it| !it.is_folder)?;
            Some(Self::Remote(Object { stat, tag: entity_tag(&name) }))
        })
        .0
    }

    fn holds_for(&self, path: &Path) -> bool {
        if let Self::Remote(_) = self {
            forget_in_gdal(path);
        }
        match (self, &Self::of(path)) {
            (Self::Remote(was), Some(Self::Remote(now))) => {
                let have_tags = was.tag.is_some() && now.tag.is_some();
                was.has_contents_of(now) && (have_tags || was.stat == now.stat)
            }
            (
                Self::OnDisk { contents, changed, attributes },
                Some(Self::OnDisk { contents: now, changed: last, attributes: new }),
            ) => contents == now && (changed == last || attributes != new),
            _ => false,
        }
    }
}

thread_local! {
    static FIRST_SEEN: RefCell<Option<Stamps>> = const { RefCell::new(None) };
}

/// The state of some files at one time. Objects on a store are left to the manifest's ETags.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stamps(BTreeMap<PathBuf, Stamp>);

impl Stamps {
    /// Stamps `files` as they are or, within [`from_first_sight`](Self::from_first_sight), as they were.
    pub fn of(files: &[PathBuf]) -> Self {
        // A GIS rewrites a raster's statistics whenever it shows it.
        let counts = |file: &&PathBuf| {
            !file.to_string_lossy().ends_with(".aux.xml")
                && !store_path(file.as_os_str()).is_ok_and(|it| is_on_store(&it))
        };
        let stamp = |file: &PathBuf| {
            let seen = FIRST_SEEN.with_borrow(|seen| seen.as_ref()?.0.get(file).cloned());
            Some((file.clone(), seen.or_else(|| Stamp::of(file))?))
        };
        Self(files.iter().filter(counts).filter_map(stamp).collect())
    }

    /// Runs `plan`, and remembers meanwhile the state in which it first met each file. A plan reads headers
    /// and samples long before it lists its inputs.
    pub fn from_first_sight<T>(plan: impl FnOnce() -> T) -> T {
        let outer = FIRST_SEEN.replace(Some(Self::default()));
        let planned = crate::sidecars::listing_once(plan);
        FIRST_SEEN.set(outer);
        planned
    }

    /// Tells any plan on this thread that it has met `files`.
    pub(crate) fn note(files: &[PathBuf]) {
        if FIRST_SEEN.with_borrow(Option::is_some) {
            let stamps = Self::of(files).0;
            FIRST_SEEN.with_borrow_mut(|seen| seen.get_or_insert_default().0.extend(stamps));
        }
    }

    /// Checks that the files are as they were when they were stamped.
    ///
    /// # Errors
    ///
    /// Fails if one has changed or is gone.
    pub fn check(&self) -> Result<()> {
        match self.0.iter().find(|(path, stamp)| !stamp.holds_for(path)) {
            Some((path, _)) => refuse!(
                path,
                "changed while it was being read; give the command again once it is complete"
            ),
            None => Ok(()),
        }
    }
}

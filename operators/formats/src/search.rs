//! The state of one search through processors' files: the user's hints, and a cache of what was read.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::collections::HashMap;

use crate::prelude::*;

type Remembered = HashMap<(TypeId, PathBuf), Rc<dyn Any>>;

#[derive(Default)]
pub(crate) struct Search<'a> {
    pub folders: Folders,
    /// The user's dates for the bands of one file.
    pub band_dates: Option<&'a [Date]>,
    /// The meaning that the user gives to two real bands.
    pub parts: Option<Parts>,
    remembered: RefCell<Remembered>,
}

impl<'a> Search<'a> {
    pub fn new(folders: Folders, band_dates: Option<&'a [Date]>, parts: Option<Parts>) -> Self {
        Self { folders, band_dates, parts, remembered: RefCell::default() }
    }

    /// Returns what `read` finds of the project at `folder`. It is called once for each type and folder.
    pub fn once<T: 'static>(&self, folder: &Path, read: impl FnOnce() -> T) -> Rc<T> {
        let key = (TypeId::of::<T>(), folder.to_owned());
        let known = self.remembered.borrow().get(&key).cloned();
        let found = known.unwrap_or_else(|| Rc::new(read()));
        self.remembered.borrow_mut().insert(key, Rc::clone(&found));
        found.downcast().expect("the key has the type")
    }

    /// Lists the files whose name, in lower case, is `wanted`: in `folder`, and in its folders named after a pair.
    pub fn in_pair_folders(&self, folder: &Path, wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
        self.below(folder, |name| names_a_pair(name).is_some(), wanted)
    }

    /// Lists the files whose name, in lower case, is `wanted`: in `folder`, and in its folders whose name `holds` a pair.
    pub fn below(
        &self,
        folder: &Path,
        holds: impl Fn(&str) -> bool,
        wanted: impl Fn(&str) -> bool,
    ) -> Vec<PathBuf> {
        let inner = self.folders.matching(folder, |name| !name.contains('.') && holds(name));
        let inner = inner.into_iter().filter(|it| vsi::is_folder(it));
        let all = [folder.to_owned()].into_iter().chain(inner);
        all.flat_map(|folder| self.folders.matching(&folder, &wanted)).collect()
    }
}

//! Which files are interferograms to unwrap, and the coherence of each.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use swathflow_tiles::{Result, bail};

use super::Date;
use super::folders::{Folders, name, parent_name};
use super::pair_listing::{USUAL, names_a_pair};
use crate::vsi;

/// A file's name without its format's extension, split before the last dot: `a.int.tif` is `a` and `int`.
pub(super) fn name_and_kind(path: &Path) -> (String, String) {
    let is_format = |extension: &std::ffi::OsStr| {
        ["tif", "tiff", "vrt", "img", "bsq", "dat", "bin"]
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
    };
    let bare = if path.extension().is_some_and(is_format) {
        path.with_extension("")
    } else {
        path.to_owned()
    };
    let kind = bare.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_kind =
        ["int", "cor", "unw", "conncomp", "height", "slc", "rslc", "cslc"].contains(&&*kind);
    let name = if is_kind { bare.file_stem() } else { bare.file_name() };
    (
        name.unwrap_or_default().to_string_lossy().into_owned(),
        if is_kind { kind } else { String::new() },
    )
}

/// `NAME.cor.tif` beside the interferogram, or the same in its own format.
pub(super) fn coherence_beside(path: &Path, folders: &Folders) -> Option<PathBuf> {
    let (name, own) =
        (name_and_kind(path).0, path.extension().unwrap_or_default().to_string_lossy());
    let candidates =
        [format!("{name}.cor.{own}"), format!("{name}.cor.tif"), format!("{name}.cor")];
    candidates.into_iter().find_map(|name| folders.beside(path, &name))
}

/// What its results are named after. One in a pair's folder takes the dates from that.
pub(super) fn output_name(path: &Path) -> String {
    let (own, folder) = (name_and_kind(path).0, parent_name(path));
    match Date::pair_in(&own).is_none() && names_a_pair(&folder).is_some() {
        true => format!("{folder}_{own}"),
        false => own,
    }
}

fn wrapped_in(folder: &Path, folders: &Folders) -> Result<Vec<PathBuf>> {
    let mut found = folders.list(folder)?;
    found.retain(|path| name_and_kind(path).1 == "int" && !folders.is_vrt_header(path));
    Ok(found)
}

/// The interferograms that `inputs` name. A folder gives its `NAME.int.tif` and `NAME.int`, by name.
pub fn list_wrapped(inputs: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let (folders, mut paths) = (Folders::default(), Vec::new());
    for input in inputs {
        if !vsi::is_folder(input) {
            paths.push(input.clone());
            continue;
        }
        let usual = USUAL.iter().filter_map(|steps| folders.find(input, steps));
        let mut found = wrapped_in(input, &folders)?;
        for folder in [input.clone()].into_iter().chain(usual) {
            let pairs =
                folders.matching(&folder, |name| names_a_pair(&name.to_uppercase()).is_some());
            for pair in pairs.iter().filter(|_| found.is_empty()).collect::<Vec<_>>() {
                // ISCE2 keeps each pair before and after its filter.
                let all = wrapped_in(pair, &folders)?;
                let filtered =
                    Vec::from_iter(all.iter().filter(|it| name(it).starts_with("filt_")).cloned());
                found.extend(if filtered.is_empty() { all } else { filtered });
            }
        }
        if found.is_empty() {
            bail!(
                "{} holds no NAME.int.tif; list the files or, if they are SLCs, run `interfere` first",
                input.display()
            );
        }
        paths.extend(found);
    }
    // A pattern such as `*.tif` names the coherence too.
    let coherences = Vec::from_iter(
        paths
            .iter()
            .filter(|path| name_and_kind(path).1 != "cor")
            .filter_map(|path| coherence_beside(path, &folders)),
    );
    paths.retain(|path| !coherences.contains(path));
    let mut names = BTreeMap::new();
    for path in &paths {
        if let Some(other) = names.insert(output_name(path), path) {
            bail!(
                "{} and {} would give outputs of the same name; unwrap them into two folders",
                other.display(),
                path.display()
            );
        }
    }
    Ok(paths)
}

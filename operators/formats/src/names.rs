//! The meaning of the names of a pair's files, where they identify no processor.

use crate::prelude::*;

/// Guesses what a file holds. The last word that says anything decides, as in `D1_D2.int.unw.conncomp.tif`.
pub(crate) fn role_by_name(path: &Path) -> Option<Role> {
    let said = |word: &str| match word {
        "unw" | "unwrapped" => Some(Role::Unwrapped),
        "cor" | "corr" | "cc" | "coh" | "coherence" => Some(Role::Coherence),
        "conncomp" => Some(Role::Components),
        "int" | "pha" | "diff" | "wrapped" => Some(Role::Wrapped),
        "slc" | "height" | "disp" => Some(Role::Other),
        _ => None,
    };
    lower_name(path).rsplit(|letter: char| !letter.is_ascii_alphabetic()).find_map(said)
}

/// Returns the two dates in a file's name or else in its folder's, as they stand there.
pub(crate) fn dates_in_name(path: &Path) -> Option<[Date; 2]> {
    Date::pair_in(&name(path)).or_else(|| names_a_pair(&parent_name(path)))
}

pub(crate) fn days([one, other]: [Date; 2]) -> [jiff::civil::Date; 2] {
    [one.day.min(other.day), one.day.max(other.day)]
}

/// Tells whether `path` is ISCE2's geocoded copy of a file, as in `filt_fine.unw.geo`.
fn is_geocoded_copy(path: &Path) -> bool {
    lower_name(path).trim_end_matches(".vrt").ends_with(".geo")
}

/// Returns the file that the VRT at `path` is named after, or else `path`.
pub(crate) fn without_vrt(path: &Path) -> PathBuf {
    if extension(path) == "vrt" { path.with_extension("") } else { path.to_owned() }
}

/// Returns the binary of `path` or of the VRT at `path`, if that is named as a raw file of a pair.
pub(crate) fn raw_binary(path: &Path) -> Option<PathBuf> {
    let binary = without_vrt(path);
    let is_raw =
        ["unw", "cor", "cc", "conncomp", "geo", "int", "diff"].contains(&&*extension(&binary));
    is_raw.then_some(binary)
}

/// Lists the rasters of a folder, by name.
pub(crate) fn rasters_in(folder: &Path, folders: &Folders) -> Result<Vec<PathBuf>> {
    const RASTERS: [&str; 10] =
        ["tif", "tiff", "img", "bsq", "vrt", "unw", "cor", "cc", "conncomp", "geo"];
    let mut paths = folders.list(folder)?;
    paths.retain(|path| RASTERS.contains(&&*extension(path)) && !folders.is_vrt_header(path));
    Ok(paths)
}

/// Lists the rasters of `folder` and of its pairs' folders.
pub(crate) fn rasters_under(folder: &Path, folders: &Folders) -> Result<Vec<PathBuf>> {
    let mut paths = rasters_in(folder, folders)?;
    for inner in folders.list(folder)? {
        if let Some(pair) = Date::pair_in(&name(&inner)).filter(|_| vsi::is_folder(&inner)) {
            let has_dates = |it: &PathBuf| dates_in_name(it).map(days) == Some(days(pair));
            paths.extend(rasters_in(&inner, folders)?.into_iter().filter(has_dates));
        }
    }
    Ok(paths)
}

/// Lists the rasters with `unw` in their name, or else those named after two dates and no known kind.
pub(crate) fn unwrapped_under(folder: &Path, folders: &Folders) -> Result<Vec<PathBuf>> {
    let all = rasters_under(folder, folders)?;
    let tests: [fn(&Path) -> bool; 3] = [
        |path| role_by_name(path) == Some(Role::Unwrapped) && !is_geocoded_copy(path),
        |path| role_by_name(path) == Some(Role::Unwrapped),
        |path| role_by_name(path).is_none() && Date::pair_in(&name(path)).is_some(),
    ];
    let mut found =
        tests.into_iter().map(|test| Vec::from_iter(all.iter().filter(|it| test(it)).cloned()));
    Ok(found.find(|found| !found.is_empty()).unwrap_or_default())
}

/// The files of one kind that may go with the phases, by what each must share with its phase.
#[derive(Default)]
pub(crate) struct Companions(std::collections::HashMap<(String, bool), Vec<PathBuf>>);

/// Returns what a file shares with its phase: its dates or else its stem, and whether it is geocoded.
fn key(path: &Path, dates: Option<[Date; 2]>) -> (String, bool) {
    let name = match dates_in_name(path).or(dates) {
        Some([one, other]) => format!("{}_{}", one.min(other), one.max(other)),
        None => lower_name(path).split('.').next().unwrap_or_default().to_owned(),
    };
    (name, is_geocoded_copy(path))
}

impl Companions {
    /// Adds those of `paths` that are of the `wanted` kind, or all.
    pub fn add<'a>(&mut self, paths: impl IntoIterator<Item = &'a PathBuf>, wanted: Option<Role>) {
        let is_wanted = |path: &&PathBuf| wanted.is_none_or(|it| role_by_name(path) == Some(it));
        for path in paths.into_iter().filter(is_wanted) {
            self.0.entry(key(path, None)).or_default().push(path.clone());
        }
    }

    /// Finds the file whose path starts most like that of `phase`, whose name may lack its `dates`.
    pub fn of(&self, phase: &Path, dates: Option<[Date; 2]>) -> Result<Option<&Path>> {
        let similarity = |path: &Path| {
            let [one, other] = [path, phase].map(|path| path.as_os_str().as_encoded_bytes());
            one.iter().zip(other).take_while(|(one, other)| one == other).count()
        };
        let all = self.0.get(&key(phase, dates)).into_iter().flatten();
        let mut found = Vec::from_iter(all.map(PathBuf::as_path));
        found.sort_by_key(|path| std::cmp::Reverse(similarity(path)));
        match found[..] {
            [one, other, ..] if similarity(one) == similarity(other) => {
                let (other, phase) = (other.display(), phase.display());
                refuse!(one, "and {other} could both go with {phase}; move one of them")
            }
            _ => Ok(found.first().copied()),
        }
    }
}

/// Lists the files down to `depth` within the folder `path`, or else `path` itself.
pub(crate) fn files_below(path: &Path, depth: usize, folders: &Folders) -> Vec<PathBuf> {
    let below = |inner: &PathBuf| files_below(inner, depth - 1, folders);
    match (vsi::is_folder(path), depth) {
        (false, _) => vec![path.to_owned()],
        (true, 0) => Vec::new(),
        _ => folders.list(path).iter().flatten().flat_map(below).collect(),
    }
}

/// Tells whether `path` is a raster of geometry that has one of `names`, as `lat.rdr.full.vrt` has `lat`.
pub(crate) fn is_geometry_named(path: &Path, names: &[&str]) -> bool {
    has_geometry_extension(path)
        && names.contains(&lower_name(path).split('.').next().unwrap_or_default())
}

pub(crate) fn has_geometry_extension(path: &Path) -> bool {
    ["rdr", "full", "vrt", "tif", "tiff", "img"].contains(&&*extension(path))
}

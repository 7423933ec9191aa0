//! Which files make a network of unwrapped pairs, and what goes with each.

use std::path::{Path, PathBuf};

use swathflow_tiles::{Result, bail};

use super::Date;
use super::folders::{Folders, extension, is_sidecar, lower_name, name, parent_name};
use crate::vsi;

/// Where processors put their pairs within a project.
pub(super) const USUAL: [&str; 5] =
    ["unwrapped", "merged/interferograms", "interferograms", "Igrams", "GEOC"];

/// What a file's name says that it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Unwrapped,
    Coherence,
    Components,
    /// An interferogram, a wrapped phase, an SLC, a height or a displacement.
    Other,
    Unsaid,
}

/// The last word that says anything decides, as in `D1_D2.int.unw.conncomp.tif`.
fn kind(path: &Path) -> Kind {
    let said = |word: &str| match word {
        "unw" | "unwrapped" => Some(Kind::Unwrapped),
        "cor" | "corr" | "cc" | "coh" | "coherence" => Some(Kind::Coherence),
        "conncomp" => Some(Kind::Components),
        "int" | "slc" | "height" | "pha" | "diff" | "wrapped" | "disp" => Some(Kind::Other),
        _ => None,
    };
    lower_name(path)
        .rsplit(|letter: char| !letter.is_ascii_alphabetic())
        .find_map(said)
        .unwrap_or(Kind::Unsaid)
}

/// The two dates in a file's name or else in its folder's, as they stand there.
pub(super) fn dates_in_name(path: &Path) -> Option<[Date; 2]> {
    Date::pair_in(&name(path)).or_else(|| names_a_pair(&parent_name(path)))
}

/// Whether a folder's whole name is a pair of dates.
pub(super) fn names_a_pair(name: &str) -> Option<[Date; 2]> {
    Date::pair_in(name).filter(|_| name.chars().all(|it| it.is_ascii_digit() || "_-T".contains(it)))
}

fn days([one, other]: [Date; 2]) -> [jiff::civil::Date; 2] {
    [one.day.min(other.day), one.day.max(other.day)]
}

/// ISCE2's geocoded copy of a file, as in `filt_fine.unw.geo`.
fn is_geocoded_copy(path: &Path) -> bool {
    lower_name(path).trim_end_matches(".vrt").ends_with(".geo")
}

/// The rasters of a folder, by name.
pub(super) fn rasters_in(folder: &Path, folders: &Folders) -> Result<Vec<PathBuf>> {
    const RASTERS: [&str; 10] =
        ["tif", "tiff", "img", "bsq", "vrt", "unw", "cor", "cc", "conncomp", "geo"];
    let mut paths = folders.list(folder)?;
    paths.retain(|path| RASTERS.contains(&&*extension(path)) && !folders.is_vrt_header(path));
    Ok(paths)
}

/// The same with those in the folders of its pairs.
pub(super) fn rasters_under(folder: &Path, folders: &Folders) -> Result<Vec<PathBuf>> {
    let mut paths = rasters_in(folder, folders)?;
    for inner in folders.list(folder)? {
        if let Some(pair) = Date::pair_in(&name(&inner)).filter(|_| vsi::is_folder(&inner)) {
            let own = rasters_in(&inner, folders)?.into_iter();
            paths.extend(
                own.filter(|path| dates_in_name(path).is_some_and(|it| days(it) == days(pair))),
            );
        }
    }
    Ok(paths)
}

/// Those with `unw` in their name, or else those named after two dates and nothing else that we know.
fn unwrapped_under(folder: &Path, folders: &Folders) -> Result<Vec<PathBuf>> {
    let all = rasters_under(folder, folders)?;
    let tests: [fn(&Path) -> bool; 3] = [
        |path| kind(path) == Kind::Unwrapped && !is_geocoded_copy(path),
        |path| kind(path) == Kind::Unwrapped,
        |path| kind(path) == Kind::Unsaid && Date::pair_in(&name(path)).is_some(),
    ];
    let mut found =
        tests.into_iter().map(|test| Vec::from_iter(all.iter().filter(|it| test(it)).cloned()));
    Ok(found.find(|found| !found.is_empty()).unwrap_or_default())
}

/// The unwrapped phases that `inputs` name, and what else in their folders is of a pair that has none.
pub(super) fn list_unwrapped(inputs: &[PathBuf], folders: &Folders) -> Result<[Vec<PathBuf>; 2]> {
    let (mut paths, mut empty) = (Vec::new(), Vec::new());
    for input in inputs {
        if !vsi::is_folder(input) {
            // A pattern such as `*` names what goes with the phases too.
            let is_header =
                folders.is_vrt_header(input) && inputs.contains(&input.with_extension(""));
            let goes_with = matches!(kind(input), Kind::Coherence | Kind::Components);
            paths.extend((!goes_with && !is_header && !is_sidecar(input)).then(|| input.clone()));
            continue;
        }
        let usual = USUAL.iter().filter_map(|steps| folders.find(input, steps));
        let mut tried =
            [input.clone()].into_iter().chain(usual).map(|it| (unwrapped_under(&it, folders), it));
        let Some((found, folder)) =
            tried.find(|(found, _)| !found.as_ref().is_ok_and(Vec::is_empty))
        else {
            bail!(
                "{} holds no unwrapped pair, such as 20180106_20180118.unw.tif; `unwrap` makes them",
                input.display()
            );
        };
        let found = found?;
        let known = std::collections::BTreeSet::from_iter(
            found.iter().filter_map(|it| dates_in_name(it)).map(days),
        );
        let is_unknown = |name: &str| {
            Date::pair_in(&name.to_uppercase()).is_some_and(|it| !known.contains(&days(it)))
        };
        empty.extend(
            folders.matching(&folder, is_unknown).into_iter().filter(|_| !known.is_empty()),
        );
        paths.extend(found);
    }
    if let Some(other) = paths.iter().find(|path| kind(path) == Kind::Other) {
        bail!("{} is not an unwrapped phase, by its name; `unwrap` makes those", other.display());
    }
    if paths.is_empty() {
        bail!(
            "{} and the other inputs are coherence, components or headers, by their names, and not unwrapped phase",
            inputs[0].display()
        );
    }
    Ok([paths, empty])
}

/// The files of one kind that may go with the phases, by what each must share with its phase.
#[derive(Default)]
pub(super) struct Companions(std::collections::HashMap<(String, bool), Vec<PathBuf>>);

/// The dates in the name or, without any, the name up to its first dot.
fn key(path: &Path) -> (String, bool) {
    let name = match dates_in_name(path) {
        Some([one, other]) => format!("{}_{}", one.min(other), one.max(other)),
        None => lower_name(path).split('.').next().unwrap_or_default().to_owned(),
    };
    (name, is_geocoded_copy(path))
}

impl Companions {
    /// Adds those of `paths` that are of the `wanted` kind, or all.
    pub fn add<'a>(&mut self, paths: impl IntoIterator<Item = &'a PathBuf>, wanted: Option<Kind>) {
        for path in paths.into_iter().filter(|path| wanted.is_none_or(|it| kind(path) == it)) {
            self.0.entry(key(path)).or_default().push(path.clone());
        }
    }

    /// Of several, the one whose path starts most like that of `phase`.
    pub fn of(&self, phase: &Path) -> Result<Option<&Path>> {
        let likeness = |path: &Path| {
            let [one, other] = [path, phase].map(|path| path.as_os_str().as_encoded_bytes());
            one.iter().zip(other).take_while(|(one, other)| one == other).count()
        };
        let mut found =
            Vec::from_iter(self.0.get(&key(phase)).into_iter().flatten().map(PathBuf::as_path));
        found.sort_by_key(|path| std::cmp::Reverse(likeness(path)));
        match found[..] {
            [one, other, ..] if likeness(one) == likeness(other) => {
                bail!(
                    "{} and {} could both go with {}; move one of them",
                    one.display(),
                    other.display(),
                    phase.display()
                )
            }
            _ => Ok(found.first().copied()),
        }
    }
}

//! Which files make a network of unwrapped pairs, and what goes with each.

use std::path::{Path, PathBuf};

use swathflow_tiles::{Context, Result, bail};

use super::Date;

/// What a file's name says that it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Unwrapped,
    Coherence,
    Components,
    /// An interferogram, an SLC or a height.
    Other,
    Unsaid,
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// The last word that says anything decides, as in `D1_D2.int.unw.conncomp.tif`.
fn kind(path: &Path) -> Kind {
    let said = |word: &str| match word {
        "unw" | "unwrapped" => Some(Kind::Unwrapped),
        "cor" | "corr" | "cc" | "coh" | "coherence" => Some(Kind::Coherence),
        "conncomp" => Some(Kind::Components),
        "int" | "slc" | "height" => Some(Kind::Other),
        _ => None,
    };
    name(path)
        .rsplit(|letter: char| !letter.is_ascii_alphabetic())
        .find_map(said)
        .unwrap_or(Kind::Unsaid)
}

/// The two dates in a file's name, as they stand there.
pub(super) fn dates_in_name(path: &Path) -> Option<[Date; 2]> {
    Vec::from_iter(Date::find_all(&name(path)).map(|(date, _)| date)).try_into().ok()
}

/// The rasters of a folder, by name.
pub(super) fn rasters_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let folder_or_here = Path::new(".").join(folder);
    let unreadable = || format!("cannot list {}", folder.display());
    let entries = folder_or_here
        .read_dir()
        .context(unreadable)?
        .map(|entry| Ok(folder.join(entry?.file_name())));
    let mut paths = entries.collect::<std::io::Result<Vec<_>>>().context(unreadable)?;
    let is_raster = |name: &str| {
        [".tif", ".tiff", ".img", ".unw", ".cor", ".conncomp"].iter().any(|end| name.ends_with(end))
    };
    paths.retain(|path| !name(path).starts_with('.') && is_raster(&name(path)));
    paths.sort();
    Ok(paths)
}

/// The unwrapped phases that `inputs` name. A folder gives those with `unw` in their name, or else those
/// named after two dates and nothing else that we know.
pub(super) fn list_unwrapped(inputs: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for input in inputs {
        if !input.is_dir() {
            // A pattern such as `*.tif` names what goes with the phases too.
            paths.extend(
                (!matches!(kind(input), Kind::Coherence | Kind::Components)).then(|| input.clone()),
            );
            continue;
        }
        let all = rasters_in(input)?;
        let named = Vec::from_iter(all.iter().filter(|path| kind(path) == Kind::Unwrapped));
        let dated = Vec::from_iter(
            all.iter().filter(|path| kind(path) == Kind::Unsaid && dates_in_name(path).is_some()),
        );
        let Some(found) = [named, dated].into_iter().find(|found| !found.is_empty()) else {
            bail!(
                "{} holds no unwrapped pair, such as 20180106_20180118.unw.tif; `unwrap` makes them",
                input.display()
            );
        };
        paths.extend(found.into_iter().cloned());
    }
    if let Some(other) = paths.iter().find(|path| kind(path) == Kind::Other) {
        bail!("{} is not an unwrapped phase, by its name; `unwrap` makes those", other.display());
    }
    if paths.is_empty() {
        bail!(
            "{} and the other inputs are coherence or components, by their names, and not unwrapped phase",
            inputs[0].display()
        );
    }
    Ok(paths)
}

/// The files of one kind that may go with the phases, each with what it must share with its phase.
pub(super) struct Companions(Vec<(String, PathBuf)>);

/// The dates in the name or, without any, the name up to its first dot.
fn key(path: &Path) -> String {
    match dates_in_name(path) {
        Some([one, other]) => format!("{}_{}", one.min(other), one.max(other)),
        None => name(path).split('.').next().unwrap_or_default().to_owned(),
    }
}

impl Companions {
    /// Those of `paths` that are of the `wanted` kind, or all.
    pub fn among<'a>(paths: impl IntoIterator<Item = &'a PathBuf>, wanted: Option<Kind>) -> Self {
        let paths =
            paths.into_iter().filter(|path| wanted.is_none_or(|wanted| kind(path) == wanted));
        Self(paths.map(|path| (key(path), path.clone())).collect())
    }

    pub fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    /// Of several, the one whose path starts most like that of `phase`.
    pub fn of(&self, phase: &Path) -> Result<Option<&Path>> {
        let (wanted, own) = (key(phase), phase.as_os_str().as_encoded_bytes());
        let likeness = |path: &Path| {
            path.as_os_str()
                .as_encoded_bytes()
                .iter()
                .zip(own)
                .take_while(|(one, other)| one == other)
                .count()
        };
        let mut found = Vec::from_iter(
            self.0.iter().filter(|(key, _)| *key == wanted).map(|(_, path)| path.as_path()),
        );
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

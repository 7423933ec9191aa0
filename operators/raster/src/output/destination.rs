use std::fs;

use swathflow_tiles::ErrorKind;

use super::header::with_suffix;
use super::place::{PathKind, find, identity, move_in, remove};
use super::{MANIFEST, Manifest};
use crate::prelude::*;

pub(super) const HIDDEN: &str = ".swathflow";

/// While files are being moved in, this lists all that are ours, old and new.
pub(super) const PUBLISHING: &str = "publishing.json";

/// The place where a step's files go.
#[derive(Clone, Debug)]
pub enum Destination {
    /// One file, and any others beside it.
    File(PathBuf),
    /// A folder with a manifest.
    Folder(PathBuf),
}

/// The decision on whether a destination is to be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WriteDecision {
    /// The destination already holds this result.
    UpToDate,
    /// The destination is to be written.
    Write,
}

impl Destination {
    /// Returns the path as the user gave it.
    pub fn path(&self) -> &Path {
        let (Self::File(path) | Self::Folder(path)) = self;
        path
    }

    /// Returns the folder that files' names are relative to.
    pub fn folder(&self) -> &Path {
        match self {
            Self::File(path) => path.parent().unwrap_or(Path::new("")),
            Self::Folder(path) => path,
        }
    }

    /// Tells whether the destination is on an object store, which every host reaches.
    pub fn is_on_store(&self) -> bool {
        vsi::is_on_store(self.path())
    }

    pub(super) fn hidden_folder(&self) -> PathBuf {
        let name = match self {
            Self::File(path) => {
                format!("file-{}", path.file_name().unwrap_or_default().to_string_lossy())
            }
            Self::Folder(_) => "folder".to_owned(),
        };
        self.folder().join(HIDDEN).join(name)
    }

    /// Decides whether to write the files `names` for the work that `wanted` describes.
    ///
    /// # Errors
    ///
    /// Fails if other work lies there and `overwrite` is not set, with [`ErrorKind::OutputExists`].
    /// Also fails if a file would replace an input, a folder or a device.
    pub fn examine(
        &self,
        wanted: &Manifest,
        names: &[String],
        overwrite: bool,
    ) -> Result<WriteDecision> {
        let (folder, shown) = (self.folder(), self.path().to_string_lossy());
        if (shown.starts_with("/vsi") || shown.contains("://")) && !vsi::is_on_s3(self.path()) {
            bail!("cannot write {shown}: outputs go to a disk or to s3://");
        }
        if matches!(find(folder)?, PathKind::File(_) | PathKind::Stream) {
            bail!("{} is a file, and the output needs a folder there", folder.display());
        }
        [self.path(), &self.hidden_folder()].into_iter().try_for_each(crate::check_inside)?;
        let (finished, ours) = self.earlier_work()?;
        let manifest = folder.join(MANIFEST);
        if let (Self::Folder(_), None, false) = (self, &finished, overwrite)
            && let PathKind::File(_) = find(&manifest)?
        {
            return Err(output_exists(&manifest, "is empty or cut short"));
        }
        let inputs = wanted.inputs.iter().filter_map(|input| identity(&input.location()));
        let inputs = BTreeSet::from_iter(inputs);
        for name in names.iter().chain(&ours) {
            let path = folder.join(name);
            let refusal = match find(&path)? {
                PathKind::Nothing => continue,
                _ if identity(&path).is_some_and(|file| inputs.contains(&file)) => {
                    "is an input, and is never written over; choose another output"
                }
                PathKind::Folder => "is a folder, and the output needs a file there",
                PathKind::Stream => "is not a regular file, and an output cannot be streamed",
                _ if !ours.contains(name) && !overwrite => {
                    return Err(output_exists(&path, "exists"));
                }
                _ => continue,
            };
            refuse!(path, "{refusal}");
        }
        self.check_kept(wanted)?;
        let Some(finished) = finished.filter(|_| !overwrite) else {
            return Ok(WriteDecision::Write);
        };
        if let Some(difference) = finished.difference(wanted) {
            return Err(output_exists(folder, &format!("was made {difference}")));
        }
        let intact = |name: &String| {
            (finished.files.get(name))
                .is_some_and(|&bytes| matches!(find(&folder.join(name)), Ok(PathKind::File(own)) if own == bytes || is_style(name)))
        };
        let same = (&finished.version, &finished.inputs) == (&wanted.version, &wanted.inputs)
            && finished.recipes == wanted.recipes
            && wanted.can_tell_changes();
        let is_current = same && names.iter().all(intact);
        Ok(if is_current { WriteDecision::UpToDate } else { WriteDecision::Write })
    }

    /// Removes what `command` wrote into the folder, if it did.
    ///
    /// # Errors
    ///
    /// Fails if the manifest cannot be read, or a file cannot be removed.
    pub fn withdraw(&self, command: &str) -> Result<()> {
        let (Some(made), ours) = self.earlier_work()? else { return Ok(()) };
        let names =
            ours.iter().map(String::as_str).chain([MANIFEST]).filter(|_| made.command == command);
        for path in names.map(|name| self.folder().join(name)) {
            remove(&path)?;
            // Only one that is empty goes.
            drop(path.parent().map(fs::remove_dir));
        }
        Ok(())
    }

    /// Returns the manifest of a finished run, and the files that any earlier run wrote.
    pub(super) fn earlier_work(&self) -> Result<(Option<Manifest>, BTreeSet<String>)> {
        let finished = match self {
            Self::Folder(folder) => Manifest::read(&folder.join(MANIFEST))?,
            Self::File(_) => None,
        };
        let cut_short = Manifest::read(&self.publishing())?;
        let both = finished.iter().chain(&cut_short);
        let ours = both.flat_map(|manifest| manifest.files.keys().cloned()).collect();
        Ok((finished, ours))
    }

    pub(super) fn publishing(&self) -> PathBuf {
        match self {
            Self::Folder(folder) => folder.join(HIDDEN).join(PUBLISHING),
            Self::File(_) => self.hidden_folder().join(PUBLISHING),
        }
    }

    /// Tells whether a commit is going on here, or was cut short.
    pub(super) fn is_being_published(&self) -> Result<bool> {
        Ok(find(&self.publishing())? != PathKind::Nothing)
    }

    /// Lists the [resolved](super::resolved) paths of the single files that a step had begun to publish beside this
    /// main output, if its commit was cut short. They may be replaced.
    ///
    /// # Errors
    ///
    /// Fails if the record of that commit cannot be read.
    pub fn unfinished_beside(&self) -> Result<Vec<PathBuf>> {
        let cut_short = Manifest::read(&self.publishing())?;
        Ok(cut_short.into_iter().flat_map(|record| record.beside).map(PathBuf::from).collect())
    }

    /// Withdraws the record of a commit.
    pub(super) fn conclude(&self) -> Result<()> {
        remove(&self.publishing())
    }
}

/// Refuses to replace `path`. The remedy follows the last semicolon, where a caller may put its own.
fn output_exists(path: &Path, state: &str) -> Error {
    let message = format!("{} {state}; use --overwrite to replace it", path.display());
    Error::new(ErrorKind::OutputExists, message).in_file(path)
}

/// Tells whether `name` is a style. QGIS saves the user's own choice of colours over ours.
pub(super) fn is_style(name: &str) -> bool {
    name.ends_with(".qml")
}

/// The suffixes of the sidecars that describe a raster's pixels, and are wrong for any others.
pub const PIXEL_SIDECARS: [&str; 3] = [".ovr", ".msk", ".aux.xml"];

/// Renames the sidecars of `path`. GDAL would take an earlier file's overviews and statistics for
/// the new one's. They may be the user's work, so they are renamed and not deleted.
///
/// # Errors
///
/// Fails if one cannot be renamed.
pub fn set_aside(path: &Path, suffixes: &[&str]) -> Result<()> {
    for sidecar in suffixes.iter().map(|suffix| with_suffix(path, suffix)) {
        if let PathKind::File(_) = find(&sidecar)? {
            let aside = |number: usize| with_suffix(&sidecar, &format!(".old{number}"));
            let mut number = 1;
            while find(&aside(number))? != PathKind::Nothing {
                number += 1;
            }
            move_in(&sidecar, &aside(number))?;
        }
    }
    Ok(())
}

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Component;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::place::{PathKind, find};
use crate::prelude::*;
use crate::vsi::{self, Connection, Stamps, resolved};

/// The name of the file that an output folder gets last.
pub const MANIFEST: &str = "manifest.json";

const FORMAT: u32 = 1;
const MAX_BYTES: u64 = 1 << 30;

/// The record of an output: the command, parameters and inputs that made it, and its files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    swathflow_manifest: u32,
    /// The program's version.
    pub version: String,
    /// The command's name.
    pub command: String,
    /// The user's choices that shape the output.
    pub parameters: BTreeMap<String, Value>,
    /// Every file that was read.
    pub inputs: Vec<InputFile>,
    /// The dates that a time series stands for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dates: Vec<String>,
    /// The warnings that the work raised, and that its plan could not foresee.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The length of each file written, by its path within the folder. A plan has those that it keeps.
    pub files: BTreeMap<String, u64>,
    /// A checksum of all that a file is made from, for the files that a later run can keep.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub recipes: BTreeMap<String, String>,
    /// The step's other outputs that are single files, in the record of a commit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) beside: Vec<String>,
    /// The state of the inputs when this process first met them.
    #[serde(skip)]
    pub stamps: Stamps,
}

/// The fingerprint of an input file, by which a change is noticed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputFile {
    /// The absolute path, with the links of its folder resolved, and without credentials.
    pub path: String,
    /// The length, for a file on a disk or an object store.
    pub bytes: Option<u64>,
    /// The time of the last change, in nanoseconds since 1970.
    pub modified: Option<u64>,
    /// A hash of a few stretches of the file, which tells copies on different hosts from other
    /// data. On S3, a hash of its ETag.
    pub sample: Option<String>,
}

impl InputFile {
    /// Takes the fingerprint of the file at `path`.
    pub fn of(path: &Path) -> Self {
        if let Some(connection) = Connection::parse(path, Path::new("")) {
            let name = connection.with_file(&resolved(&connection.file));
            let path = vsi::shown(&name.to_string_lossy());
            return Self { path, ..Self::of(&connection.file) };
        }
        let shown = vsi::shown(&resolved(path).to_string_lossy());
        // A VRT names its sources as GDAL does.
        let translated = vsi::translated(path.as_os_str()).ok();
        if let Some(path) = translated.filter(|path| vsi::is_on_store(path)) {
            let object = vsi::store::look_up(&path).ok().flatten();
            let hash = |tag: String| blake3::hash(tag.as_bytes()).to_hex()[..16].to_owned();
            return Self {
                path: vsi::shown(&resolved(&path).to_string_lossy()),
                bytes: object.as_ref().map(|object| object.stat.bytes),
                modified: object.as_ref().map(|object| object.stat.modified as u64 * 1_000_000_000),
                sample: object.and_then(|object| object.tag).map(hash),
            };
        }
        let file = path.metadata().ok();
        let modified =
            || file.as_ref()?.modified().ok()?.duration_since(SystemTime::UNIX_EPOCH).ok();
        let regular = file.as_ref().filter(|file| file.is_file());
        Self {
            path: shown,
            sample: regular.and_then(|file| sample(path, file.len())),
            bytes: file.as_ref().map(|file| file.len()),
            modified: modified().map(|since| since.as_nanos() as u64),
        }
    }

    pub(super) fn location(&self) -> PathBuf {
        vsi::translated(self.path.as_ref()).unwrap_or_else(|_| self.path.clone().into())
    }
}

fn sample(path: &Path, length: u64) -> Option<String> {
    const STRETCHES: u64 = 8;
    let (file, mut hasher) = (File::open(path).ok()?, blake3::Hasher::new());
    let mut stretch = vec![0; length.min(2048) as usize];
    let spacing = (length - stretch.len() as u64) / (STRETCHES - 1);
    for index in 0..STRETCHES {
        file.read_exact_at(&mut stretch, spacing * index).ok()?;
        hasher.update(&stretch);
    }
    Some(hasher.finalize().to_hex()[..16].to_owned())
}

/// Tells whether `bytes` are what a crash or a full disk leaves of a manifest.
fn is_cut_short(bytes: &[u8]) -> bool {
    let written = bytes.iter().filter(|byte| **byte != 0 && !byte.is_ascii_whitespace());
    written.zip(br#"{"swathflow_manifest""#).all(|(byte, expected)| byte == expected)
}

impl Manifest {
    /// Creates the manifest of work that is still to be done, with no files.
    pub fn new(command: &str, parameters: BTreeMap<String, Value>, inputs: &[PathBuf]) -> Self {
        Self {
            swathflow_manifest: FORMAT,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            command: command.to_owned(),
            parameters,
            inputs: inputs.iter().map(|path| InputFile::of(path)).collect(),
            dates: Vec::new(),
            warnings: Vec::new(),
            files: BTreeMap::new(),
            recipes: BTreeMap::new(),
            beside: Vec::new(),
            stamps: Stamps::of(inputs),
        }
    }

    pub(super) fn with_files_beside(self, beside: Vec<String>) -> Self {
        Self { beside, ..self }
    }

    /// Tells whether a change in any input would be noticed.
    pub fn can_tell_changes(&self) -> bool {
        self.inputs.iter().all(|input| input.modified.is_some())
    }

    /// Checks the inputs on object stores again. Each request reads what is there at that moment,
    /// so the work may hold parts of two versions.
    ///
    /// # Errors
    ///
    /// Fails if an input has changed, or cannot be reached.
    pub fn check_inputs_stayed(&self) -> Result<()> {
        let located = self.inputs.iter().map(|input| (input, input.location()));
        let stored = Vec::from_iter(located.filter(|(_, path)| vsi::is_on_store(path)));
        stored.iter().for_each(|(_, path)| vsi::forget(path));
        for (was, path) in stored {
            let now = vsi::check_io_errors(Ok(InputFile::of(&path)))?;
            if now != *was && (now.sample.is_none() || now.sample != was.sample) {
                let name = &was.path;
                bail!(in path, "{name} changed while it was being read; give the command again");
            }
        }
        Ok(())
    }

    /// Reads the manifest at `path`, if there is one. A file that is empty, or only the start of
    /// one, is none.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read, is another program's or a later version's, or lists a file
    /// outside its folder.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        if matches!(find(path)?, PathKind::Nothing | PathKind::BrokenLink) {
            return Ok(None);
        }
        let bytes = vsi::read(path, MAX_BYTES)?;
        let foreign =
            || format!("{} is not swathflow's; move it, or choose another folder", path.display());
        let value: Value = match serde_json::from_slice(&bytes) {
            Err(_) if is_cut_short(&bytes) => return Ok(None),
            parsed => parsed.context(foreign)?,
        };
        if value["swathflow_manifest"].as_u64().is_some_and(|format| format > FORMAT.into()) {
            refuse!(path, "was written by a later version of swathflow");
        }
        let manifest: Self = serde_json::from_value(value).context(foreign)?;
        // Overwriting deletes a manifest's files, so none may lie outside its folder.
        let outside = |name: &&String| {
            !Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
        };
        if let Some(name) = manifest.files.keys().find(outside) {
            refuse!(path, "lists {name}, which is outside its folder");
        }
        Ok(Some(manifest))
    }

    /// Describes how `wanted` differs from this work, unless it is the same work on changed inputs.
    pub(super) fn difference(&self, wanted: &Self) -> Option<String> {
        if self.command != wanted.command {
            return Some(format!("by `{}`", self.command));
        }
        let (ours, theirs) = (&self.parameters, &wanted.parameters);
        let mut keys = ours.keys().chain(theirs.keys());
        if let Some(key) = keys.find(|&key| ours.get(key) != theirs.get(key)) {
            let typed = |value: &Value| value.to_string().replace(['"', '[', ']'], "");
            let given = [ours, theirs].map(|it| it.get(key).map(typed).filter(|it| it != "false"));
            return Some(match given {
                [Some(was), Some(is)] => format!("with --{key} {was}, not {is}"),
                [Some(was), None] if !["given", "true"].contains(&&*was) => {
                    format!("with --{key} {was}")
                }
                [Some(_), None] => format!("with --{key}"),
                [None, _] => format!("without --{key}"),
            });
        }
        let shared = |input: &InputFile| {
            wanted.inputs.iter().any(|other| {
                other.path == input.path || other.sample.is_some() && other.sample == input.sample
            })
        };
        let first = self.inputs.first().filter(|_| !self.inputs.iter().any(shared))?;
        Some(format!("from other inputs, such as {}", first.path))
    }
}

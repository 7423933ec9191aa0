//! The record of what each output was last made from, so that unchanged work is skipped and a change can be
//! named.
//!
//! A folder's own manifest would not do: a program's output has none, and only a record tells that this
//! workflow wrote a file, and so may replace it.

use serde_json::Value;
use swathflow_raster::output::{InputFile, Manifest, remove};

use crate::prelude::*;
use crate::tasks::path_of;

const FORMAT: u64 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    swathflow_record: u64,
    pub step: String,
    pub output: String,
    manifest: Manifest,
    is_finished: bool,
    /// The files that the task wrote or, until it has finished, that were its own before.
    pub files: Vec<InputFile>,
    pub summary: Value,
}

/// The reason why a task is not skipped.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct RunReason {
    pub text: String,
    /// True if this workflow has begun the output before, and so may replace it.
    pub is_ours: bool,
    /// True if only the output has changed.
    pub is_output_changed: bool,
    /// The files that the workflow has written for the task before.
    pub own_files: Vec<String>,
}

impl Record {
    /// Creates the record of work that begins, in place of any `earlier`.
    pub fn begun(step: &str, output: &str, manifest: Manifest, earlier: Option<&Self>) -> Self {
        Self {
            swathflow_record: FORMAT,
            step: step.to_owned(),
            output: output.to_owned(),
            manifest,
            is_finished: false,
            files: earlier.map(|it| it.files.clone()).unwrap_or_default(),
            summary: Value::Null,
        }
    }

    pub fn finished(self, files: &[PathBuf], summary: Value) -> Self {
        let files = files.iter().map(|file| InputFile::of(file)).collect();
        Self { is_finished: true, files, summary, ..self }
    }

    /// Returns why the work is to be done after `earlier`, or `None` if that is up to date.
    pub fn reason(&self, earlier: Option<&Self>) -> Option<RunReason> {
        let of_work = match earlier {
            Some(earlier) if !earlier.is_finished => Some("it did not finish".to_owned()),
            Some(earlier) => difference(&earlier.manifest, &self.manifest),
            None => Some("it has not run before".to_owned()),
        };
        let is_output_changed = of_work.is_none();
        let own_files = self.files.iter().map(|file| file.path.clone()).collect();
        let text = of_work.or_else(|| self.files.iter().find_map(changed_output))?;
        Some(RunReason { text, is_ours: earlier.is_some(), is_output_changed, own_files })
    }

    /// Removes the task's files unless someone has changed one, and tells whether it did.
    pub fn remove_files(&self) -> Result<bool> {
        let is_intact = self.files.iter().all(|was| changed_output(was).is_none());
        for file in self.files.iter().filter(|_| is_intact) {
            remove(&path_of(&file.path)?)?;
        }
        Ok(is_intact)
    }
}

/// The records of one workflow, in a file for each output.
pub(super) struct Records(pub PathBuf);

impl Records {
    fn path(&self, output: &str) -> PathBuf {
        self.0.join(format!("{}.json", &blake3::hash(output.as_bytes()).to_hex()[..32]))
    }

    pub fn read(&self, output: &str) -> Result<Option<Record>> {
        read(&self.path(output))
    }

    pub fn all(&self) -> Result<Vec<Record>> {
        let paths = vsi::list(&self.0).unwrap_or_default();
        paths.iter().filter_map(|path| read(path).transpose()).collect()
    }

    /// Replaces the record of `output` atomically, or removes it if `record` is `None`.
    pub fn write(&self, output: &str, record: Option<&Record>) -> Result<()> {
        let Some(record) = record else { return remove(&self.path(output)) };
        let written = || -> std::io::Result<()> {
            std::fs::create_dir_all(&self.0)?;
            let file = tempfile::NamedTempFile::new_in(&self.0)?;
            std::fs::write(file.path(), serde_json::to_vec(record)?)?;
            file.as_file().sync_all()?;
            Ok(file.persist(self.path(output)).map(drop)?)
        };
        written().context(|| format!("cannot write in {}", self.0.display()))
    }
}

fn read(path: &Path) -> Result<Option<Record>> {
    let bytes = match std::fs::read(path) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        read => read.context(|| format!("cannot read {}", path.display()))?,
    };
    let damaged = || format!("{} is damaged; delete it", path.display());
    let value: Value = serde_json::from_slice(&bytes).context(damaged)?;
    if value["swathflow_record"].as_u64() > Some(FORMAT) {
        bail!("{} was written by a later version of swathflow", path.display());
    }
    serde_json::from_value(value).context(damaged)
}

fn changed_output(was: &InputFile) -> Option<String> {
    let now = InputFile::of(&path_of(&was.path).unwrap_or(was.path.clone().into()));
    let how = if now.bytes.is_none() { "is gone" } else { "has changed" };
    (now != *was).then(|| format!("its output {} {how}", was.path))
}

fn difference(was: &Manifest, now: &Manifest) -> Option<String> {
    if (&was.command, &was.version) != (&now.command, &now.version) {
        return Some(format!("it was made by `{}` of swathflow {}", was.command, was.version));
    }
    let value = |of: &Manifest, key: &str| {
        of.parameters.get(key).map_or("unset".to_owned(), Value::to_string)
    };
    let mut keys = was.parameters.keys().chain(now.parameters.keys());
    if let Some(key) = keys.find(|key| value(was, key) != value(now, key)) {
        return Some(format!("{key} was {}, and is {}", value(was, key), value(now, key)));
    }
    let lacking = |one: &Manifest, other: &Manifest| {
        let paths = BTreeSet::from_iter(other.inputs.iter().map(|it| &it.path));
        one.inputs.iter().find(|input| !paths.contains(&input.path)).map(|input| input.path.clone())
    };
    let changed = || {
        was.inputs.iter().zip(&now.inputs).find(|(was, now)| was != now || now.modified.is_none())
    };
    (lacking(now, was).map(|path| format!("the input {path} is new")))
        .or_else(|| Some(format!("the input {} is gone", lacking(was, now)?)))
        .or_else(|| Some(format!("the input {} has changed", changed()?.1.path)))
}

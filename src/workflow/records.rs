//! What each output was last made from, so that unchanged work is skipped and a change can be named.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use swathflow_raster::output::{InputFile, Manifest};
use swathflow_raster::vsi;
use swathflow_tiles::{Context, Result, bail};

const FORMAT: u64 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    swathflow_record: u64,
    manifest: Manifest,
    /// `None` until the work has finished.
    outputs: Option<Vec<InputFile>>,
    pub summary: Value,
}

/// Why a task runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Reason {
    pub text: String,
    /// Whether this workflow has begun its output before, and so may replace it.
    pub is_ours: bool,
    /// Whether that is all that changed.
    pub is_output_changed: bool,
}

/// The records of one workflow, in a file for each output.
pub(super) struct Records(pub PathBuf);

impl Records {
    fn path(&self, output: &str) -> PathBuf {
        self.0.join(format!("{}.json", &blake3::hash(output.as_bytes()).to_hex()[..32]))
    }

    pub fn read(&self, output: &str) -> Result<Option<Record>> {
        let path = self.path(output);
        let Ok(bytes) = std::fs::read(&path) else { return Ok(None) };
        let damaged = || format!("{} is damaged; delete it", path.display());
        let value: Value = serde_json::from_slice(&bytes).context(damaged)?;
        if value["swathflow_record"].as_u64() > Some(FORMAT) {
            bail!("{} was written by a later version of swathflow", path.display());
        }
        serde_json::from_value(value).context(damaged)
    }

    /// Why `output` is to be made for `wanted`, or `None` if it is current.
    pub fn reason(&self, output: &str, wanted: &Manifest) -> Result<Option<Reason>> {
        let Some(Record { manifest, outputs, .. }) = self.read(output)? else {
            let text = "it has not run before".to_owned();
            return Ok(Some(Reason { text, is_ours: false, is_output_changed: false }));
        };
        let of_work = difference(&manifest, wanted)
            .or(outputs.is_none().then(|| "it did not finish".to_owned()));
        let of_output = || outputs.iter().flatten().find_map(changed_output);
        let is_output_changed = of_work.is_none();
        Ok(of_work.or_else(of_output).map(|text| Reason { text, is_ours: true, is_output_changed }))
    }

    /// With the `files` that were written and a summary, or before the work with neither.
    pub fn write(
        &self,
        output: &str,
        manifest: &Manifest,
        finished: Option<(&[PathBuf], Value)>,
    ) -> Result<()> {
        let (files, summary) = finished.unzip();
        let record = Record {
            swathflow_record: FORMAT,
            manifest: manifest.clone(),
            outputs: files.map(|files| files.iter().map(|file| InputFile::of(file)).collect()),
            summary: summary.unwrap_or_default(),
        };
        let written = || -> std::io::Result<()> {
            std::fs::create_dir_all(&self.0)?;
            let file = tempfile::NamedTempFile::new_in(&self.0)?;
            std::fs::write(file.path(), serde_json::to_vec(&record)?)?;
            file.as_file().sync_all()?;
            Ok(file.persist(self.path(output)).map(drop)?)
        };
        written().context(|| format!("cannot write in {}", self.0.display()))
    }
}

fn changed_output(was: &InputFile) -> Option<String> {
    let now =
        InputFile::of(&vsi::path_of(was.path.as_ref()).unwrap_or(Path::new(&was.path).into()));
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
    if let Some(key) = was
        .parameters
        .keys()
        .chain(now.parameters.keys())
        .find(|key| value(was, key) != value(now, key))
    {
        return Some(format!("{key} was {}, and is {}", value(was, key), value(now, key)));
    }
    let lacking = |one: &Manifest, other: &Manifest| {
        let paths = std::collections::BTreeSet::from_iter(other.inputs.iter().map(|it| &it.path));
        one.inputs.iter().find(|input| !paths.contains(&input.path)).map(|input| input.path.clone())
    };
    let changed = || {
        was.inputs.iter().zip(&now.inputs).find(|(was, now)| was != now || now.modified.is_none())
    };
    (lacking(now, was).map(|path| format!("the input {path} is new")))
        .or_else(|| Some(format!("the input {} is gone", lacking(was, now)?)))
        .or_else(|| Some(format!("the input {} has changed", changed()?.1.path)))
}

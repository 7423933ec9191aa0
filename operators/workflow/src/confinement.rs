//! The limits on workflows that come from the web console.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use swathflow_tiles::{Context, Result, bail};

use super::file::find_program;

const VARIABLE: &str = "SWATHFLOW_CONFINED";

static PROGRAMS: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// All that a process may reach.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Confinement {
    /// For its inputs and outputs.
    pub folders: Vec<PathBuf>,
    /// The files of the programs that it may run.
    pub programs: Vec<PathBuf>,
}

impl Confinement {
    /// To `folder`, which is canonical, and the programs of these `names`.
    pub fn new(folder: &Path, names: &[String]) -> Result<Self> {
        let find = |name: &String| match find_program(
            name,
            &std::env::current_dir().unwrap_or_default(),
        ) {
            None => bail!("--allow names `{name}`, and there is no such program"),
            Some(file)
                if file.canonicalize().is_ok_and(|it| it.starts_with(folder))
                    || file.starts_with(folder) =>
            {
                bail!(
                    "{} lies in the folder that is served, where it could be replaced; move it",
                    file.display()
                )
            }
            Some(file) => Ok(file),
        };
        Ok(Self {
            folders: vec![folder.to_owned()],
            programs: names.iter().map(find).collect::<Result<_>>()?,
        })
    }

    /// Holds for this process from now on.
    pub fn apply(&self) -> Result<()> {
        PROGRAMS.get_or_init(|| self.programs.clone());
        swathflow_raster::confine(&self.folders)
    }

    /// The variable that passes it on to another process.
    pub fn as_variable(&self) -> (&'static str, String) {
        (VARIABLE, serde_json::json!(self).to_string())
    }

    /// Applies the one that this process was started with, if any.
    pub fn inherit() -> Result<()> {
        let Some(text) = std::env::var_os(VARIABLE) else { return Ok(()) };
        serde_json::from_slice::<Self>(text.as_encoded_bytes()).context(|| VARIABLE)?.apply()
    }
}

/// Why the program `name` may not be run from `folder`, if it may not.
pub(super) fn objection(name: &str, folder: &Path) -> Option<String> {
    let allowed = PROGRAMS.get()?;
    (!find_program(name, folder).is_some_and(|file| allowed.contains(&file))).then(|| {
        format!("the program `{name}` is not allowed; start the console with --allow for it")
    })
}

/// Fails if `text`, which is to be the file `path` and may have other faults, names a program that is not allowed.
pub fn check_programs(text: &str, path: &Path) -> Result<()> {
    let document = toml::from_str::<toml::Value>(text).ok();
    let steps = document.iter().filter_map(|it| it.get("step")?.as_array()).flatten();
    let mut names = steps.filter_map(|step| step.get("program")?.get(0)?.as_str());
    match names.find_map(|name| objection(name, path.parent().unwrap_or(path))) {
        Some(why) => bail!("{}: {why}", path.display()),
        None => Ok(()),
    }
}

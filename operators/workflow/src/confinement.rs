//! The limits on workflows that come from the web console.

use crate::prelude::*;
use crate::subprocess::find_program;

const VARIABLE: &str = "SWATHFLOW_CONFINED";

/// The folders and the programs that a process may reach.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Confinement {
    /// The folders for its inputs and outputs.
    pub folders: Vec<PathBuf>,
    /// The files of the programs that it may run.
    pub programs: Vec<PathBuf>,
}

impl Confinement {
    /// Creates the confinement to `folder`, which is canonical, and to the programs of these `names`.
    ///
    /// # Errors
    ///
    /// Fails if a program is not found, or lies in `folder`.
    pub fn new(folder: &Path, names: &[String]) -> Result<Self> {
        let mut programs = Vec::new();
        for name in names {
            let Some(file) = find_program(name, &std::env::current_dir().unwrap_or_default())
            else {
                bail!("--allow names `{name}`, and there is no such program");
            };
            if file.starts_with(folder)
                || file.canonicalize().is_ok_and(|it| it.starts_with(folder))
            {
                let file = file.display();
                bail!(
                    "{file} lies in the folder that is served, where it could be replaced; move it"
                );
            }
            programs.push(file);
        }
        Ok(Self { folders: vec![folder.to_owned()], programs })
    }

    /// Returns the environment variable that passes the confinement on to another process.
    pub fn as_variable(&self) -> (&'static str, String) {
        (VARIABLE, serde_json::json!(self).to_string())
    }

    /// Returns the confinement that this process was started with, if any, and confines all its reads and writes
    /// to the folders for good. The caller passes it to each [`Workflow`](crate::Workflow), for the programs.
    ///
    /// # Errors
    ///
    /// Fails if the variable is malformed, or if the process cannot be confined.
    pub fn inherit() -> Result<Option<Self>> {
        let Some(text) = std::env::var_os(VARIABLE) else { return Ok(None) };
        let inherited: Self =
            serde_json::from_slice(text.as_encoded_bytes()).context(|| VARIABLE)?;
        swathflow_raster::confine(&inherited.folders).map(|()| Some(inherited))
    }

    /// Checks the programs in `text`, which is to be the workflow file `path` and may have other mistakes.
    ///
    /// # Errors
    ///
    /// Fails if a step names a program that is not allowed.
    pub fn check_programs(&self, text: &str, path: &Path) -> Result<()> {
        let document = toml::from_str::<toml::Value>(text).ok();
        let steps = document.iter().filter_map(|it| it.get("step")?.as_array()).flatten();
        let mut names = steps.filter_map(|step| step.get("program")?.get(0)?.as_str());
        let folder = path.parent().unwrap_or(path);
        names.try_for_each(|name| self.check_program(name, folder)).context(|| path.display())
    }

    pub(super) fn check_program(&self, name: &str, folder: &Path) -> Result<()> {
        match find_program(name, folder) {
            Some(file) if self.programs.contains(&file) => Ok(()),
            _ => {
                bail!("the program `{name}` is not allowed; start the console with --allow for it")
            }
        }
    }
}

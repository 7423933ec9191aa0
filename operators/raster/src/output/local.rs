use std::fs;

use super::Destination;
use crate::prelude::*;
use crate::vsi::tidied;

const VARIABLE: &str = "SWATHFLOW_STAGING";

/// The folder on this host in which one process makes files for an output on an object store.
pub(super) struct LocalFolder {
    path: PathBuf,
    /// The start of its name, which all attempts at the output share.
    output: String,
}

impl LocalFolder {
    /// Names the folder of `process` under the claim with `token`.
    pub fn new(destination: &Destination, token: &str, process: usize) -> Result<Self> {
        let variable =
            |name| std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let cache =
            || variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let root = variable(VARIABLE).or_else(|| Some(cache()?.join("swathflow")));
        let Some(root) = root.and_then(|root| std::path::absolute(root).ok()) else {
            bail!("an output on a store needs a folder on this host; set {VARIABLE} to one");
        };
        let endpoint = gdal::config::get_config_option("AWS_S3_ENDPOINT", "").unwrap_or_default();
        let address = format!("{endpoint}{}", tidied(&destination.hidden_folder()).display());
        let output = blake3::hash(address.as_bytes()).to_hex()[..16].to_owned();
        // A token may come from a file on the store.
        let token = token.replace(|letter: char| !letter.is_ascii_hexdigit(), "");
        Ok(Self { path: root.join(format!("{output}-{token}-{process}")), output })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn cannot_write(&self) -> String {
        let path = self.path.display();
        format!("cannot stage the output in {path}; set {VARIABLE} to another folder")
    }

    /// Makes the folder if it is not there, and returns it.
    pub fn create(&self) -> Result<&Path> {
        // A run that is just ending removes the folder around it.
        let create = || fs::create_dir_all(&self.path);
        create().or_else(|_| create()).context(|| self.cannot_write()).map(|()| self.path())
    }

    /// Removes what attempts at the output have left on this host, but for the one with `token`.
    pub fn remove_others(&self, token: &str) {
        let siblings = self.path.parent().and_then(|root| root.read_dir().ok());
        for entry in siblings.into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with(&self.output) && !name.contains(token) {
                drop(fs::remove_dir_all(entry.path()));
            }
        }
    }
}

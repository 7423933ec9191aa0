use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;

use super::Destination;
use crate::prelude::*;
use crate::vsi::tidied;

const LOCK: &str = "lock";
const STAGING_VARIABLE: &str = "SWATHFLOW_STAGING";

/// The hidden folder in which one step's files are made, locked against other runs.
pub(super) struct Workspace {
    pub folder: PathBuf,
    /// The visible folders that were made for it, innermost first.
    made: Vec<PathBuf>,
    _lock: File,
}

impl Workspace {
    pub fn claim(destination: &Destination) -> Result<Self> {
        let folder = match destination.is_on_store() {
            true => stand_in_for(&destination.hidden_folder())?,
            false => destination.hidden_folder(),
        };
        let absent = |path: &&Path| !path.as_os_str().is_empty() && !path.exists();
        let made = folder.ancestors().skip(2).take_while(absent).map(Path::to_owned).collect();
        let cannot_write = || match destination.is_on_store() {
            true => format!(
                "cannot stage the output in {}; set {STAGING_VARIABLE} to another folder",
                folder.display()
            ),
            false => format!("cannot write {}", destination.path().display()),
        };
        match take_lock(&folder).context(cannot_write)? {
            Some(lock) => Ok(Self { folder, made, _lock: lock }),
            None => bail!(
                "another run is writing {}; wait for it, or choose another output",
                destination.path().display()
            ),
        }
    }

    pub fn lock_file(&self) -> PathBuf {
        self.folder.join(LOCK)
    }

    /// Removes the folder, and the folders around it that were made for it and are empty.
    pub fn remove(&self) {
        // A file that cannot be removed is hidden, and the next run copes with it.
        drop(fs::remove_dir_all(&self.folder));
        let made = self.made.iter().map(PathBuf::as_path);
        drop(self.folder.parent().into_iter().chain(made).try_for_each(fs::remove_dir));
    }
}

/// Returns the local folder for the `hidden` one on a store. It outlasts a restart, as a temporary
/// one might not.
fn stand_in_for(hidden: &Path) -> Result<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
    let cache =
        || variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let root = variable(STAGING_VARIABLE).or_else(|| Some(cache()?.join("swathflow")));
    let Some(root) = root.and_then(|root| std::path::absolute(root).ok()) else {
        bail!(
            "an output on a store is first made on this host; set {STAGING_VARIABLE} to a folder for it"
        );
    };
    let endpoint = gdal::config::get_config_option("AWS_S3_ENDPOINT", "").unwrap_or_default();
    let name = blake3::hash(format!("{endpoint}{}", tidied(hidden).display()).as_bytes()).to_hex();
    Ok(root.join("outputs").join(&name[..16]))
}

/// Returns the locked file in `folder`, or `None` if another run has it.
fn take_lock(folder: &Path) -> io::Result<Option<File>> {
    let path = folder.join(LOCK);
    let attempt = || {
        fs::create_dir_all(folder)?;
        let file = File::create(&path)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            // Other errors mean a file system without locks, as some clusters have.
            _ if file.metadata()?.ino() == path.metadata()?.ino() => Ok(Some(file)),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    };
    // A run that is just ending removes these folders.
    attempt().or_else(|_: io::Error| attempt()).or_else(|_| attempt())
}

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use swathflow_tiles::{Context, Result, bail};

use super::Destination;

const LOCK: &str = "lock";

/// The hidden folder in which one step's files are made, locked against other runs.
pub(super) struct Workspace {
    pub folder: PathBuf,
    /// The visible folders that were made for it, innermost first.
    made: Vec<PathBuf>,
    _lock: File,
}

impl Workspace {
    pub fn claim(destination: &Destination) -> Result<Self> {
        let folder = destination.staging_folder();
        let absent = |path: &&Path| !path.as_os_str().is_empty() && !path.exists();
        let made = folder.ancestors().skip(2).take_while(absent).map(Path::to_owned).collect();
        match take_lock(&folder)
            .context(|| format!("cannot write {}", destination.path().display()))?
        {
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

    /// Removes it, and the folders around it that were made for it and are empty.
    pub fn remove(&self) {
        // What cannot be removed is hidden, and the next run copes with it.
        drop(fs::remove_dir_all(&self.folder));
        drop(
            self.folder
                .parent()
                .into_iter()
                .chain(self.made.iter().map(PathBuf::as_path))
                .try_for_each(fs::remove_dir),
        );
    }
}

/// The locked file in `folder`, or `None` if another run has it.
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

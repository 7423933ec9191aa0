//! The hidden folder of one attempt at an output.
//!
//! A host of an earlier attempt may still be writing. So no attempt uses another's folder, and on a disk each starts
//! by renaming the others, after which their writes and renames fail.

use std::fs;

use serde::{Deserialize, Serialize};
use swathflow_runner::Cluster;

use super::Destination;
use super::claim::{Claim, LOCAL_LOCK};
use super::destination::PUBLISHING;
use super::header::with_suffix;
use super::local::LocalFolder;
use super::place::{get, names_in, refresh, remove, remove_hidden};
use crate::prelude::*;

pub(super) const SHARDS: &str = "shards";
const MARK: &str = "mark";
/// The name of work that cannot be resumed.
const ONCE: &str = "once";

/// All that the leading process tells the others of a workspace.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Ticket {
    /// The start of the name of all that serves the same work.
    work: String,
    token: String,
    /// The folders of earlier attempts at the same work.
    pub earlier: Vec<String>,
}

impl Ticket {
    /// Makes the folder for the holder of `claim`. Of the names `left` by others, it keeps those that serve the
    /// work with this `fingerprint`.
    pub fn issue(
        destination: &Destination,
        claim: &Claim,
        left: &[String],
        fingerprint: Option<&str>,
    ) -> Result<Self> {
        let hash = |text: &str| blake3::hash(text.as_bytes()).to_hex()[..32].to_owned();
        let work = fingerprint.map_or(ONCE.to_owned(), hash);
        let mut ticket = Self { work, token: claim.token().to_owned(), earlier: Vec::new() };
        let hidden = destination.hidden_folder();
        let cannot_write = || format!("cannot write {}", destination.path().display());
        let kept = [PUBLISHING.to_owned(), ticket.notes()];
        for (number, name) in left.iter().filter(|name| !kept.contains(name)).enumerate() {
            let renamed = format!("{}-{number}", ticket.name());
            if fingerprint.is_none() || !name.starts_with(&ticket.work) {
                discard(&hidden.join(name));
            } else if destination.is_on_store() {
                ticket.earlier.push(name.clone());
            } else if fs::rename(hidden.join(name), hidden.join(&renamed)).is_ok() {
                ticket.earlier.push(renamed);
            }
        }
        if !destination.is_on_store() {
            fs::create_dir_all(hidden.join(ticket.name()).join(SHARDS)).context(cannot_write)?;
        }
        Ok(ticket)
    }

    pub fn name(&self) -> String {
        format!("{}-{}", self.work, self.token)
    }

    fn notes(&self) -> String {
        format!("{}.notes", self.work)
    }

    /// Leaves the file by which other processes know that they see this attempt's folder.
    pub fn mark(&self, destination: &Destination) -> Result<()> {
        put(destination, &destination.hidden_folder().join(self.name()).join(MARK), Vec::new())
    }
}

/// One process's view of the folder.
pub(super) struct Workspace {
    pub destination: Destination,
    pub ticket: Ticket,
    pub folder: PathBuf,
    pub process: usize,
    pub processes: usize,
    local: Option<LocalFolder>,
}

impl Workspace {
    pub fn new(destination: &Destination, ticket: Ticket, cluster: &Cluster) -> Result<Self> {
        let (process, processes) = (cluster.process(), cluster.processes());
        let local = || LocalFolder::new(destination, &ticket.token, process);
        let local = destination.is_on_store().then(local).transpose()?;
        local.iter().for_each(|local| local.remove_others(&ticket.token));
        let folder = destination.hidden_folder().join(ticket.name());
        Ok(Self { destination: destination.clone(), ticket, folder, process, processes, local })
    }

    /// Fails unless this process sees the leader's [mark](Ticket::mark), and can write beside it.
    pub fn check_reach(&self) -> Result<()> {
        let mark = self.folder.join(MARK);
        refresh(&mark);
        if get(&mark)?.is_none() {
            let path = self.destination.path();
            let whole = vsi::absolute(path).unwrap_or_else(|_| path.to_owned());
            bail!(
                "{} is not the place that process 0 writes to; every host must reach the output, on a shared disk or at s3://",
                whole.display()
            );
        }
        self.put(&with_suffix(&mark, &format!("-{}", self.process)), Vec::new())
    }

    pub fn is_on_store(&self) -> bool {
        self.local.is_some()
    }

    pub fn is_resumable(&self) -> bool {
        self.ticket.work != ONCE
    }

    pub fn notes(&self) -> PathBuf {
        self.folder.with_file_name(self.ticket.notes())
    }

    /// Returns the folder in which this process can make files with any library.
    pub fn local(&self) -> Result<&Path> {
        self.local.as_ref().map_or(Ok(&self.folder), LocalFolder::create)
    }

    /// Returns the place of the local copy of a `shard` on an object store. Only a process that is alone keeps
    /// copies, since it would have to fetch every shard back.
    pub fn copy_of(&self, shard: &str) -> Result<Option<PathBuf>> {
        (self.processes == 1).then(|| Ok(self.local()?.join(shard.replace('/', "+")))).transpose()
    }

    pub fn cannot_write(&self) -> String {
        format!("cannot write {}", self.destination.path().display())
    }

    /// Writes a file of this workspace.
    pub fn put(&self, path: &Path, bytes: Vec<u8>) -> Result<()> {
        self.explain(put(&self.destination, path, bytes))
    }

    /// Reports a failure that comes of the folder's being gone as the loss of the process that leads.
    pub fn explain<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| match self.is_on_store() || self.folder.join(SHARDS).exists() {
            true => error,
            false => Error::lost(format!(
                "{}: its hidden folder was removed, or taken over by a later attempt",
                self.cannot_write()
            )),
        })
    }

    /// Lists the shards of the attempt with the folder `name`, by their paths within the hidden folder.
    pub fn shards_of(&self, name: &str) -> Result<Vec<String>> {
        let names = names_in(&self.folder.with_file_name(name).join(SHARDS))?;
        Ok(names.iter().map(|shard| format!("{name}/{SHARDS}/{shard}")).collect())
    }

    /// Removes the folders of earlier attempts.
    pub fn remove_earlier(&self) {
        self.ticket.earlier.iter().for_each(|name| discard(&self.folder.with_file_name(name)));
    }

    /// Removes this attempt's folder.
    pub fn remove_own(&self) {
        if self.is_on_store() { remove_hidden(&self.folder) } else { discard(&self.folder) }
    }

    /// Removes the files that this process has made on its own host, for an output on an object store.
    pub fn remove_local(&self) {
        let Some(local) = &self.local else { return };
        let entries = local.path().read_dir().into_iter().flatten().flatten();
        let made = entries.filter(|entry| entry.file_name() != LOCAL_LOCK);
        made.for_each(|entry| discard(&entry.path()));
        drop(fs::remove_dir(local.path()));
    }
}

fn put(destination: &Destination, path: &Path, bytes: Vec<u8>) -> Result<()> {
    match destination.is_on_store() {
        true => vsi::store::put(path, bytes),
        false => fs::write(path, bytes)
            .context(|| format!("cannot write {}", destination.path().display())),
    }
}

/// Removes a hidden file or folder. What cannot be removed harms nothing.
fn discard(path: &Path) {
    if vsi::is_on_store(path) {
        drop(remove(path));
        return remove_hidden(path);
    }
    // Under another name, no process can add to a folder while it is emptied.
    let renamed = with_suffix(path, "-gone");
    if fs::remove_file(path).is_err() && fs::rename(path, &renamed).is_ok() {
        remove_hidden(&renamed);
    }
}

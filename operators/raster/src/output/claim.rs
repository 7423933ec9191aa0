//! The lock on an output. Claims are numbered files that are made exclusively, and the highest one holds.
//!
//! A later attempt at the same run takes over at once. Another run does so only when the holder has died, which a
//! file lock tells, or on an object store the claim's age.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use swathflow_runner::Attempt;

use super::Destination;
use super::local::LocalFolder;
use super::place::{absent_folders, get, names_in, remove};
use crate::prelude::*;
use crate::vsi::{JobIo, store};

const FORMAT: u32 = 1;
const PREFIX: &str = "claim-";
pub(super) const LOCAL_LOCK: &str = "lock";
const LEASE_SECONDS: i64 = 60;
const RENEWAL: Duration = Duration::from_secs(10);
/// A rival may be halfway through making its claim, or an ending run may remove the folder.
const TRIES: usize = 20;
const PAUSE: Duration = Duration::from_millis(25);

/// The contents of a claim.
#[derive(Serialize, Deserialize)]
struct Holder {
    swathflow_claim: u32,
    attempt: Attempt,
    host: String,
    /// A random name, which tells the two sides of a cut network apart.
    token: String,
    /// The age at which the claim lapses, on an object store.
    seconds: i64,
}

/// The right to write one output, until it is dropped.
pub(super) struct Claim {
    destination: Destination,
    holder: Holder,
    /// The claim's file, once it has been made.
    path: Option<PathBuf>,
    lock: Option<File>,
    renewal: Option<(Sender<()>, JoinHandle<()>)>,
    /// The folders on this host that go with the claim if they are empty, innermost first.
    made: Vec<PathBuf>,
}

impl Claim {
    /// Takes the lock for `attempt`. Also returns what earlier holders have left in the hidden folder.
    pub fn take(destination: &Destination, attempt: Attempt) -> Result<(Self, Vec<String>)> {
        let token = format!("{:016x}", getrandom::u64().context(|| "cannot draw a random name")?);
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let holder =
            Holder { swathflow_claim: FORMAT, attempt, host, token, seconds: LEASE_SECONDS };
        let mut claim = Self {
            destination: destination.clone(),
            holder,
            path: None,
            lock: None,
            renewal: None,
            made: Vec::new(),
        };
        claim.prepare()?;
        let hidden = destination.hidden_folder();
        for tries_left in (0..TRIES).rev() {
            let highest = highest(&names_in(&hidden)?);
            let is_free = |number| claim.may_replace(&name_of(number), tries_left == 0);
            let number = highest.map_or(1, |number| number + 1);
            if !highest.map_or(Ok(true), is_free)? || !claim.create(hidden.join(name_of(number)))? {
                std::thread::sleep(PAUSE);
                continue;
            }
            let mut names = names_in(&hidden)?;
            if self::highest(&names) != Some(number) {
                break;
            }
            names.retain(|name| *name != name_of(number));
            claim.keep_renewing();
            return Ok((claim, names));
        }
        Err(claim.refusal(None))
    }

    /// Returns the random name of this holder.
    pub fn token(&self) -> &str {
        &self.holder.token
    }

    /// Fails if another has taken the output over.
    pub fn check(&self) -> Result<()> {
        if !is_held(self.path.as_ref().expect("it was taken"), &self.contents())? {
            let output = self.destination.path().display();
            bail!("another run, or a later attempt at this one, has taken over {output}");
        }
        Ok(())
    }

    fn contents(&self) -> Vec<u8> {
        serde_json::to_vec(&self.holder).expect("a claim is plain data")
    }

    /// Notes the folders that will be made. For an object store, takes the file lock that tells this host's other
    /// runs when we have died.
    fn prepare(&mut self) -> Result<()> {
        if !self.destination.is_on_store() {
            let hidden = self.destination.hidden_folder();
            self.made.extend(hidden.ancestors().take(2).map(Path::to_owned));
            self.made.extend(absent_folders(self.destination.folder()));
            return Ok(());
        }
        let local = LocalFolder::new(&self.destination, self.token(), 0)?;
        self.made = absent_folders(local.path());
        let file = File::create(local.create()?.join(LOCAL_LOCK));
        let file = file.context(|| local.cannot_write())?;
        drop(file.lock());
        self.lock = Some(file);
        Ok(())
    }

    /// Tells whether the claim `name` has lapsed or is superseded, or else may be by the next try.
    fn may_replace(&self, name: &str, is_last_try: bool) -> Result<bool> {
        let path = self.destination.hidden_folder().join(name);
        let Some(contents) = get(&path)? else { return Ok(false) };
        let Ok(other) = serde_json::from_slice::<Holder>(&contents) else {
            return Ok(is_last_try && is_locked(&path) != Some(true));
        };
        let (ours, theirs) = (self.holder.attempt, other.attempt);
        if ours.run == theirs.run && ours.number <= theirs.number {
            let (output, host) = (self.destination.path().display(), other.host);
            bail!("other processes of this run, led by {host}, have gone on with {output}");
        }
        if ours.run == theirs.run || self.has_died(&other, &path)? {
            return Ok(true);
        }
        Err(self.refusal(Some(&other)))
    }

    fn has_died(&self, other: &Holder, path: &Path) -> Result<bool> {
        if !self.destination.is_on_store() {
            return Ok(is_locked(path) != Some(true));
        }
        let local = LocalFolder::new(&self.destination, &other.token, 0)?;
        if other.host == self.holder.host
            && is_locked(&local.path().join(LOCAL_LOCK)) == Some(false)
        {
            return Ok(true);
        }
        // Only the store's own clock can tell a claim's age.
        let hidden = self.destination.hidden_folder();
        let clock = hidden.join(format!("clock-{}", self.token()));
        store::put(&clock, Vec::new())?;
        let listing = store::list_now(&hidden)?;
        store::remove(&clock)?;
        let time = |of: &Path| Some(listing.iter().find(|(path, _)| path == of)?.1.modified);
        Ok(time(path)
            .is_none_or(|then| time(&clock).is_some_and(|now| now - then >= other.seconds)))
    }

    fn refusal(&self, other: Option<&Holder>) -> Error {
        let output = self.destination.path().display();
        let host = other.map_or(String::new(), |other| format!(", on {}", other.host));
        let lapse =
            other.filter(|_| self.destination.is_on_store()).map_or(String::new(), |other| {
                format!(". If it has died, its lock lapses within {} s", other.seconds)
            });
        Error::failed(format!(
            "another run is writing {output}{host}; wait for it, or choose another output{lapse}"
        ))
    }

    /// Makes the claim at `path`, unless a rival is quicker.
    fn create(&mut self, path: PathBuf) -> Result<bool> {
        let contents = self.contents();
        if self.destination.is_on_store() {
            self.path = store::put_if_absent(&path, contents)?.then_some(path);
            return Ok(self.path.is_some());
        }
        let cannot_write = format!("cannot write {}", self.destination.path().display());
        let is_raced = |cause: &io::Error| {
            [ErrorKind::AlreadyExists, ErrorKind::NotFound].contains(&cause.kind())
        };
        let hidden = self.destination.hidden_folder();
        // A run that is just ending, here or beside us, removes these folders.
        let create = || fs::create_dir_all(&hidden);
        create().or_else(|_| create()).or_else(|_| create()).context(|| &cannot_write)?;
        let mut file = match File::create_new(&path) {
            Err(cause) if is_raced(&cause) => return Ok(false),
            made => made.context(|| &cannot_write)?,
        };
        // Some clusters' file systems have no locks. There the later run wins, and the earlier one fails.
        drop(file.lock());
        // NFS sends the bytes on when any handle of the file is closed.
        let written = file.write_all(&contents).and_then(|()| file.try_clone().map(drop));
        written.inspect_err(|_| drop(fs::remove_file(&path))).context(|| &cannot_write)?;
        (self.path, self.lock) = (Some(path), Some(file));
        Ok(true)
    }

    fn keep_renewing(&mut self) {
        let Some(path) = self.path.clone().filter(|_| self.destination.is_on_store()) else {
            return;
        };
        let (stop, stopped) = mpsc::channel();
        let contents = self.contents();
        let job = JobIo::current();
        let renewing = std::thread::spawn(move || {
            job.enter();
            while stopped.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout) {
                // A store that stays out of reach fails the run where it is next needed.
                if is_held(&path, &contents) == Ok(true) {
                    drop(store::put(&path, contents.clone()));
                }
            }
        });
        self.renewal = Some((stop, renewing));
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some((stop, renewing)) = self.renewal.take() {
            drop(stop);
            drop(renewing.join());
        }
        // Numbers start again after a finished run, so this name may be another's by now.
        let release = |path: &PathBuf| match get(path)? == Some(self.contents()) {
            true => remove(path),
            false => Ok(()),
        };
        let is_released = self.path.as_ref().map_or(Ok(()), release).is_ok();
        self.lock = None;
        // While the claim is on the store, the file that is no longer locked lets this host take it over.
        if is_released
            && let Some(local) = self.made.first().filter(|_| self.destination.is_on_store())
        {
            drop(fs::remove_file(local.join(LOCAL_LOCK)));
        }
        self.made.iter().for_each(|folder| drop(fs::remove_dir(folder)));
    }
}

fn name_of(number: u64) -> String {
    format!("{PREFIX}{number}")
}

fn highest(names: &[String]) -> Option<u64> {
    names.iter().filter_map(|name| name.strip_prefix(PREFIX)?.parse().ok()).max()
}

fn is_held(path: &Path, contents: &[u8]) -> Result<bool> {
    let highest = highest(&names_in(path.parent().unwrap_or(path))?);
    Ok(highest.is_some_and(|number| path.ends_with(name_of(number)))
        && get(path)?.is_some_and(|found| found == contents))
}

/// Tells whether a process has locked the local file `path`, if there is such a file.
fn is_locked(path: &Path) -> Option<bool> {
    Some(matches!(File::open(path).ok()?.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_later_attempt_takes_over_from_a_living_holder() {
        let folder = tempfile::tempdir().unwrap();
        let destination = Destination::Folder(folder.path().join("a/out"));
        let take = |run, number| Claim::take(&destination, Attempt { run, number }).map(|it| it.0);
        let refusal = |run, number| take(run, number).err().unwrap();
        let first = take(7, 0).unwrap();
        assert!(refusal(8, 5).to_string().contains("another run is writing"));
        assert_eq!(first.check(), Ok(()));

        let second = take(7, 1).unwrap();
        assert!(first.check().is_err());
        for number in [0, 1] {
            assert_eq!(refusal(7, number).kind(), &swathflow_tiles::ErrorKind::Failed);
        }
        drop(first);
        assert_eq!(second.check(), Ok(()));
        drop(second);
        assert_eq!(take(8, 0).unwrap().check(), Ok(()));
    }

    #[test]
    fn of_many_that_claim_one_attempt_at_once_exactly_one_wins() {
        let folder = tempfile::tempdir().unwrap();
        let destination = Destination::Folder(folder.path().to_owned());
        let mut held = Vec::new();
        for number in 0..5 {
            let take = || Claim::take(&destination, Attempt { run: 7, number });
            std::thread::scope(|all| {
                let rivals = [(); 6].map(|()| all.spawn(take));
                held.extend(rivals.into_iter().filter_map(|rival| rival.join().unwrap().ok()));
            });
            assert_eq!(held.len(), number as usize + 1);
        }
    }
}

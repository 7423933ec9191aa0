//! The lock on an output on S3. Each run that wants it makes an empty file there, and keeps renewing it.
//! It has the lock if it then sees no other that is fresh by the store's own clock.

use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::prelude::*;
use crate::vsi::store;

/// A lock's file is called `FORMAT_SECONDS_OWNER_HOST`.
const FORMAT: u32 = 1;
const SECONDS: i64 = 60;
const RENEWAL: Duration = Duration::from_secs(10);

pub(super) struct Lease {
    /// The folder of the locks, and of the files that processes pass each other.
    folder: PathBuf,
    own: PathBuf,
    output: String,
    renewal: Mutex<Option<(Sender<()>, JoinHandle<()>)>>,
}

impl Lease {
    /// Takes the lock. The caller has the lock on `staging`, so a lease that was taken from there
    /// is a dead run's.
    pub fn take(folder: PathBuf, staging: &Path, output: &Path) -> Result<Self> {
        let host = host_name();
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let owner = blake3::hash(format!("{boot}{}", staging.display()).as_bytes()).to_hex();
        let own = folder.join("locks").join(format!("{FORMAT}_{SECONDS}_{}_{host}", &owner[..16]));
        let lease =
            Self { folder, own, output: output.display().to_string(), renewal: Mutex::default() };
        store::touch(&lease.own)?;
        lease.displace_others().inspect_err(|_| drop(store::remove(&lease.own)))?;
        let ((stop, stopped), own) = (mpsc::channel(), lease.own.clone());
        let job = crate::vsi::JobIo::current();
        let renewing = std::thread::spawn(move || {
            job.enter();
            while stopped.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout) {
                // A store that stays out of reach fails the run where it is next needed.
                if is_held(&own) == Ok(true) {
                    drop(store::touch(&own));
                }
            }
        });
        *lock(&lease.renewal) = Some((stop, renewing));
        Ok(lease)
    }

    fn displace_others(&self) -> Result<()> {
        let mut locks = store::list_now(&self.folder.join("locks"))?;
        let own = locks.iter().position(|(path, _)| *path == self.own);
        let Some((_, own)) = own.map(|at| locks.swap_remove(at)) else {
            bail!(
                "cannot lock {}: the store does not list a file that it has just taken",
                self.output
            );
        };
        for (path, other) in &locks {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let (seconds, host) = match Vec::from_iter(name.splitn(4, '_'))[..] {
                [_, seconds, _, host] => (seconds.parse().unwrap_or(SECONDS), host),
                _ => (SECONDS, "another host"),
            };
            if own.modified - other.modified < seconds {
                bail!(
                    "another run is writing {}, on {host}; wait for it, or choose another output. If it has died, its lock lapses within {seconds} s",
                    self.output
                );
            }
        }
        locks.iter().try_for_each(|(path, _)| store::remove(path))
    }

    /// Fails if this run was silent for so long that another took its place.
    pub fn check(&self) -> Result<()> {
        if !is_held(&self.own)? {
            bail!(
                "another run has taken over {}, since this one was silent for {SECONDS} s",
                self.output
            );
        }
        store::touch(&self.own)
    }

    /// Returns the path at which to leave `name` for the other processes.
    pub fn shared(&self, name: &str) -> PathBuf {
        self.folder.join("shared").join(name)
    }

    /// Gives up the lock. A file that cannot be removed is hidden, and expires.
    pub fn release(&self) {
        let Some((stop, renewing)) = lock(&self.renewal).take() else { return };
        drop(stop);
        drop(renewing.join());
        if is_held(&self.own) == Ok(true) {
            let cleared = store::remove_all(&self.folder.join("shared"));
            drop(cleared.and_then(|()| store::remove(&self.own)));
        }
    }
}

fn is_held(own: &Path) -> Result<bool> {
    Ok(store::list_now(own.parent().unwrap_or(own))?.iter().any(|(path, _)| path == own))
}

fn host_name() -> String {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b".-_".contains(byte);
    let system = rustix::system::uname();
    system.nodename().to_bytes().iter().copied().take_while(is_plain).map(char::from).collect()
}

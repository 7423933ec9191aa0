//! The lock that keeps two runs of one workflow apart. Its file names the attempt that holds it.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;

use swathflow_runner::Attempt;

use crate::prelude::*;
use crate::trigger::RunCause;

/// Locks `workflow`, whose state is in `home`, until the file is dropped.
///
/// If another run has the lock, a triggered run waits and a user's is refused. An earlier attempt at the same run
/// loses it, since its host may be frozen or cut off.
pub(super) fn lock_workflow(
    workflow: &Path,
    home: &Path,
    cause: RunCause,
    attempt: Attempt,
    status: &Status,
) -> Result<File> {
    let failed = || format!("cannot write in {}", home.display());
    let path = home.join("lock");
    loop {
        let file = File::options().append(true).create(true).open(&path).context(failed)?;
        match file.try_lock() {
            Ok(()) => {
                file.set_len(0).context(failed)?;
                serde_json::to_writer(&file, &attempt).context(failed)?;
                return Ok(file);
            }
            Err(TryLockError::Error(cause)) => return Err(cause).context(failed),
            Err(TryLockError::WouldBlock) => {}
        }
        let holder = serde_json::from_slice::<Attempt>(&fs::read(&path).unwrap_or_default());
        match holder.ok().filter(|holder| holder.run == attempt.run) {
            Some(holder) => {
                // Only one side of a cut network can make this file.
                let mark = home.join(format!("taken-{:016x}-{}", holder.run, holder.number));
                match (holder.number < attempt.number).then(|| File::create_new(mark)) {
                    Some(Ok(_)) => fs::remove_file(&path).context(failed)?,
                    Some(Err(cause)) if cause.kind() != ErrorKind::AlreadyExists => {
                        return Err(cause).context(failed);
                    }
                    _ => bail!("other processes have gone on with {}", workflow.display()),
                }
            }
            None if cause == RunCause::Now => bail!("{} is running already", workflow.display()),
            None => status.check_for(Duration::from_millis(200))?,
        }
    }
}

#[test]
fn only_a_later_attempt_at_the_same_run_takes_the_lock_over() {
    let home = tempfile::tempdir().unwrap();
    let take = |run, number| {
        let attempt = Attempt { run, number };
        lock_workflow("a.toml".as_ref(), home.path(), RunCause::Now, attempt, &Status::default())
    };
    let refusal = |run, number| take(run, number).unwrap_err().to_string();
    let _first = take(7, 0).unwrap();
    assert!(refusal(8, 1).contains("running already"));
    let second = take(7, 1).unwrap();
    assert!(refusal(7, 1).contains("gone on") && refusal(7, 0).contains("gone on"));
    drop(second);
    assert!(take(8, 0).is_ok());
}

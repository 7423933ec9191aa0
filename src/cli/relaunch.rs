//! `watch` and a triggered `run` do each task in a fresh copy of this process. A failure then ends only that
//! task, and all its memory goes back to the system.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use swathflow::runner::{Cluster, terminate, this_program};
use swathflow::tiles::{Context, Error, Result, Status};

use super::report::warn;

/// The variable that names the file with a copy's task.
const TASK_VARIABLE: &str = "SWATHFLOW_TASK";

/// The variable that is set for each task after the first.
const LATER_VARIABLE: &str = "SWATHFLOW_LATER_TASK";

/// Tells whether this process is a copy that [`run_in_copy`] started.
pub fn is_copy() -> bool {
    std::env::var_os(TASK_VARIABLE).is_some()
}

/// Tells whether an earlier task has given the other hosts their time to start.
pub fn is_later_task() -> bool {
    std::env::var_os(LATER_VARIABLE).is_some()
}

/// Returns the task that the copy on process 0 was given.
pub fn task<T: Serialize + DeserializeOwned>(cluster: &Cluster) -> Result<T> {
    cluster.share(|| {
        let unreadable = || format!("cannot read the file that {TASK_VARIABLE} names");
        let bytes = std::fs::read(std::env::var_os(TASK_VARIABLE).unwrap_or_default());
        serde_json::from_slice(&bytes.context(unreadable)?).context(unreadable)
    })
}

/// Leaves `error` in the task's file, so that its kind and file reach the parent. Returns `None` outside a
/// copy.
pub fn report_to_parent(error: &Error) -> Option<()> {
    std::fs::write(std::env::var_os(TASK_VARIABLE)?, serde_json::to_vec(error).ok()?).ok()
}

/// Runs `task` in a copy, and returns its outcome. The outer error is this process's own.
pub fn run_in_copy(task: &impl Serialize, is_later: bool, status: &Status) -> Result<Result<()>> {
    let failed = || "cannot start a copy of this program";
    let file = tempfile::NamedTempFile::with_prefix("swathflow-").context(failed)?;
    std::fs::write(&file, serde_json::to_vec(task).context(failed)?).context(failed)?;
    let mut command = this_program()?;
    command.args(std::env::args_os().skip(1)).env(TASK_VARIABLE, file.path());
    command.envs(is_later.then_some((LATER_VARIABLE, "1")));
    let mut copy = command.spawn().context(failed)?;
    tracing::info!("started a copy, with pid {}", copy.id());
    while copy.try_wait().context(failed)?.is_none()
        && status.check_for(Duration::from_millis(20)).is_ok()
    {}
    let exit = terminate(copy).context(failed)?;
    status.check()?;
    let reported = serde_json::from_slice(&std::fs::read(&file).unwrap_or_default());
    Ok(match (reported, exit.signal()) {
        _ if exit.success() => Ok(()),
        (Ok(error), _) => Err(error),
        (_, Some(signal)) => Err(Error::failed(format!("its process ended by signal {signal}"))),
        _ => Err(Error::failed(format!("its process ended with {exit}"))),
    })
}

/// Keeps a copy ready for process 0's next task, on any other host.
pub fn follow(status: &Status) -> Result<()> {
    let mut last = Ok(());
    loop {
        let outcome = run_in_copy(&(), false, status)?;
        if let (Err(error), true) = (&outcome, outcome != last) {
            warn(&[format!("{error}; waiting for process 0 to have work")]);
        }
        status.check_for(Duration::from_millis(if outcome.is_ok() { 0 } else { 500 }))?;
        last = outcome;
    }
}

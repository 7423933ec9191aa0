//! A command that waits for work does each piece in a fresh copy of itself. A fault then ends only that
//! piece, and its memory goes back whole.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use swathflow::runner::{Cluster, terminate, this_program};
use swathflow::tiles::{Context, Error, Result, Status};

use super::report::warn;

/// Names the file that says what a copy is to do.
const ORDER_VARIABLE: &str = "SWATHFLOW_ORDER";

pub fn is_copy() -> bool {
    std::env::var_os(ORDER_VARIABLE).is_some()
}

/// In a copy, what process 0 was told to do.
pub fn order<O: Serialize + DeserializeOwned>(cluster: &Cluster) -> Result<O> {
    cluster.share(|| {
        let unreadable = || format!("cannot read the file that {ORDER_VARIABLE} names");
        let bytes = std::fs::read(std::env::var_os(ORDER_VARIABLE).unwrap_or_default());
        serde_json::from_slice(&bytes.context(unreadable)?).context(unreadable)
    })
}

/// In a copy, leaves `error` in the order's file, so that its kind and file reach the parent.
pub fn report_to_parent(error: &Error) -> Option<()> {
    std::fs::write(std::env::var_os(ORDER_VARIABLE)?, serde_json::to_vec(error).ok()?).ok()
}

/// Has a copy carry `order` out, and gives its outcome. The outer error is this process's own.
pub fn carry_out(order: &impl Serialize, status: &Status) -> Result<Result<()>> {
    let failed = || "cannot start a copy of this program";
    let file = tempfile::NamedTempFile::with_prefix("swathflow-").context(failed)?;
    std::fs::write(&file, serde_json::to_vec(order).context(failed)?).context(failed)?;
    let mut command = this_program()?;
    command.args(std::env::args_os().skip(1)).env(ORDER_VARIABLE, file.path());
    let mut copy = command.spawn().context(failed)?;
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

/// On a host other than the first: always has a copy ready for process 0's next order.
pub fn follow(status: &Status) -> Result<()> {
    let mut last = Ok(());
    loop {
        let outcome = carry_out(&(), status)?;
        if let (Err(error), true) = (&outcome, outcome != last) {
            warn(&[format!("{error}; waiting for process 0 to have work")]);
        }
        status.check_for(Duration::from_millis(if outcome.is_ok() { 0 } else { 500 }))?;
        last = outcome;
    }
}

//! A command that waits for work does each piece in a fresh copy of itself. A fault then ends only that
//! piece, and its memory goes back whole.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde::Serialize;
use serde::de::DeserializeOwned;
use swathflow::runner::{Cluster, die_with_this_thread};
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

/// Has a copy carry `order` out, and gives its outcome. The outer error is this process's own.
pub fn carry_out(order: &impl Serialize, status: &Status) -> Result<Result<()>> {
    let failed = || "cannot start a copy of this program";
    let mut file = tempfile::NamedTempFile::with_prefix("swathflow-").context(failed)?;
    file.write_all(&serde_json::to_vec(order).context(failed)?).context(failed)?;
    let mut command = Command::new(std::env::current_exe().context(failed)?);
    command.args(std::env::args_os().skip(1)).env(ORDER_VARIABLE, file.path());
    die_with_this_thread(command.stdin(Stdio::null()).stderr(Stdio::piped()));
    let mut copy = command.spawn().context(failed)?;
    let lines = BufReader::new(copy.stderr.take().expect("it is piped")).lines();
    let listener = std::thread::spawn(|| {
        let mut error = None;
        for line in lines.map_while(Result::ok) {
            match line.strip_prefix("error: ") {
                Some(message) => error = Some(message.to_owned()),
                None => drop(std::io::stderr().write_all(format!("{line}\n").as_bytes())),
            }
        }
        error
    });
    while copy.try_wait().context(failed)?.is_none() {
        if status.check_for(Duration::from_millis(20)).is_err() {
            // The number is still the copy's, which is not waited for.
            _ = kill_process(Pid::from_child(&copy), Signal::TERM);
            break;
        }
    }
    let (ending, error) = (copy.wait().context(failed)?, listener.join().ok().flatten());
    status.check()?;
    Ok(match (ending.code(), error) {
        (Some(0), _) => Ok(()),
        (Some(2), Some(message)) => Err(Error::usage(message)),
        (_, Some(message)) => Err(Error::failed(message)),
        _ => Err(Error::failed(format!(
            "its process ended by signal {}",
            ending.signal().unwrap_or(0)
        ))),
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

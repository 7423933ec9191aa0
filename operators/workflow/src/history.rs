//! What a workflow keeps beside its file: a lock, and for each run an event log and its programs' logs.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};
use swathflow_tiles::{Context, Error, Result, Status, bail};

use super::Cause;

const FORMAT: u32 = 1;

/// One line of a run's event log. A step that runs once is its own only task.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[allow(missing_docs, reason = "the fields are the log's keys, which the manual lists")]
pub enum Entry {
    /// The first line.
    RunStarted { workflow: String, cause: Cause, steps: Vec<String>, log: String },
    /// A task is to run, for this reason.
    TaskStarted { step: String, task: String, reason: String },
    /// Its inputs, parameters and output are unchanged.
    TaskSkipped { step: String, task: String },
    /// With a command's summary, or a program's attempts, seconds and process.
    TaskFinished { step: String, task: String, summary: Value },
    /// After its last attempt.
    TaskFailed { step: String, task: String, error: String, attempts: u32 },
    /// The pair or the file that it was for is gone.
    OutputRemoved { step: String, output: String },
    /// Its condition does not hold, or it comes after such a step.
    StepHeld { step: String, reason: String },
    /// A step for each file or pair has found none.
    StepEmpty { step: String },
    /// How far the running task's stage has come, from 0 to 1. At most one a second.
    Progress { step: String, share: f64 },
    /// After each step: each worker's CPU seconds so far, and each process's peak memory.
    Usage { worker_seconds: Vec<f64>, peak_bytes: Vec<u64> },
    /// The last line, unless the run was killed.
    RunEnded { error: Option<String> },
}

/// Where the workflow at `path` keeps its state.
pub(super) fn home_of(path: &Path) -> PathBuf {
    path.with_file_name(".swathflow").join("workflows").join(path.file_name().unwrap_or_default())
}

/// One run's hold on its workflow.
pub(super) struct History {
    pub folder: PathBuf,
    events: File,
    _lock: File,
    /// The thread that looks for a cancellation ends with this.
    _listening: Sender<()>,
}

impl History {
    /// A run that a trigger has started waits for any other. One that a user has started is refused.
    pub fn begin(workflow: &Path, cause: Cause, status: &Status) -> Result<Self> {
        let home = home_of(workflow);
        let failed = || format!("cannot write in {}", home.display());
        fs::create_dir_all(home.join("runs")).context(failed)?;
        let lock = File::create(home.join("lock")).context(failed)?;
        while let Err(refusal) = lock.try_lock() {
            match refusal {
                TryLockError::Error(cause) => return Err(cause).context(failed),
                _ if cause == Cause::Now => bail!("{} is running already", workflow.display()),
                _ => status.check_for(Duration::from_millis(200))?,
            }
        }
        let folder =
            home.join("runs").join(Timestamp::now().strftime("%Y%m%dT%H%M%S%.6fZ").to_string());
        fs::create_dir(&folder).context(failed)?;
        let events = File::create_new(folder.join(Self::EVENTS)).context(failed)?;
        events.lock().context(failed)?;
        let ((listening, ended), cancel, status) =
            (channel(), folder.join(Self::CANCEL), status.clone());
        std::thread::spawn(move || {
            while ended.recv_timeout(Duration::from_millis(250)) == Err(RecvTimeoutError::Timeout) {
                cancel.exists().then(|| status.fail(Error::interrupted()));
            }
        });
        Ok(Self { folder, events, _lock: lock, _listening: listening })
    }

    pub const EVENTS: &str = "events.jsonl";
    /// A file of this name in a run's folder stops it.
    pub const CANCEL: &str = "cancel";

    /// Adds an [`Entry`], or an event of the executor's.
    pub fn log(&self, event: &impl Serialize) -> Result<()> {
        let mut line = json!(event);
        (line["swathflow_events"], line["time"]) =
            (FORMAT.into(), Timestamp::now().to_string().into());
        let failed = || format!("cannot write in {}", self.folder.display());
        (&self.events).write_all(format!("{line}\n").as_bytes()).context(failed)
    }
}

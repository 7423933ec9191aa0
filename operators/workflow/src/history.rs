//! The state that a workflow keeps beside its file: a lock, and for each run an event log and its programs'
//! logs.

use std::fs::{self, File};
use std::io::Write;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};

use jiff::Timestamp;
use serde_json::{Value, json};
use swathflow_runner::Cluster;

use crate::lock::lock_workflow;
use crate::prelude::*;
use crate::trigger::RunCause;

const FORMAT: u32 = 1;

/// One line of a run's event log. A step that runs once is its own only task.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[allow(missing_docs, reason = "the fields are the log's keys, which the manual lists")]
pub enum RunEvent {
    /// The start of the run, which is the first line.
    RunStarted {
        workflow: String,
        cause: RunCause,
        steps: Vec<String>,
        log: String,
        hosts: Vec<Host>,
    },
    /// The start of a step that has work, with the number of its tasks and the file or folder that they write.
    StepStarted { step: String, tasks: usize, output: String },
    /// The start of a task, with the reason why it runs.
    TaskStarted { step: String, task: String, reason: String },
    /// A task whose inputs, parameters and output are unchanged.
    TaskSkipped { step: String, task: String },
    /// A task's success, with a command's summary, or a program's attempts, seconds and process.
    TaskFinished { step: String, task: String, summary: Value },
    /// A task's failure, after its last attempt.
    TaskFailed { step: String, task: String, error: String, attempts: u32 },
    /// The removal of an output whose pair or input file is gone.
    OutputRemoved { step: String, output: String },
    /// A step that does not run, since its condition does not hold or it comes after such a step.
    StepHeld { step: String, reason: String },
    /// A step for each file or pair that has found none.
    StepEmpty { step: String },
    /// The share of the running task's stage that is done, from 0 to 1. There is at most one a second.
    Progress { step: String, share: f64 },
    /// Each worker's CPU seconds so far, and each process's peak memory in bytes, after each step.
    Usage { worker_seconds: Vec<f64>, peak_bytes: Vec<u64> },
    /// The end of the run, which is the last line unless the run was killed.
    RunEnded { error: Option<String> },
}

/// One process of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Host {
    /// The name of its machine.
    pub name: String,
    /// The number of workers that it has cores for.
    pub workers: usize,
}

/// Returns the folder in which the workflow at `path` keeps its state.
pub(super) fn state_folder(path: &Path) -> PathBuf {
    path.with_file_name(".swathflow").join("workflows").join(path.file_name().unwrap_or_default())
}

/// One run's event log, with the lock on its workflow.
pub(super) struct RunLog {
    pub folder: PathBuf,
    events: File,
    _lock: File,
    /// A channel whose drop ends the thread that looks for a cancellation.
    _listening: Sender<()>,
}

impl RunLog {
    /// Locks `workflow`, and starts a log.
    pub fn begin(workflow: &Path, cause: RunCause, cluster: &Cluster) -> Result<Self> {
        let home = state_folder(workflow);
        let failed = || format!("cannot write in {}", home.display());
        fs::create_dir_all(home.join("runs")).context(failed)?;
        let lock = lock_workflow(workflow, &home, cause, cluster.attempt(), cluster.status())?;
        let folder =
            home.join("runs").join(Timestamp::now().strftime("%Y%m%dT%H%M%S%.6fZ").to_string());
        fs::create_dir(&folder).context(failed)?;
        let events = File::create_new(folder.join(Self::EVENTS)).context(failed)?;
        events.lock().context(failed)?;
        let (listening, ended) = channel();
        let cancel = folder.join(Self::CANCEL);
        let status = cluster.status().clone();
        std::thread::spawn(move || {
            while ended.recv_timeout(Duration::from_millis(250)) == Err(RecvTimeoutError::Timeout) {
                cancel.exists().then(|| status.fail(Error::interrupted()));
            }
        });
        Ok(Self { folder, events, _lock: lock, _listening: listening })
    }

    pub const EVENTS: &str = "events.jsonl";
    /// The name of the file that stops a run when it appears in the run's folder.
    pub const CANCEL: &str = "cancel";

    /// Adds a [`RunEvent`], or an event of the executor's.
    pub fn log(&self, event: &impl Serialize) -> Result<()> {
        let mut line = json!(event);
        line["swathflow_events"] = FORMAT.into();
        line["time"] = Timestamp::now().to_string().into();
        let failed = || format!("cannot write in {}", self.folder.display());
        (&self.events).write_all(format!("{line}\n").as_bytes()).context(failed)
    }
}

//! One run of a workflow: each step in turn, on all workers. Paths count from the current folder.

mod batches;
mod programs;

use std::cell::Cell;

use serde_json::{Value, json};
use swathflow_jobs::{Event, Existing, Job, Options, Resources, Summary, execute_over};
use swathflow_runner::Cluster;
use swathflow_tiles::ErrorKind;

use crate::decision::{Decision, job_of, within};
use crate::file::Workflow;
use crate::history::{Host, RunEvent, RunLog, state_folder};
use crate::order::OutputPattern;
use crate::prelude::*;
use crate::program::Program;
use crate::records::RunReason;
use crate::step::StepSpec;
use crate::tasks::Task;
use crate::trigger::RunCause;

/// The callbacks that follow a run, on process 0.
#[derive(Clone, Copy)]
pub struct Observers<'a> {
    /// The callback for each line of the event log.
    pub run: &'a dyn Fn(&RunEvent),
    /// The callback for the executor's stages and progress.
    pub executor: &'a dyn Fn(Event),
}

impl Workflow {
    /// Runs the workflow once. Every process of `cluster` calls this.
    ///
    /// # Errors
    ///
    /// Fails at the first step that fails, or if a user starts a workflow that is running already.
    pub fn run(
        &self,
        cause: RunCause,
        resources: &Resources,
        cluster: &Cluster,
        observers: Observers,
    ) -> Result<()> {
        let mut run_log = None;
        let folder = cluster.share(|| {
            Ok(run_log.insert(RunLog::begin(&self.path, cause, cluster)?).folder.clone())
        })?;
        // Each host keeps its programs' logs beside its own copy of the file.
        let folder =
            state_folder(&self.path).join("runs").join(folder.file_name().unwrap_or_default());
        let name = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let hosts = cluster.gather(Host { name, workers: cluster.own_workers() })?;
        let progress_logged = Instant::now().into();
        let workflow = self;
        let run =
            ActiveRun { workflow, resources, cluster, run_log, folder, observers, progress_logged };
        run.log(RunEvent::RunStarted {
            workflow: self.path.to_string_lossy().into_owned(),
            steps: self.steps.iter().map(|step| step.name().to_owned()).collect(),
            log: run.folder.join(RunLog::EVENTS).to_string_lossy().into_owned(),
            cause,
            hosts,
        })?;
        let outcome = run.all_steps().inspect_err(|error| cluster.status().fail(error.clone()));
        if outcome.is_err() {
            drop(run.log_own_usage());
        }
        let error = outcome.as_ref().err().map(|error| vsi::shown(&error.to_string()));
        outcome.and(run.log(RunEvent::RunEnded { error }))
    }
}

#[expect(unsafe_code, reason = "rustix has no `getrusage`")]
fn peak_bytes() -> u64 {
    // SAFETY: the call fills a value of this type, for which zeros are valid.
    unsafe {
        let mut usage = std::mem::zeroed::<libc::rusage>();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage.ru_maxrss as u64 * if cfg!(target_os = "macos") { 1 } else { 1024 }
    }
}

struct ActiveRun<'a> {
    workflow: &'a Workflow,
    resources: &'a Resources,
    cluster: &'a Cluster,
    /// The event log, on process 0.
    run_log: Option<RunLog>,
    folder: PathBuf,
    observers: Observers<'a>,
    progress_logged: Cell<Instant>,
}

/// The files that a task wrote, and its summary.
type Outcome = Result<(Vec<PathBuf>, Value)>;

impl ActiveRun<'_> {
    fn log(&self, event: RunEvent) -> Result<()> {
        let Some(run_log) = &self.run_log else { return Ok(()) };
        (self.observers.run)(&event);
        run_log.log(&event)
    }

    /// Logs and passes on an event of the executor. A log that cannot be written fails the run at its next
    /// line.
    fn observe(&self, step: &StepSpec, event: Event) {
        match (&event, &self.run_log) {
            (Event::Stage { .. }, Some(run_log)) => {
                drop(run_log.log(&event).and(self.log_own_usage()))
            }
            (&Event::Progress { share }, _)
                if self.progress_logged.get().elapsed().as_secs() >= 1 =>
            {
                self.progress_logged.set(Instant::now());
                drop(self.log(RunEvent::Progress { step: step.name().to_owned(), share }));
            }
            _ => {}
        }
        (self.observers.executor)(event)
    }

    /// Announces that the tasks of `step` are running side by side.
    fn observe_running(&self, step: &StepSpec) {
        self.observe(
            step,
            Event::Stage { command: step.name().to_owned(), stage: "running", position: None },
        );
    }

    /// Logs the usage with only this process's memory: within a step or after a failure, the others cannot be
    /// asked.
    fn log_own_usage(&self) -> Result<()> {
        self.log_usage(vec![peak_bytes()])
    }

    fn log_usage(&self, peak_bytes: Vec<u64>) -> Result<()> {
        let worker_seconds = self.cluster.usage().worker_seconds;
        self.log(RunEvent::Usage { worker_seconds, peak_bytes })
    }

    fn all_steps(&self) -> Result<()> {
        let mut held = BTreeSet::new();
        for step in &self.workflow.steps {
            vsi::begin(self.cluster.status());
            let name = step.name();
            let hold_reason =
                || self.workflow.hold_reason(step).map_err(|error| within(name, error));
            let reason = match step.needs().find(|(earlier, _)| held.contains(earlier)) {
                Some((earlier, _)) => Some(format!("it comes after {earlier}, which is held")),
                None => self.cluster.share(hold_reason)?,
            };
            if let Some(reason) = reason {
                held.insert(name);
                self.log(RunEvent::StepHeld { step: name.to_owned(), reason })?;
                continue;
            }
            let _step = tracing::info_span!("step", name = %name).entered();
            self.step(step)?;
            self.log_usage(self.cluster.gather(peak_bytes())?)?;
        }
        Ok(())
    }

    fn step(&self, step: &StepSpec) -> Result<()> {
        let tasks = step.tasks().map_err(|error| within(step.name(), error))?;
        let outputs = Vec::from_iter(tasks.iter().map(|task| task.output.as_str())).join("\n");
        let checksum = &blake3::hash(outputs.as_bytes()).to_hex()[..8];
        let outline = format!("{} task(s), with checksum {checksum}", tasks.len());
        self.cluster.agree(&format!("the step {}", step.name()), &outline)?;
        self.cluster.share(|| self.remove_stale(step, &tasks))?;
        if tasks.is_empty() {
            return self.log(RunEvent::StepEmpty { step: step.name().to_owned() });
        }
        let output = vsi::shown(&match &tasks[..] {
            [only] => only.output.clone(),
            _ if step.output.get_ref().contains("://") => step.output.get_ref().clone(),
            _ => OutputPattern::of(step).fixed.to_string_lossy().into_owned(),
        });
        self.log(RunEvent::StepStarted {
            step: step.name().to_owned(),
            tasks: tasks.len(),
            output,
        })?;
        let mut programs = Vec::new();
        let in_batches = self.count_for_batches(step, &tasks)?;
        let mut refusal = self.in_batches(step, &tasks[..in_batches])?;
        for task in tasks.into_iter().skip(in_batches) {
            let (reason, decision) = self.begin(step, &task)?;
            let Ok(Some(reason)) = reason else {
                refusal = refusal.and(reason.map(drop));
                continue;
            };
            let Some(job) = job_of(step, &task, &self.folder)? else {
                programs.push(((task, reason), decision));
                continue;
            };
            let observer = |event| self.observe(step, event);
            let summary = execute_task(job, &reason, self.resources, self.cluster, &observer);
            let files = decision.as_ref().map(|it| it.files.clone()).unwrap_or_default();
            self.end(step, &task, decision, summary.map(|summary| (files, json!(summary))))?;
        }
        if programs.is_empty() { refusal } else { self.programs(step, programs).and(refusal) }
    }

    fn remove_stale(&self, step: &StepSpec, tasks: &[Task]) -> Result<()> {
        for record in self.workflow.stale(step, tasks)? {
            if record.remove_files()? {
                let output = record.output.clone();
                self.log(RunEvent::OutputRemoved { step: record.step, output })?;
            }
            self.workflow.records().write(&record.output, None)?;
        }
        Ok(())
    }

    /// Decides on `task`. Every process gets the reason to run it or why it cannot run, and process 0 the whole
    /// decision.
    fn begin(
        &self,
        step: &StepSpec,
        task: &Task,
    ) -> Result<(Result<Option<RunReason>>, Option<Decision>)> {
        let started = Instant::now();
        let mut decision = None;
        let reason = self.cluster.share(|| {
            let Decision { record, reason, .. } =
                match self.workflow.decide(step, task, self.resources) {
                    Ok(decided) => decision.insert(decided),
                    Err(error) => return Ok(self.failed(step, task, error)),
                };
            let (step, name) = (step.name().to_owned(), task.name.clone());
            match reason {
                Some(reason) => {
                    self.workflow.records().write(&task.output, Some(record))?;
                    let reason = reason.text.clone();
                    self.log(RunEvent::TaskStarted { step, task: name, reason })?
                }
                None => self.log(RunEvent::TaskSkipped { step, task: name })?,
            }
            Ok(Ok(reason.clone()))
        })?;
        let action = if matches!(reason, Ok(None)) { "up to date" } else { "not up to date" };
        tracing::info!("found {} {action} in {:.2?}", task.output, started.elapsed());
        Ok((reason, decision))
    }

    /// Logs that `task` has failed, and returns the run's error.
    fn failed<T>(&self, step: &StepSpec, task: &Task, error: Error) -> Result<T> {
        let text = vsi::shown(&error.to_string());
        let most = step.retries() + 1;
        let attempts = if text.contains(&Program::after_attempts(most)) { most } else { 1 };
        let (step, task) = (step.name().to_owned(), task.name.clone());
        let name = if step == task { step.clone() } else { format!("{step}, for {task}") };
        self.log(RunEvent::TaskFailed { step, task, error: text, attempts })?;
        Err(within(&name, error))
    }

    fn end(
        &self,
        step: &StepSpec,
        task: &Task,
        decision: Option<Decision>,
        outcome: Outcome,
    ) -> Result<()> {
        let Some(Decision { record, earlier, .. }) = decision else {
            return outcome.map(drop).or_else(|error| self.failed(step, task, error));
        };
        let (files, summary) = outcome.or_else(|error| {
            // It has written nothing, so it has no more claim on its output than before. After a loss, though,
            // the record may be a later attempt's by now.
            if *error.kind() != ErrorKind::Lost {
                self.workflow.records().write(&task.output, earlier.as_ref())?;
            }
            self.failed(step, task, error)
        })?;
        files.iter().for_each(|file| vsi::forget(file));
        let record = record.finished(&files, summary.clone());
        self.workflow.records().write(&task.output, Some(&record))?;
        let (step, task) = (step.name().to_owned(), task.name.clone());
        self.log(RunEvent::TaskFinished { step, task, summary })
    }
}

/// Runs one of our own commands for one task.
fn execute_task(
    (job, options): (Box<dyn Job>, Options),
    reason: &RunReason,
    resources: &Resources,
    cluster: &Cluster,
    observer: &dyn Fn(Event),
) -> Result<Summary> {
    let options = Options { overwrite: options.overwrite || reason.is_output_changed, ..options };
    let earlier = if reason.is_ours { Existing::Replace } else { Existing::Refuse };
    execute_over(earlier, &*job, &options, resources, cluster, observer)
}

//! One run of a workflow: each step in turn, on all workers. Paths count from the current folder.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use swathflow_raster::vsi;
use swathflow_runner::Cluster;
use swathflow_tiles::{Error, Result, Work};
use timely::dataflow::operators::ToStream;

use super::Workflow;
use super::decision::{Decision, job_of, within};
use super::file::Step;
use super::history::{Entry, History, home_of};
use super::records::Reason;
use super::staging::Program;
use super::tasks::{Task, assigned};
use swathflow_jobs::{Event, Existing, Options, Resources, execute_over};

/// What has started a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// A user.
    Now,
    /// A change in the trigger's folder.
    Files,
    /// The trigger's schedule.
    Schedule,
}

/// Who hears of a run, on process 0.
#[derive(Clone, Copy)]
pub struct Observers<'a> {
    /// What the event log gets.
    pub entries: &'a dyn Fn(&Entry),
    /// The executor's progress.
    pub events: &'a dyn Fn(Event),
}

impl Workflow {
    /// Runs it once, and stops at the first step that fails. Every process of `cluster` calls this.
    pub fn run(
        &self,
        cause: Cause,
        resources: &Resources,
        cluster: &Cluster,
        observers: Observers,
    ) -> Result<()> {
        let mut history = None;
        let folder = cluster.share(|| {
            Ok(history.insert(History::begin(&self.path, cause, cluster.status())?).folder.clone())
        })?;
        // Each host keeps its programs' logs beside its own copy of the file.
        let folder = home_of(&self.path).join("runs").join(folder.file_name().unwrap_or_default());
        let run = Run {
            workflow: self,
            resources,
            cluster,
            history,
            folder,
            observers,
            progress_logged: Instant::now().into(),
        };
        run.log(Entry::RunStarted {
            workflow: self.path.to_string_lossy().into_owned(),
            steps: self.steps.iter().map(|step| step.name().to_owned()).collect(),
            log: run.folder.join(History::EVENTS).to_string_lossy().into_owned(),
            cause,
        })?;
        let outcome = run.all_steps().inspect_err(|error| cluster.status().fail(error.clone()));
        if outcome.is_err() {
            drop(run.log_own_usage());
        }
        let ended = run.log(Entry::RunEnded {
            error: outcome.as_ref().err().map(|it| vsi::shown(&it.to_string())),
        });
        outcome.and(ended)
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

struct Run<'a> {
    workflow: &'a Workflow,
    resources: &'a Resources,
    cluster: &'a Cluster,
    /// On process 0.
    history: Option<History>,
    folder: PathBuf,
    observers: Observers<'a>,
    progress_logged: Cell<Instant>,
}

/// What came of a program's task, with its place among those that ran.
type Outcome = (usize, Result<(Vec<PathBuf>, Value)>);

impl Run<'_> {
    fn log(&self, entry: Entry) -> Result<()> {
        let Some(history) = &self.history else { return Ok(()) };
        (self.observers.entries)(&entry);
        history.log(&entry)
    }

    /// A log that cannot be written fails the run at its next entry.
    fn observe(&self, step: &Step, event: Event) {
        match (&event, &self.history) {
            (Event::Stage { .. }, Some(history)) => {
                drop(history.log(&event).and(self.log_own_usage()))
            }
            (&Event::Progress { share }, _)
                if self.progress_logged.get().elapsed().as_secs() >= 1 =>
            {
                self.progress_logged.set(Instant::now());
                drop(self.log(Entry::Progress { step: step.name().to_owned(), share }));
            }
            _ => {}
        }
        (self.observers.events)(event)
    }

    /// Within a step or after a failure, the other processes cannot be asked.
    fn log_own_usage(&self) -> Result<()> {
        self.log(Entry::Usage {
            worker_seconds: self.cluster.usage().worker_seconds,
            peak_bytes: vec![peak_bytes()],
        })
    }

    fn log_usage(&self) -> Result<()> {
        let peak_bytes = self.cluster.gather(peak_bytes())?;
        self.log(Entry::Usage { worker_seconds: self.cluster.usage().worker_seconds, peak_bytes })
    }

    fn all_steps(&self) -> Result<()> {
        let mut held = BTreeSet::new();
        for step in &self.workflow.steps {
            vsi::begin(self.cluster.status());
            let name = step.name();
            let objection = match step.needs().find(|(earlier, _)| held.contains(earlier)) {
                Some((earlier, _)) => Some(format!("it comes after {earlier}, which is held")),
                None => self
                    .cluster
                    .share(|| self.workflow.objection(step).map_err(|error| within(name, error)))?,
            };
            match objection {
                Some(reason) => {
                    held.insert(name);
                    self.log(Entry::StepHeld { step: name.to_owned(), reason })?
                }
                None => self.step(step).and_then(|()| self.log_usage())?,
            }
        }
        Ok(())
    }

    fn step(&self, step: &Step) -> Result<()> {
        let tasks = step.tasks().map_err(|error| within(step.name(), error))?;
        let outputs = Vec::from_iter(tasks.iter().map(|task| task.output.as_str())).join("\n");
        let outline = format!(
            "{} task(s), with checksum {}",
            tasks.len(),
            &blake3::hash(outputs.as_bytes()).to_hex()[..8]
        );
        self.cluster.agree(&format!("the step {}", step.name()), &outline)?;
        self.cluster.share(|| self.remove_stale(step, &tasks))?;
        if tasks.is_empty() {
            return self.log(Entry::StepEmpty { step: step.name().to_owned() });
        }
        let (mut programs, mut refusal) = (Vec::new(), Ok(()));
        for task in tasks {
            let (reason, decision) = self.begin(step, &task)?;
            let Ok(Some(reason)) = reason else {
                refusal = refusal.and(reason.map(drop));
                continue;
            };
            let Some((job, options)) = job_of(step, &task, &self.folder)? else {
                programs.push(((task, reason), decision));
                continue;
            };
            let options =
                Options { overwrite: options.overwrite || reason.is_output_changed, ..options };
            let earlier = if reason.is_ours { Existing::Replace } else { Existing::Refuse };
            let observer = |event| self.observe(step, event);
            let summary =
                execute_over(earlier, &*job, &options, self.resources, self.cluster, &observer);
            let files = decision.as_ref().map(|it| it.files.clone()).unwrap_or_default();
            self.end(step, &task, decision, summary.map(|summary| (files, json!(summary))))?;
        }
        if programs.is_empty() { refusal } else { self.programs(step, programs).and(refusal) }
    }

    fn remove_stale(&self, step: &Step, tasks: &[Task]) -> Result<()> {
        for record in self.workflow.stale(step, tasks)? {
            if record.remove_files()? {
                self.log(Entry::OutputRemoved {
                    step: record.step,
                    output: record.output.clone(),
                })?;
            }
            self.workflow.records().write(&record.output, None)?;
        }
        Ok(())
    }

    /// Every process gets the reason to run `task` or why it cannot, and process 0 the whole decision.
    fn begin(
        &self,
        step: &Step,
        task: &Task,
    ) -> Result<(Result<Option<Reason>>, Option<Decision>)> {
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
                    self.log(Entry::TaskStarted { step, task: name, reason: reason.text.clone() })?
                }
                None => self.log(Entry::TaskSkipped { step, task: name })?,
            }
            Ok(Ok(reason.clone()))
        })?;
        Ok((reason, decision))
    }

    fn failed<T>(&self, step: &Step, task: &Task, error: Error) -> Result<T> {
        let (name, text) = (step.name().to_owned(), vsi::shown(&error.to_string()));
        let retries = step.retries.as_ref().map_or(0, |it| *it.get_ref());
        let attempts =
            if text.contains(&Program::after_attempts(retries + 1)) { retries + 1 } else { 1 };
        self.log(Entry::TaskFailed {
            step: name.clone(),
            task: task.name.clone(),
            error: text,
            attempts,
        })?;
        Err(within(
            &if task.name == name { name } else { format!("{name}, for {}", task.name) },
            error,
        ))
    }

    fn end(
        &self,
        step: &Step,
        task: &Task,
        decision: Option<Decision>,
        outcome: Result<(Vec<PathBuf>, Value)>,
    ) -> Result<()> {
        let Some(Decision { record, earlier, .. }) = decision else {
            return outcome.map(drop).or_else(|error| self.failed(step, task, error));
        };
        let (files, summary) = outcome.or_else(|error| {
            // It has written nothing, so it has no more claim on its output than before.
            self.workflow.records().write(&task.output, earlier.as_ref())?;
            self.failed(step, task, error)
        })?;
        files.iter().for_each(|file| vsi::forget(file));
        self.workflow
            .records()
            .write(&task.output, Some(&record.finished(&files, summary.clone())))?;
        self.log(Entry::TaskFinished {
            step: step.name().to_owned(),
            task: task.name.clone(),
            summary,
        })
    }

    /// One that fails stops no other, so the next run has only the failed ones to do.
    fn programs(
        &self,
        step: &Step,
        pending: Vec<((Task, Reason), Option<Decision>)>,
    ) -> Result<()> {
        let (tasks, decisions): (Vec<_>, Vec<_>) = pending.into_iter().unzip();
        let (program, resources) = (Program::of(step, &self.folder)?, *self.resources);
        let tasks = Arc::<[(Task, Reason)]>::from(tasks);
        let shared = Arc::clone(&tasks);
        self.observe(step, Event::Stage { command: step.name().to_owned(), stage: "running" });
        let io = vsi::JobIo::current();
        let finished = self.cluster.run(
            move |scope, status| {
                io.enter();
                let own = Vec::from_iter(assigned(shared.len(), scope.index(), &resources.budget()));
                let (tasks, program, watched) = (Arc::clone(&shared), program.clone(), status.clone());
                let worker = scope.index();
                let (meter, process) = (status.meter(own.len()), scope.index() / resources.workers);
                own.to_stream(scope).work("Program", status, move |at| {
                    let ((task, reason), started) = (&tasks[at], Instant::now());
                    let outcome = program.input_files(task).and_then(|inputs| {
                        let stamps = vsi::Stamps::of(&inputs);
                        let made = program.run(task, None, &task.name, &watched)?;
                        stamps.check()?;
                        let (files, seconds) = (program.deliver(task, &made, &reason.own_files)?, started.elapsed().as_secs_f64());
                        Ok((files, json!({ "output": task.output, "attempts": made.attempts, "seconds": seconds, "process": process, "worker": worker })))
                    });
                    meter.tick();
                    Ok((at, outcome))
                })
            },
            || {
                self.cluster.status().progress().into_iter().for_each(|share| self.observe(step, Event::Progress { share }));
                Ok(())
            },
        )?;
        let mut outcomes: Vec<Outcome> =
            self.cluster.gather(finished.records)?.into_iter().flatten().collect();
        outcomes.sort_by_key(|(at, _)| *at);
        let ended = outcomes
            .into_iter()
            .zip(decisions)
            .map(|((at, outcome), decision)| self.end(step, &tasks[at].0, decision, outcome));
        // The others fail only when process 0 has its records written.
        let first_failure = Vec::from_iter(ended).into_iter().collect::<Result<()>>();
        self.cluster.share(|| first_failure)
    }
}

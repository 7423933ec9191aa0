//! `run`: a workflow, once or at each of its scheduler.

use std::path::PathBuf;

use serde_json::json;
use swathflow::tiles::{Context, Result};
use swathflow::workflow::{Confinement, Observers, RunCause, RunEvent, Scheduler, Workflow};

use super::processes::Processes;
use super::report::{Reporter, print, warn};
use super::{relaunch, shutdown};

#[derive(clap::Args)]
pub struct RunCommand {
    /// A TOML file of steps. Its paths count from its own folder
    #[arg(value_name = "WORKFLOW")]
    workflow: PathBuf,
    /// Run once now, whatever its trigger is
    #[arg(long)]
    now: bool,
    /// Check the file, print what a run would do, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    processes: Processes,
}

impl RunCommand {
    pub fn run(&self, confinement: Option<Confinement>, reporter: &Reporter) -> Result<()> {
        let workflow = Workflow::read(&self.workflow, confinement.as_ref())?;
        let resources = self.processes.resources()?;
        let enter = || {
            std::env::set_current_dir(workflow.folder())
                .context(|| format!("cannot enter {}", workflow.folder().display()))
        };
        let is_waiting = !self.now && !relaunch::is_copy();
        if is_waiting && workflow.has_trigger() && !self.dry_run && self.processes.is_follower()? {
            return relaunch::follow(&shutdown::stop_at_interrupt()?);
        }
        let scheduler = if is_waiting { Scheduler::of(&workflow)? } else { None };
        if self.dry_run {
            enter()?;
            let waits =
                scheduler.map(|scheduler| format!("it would wait for {}", scheduler.describe()));
            let lines = Vec::from_iter(waits.into_iter().chain(workflow.preview(&resources)?));
            return reporter.print(json!({ "plan": lines }), &lines.join("\n"));
        }
        if let Some(scheduler) = scheduler {
            return keep_running(scheduler, reporter);
        }
        let (cluster, resources) = self.processes.join(|| Ok(()))?;
        let cause = if relaunch::is_copy() { relaunch::task(&cluster)? } else { RunCause::Now };
        enter()?;
        let run = &|event: &RunEvent| show(event, reporter);
        let observers = Observers { run, executor: &|event| reporter.show(event) };
        workflow.run(cause, &resources, &cluster, observers)
    }
}

fn keep_running(mut scheduler: Scheduler, reporter: &Reporter) -> Result<()> {
    let status = shutdown::stop_at_interrupt()?;
    let mut is_later = false;
    loop {
        if !reporter.json {
            print(&format!("run: waiting for {}\n", scheduler.describe()))?;
        }
        if let Err(error) = relaunch::run_in_copy(&scheduler.wait(&status)?, is_later, &status)? {
            warn(&[format!("the run failed: {error}")]);
            scheduler.repeat_once_edited();
        }
        is_later = true;
    }
}

fn show(event: &RunEvent, reporter: &Reporter) {
    let name = |step: &str, task: &str| {
        if step == task { step.to_owned() } else { format!("{step}, for {task}") }
    };
    if !matches!(event, RunEvent::Progress { .. }) {
        reporter.clear();
    }
    if let RunEvent::TaskFinished { summary, .. } = event {
        let warnings = summary["warnings"].as_array().into_iter().flatten();
        warn(&Vec::from_iter(warnings.filter_map(|it| Some(it.as_str()?.to_owned()))));
    }
    let line = match event {
        RunEvent::RunStarted { log, .. } => format!("run: its log is {log}"),
        RunEvent::TaskStarted { step, task, reason } => {
            format!("{}: running, since {reason}", name(step, task))
        }
        RunEvent::TaskSkipped { step, task } => format!("{}: up to date", name(step, task)),
        RunEvent::TaskFinished { step, task, summary } => {
            let output = summary["output"].as_str().unwrap_or_default();
            let seconds = summary["seconds"].as_f64().unwrap_or_default();
            format!("{}: wrote {output} in {seconds:.2} s", name(step, task))
        }
        RunEvent::TaskFailed { step, task, .. } => format!("{}: failed", name(step, task)),
        RunEvent::StepHeld { step, reason } => format!("{step}: held, since {reason}"),
        RunEvent::OutputRemoved { step, output } => {
            format!("{step}: removed {output}, whose input is gone")
        }
        RunEvent::StepEmpty { step } => format!("{step}: there is no file or pair to work on"),
        RunEvent::StepStarted { .. }
        | RunEvent::Progress { .. }
        | RunEvent::Usage { .. }
        | RunEvent::RunEnded { .. } => String::new(),
    };
    // The log has it, so a line that cannot be printed fails nothing.
    drop(reporter.print(json!(event), &line));
}

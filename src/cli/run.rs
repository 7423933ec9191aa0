use std::path::PathBuf;

use serde_json::json;
use swathflow::tiles::{Context, Result};
use swathflow::workflow::{Cause, Entry, Observers, Triggers, Workflow};

use super::processes::Processes;
use super::report::{Reporter, warn};
use super::{ending, print, relaunch};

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
    pub fn run(&self, reporter: &Reporter) -> Result<()> {
        let (workflow, resources) = (Workflow::read(&self.workflow)?, self.processes.resources()?);
        let enter = || {
            std::env::set_current_dir(workflow.folder())
                .context(|| format!("cannot enter {}", workflow.folder().display()))
        };
        let is_waiting = !self.now && !relaunch::is_copy();
        if is_waiting && workflow.has_trigger() && !self.dry_run && self.processes.is_follower()? {
            return relaunch::follow(&ending::stop_at_interrupt()?);
        }
        let triggers = if is_waiting { Triggers::of(&workflow)? } else { None };
        if self.dry_run {
            enter()?;
            let waits =
                triggers.map(|triggers| format!("it would wait for {}", triggers.describe()));
            let lines = Vec::from_iter(waits.into_iter().chain(workflow.preview(&resources)?));
            return print(
                &(if reporter.json {
                    json!({ "plan": lines }).to_string()
                } else {
                    lines.join("\n")
                } + "\n"),
            );
        }
        if let Some(triggers) = triggers {
            return keep_running(triggers, reporter);
        }
        let cluster = self.processes.join(|| Ok(()))?;
        let cause = if relaunch::is_copy() { relaunch::order(&cluster)? } else { Cause::Now };
        enter()?;
        let observers = Observers {
            entries: &|entry| show(entry, reporter),
            events: &|event| reporter.show(event),
        };
        workflow.run(cause, &resources, &cluster, observers)
    }
}

fn keep_running(mut triggers: Triggers, reporter: &Reporter) -> Result<()> {
    let status = ending::stop_at_interrupt()?;
    loop {
        if !reporter.json {
            print(&format!("run: waiting for {}\n", triggers.describe()))?;
        }
        if let Err(error) = relaunch::carry_out(&triggers.wait(&status)?, &status)? {
            warn(&[format!("the run failed: {error}")]);
            triggers.repeat_once_edited();
        }
    }
}

fn show(entry: &Entry, reporter: &Reporter) {
    let name = |step: &str, task: &str| {
        if step == task { step.to_owned() } else { format!("{step}, for {task}") }
    };
    if !matches!(entry, Entry::Progress { .. }) {
        reporter.clear();
    }
    if let Entry::TaskFinished { summary, .. } = entry {
        let warnings = summary["warnings"].as_array().into_iter().flatten();
        warn(&Vec::from_iter(warnings.filter_map(|it| Some(it.as_str()?.to_owned()))));
    }
    let line = match entry {
        _ if reporter.json => json!(entry).to_string(),
        Entry::RunStarted { log, .. } => format!("run: its log is {log}"),
        Entry::TaskStarted { step, task, reason } => {
            format!("{}: running, since {reason}", name(step, task))
        }
        Entry::TaskSkipped { step, task } => format!("{}: up to date", name(step, task)),
        Entry::TaskFinished { step, task, summary } => format!(
            "{}: wrote {} in {:.2} s",
            name(step, task),
            summary["output"].as_str().unwrap_or_default(),
            summary["seconds"].as_f64().unwrap_or_default()
        ),
        Entry::TaskFailed { step, task, .. } => format!("{}: failed", name(step, task)),
        Entry::StepHeld { step, reason } => format!("{step}: held, since {reason}"),
        Entry::OutputRemoved { step, output } => {
            format!("{step}: removed {output}, whose input is gone")
        }
        Entry::StepEmpty { step } => format!("{step}: there is no file or pair to work on"),
        Entry::Progress { .. } | Entry::Usage { .. } | Entry::RunEnded { .. } => return,
    };
    // The log has it, so a line that cannot be printed fails nothing.
    drop(print(&(line + "\n")));
}

//! `watch`: the result of `displacement`, kept current as a folder changes.

use std::time::Duration;

use serde_json::json;
use swathflow::jobs::{DisplacementJob, Options};
use swathflow::raster::vsi;
use swathflow::tiles::text::positive;
use swathflow::tiles::{ErrorKind, Result};
use swathflow::workflow::{Changes, Update, Watch, WatchEvent};

use super::job::Execution;
use super::report::{Reporter, warn};
use super::{relaunch, shutdown};

#[derive(clap::Args)]
#[command(mut_arg("inputs", |inputs| inputs.value_name("FOLDER").help("The folder that acquisitions arrive in")))]
pub struct WatchCommand {
    /// The time between polls of the folder. A file counts once two polls find it the same
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = positive)]
    interval: f64,
    #[command(flatten)]
    job: DisplacementJob,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    execution: Execution,
}

impl WatchCommand {
    pub fn run(&self, reporter: &Reporter) -> Result<()> {
        let Self { job, options, execution: Execution { processes, dry_run }, .. } = self;
        if *dry_run {
            return self.execution.run(job, options, reporter);
        }
        let resources = processes.resources()?;
        if relaunch::is_copy() {
            let (cluster, resources) = processes.join(|| Ok(()))?;
            let update: Update = relaunch::task(&cluster)?;
            let outcome =
                update.execute(job, options, &resources, &cluster, &|event| reporter.show(event));
            return outcome.inspect_err(|error| cluster.status().fail(error.clone()));
        }
        let status = shutdown::stop_at_interrupt()?;
        if processes.is_follower()? {
            return relaunch::follow(&status);
        }
        let interval = Duration::from_secs_f64(self.interval.min(1e9));
        let mut watch = Watch::new(job.clone(), options.clone(), resources)?;
        let mut is_later = false;
        loop {
            // Files that are there at the start need not wait a whole interval.
            let longest = if watch.is_new() { Duration::from_secs(1) } else { Duration::MAX };
            status.check_for(interval.min(longest))?;
            vsi::begin(&status);
            let Some((update, changes)) = watch.poll(&|event| self.show(event, reporter))? else {
                continue;
            };
            let json = json!({ "command": "watch", "changes": changes });
            reporter.print(json, &format!("watch: {}", describe(&changes)))?;
            match relaunch::run_in_copy(&update, std::mem::replace(&mut is_later, true), &status)? {
                Err(error) if *error.kind() == ErrorKind::Usage => return Err(error),
                outcome => {
                    if let (Some(delay), Err(error)) = (watch.report(&outcome), outcome) {
                        warn(&[format!("{error}; trying again in {} s", delay.as_secs())]);
                    }
                }
            }
        }
    }

    fn show(&self, event: &WatchEvent, reporter: &Reporter) {
        let output = self.job.link.common.output.display();
        match event {
            WatchEvent::SetAside(file, why) => {
                warn(&[format!("set aside {} until it changes: {why}", file.display())])
            }
            WatchEvent::Waiting(why) => {
                warn(&[format!("waiting, and {output} stays as it is: {why}")])
            }
            WatchEvent::UpToDate => {
                let json = json!({ "command": "watch", "action": "up_to_date" });
                drop(reporter.print(json, &format!("watch: {output} is up to date")))
            }
        }
    }
}

fn describe(changes: &Changes) -> String {
    let dates = |sign: char, dates: &[String]| match dates {
        [] => String::new(),
        [first, _, _, .., last] => format!("{sign}{} dates, {first} to {last}; ", dates.len()),
        few => few.iter().map(|date| format!("{sign}{date}; ")).collect(),
    };
    let (added, removed) = (dates('+', &changes.added), dates('-', &changes.removed));
    format!("{added}{removed}+{} and -{} pairs", changes.pairs_added, changes.pairs_removed)
}

use std::time::Duration;

use serde_json::json;
use swathflow::jobs::{DisplacementJob, positive};
use swathflow::raster::vsi;
use swathflow::tiles::{ErrorKind, Result};
use swathflow::workflow::{Changes, Notice, Update, Watch};

use super::report::{Reporter, warn};
use super::{Computing, ending, print, relaunch};

#[derive(clap::Args)]
#[command(mut_arg("inputs", |inputs| inputs.value_name("FOLDER").help("The folder that acquisitions arrive in")))]
pub struct WatchCommand {
    /// The time between looks at the folder. A file counts once two looks find it the same
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = positive)]
    interval: f64,
    #[command(flatten)]
    displacement: Computing<DisplacementJob>,
}

impl WatchCommand {
    pub fn run(&self, reporter: &Reporter) -> Result<()> {
        let Computing { job, options, processes, dry_run } = &self.displacement;
        if *dry_run {
            return self.displacement.run(reporter);
        }
        let resources = processes.resources()?;
        if relaunch::is_copy() {
            let cluster = processes.join(|| Ok(()))?;
            let update: Update = relaunch::order(&cluster)?;
            let outcome =
                update.execute(job, options, &resources, &cluster, &|it| reporter.show(it));
            return outcome.inspect_err(|error| cluster.status().fail(error.clone()));
        }
        let status = ending::stop_at_interrupt()?;
        if processes.is_follower()? {
            return relaunch::follow(&status);
        }
        let interval = Duration::from_secs_f64(self.interval.min(1e9));
        let mut watch = Watch::new(job.clone(), options.clone(), resources)?;
        loop {
            // What is there at the start need not wait for long.
            status.check_for(if watch.is_new() {
                interval.min(Duration::from_secs(1))
            } else {
                interval
            })?;
            vsi::begin(&status);
            let Some((update, changes)) = watch.poll(&|notice| self.tell(notice, reporter))? else {
                continue;
            };
            print(&match reporter.json {
                true => format!("{}\n", json!({ "command": "watch", "changes": changes })),
                false => format!("watch: {}\n", describe(&changes)),
            })?;
            match relaunch::carry_out(&update, &status)? {
                Err(error) if *error.kind() == ErrorKind::Usage => return Err(error),
                outcome => {
                    if let (Some(delay), Err(error)) = (watch.report(&outcome), outcome) {
                        warn(&[format!("{error}; trying again in {} s", delay.as_secs())]);
                    }
                }
            }
        }
    }

    fn tell(&self, notice: &Notice, reporter: &Reporter) {
        let output = self.displacement.job.link.on.output.display();
        match notice {
            Notice::SetAside(file, why) => warn(&[vsi::shown(&format!(
                "set aside {} until it changes: {why}",
                file.display()
            ))]),
            Notice::Waiting(why) => {
                warn(&[vsi::shown(&format!("waiting, and {output} stays as it is: {why}"))])
            }
            Notice::UpToDate if reporter.json => {
                drop(print(&format!("{}\n", json!({ "command": "watch", "action": "up_to_date" }))))
            }
            Notice::UpToDate => drop(print(&format!("watch: {output} is up to date\n"))),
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

//! `pairs` and `score`, which print their result and write no file.

use clap::Args;
use serde_json::json;
use swathflow::jobs::{PairsJob, ScoreJob};
use swathflow::tiles::Result;

use super::processes::Processes;
use super::report::{Reporter, warn};

// A doc comment would replace the job's help line.
#[derive(Args)]
pub struct Query<J: Args> {
    #[command(flatten)]
    job: J,
    #[command(flatten)]
    processes: Processes,
}

pub fn pairs(Query { job, processes }: Query<PairsJob>, reporter: &Reporter) -> Result<()> {
    let planned = job.plan();
    let (cluster, _) = processes.join(|| planned.clone().map(drop))?;
    let (dates, table, warnings) =
        planned.inspect_err(|error| cluster.status().fail(error.clone()))?;
    let names = PairsJob::run(dates, table, &cluster)?;
    if cluster.process() > 0 {
        return Ok(());
    }
    warn(&warnings);
    reporter.print(json!({ "pairs": names }), &names.join("\n"))
}

pub fn score(Query { job, processes }: Query<ScoreJob>, reporter: &Reporter) -> Result<()> {
    let opened = job.open();
    let (cluster, resources) = processes.join(|| opened.clone().map(drop))?;
    let score = opened.and_then(|both| job.run(both, &resources, &cluster));
    let score = score.inspect_err(|error| cluster.status().fail(error.clone()))?;
    if cluster.process() > 0 {
        return Ok(());
    }
    let (precision, recall, f_measure) = (score.precision(), score.recall(), score.f_measure());
    reporter.print(
        json!({ "precision": precision, "recall": recall, "f_measure": f_measure, "pixels": score.pixels }),
        &format!("precision  {precision:.6}\nrecall     {recall:.6}\nF-measure  {f_measure:.6}"),
    )
}

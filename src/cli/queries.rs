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
    let measures = [
        ("precision", "precision", score.precision()),
        ("recall", "recall", score.recall()),
        ("f_measure", "F-measure", score.f_measure()),
        ("boundary_recall", "boundary recall", score.boundary_recall()),
        ("undersegmentation_error", "undersegmentation error", score.undersegmentation_error()),
        ("achievable_accuracy", "achievable accuracy", score.achievable_accuracy()),
    ];
    let mut all = json!({ "pixels": score.pixels });
    measures.iter().for_each(|(key, _, value)| all[key] = json!(value));
    reporter
        .print(all, &measures.map(|(_, name, value)| format!("{name:24} {value:.6}")).join("\n"))
}

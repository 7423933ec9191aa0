//! The tasks of one of our own commands, when they are many or small: each runs in one process.

use serde_json::{Value, json};
use swathflow_jobs::{count_side_by_side, side_by_side};

use super::{ActiveRun, execute_task};
use crate::decision::job_of;
use crate::prelude::*;
use crate::step::StepSpec;
use crate::tasks::Task;

/// The tasks for each process between two updates of the records, which bounds what a stopped run forgets.
const ROUNDS: usize = 16;

impl ActiveRun<'_> {
    /// Returns how many of `tasks`, from the first, should run [`in_batches`](Self::in_batches).
    pub(super) fn count_for_batches(&self, step: &StepSpec, tasks: &[Task]) -> Result<usize> {
        let Ok(Some((job, options))) = job_of(step, &tasks[0], &self.folder) else { return Ok(0) };
        count_side_by_side(tasks.len(), &*job, &options, self.resources, self.cluster)
    }

    /// Runs those of `tasks` that are not up to date. Returns the first refusal of one, which stops no other.
    pub(super) fn in_batches(&self, step: &StepSpec, tasks: &[Task]) -> Result<Result<()>> {
        let mut refusal = Ok(());
        for batch in tasks.chunks(ROUNDS * self.cluster.processes()) {
            let mut due = Vec::new();
            for task in batch {
                match self.begin(step, task)? {
                    (Ok(Some(reason)), decision) => due.push((task, reason, decision)),
                    (reason, _) => refusal = refusal.and(reason.map(drop)),
                }
            }
            self.observe_running(step);
            let summaries = side_by_side(self.cluster, due.len(), |number, alone| {
                let (task, reason, _) = &due[number];
                let job = job_of(step, task, &self.folder)?.expect("the first task has a job");
                Ok(json!(execute_task(job, reason, self.resources, alone, &drop)?).to_string())
            })?;
            let ended = due.into_iter().zip(summaries).map(|((task, _, decision), summary)| {
                let files = decision.as_ref().map(|it| it.files.clone()).unwrap_or_default();
                let summary = summary.map(|text| text.parse::<Value>().expect("it was JSON"));
                self.end(step, task, decision, summary.map(|summary| (files, summary)))
            });
            // The others fail only when process 0 has its records written.
            let first_failure = Vec::from_iter(ended).into_iter().collect::<Result<()>>();
            self.cluster.share(|| first_failure)?;
        }
        Ok(refusal)
    }
}

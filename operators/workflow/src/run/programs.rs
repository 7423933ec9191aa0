//! The tasks of an external program, on all workers.

use std::sync::{Arc, mpsc};

use serde_json::{Value, json};
use swathflow_jobs::Event;
use swathflow_tiles::{ErrorKind, Work};
use timely::dataflow::operators::ToStream;

use super::{ActiveRun, Outcome};
use crate::decision::Decision;
use crate::prelude::*;
use crate::program::Program;
use crate::records::RunReason;
use crate::step::StepSpec;
use crate::tasks::{Task, assigned};

impl ActiveRun<'_> {
    /// Runs a program for each task. One that fails stops no other, and each success is recorded as it comes, so
    /// the next run has only the rest to do.
    pub(super) fn programs(
        &self,
        step: &StepSpec,
        pending: Vec<((Task, RunReason), Option<Decision>)>,
    ) -> Result<()> {
        let (tasks, mut decisions): (Vec<_>, Vec<_>) = pending.into_iter().unzip();
        let tasks = Arc::<[(Task, RunReason)]>::from(tasks);
        let shared = Arc::clone(&tasks);
        let program = Program::of(step, &self.folder)?;
        let workers = self.cluster.workers_by_process().to_vec();
        let rank = self.cluster.ranks()[self.cluster.process()];
        self.observe_running(step);

        let (sender, successes) = mpsc::channel::<(usize, (Vec<PathBuf>, Value))>();
        let leader = Arc::new(self.cluster.serve(move |_, success| drop(sender.send(success)))?);
        let mut record_successes = || {
            let record = |(at, made): (usize, _)| {
                self.end(step, &tasks[at].0, decisions[at].take(), Ok(made))
            };
            successes.try_iter().try_for_each(record)
        };
        let tick = || {
            let progress = self.cluster.status().progress();
            progress.into_iter().for_each(|share| self.observe(step, Event::Progress { share }));
            record_successes()
        };
        let (io, to_leader) = (vsi::JobIo::current(), Arc::clone(&leader));
        let output = self.cluster.run(
            move |scope, status| {
                io.enter();
                let worker = scope.index();
                let own = Vec::from_iter(assigned(shared.len(), worker, &workers));
                let meter = status.meter(own.len());
                let (tasks, program) = (shared.clone(), program.clone());
                let (own_status, leader) = (status.clone(), Arc::clone(&to_leader));
                own.to_stream(scope).work("Program", status, move |at| {
                    let outcome = run_task(&program, &tasks[at], worker, rank, &own_status);
                    meter.tick();
                    match outcome {
                        Ok(made) => leader.call((at, made)).map(|()| None),
                        Err(error) => Ok(Some((at, error))),
                    }
                })
            },
            tick,
        );
        let failures = output.and_then(|output| self.cluster.gather(output.records));
        // After a loss, the records may be a later attempt's by now.
        if !failures.as_ref().is_err_and(|error| *error.kind() == ErrorKind::Lost) {
            record_successes()?;
        }
        let failures = BTreeMap::from_iter(failures?.into_iter().flatten().flatten());
        let end = |(at, error): (usize, _)| {
            self.end(step, &tasks[at].0, decisions[at].take(), Err(error))
        };
        // The others fail only when process 0 has its records written.
        let first_failure =
            Vec::from_iter(failures.into_iter().map(end)).into_iter().collect::<Result<()>>();
        self.cluster.share(|| first_failure)
    }
}

/// Runs `program` for one task, and publishes its result unless an input has changed meanwhile.
fn run_task(
    program: &Program,
    (task, reason): &(Task, RunReason),
    worker: usize,
    rank: usize,
    status: &Status,
) -> Outcome {
    let started = Instant::now();
    let stamps = vsi::Stamps::of(&program.input_files(task)?);
    let made = program.run(task, None, &task.name, status)?;
    stamps.check()?;
    let files = program.publish(task, &made, &reason.own_files)?;
    let summary = json!({
        "output": task.output, "attempts": made.attempts, "seconds": started.elapsed().as_secs_f64(),
        "process": rank, "worker": worker,
    });
    Ok((files, summary))
}

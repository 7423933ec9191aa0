use std::sync::{Arc, Mutex};

use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator;
use timely::dataflow::{Scope, StreamVec};

use crate::status::lock;
use crate::{Context, Result, Status};

/// Runs the dataflow that `build` makes on `workers` threads, and returns its output records in no fixed order. It is
/// meant for tests and small programs.
///
/// # Errors
///
/// Returns the first error that an operator recorded in the status, or an error if a worker panicked or could not
/// start.
pub fn run_locally<R: Send + 'static>(
    workers: usize,
    build: impl for<'scope> Fn(Scope<'scope, u64>, &Status) -> StreamVec<'scope, u64, R>
    + Send
    + Sync
    + 'static,
) -> Result<Vec<R>> {
    let (status, results) = (Status::default(), Arc::new(Mutex::new(Vec::new())));
    let shared = (status.clone(), Arc::clone(&results));
    let threads = timely::execute(timely::Config::process(workers), move |worker| {
        let results = Arc::clone(&shared.1);
        worker.dataflow(|scope| {
            build(scope, &shared.0).sink(Pipeline, "Results", move |(input, _)| {
                input.for_each(|_, records| lock(&results).append(records));
            });
        });
    });
    for outcome in threads.context(|| "cannot start workers")?.join() {
        outcome.context(|| "a worker panicked")?;
    }
    status.check()?;
    Ok(std::mem::take(&mut lock(&results)))
}

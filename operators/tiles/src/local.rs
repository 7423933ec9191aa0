use std::sync::{Arc, Mutex};
use std::time::Duration;

use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator;
use timely::dataflow::{Scope, StreamVec};

use crate::status::lock;
use crate::{Context, Result, Status, catch_panic};

/// The longest that an idle worker takes to notice that another has panicked.
const POLL: Duration = Duration::from_millis(50);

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
    let panics = Status::default();
    let threads = timely::execute(timely::Config::process(workers), move |worker| {
        let (status, results) = shared.clone();
        let outcome = catch_panic("a worker", || {
            worker.dataflow(|scope| {
                build(scope, &status).sink(Pipeline, "Results", move |(input, _)| {
                    input.for_each(|_, records| lock(&results).append(records));
                });
            });
            while !panics.has_failed() && worker.step_or_park(Some(POLL)) {}
        });
        // The others would wait for ever for a worker that has panicked.
        status.accept(outcome.inspect_err(|error| panics.fail(error.clone())));
        worker.installed_dataflows().into_iter().for_each(|index| worker.drop_dataflow(index));
    });
    drop(threads.context(|| "cannot start workers")?);
    status.check()?;
    Ok(std::mem::take(&mut lock(&results)))
}

#[test]
fn a_panic_on_one_worker_ends_all_with_its_text() {
    use crate::prelude::*;

    for (in_work, culprit) in [(true, "the operator Odd"), (false, "a worker")] {
        let outcome = run_locally(2, move |scope, status| {
            let check = |is_due: bool, worker| assert!(!is_due || worker == 0, "too odd");
            let numbers = [scope.index()].to_stream(scope).inspect(move |&it| check(!in_work, it));
            numbers.work("Odd", status, move |it| Ok((check(in_work, it), it).1))
        });
        assert_eq!(outcome.unwrap_err().to_string(), format!("{culprit} panicked: too odd"));
    }
}

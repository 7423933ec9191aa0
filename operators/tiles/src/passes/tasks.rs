use serde::Serialize;
use serde::de::DeserializeOwned;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator;
use timely::dataflow::operators::vec::Map;

use crate::{Budget, Dispatch, Executor, Footprint, Result, Status, Workload};

/// The steps of its worker after which a task counts as done. A record passes one operator in each step.
const STEPS: usize = 16;

/// A pass over independent tasks, such as windows to search or dates to align, whose results are small.
///
/// ```
/// use swathflow_tiles::prelude::*;
///
/// let squares = timely::execute_directly(|worker| {
///     let pass = Tasks::plan(3, 0, 0, &worker.budget(), "squares")?;
///     pass.run(worker, "squaring", vec![1, 2, 3], |numbers, _| numbers.map(|number| number * number))
/// })?;
/// assert_eq!(squares, [1, 4, 9]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Tasks {
    /// The workers of each process that take part.
    pub(super) busy: usize,
    /// The memory that the pass takes.
    pub footprint: Footprint,
}

impl Tasks {
    /// Plans for at most `count` tasks, each of which needs `workspace` bytes and `cache` bytes of decoded
    /// blocks. Workers for which there is no room stay idle.
    ///
    /// # Errors
    ///
    /// Fails, naming `work`, if not even one task fits the budget.
    pub fn plan(
        count: usize,
        workspace: usize,
        cache: usize,
        budget: &Budget,
        work: &str,
    ) -> Result<Self> {
        let most = budget.workers.min(count.max(1));
        let splits = (1..=most).rev().map(|busy| {
            let (cache, fixed) = ((4 << 20) + busy * cache, busy * workspace);
            (busy, Footprint { cache, fixed, ..Footprint::default() })
        });
        budget.first_that_fits(splits, work).map(|(busy, footprint)| Self { busy, footprint })
    }

    /// Gives each of `tasks` to a worker that is free, and returns all that `operator` makes of them to every member
    /// of the cluster, in no fixed order.
    ///
    /// # Errors
    ///
    /// Fails if the operator does.
    pub fn run<
        K: Clone + Send + Sync + 'static,
        R: Serialize + DeserializeOwned + Send + 'static,
    >(
        &self,
        executor: &mut impl Executor,
        stage: &'static str,
        tasks: Vec<K>,
        operator: impl for<'scope> Fn(StreamVec<'scope, u64, K>, &Status) -> StreamVec<'scope, u64, R>
        + Send
        + Sync
        + 'static,
    ) -> Result<Vec<R>> {
        if tasks.is_empty() {
            return Ok(Vec::new());
        }
        let dispatcher = executor
            .dispatcher(&Workload { workers: self.busy, ..Workload::tasks(tasks.len()) })?;
        let tasks = std::sync::Arc::new(tasks);
        let output =
            executor.dataflow_to_end(stage, self.footprint.cache, move |scope, status| {
                let (places, dispatch) = Dispatch::new(scope, &dispatcher, 1, status);
                let tasks = tasks.clone();
                operator(
                    one_at_a_time(places, dispatch).map(move |place| tasks[place.top].clone()),
                    status,
                )
            })?;
        Ok(executor.gather(output.records)?.into_iter().flatten().collect())
    }
}

/// Passes each task on, and releases its credit when it has had time to pass all the operators that follow.
/// Those may give nothing until the end, and so cannot say that themselves.
fn one_at_a_time<K: 'static>(
    tasks: StreamVec<'_, u64, K>,
    dispatch: Dispatch,
) -> StreamVec<'_, u64, K> {
    let scope = tasks.scope();
    tasks.unary(Pipeline, "Pace", |_, info| {
        let (activator, mut steps_left) = (scope.activator_for(info.address), 0);
        move |input, output| {
            input.for_each(|time, tasks| {
                output.session(&time).give_container(tasks);
                steps_left = STEPS;
            });
            match steps_left {
                0 => return,
                1 => dispatch.release_one(),
                _ => activator.activate(),
            }
            steps_left -= 1;
        }
    })
}

use serde::Serialize;
use serde::de::DeserializeOwned;
use timely::dataflow::operators::generic::source;
use timely::dataflow::{Scope, StreamVec};

use crate::{Budget, Executor, Footprint, Result, Status};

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
    busy: usize,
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
        let most = budget.workers.min(count.div_ceil(budget.processes));
        let splits = (1..=most).rev().map(|busy| {
            let (cache, fixed) = ((4 << 20) + busy * cache, busy * workspace);
            (busy, Footprint { cache, fixed, ..Footprint::default() })
        });
        budget.first_that_fits(splits, work).map(|(busy, footprint)| Self { busy, footprint })
    }

    /// Spreads `tasks` over the workers, and returns all that `operator` makes of them to every member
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
        let (Budget { workers, processes, .. }, busy) = (executor.budget(), self.busy);
        let output =
            executor.dataflow_to_end(stage, self.footprint.cache, move |scope, status| {
                let (process, worker) = (scope.index() / workers, scope.index() % workers);
                let own = tasks.iter().skip(worker * processes + process).step_by(busy * processes);
                let own = own.filter(|_| worker < busy).cloned().collect();
                operator(one_at_a_time(scope, own, status), status)
            })?;
        Ok(executor.gather(output.records)?.into_iter().flatten().collect())
    }
}

/// Gives one task in each of the worker's steps. Every [`work`](crate::Work::work) operator finishes at least
/// one record in a step, so nothing piles up between those that follow.
fn one_at_a_time<'scope, K: 'static>(
    scope: Scope<'scope, u64>,
    tasks: Vec<K>,
    status: &Status,
) -> StreamVec<'scope, u64, K> {
    let meter = (!tasks.is_empty()).then(|| status.meter(tasks.len()));
    let mut tasks = tasks.into_iter();
    source::<_, timely::container::CapacityContainerBuilder<_>, _, _>(
        scope,
        "Tasks",
        |capability, info| {
            let (activator, mut capability) = (scope.activator_for(info.address), Some(capability));
            move |output| match capability.as_ref().zip(tasks.next()) {
                Some((time, task)) => {
                    output.session(time).give(task);
                    meter.iter().for_each(|meter| meter.tick());
                    activator.activate();
                }
                None => capability = None,
            }
        },
    )
}

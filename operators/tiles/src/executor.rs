use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Mutex;

use serde::Serialize;
use serde::de::DeserializeOwned;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::vec::{Broadcast, Map};
use timely::dataflow::operators::{Operator, ToStream};
use timely::dataflow::{Scope, StreamVec};
use timely::worker::Worker;

use crate::status::lock;
use crate::{Budget, Context, Dispatcher, Rect, Result, Shares, Status, Workload};

/// The sums of what operators have [counted](Status::count) on all workers, by name.
pub type Totals = BTreeMap<String, u64>;

/// The results of a dataflow that succeeded on every worker.
#[derive(Debug)]
pub struct DataflowOutput<R> {
    /// The records that came out on the caller's own workers, in no fixed order.
    pub records: Vec<R>,
    /// The totals over all workers.
    pub totals: Totals,
}

/// A cluster that runs finite dataflows one after another, for methods that need several passes.
///
/// Every member of the cluster makes the same calls in the same order. A member is a timely [`Worker`],
/// or in the `swathflow` program a process with its workers.
///
/// ```
/// use swathflow_tiles::prelude::*;
///
/// let workers = timely::execute(timely::Config::process(2), |worker| {
///     let output = worker.dataflow_to_end("counting", 0, |scope, _| [scope.index()].to_stream(scope))?;
///     worker.gather(output.records[0] + 10)
/// });
/// for gathered in workers.map_err(Error::failed)?.join() {
///     assert_eq!(gathered.map_err(Error::failed)??, [10, 11]);
/// }
/// # Ok::<(), Error>(())
/// ```
pub trait Executor {
    /// Returns the workers and the memory that the cluster has.
    fn budget(&self) -> Budget;

    /// Runs the dataflow that `build` makes on each worker, until it ends. `stage` names it in progress
    /// reports, and `cache` is the [`Footprint::cache`](crate::Footprint::cache) of its sources.
    ///
    /// # Errors
    ///
    /// Fails on every member if an operator has failed on any worker.
    fn dataflow_to_end<R: Send + 'static>(
        &mut self,
        stage: &'static str,
        cache: usize,
        build: impl for<'scope> Fn(Scope<'scope, u64>, &Status) -> StreamVec<'scope, u64, R>
        + Send
        + Sync
        + 'static,
    ) -> Result<DataflowOutput<R>>;

    /// Runs the dataflow that `build` makes for each region of `workload`, and returns the totals of all.
    ///
    /// In the program each process takes regions as it becomes free, and runs them among its own workers. So
    /// a region must need nothing from another, and its memory is
    /// [`in_each_process`](crate::Footprint::in_each_process). `prepare` makes what
    /// one worker keeps from one region to the next.
    ///
    /// # Errors
    ///
    /// Fails on every member if an operator has failed on any worker.
    fn dataflow_by_regions<S>(
        &mut self,
        stage: &'static str,
        cache: usize,
        workload: &Workload,
        prepare: impl Fn() -> S + Send + Sync + 'static,
        build: impl for<'scope> Fn(Scope<'scope, u64>, Rect, &S, &Status) -> StreamVec<'scope, u64, ()>
        + Send
        + Sync
        + 'static,
    ) -> Result<Totals>;

    /// Starts to share `workload` among the members, for a [`Dispatch`](crate::Dispatch) in the next dataflow.
    ///
    /// In the program, work goes to whoever is free. Each timely [`Worker`] gets a fixed share.
    ///
    /// # Errors
    ///
    /// Fails if another member has.
    fn dispatcher(&mut self, workload: &Workload) -> Result<Dispatcher>;

    /// Returns each member's speed, as the share of a finished `dispatcher`'s pixels that it took.
    ///
    /// # Errors
    ///
    /// Fails if another member has.
    fn speeds(&mut self, dispatcher: &Dispatcher) -> Result<Vec<f64>> {
        let pixels = self.gather(dispatcher.pixels_granted())?;
        let all = pixels.iter().sum::<usize>().max(1);
        Ok(pixels.into_iter().map(|own| own as f64 / all as f64).collect())
    }

    /// Returns every member's `value` to each member, in the members' order.
    ///
    /// # Errors
    ///
    /// Fails if another member has failed, or has sent a value of another type.
    fn gather<V: Serialize + DeserializeOwned>(&mut self, value: V) -> Result<Vec<V>>;
}

impl Executor for Worker {
    fn budget(&self) -> Budget {
        Budget::unlimited(self.peers())
    }

    fn dataflow_to_end<R: Send + 'static>(
        &mut self,
        stage: &'static str,
        _: usize,
        build: impl for<'scope> Fn(Scope<'scope, u64>, &Status) -> StreamVec<'scope, u64, R>,
    ) -> Result<DataflowOutput<R>> {
        tracing::debug!(stage, worker = self.index(), "starting a dataflow");
        let status = Status::default();
        let records = drain(self, |scope| build(scope, &status));
        Ok(DataflowOutput { records, totals: conclude(self, &status)? })
    }

    fn dataflow_by_regions<S>(
        &mut self,
        stage: &'static str,
        _: usize,
        workload: &Workload,
        prepare: impl Fn() -> S,
        build: impl for<'scope> Fn(Scope<'scope, u64>, Rect, &S, &Status) -> StreamVec<'scope, u64, ()>,
    ) -> Result<Totals> {
        tracing::debug!(stage, worker = self.index(), "starting a dataflow for each region");
        let (status, kept) = (Status::default(), prepare());
        for &region in &workload.wanted {
            drain(self, |scope| build(scope, region, &kept, &status));
        }
        conclude(self, &status)
    }

    fn dispatcher(&mut self, workload: &Workload) -> Result<Dispatcher> {
        let shares = Shares::new(workload, &vec![1; self.peers()]);
        let own = Mutex::new(shares.fixed_share(self.index()).into_iter());
        Ok(Dispatcher::new(workload, 1, 1, move || Ok(lock(&own).next())))
    }

    fn gather<V: Serialize + DeserializeOwned>(&mut self, value: V) -> Result<Vec<V>> {
        let own = (self.index(), bincode::serialize(&value).context(|| "cannot send a value")?);
        let mut all = drain(self, |scope| [own].to_stream(scope).broadcast());
        all.sort_by_key(|(worker, _)| *worker);
        let unreadable = || "another worker runs another dataflow";
        all.iter().map(|(_, bytes)| bincode::deserialize(bytes).context(unreadable)).collect()
    }
}

/// Returns the totals of all workers, or the error of any.
fn conclude(worker: &mut Worker, status: &Status) -> Result<Totals> {
    let mut totals = Totals::new();
    for (outcome, own) in worker.gather((status.check(), status.take_totals()))? {
        // A tile that one worker dropped is missing on the others, so a worker's own error comes first.
        outcome.map_err(|error| status.check().err().unwrap_or(error))?;
        own.into_iter().for_each(|(name, amount)| *totals.entry(name).or_default() += amount);
    }
    Ok(totals)
}

/// Runs one dataflow to its end, and returns this worker's records.
fn drain<R: 'static>(
    worker: &mut Worker,
    build: impl for<'scope> FnOnce(Scope<'scope, u64>) -> StreamVec<'scope, u64, R>,
) -> Vec<R> {
    let records = Rc::new(RefCell::new(Vec::new()));
    let (index, shared) = (worker.next_dataflow_index(), Rc::clone(&records));
    worker.dataflow(|scope| {
        build(scope).sink(Pipeline, "Results", move |(input, _)| {
            input.for_each(|_, batch| shared.borrow_mut().append(batch))
        })
    });
    while worker.installed_dataflows().contains(&index) {
        worker.step_or_park(None);
    }
    records.take()
}

/// Ends a stream whose records nobody needs, so that a dataflow which only writes keeps none.
pub fn discard<'scope, D: 'static, R: 'static>(
    stream: StreamVec<'scope, u64, D>,
) -> StreamVec<'scope, u64, R> {
    stream.flat_map(|_| None)
}

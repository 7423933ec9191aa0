//! One call's workers. They run without the interpreter's lock, which the calling thread takes only to look
//! for Ctrl-C and to show progress.

use std::num::NonZero;
use std::time::{Duration, Instant};

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use swathflow_runner::{Cluster, Config, Start, Timeouts};
use swathflow_tiles::prelude::*;
use swathflow_tiles::{DataflowOutput, Dispatcher, Totals, catch_panic};

/// A further worker pays for its start only with this many pixels.
const PIXELS_PER_WORKER: usize = 128 * 128;

/// The least time between two looks for Ctrl-C. Each may wait for another thread's turn to end.
const PATIENCE: Duration = Duration::from_millis(50);

/// The package's `Call`: the arguments that all functions share.
#[derive(FromPyObject)]
pub struct Call {
    /// The other keywords, as the program's options.
    pub options: Vec<String>,
    workers: Option<NonZero<usize>>,
    progress: Option<Py<PyAny>>,
}

/// Turns an operator's error into Python's.
pub fn raise(error: Error) -> PyErr {
    match error.to_string() {
        message if message.contains(" panicked: ") => PyRuntimeError::new_err(message),
        message => PyValueError::new_err(message),
    }
}

impl Call {
    /// Returns the budget for work on so many `pixels`.
    pub fn budget(&self, pixels: usize) -> Budget {
        let most = self.workers.or_else(|| std::thread::available_parallelism().ok());
        Budget::unlimited(
            most.map_or(1, NonZero::get).min(pixels.div_ceil(PIXELS_PER_WORKER)).max(1),
        )
    }

    /// Runs `work` on the workers of `budget`. No thread is kept for a later call, so a fork loses none.
    pub fn run<R: Send>(
        self,
        py: Python,
        budget: Budget,
        work: impl FnOnce(&mut Session) -> Result<R> + Send,
    ) -> PyResult<R> {
        py.detach(move || {
            let config = Config {
                workers: budget.workers,
                start: Start::Alone,
                timeouts: Timeouts::DEFAULT,
            };
            let cluster = Cluster::join(&config, &Status::default()).map_err(raise)?;
            let caller = Caller { progress: self.progress, raised: None, looked: Instant::now() };
            let mut session = Session { cluster, budget, caller };
            let outcome = catch_panic("a pass", || work(&mut session)).flatten();
            session.caller.raised.map_or_else(|| outcome.map_err(raise), Err)
        })
    }
}

/// The Python thread that waits for the result.
struct Caller {
    progress: Option<Py<PyAny>>,
    /// The exception of a signal's handler or of `progress`.
    raised: Option<PyErr>,
    looked: Instant,
}

impl Caller {
    /// Reports that this `share` of `stage` is done, and fails if Python raises.
    fn report(&mut self, stage: &str, share: f64) -> Result<()> {
        if self.raised.is_none() && (self.progress.is_some() || self.looked.elapsed() > PATIENCE) {
            self.looked = Instant::now();
            self.raised = Python::attach(|py| {
                py.check_signals()?;
                self.progress.iter().try_for_each(|show| show.call1(py, (stage, share)).map(drop))
            })
            .err();
        }
        if self.raised.is_some() { Err(Error::interrupted()) } else { Ok(()) }
    }
}

/// The executor of one call.
pub struct Session {
    cluster: Cluster,
    budget: Budget,
    caller: Caller,
}

impl Session {
    /// Has `work` run the dataflows of `stage`, with a function to call now and then.
    fn in_stage<R>(
        &mut self,
        stage: &str,
        work: impl FnOnce(&Cluster, &mut dyn FnMut() -> Result<()>) -> Result<R>,
    ) -> Result<R> {
        let (Self { cluster, caller, .. }, mut share) = (self, 0.0);
        caller.report(stage, share)?;
        let result = work(cluster, &mut || {
            share = cluster.status().progress().map_or(share, |now| now.max(share));
            caller.report(stage, share)
        })?;
        caller.report(stage, 1.0).map(|()| result)
    }
}

impl Executor for Session {
    fn budget(&self) -> Budget {
        self.budget
    }

    fn dataflow_to_end<R: Send + 'static>(
        &mut self,
        stage: &'static str,
        _: usize,
        build: impl for<'scope> Fn(Scope<'scope, u64>, &Status) -> StreamVec<'scope, u64, R>
        + Send
        + Sync
        + 'static,
    ) -> Result<DataflowOutput<R>> {
        self.in_stage(stage, |cluster, tick| cluster.run(build, tick))
    }

    fn dataflow_by_regions<S>(
        &mut self,
        stage: &'static str,
        _: usize,
        workload: &Workload,
        prepare: impl Fn() -> S + Send + Sync + 'static,
        build: impl for<'scope> Fn(Scope<'scope, u64>, Rect, &S, &Status) -> StreamVec<'scope, u64, ()>
        + Send
        + Sync
        + 'static,
    ) -> Result<Totals> {
        self.in_stage(stage, |cluster, tick| cluster.run_by_regions(workload, prepare, build, tick))
    }

    fn dispatcher(&mut self, workload: &Workload) -> Result<Dispatcher> {
        self.cluster.dispatcher(workload)
    }

    fn gather<V: Serialize + DeserializeOwned>(&mut self, value: V) -> Result<Vec<V>> {
        self.cluster.gather(value)
    }
}

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::TcpListener;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use swathflow_tiles::{Context, DataflowOutput, Result, Status, TIME_IN, Totals, bail};
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator;
use timely::dataflow::{Scope, StreamVec};
use timely::worker::Worker;
use tracing::info;

use crate::config::{Config, Start, Timeouts};
use crate::connection::Connection;
use crate::control::Control;
use crate::handshake::Secret;
use crate::network::{Endpoint, Membership, listen};
use crate::service::{Service, Switchboard};
use crate::supervisor_channel::Roster;
use crate::usage::Usage;
use crate::util::random_bytes;
use crate::workers::run_workers;

/// One try at a run, with one list of processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Attempt {
    /// A random number that all attempts at one run share.
    pub run: u64,
    /// The number of this attempt, which is higher than that of any earlier one of its processes.
    pub number: u32,
}

/// This process's part in a run. All processes must make the same calls in the same order.
///
/// ```
/// use swathflow_runner::{Cluster, Config, Start, Timeouts};
/// use swathflow_tiles::timely::dataflow::operators::ToStream;
/// use swathflow_tiles::Status;
///
/// let config = Config { workers: 3, start: Start::Alone, timeouts: Timeouts::DEFAULT };
/// let cluster = Cluster::join(&config, &Status::default())?;
/// let output = cluster.run(|scope, _| [scope.index()].to_stream(scope), || Ok(()))?;
/// assert_eq!(output.records.iter().sum::<usize>(), 0 + 1 + 2);
/// # Ok::<(), swathflow_tiles::Error>(())
/// ```
pub struct Cluster {
    /// The workers that each process has cores for.
    workers: Vec<usize>,
    attempt: Attempt,
    switchboard: Arc<Switchboard>,
    process: usize,
    status: Status,
    /// The control connections: on process 0 one to each other process, and elsewhere one to process 0.
    controls: Vec<Control>,
    /// The listener, if there is more than one process.
    endpoint: Option<Endpoint>,
    timeouts: Timeouts,
    usage: RefCell<Usage>,
}

impl Cluster {
    /// Finds the other processes. From now on an error in `status` stops them all.
    ///
    /// # Errors
    ///
    /// Fails if a process does not join in time, or has another secret, version, or number of processes or
    /// workers.
    pub fn join(config: &Config, status: &Status) -> Result<Self> {
        let mut cluster = Self {
            workers: vec![config.workers],
            attempt: Attempt { run: u64::from_le_bytes(random_bytes()?), number: 0 },
            switchboard: Switchboard::new(status),
            process: 0,
            status: status.clone(),
            controls: Vec::new(),
            endpoint: None,
            timeouts: config.timeouts,
            usage: RefCell::default(),
        };
        cluster.connect(&config.start).inspect_err(|error| status.fail(error.clone()))?;
        Ok(cluster)
    }

    fn connect(&mut self, start: &Start) -> Result<()> {
        let Some((listener, membership)) = bind(start, self.timeouts)? else { return Ok(()) };
        info!("joining as {}", membership.name(membership.process));
        self.process = membership.process;
        let endpoint = Endpoint::new(listener, membership, &self.status)?;
        let started = Instant::now();
        let control =
            |peer, connection| Control::new(connection, peer, &self.status, &self.switchboard);
        self.controls = match self.process {
            0 => endpoint.accept(1..endpoint.processes(), Some(self.timeouts.join), control)?,
            _ => vec![control(0, endpoint.dial(0, self.timeouts.join)?)],
        };
        self.agree("version", env!("CARGO_PKG_VERSION"))?;
        endpoint.admit_only(self.share(|| Ok(u64::from_le_bytes(random_bytes()?) | 1))?);
        self.agree("-n", &endpoint.processes().to_string())?;
        self.attempt = self.share(|| Ok(self.attempt))?;
        self.agree("-w", &self.workers[0].to_string())?;
        self.workers = self.gather(self.workers[0])?;
        info!("all {} processes joined after {:.2?}", endpoint.processes(), started.elapsed());
        self.endpoint = Some(endpoint);
        Ok(())
    }

    /// Returns this process's number, from 0. Process 0 writes the output.
    pub fn process(&self) -> usize {
        self.process
    }

    /// Returns the number of processes.
    pub fn processes(&self) -> usize {
        self.workers.len()
    }

    /// Returns the number of workers that each process has cores for.
    pub fn workers_by_process(&self) -> &[usize] {
        &self.workers
    }

    /// Returns the number of workers that this process has cores for.
    pub fn own_workers(&self) -> usize {
        self.workers[self.process]
    }

    /// Returns the threads of each process in a dataflow over all of them, which timely needs to be equal.
    pub fn workers(&self) -> usize {
        self.workers.iter().copied().fold(1, usize::max)
    }

    /// Returns the run and the attempt that this cluster is.
    pub fn attempt(&self) -> Attempt {
        self.attempt
    }

    /// Returns a cluster of this process alone, in the same attempt, whose errors go to `status`.
    ///
    /// # Errors
    ///
    /// Fails as [`join`](Self::join) does.
    pub fn alone(&self, status: &Status) -> Result<Self> {
        let config =
            Config { workers: self.own_workers(), start: Start::Alone, timeouts: self.timeouts };
        let mut alone = Self::join(&config, status)?;
        alone.attempt = self.attempt;
        Ok(alone)
    }

    /// Has process 0 answer requests with `handler`, which gets the caller's number, for as long as it keeps
    /// its own [`Service`]. The handler runs on the thread that listens to the caller, so it must be quick.
    ///
    /// # Errors
    ///
    /// Fails if the run fails meanwhile.
    pub fn serve<Q: Serialize + DeserializeOwned, A: Serialize + DeserializeOwned>(
        &self,
        handler: impl FnMut(usize, Q) -> A + Send + 'static,
    ) -> Result<Service<Q, A>> {
        let post = (self.process > 0).then(|| self.controls[0].post());
        let service = Service::new(&self.switchboard, post, &self.status, handler);
        self.share(|| Ok(())).map(|()| service)
    }

    /// Returns this process's status, which holds the run's first error.
    pub fn status(&self) -> &Status {
        &self.status
    }

    /// Returns the CPU time and the traffic of all dataflows so far.
    pub fn usage(&self) -> Usage {
        self.usage.borrow().clone()
    }

    /// Calls `make` on process 0 only, and returns its value on every process.
    ///
    /// # Errors
    ///
    /// Fails if `make` does, or if the run fails meanwhile.
    pub fn share<V: Serialize + DeserializeOwned>(
        &self,
        make: impl FnOnce() -> Result<V>,
    ) -> Result<V> {
        if self.process > 0 {
            return self.controls[0].receive();
        }
        let value = make().inspect_err(|error| self.status.fail(error.clone()))?;
        Control::send_all(&self.controls, &value);
        Ok(value)
    }

    /// Waits for all processes, and returns each one's `value` in the order of their numbers.
    ///
    /// # Errors
    ///
    /// Fails if the run fails meanwhile.
    pub fn gather<V: Serialize + DeserializeOwned>(&self, value: V) -> Result<Vec<V>> {
        if self.process > 0 {
            Control::send_all(&self.controls, &value);
        }
        self.share(|| {
            [Ok(value)].into_iter().chain(self.controls.iter().map(Control::receive)).collect()
        })
    }

    /// Checks that all processes have the same `value`.
    ///
    /// # Errors
    ///
    /// Fails, naming `what`, if one has another, or if the run fails meanwhile.
    pub fn agree(&self, what: &str, value: &str) -> Result<()> {
        let values = self.gather(value.to_owned())?;
        let first = &values[0];
        if let Some(other) = values.iter().position(|other| other != first) {
            bail!(
                "{what} differs: process 0 has {first}, and process {other} has {}",
                values[other]
            );
        }
        Ok(())
    }

    /// Runs one finite dataflow on every worker of every process. Meanwhile the calling thread runs `tick`
    /// about ten times a second.
    ///
    /// # Errors
    ///
    /// Fails on every process after an error or a panic on any, or when a process is lost.
    pub fn run<R: Send + 'static>(
        &self,
        build: impl for<'scope> Fn(Scope<'scope, u64>, &Status) -> StreamVec<'scope, u64, R>
        + Send
        + Sync
        + 'static,
        tick: impl FnMut() -> Result<()>,
    ) -> Result<DataflowOutput<R>> {
        let (sender, records) = mpsc::channel();
        let status = self.status.clone();
        let build = move |worker: &mut Worker| {
            let sender = sender.clone();
            worker.dataflow(|scope| {
                build(scope, &status).sink(Pipeline, "Results", move |(input, _)| {
                    input.for_each(|_, batch| drop(sender.send(std::mem::take(batch))));
                });
            });
        };
        let run = |peers: Vec<_>| run_workers(self.workers(), &peers, &self.status, build, tick);
        let totals = self.account_for(|| self.connections().and_then(run))?;
        Ok(DataflowOutput { records: records.try_iter().flatten().collect(), totals })
    }

    /// Runs `work` on each of this process's own workers, whose dataflows reach no other process, and then
    /// waits for all processes. `tick` is as for [`run`](Self::run).
    ///
    /// # Errors
    ///
    /// Fails on every process after an error or a panic on any, or when a process is lost.
    pub fn run_apart(
        &self,
        work: impl Fn(&mut Worker) + Send + Sync + 'static,
        tick: impl FnMut() -> Result<()>,
    ) -> Result<Totals> {
        self.account_for(|| run_workers(self.own_workers(), &[None], &self.status, work, tick))
    }

    /// Calls `run`, and adds up what all processes have used and counted in theirs.
    fn account_for(&self, run: impl FnOnce() -> Result<Usage>) -> Result<Totals> {
        info!("starting a dataflow");
        let started = Instant::now();
        let usage = run().inspect_err(|it| self.status.fail(it.clone()));
        self.status.check()?;
        let own = self.status.take_totals();
        let times =
            own.iter().filter_map(|(name, total)| Some((name.strip_prefix(TIME_IN)?, total)));
        for (operator, &nanoseconds) in times {
            info!("spent {:.2?} in the operator {operator}", Duration::from_nanos(nanoseconds));
        }
        let (counted, shares): (Vec<_>, Vec<_>) = self.gather((own, usage?))?.into_iter().unzip();
        info!("the dataflow ended after {:.2?}", started.elapsed());
        self.usage.borrow_mut().add(&shares);
        let mut totals = BTreeMap::new();
        for (name, amount) in counted.into_iter().flatten() {
            *totals.entry(name).or_default() += amount;
        }
        Ok(totals)
    }

    /// Makes fresh connections for one dataflow: each process dials those before it. A later one may take any
    /// time to come, since its heartbeat tells whether it is lost.
    fn connections(&self) -> Result<Vec<Option<Connection>>> {
        let Some(endpoint) = &self.endpoint else { return Ok(vec![None]) };
        let dial = |peer| endpoint.dial(peer, self.timeouts.silence).map(Some);
        let mut connections = (0..self.process).map(dial).collect::<Result<Vec<_>>>()?;
        connections.push(None);
        let later = self.process + 1..endpoint.processes();
        connections.extend(endpoint.accept(later, None, |_, connection| Some(connection))?);

        Ok(connections)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        Control::close_all(&self.controls);
    }
}

/// Starts to listen, unless the process is alone.
fn bind(start: &Start, timeouts: Timeouts) -> Result<Option<(TcpListener, Membership)>> {
    let silence = timeouts.silence;
    Ok(match start {
        Start::Local(channel) => {
            let failed = || "cannot listen on loopback";
            let listener = TcpListener::bind("127.0.0.1:0").context(failed)?;
            let address = listener.local_addr().context(failed)?.to_string();
            let Roster { addresses, secret } = channel.exchange_addresses(address)?;
            let process = channel.process();
            let secret = Secret::new(&secret);
            Some((listener, Membership { process, addresses, secret, encrypts: false, silence }))
        }
        &Start::ByHand { process, ref addresses, ref secret } if addresses.len() > 1 => {
            let encrypts = secret.is_some();
            let listener = listen(process, addresses, encrypts)?;
            let addresses = addresses.clone();
            let secret = Secret::new(secret.as_deref().unwrap_or_default());
            Some((listener, Membership { process, addresses, secret, encrypts, silence }))
        }
        Start::Alone | Start::ByHand { .. } => None,
    })
}

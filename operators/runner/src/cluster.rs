use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::net::TcpListener;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;
use swathflow_tiles::{Context, DataflowOutput, Result, Status, TIME_IN, Totals, bail};
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator;
use timely::dataflow::{Scope, StreamVec};
use timely::worker::Worker;
use tracing::info;

use crate::attempt::{Attempt, Membership};
use crate::config::{Config, Joining, Start, Timeouts};
use crate::connection::Connection;
use crate::control::Control;
use crate::handshake::Secret;
use crate::joining::Candidate;
use crate::network::{Directory, Endpoint};
use crate::service::{Service, Switchboard};
use crate::sockets::listen;
use crate::supervisor_channel::Roster;
use crate::usage::{Usage, file_bytes};
use crate::util::{MISMATCH, decode, encode};
use crate::workers::run_workers;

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
    membership: Membership,
    switchboard: Arc<Switchboard>,
    process: usize,
    status: Status,
    /// The control connections by rank: on process 0 one to each other process, and elsewhere one to process 0.
    controls: BTreeMap<usize, Control>,
    /// The listener, if there is more than one process.
    endpoint: Option<Endpoint>,
    usage: RefCell<Usage>,
    /// The bytes that this process has received in finished dataflows.
    dataflow_bytes: Cell<u64>,
}

impl Cluster {
    /// Finds the other processes. From now on an error in `status` stops them all.
    ///
    /// # Errors
    ///
    /// Fails if a process does not join in time, or has another secret, version or number of processes.
    pub fn join(config: &Config, status: &Status) -> Result<Self> {
        Self::join_on(Joining::default(), config, status)
    }

    /// Joins as [`join`](Self::join) does, on `terms` that may continue a run and do without some processes.
    ///
    /// # Errors
    ///
    /// Fails as `join` does if there is no quorum, and if the run has gone on without this process.
    pub fn join_on(terms: Joining, config: &Config, status: &Status) -> Result<Self> {
        let mut cluster = Self {
            workers: vec![config.workers],
            membership: Membership { attempt: Attempt::after(terms.earlier)?, ranks: vec![0] },
            switchboard: Switchboard::new(status),
            process: 0,
            status: status.clone(),
            controls: BTreeMap::new(),
            endpoint: None,
            usage: RefCell::default(),
            dataflow_bytes: Cell::default(),
        };
        cluster.connect(terms, config).inspect_err(|error| status.fail(error.clone()))?;
        Ok(cluster)
    }

    fn connect(&mut self, joining: Joining, config: &Config) -> Result<()> {
        let Config { workers, ref start, timeouts } = *config;
        let Some((listener, directory)) = bind(start, timeouts)? else { return Ok(()) };
        let rank = directory.rank;
        let count = directory.addresses.len();
        info!("joining as {}", directory.name(rank));
        let status = &self.status;
        let endpoint = self.endpoint.insert(Endpoint::new(listener, directory, status)?);
        let started = Instant::now();
        let adopt = &|peer, connection, status: &Status| {
            // An error that the leader passes on already says where it came from, and one host needs no names.
            let names_peer = peer > rank && matches!(start, Start::ByHand { .. });
            Control::new(connection, peer, names_peer, status, &self.switchboard)
        };
        let candidate = Candidate { endpoint, joining, timeouts, adopt, status };
        self.membership = candidate.join(&mut self.controls)?;
        self.process = self.membership.process_of(rank);
        self.agree("version", env!("CARGO_PKG_VERSION"))?;
        self.agree("-n", &count.to_string())?;
        self.set_own_workers(workers)?;
        let all = if self.processes() == count {
            "all".into()
        } else {
            format!("{} of", self.processes())
        };
        info!("{all} {count} processes joined after {:.2?}", started.elapsed());
        Ok(())
    }

    /// Changes the number of workers that this process has cores for. Every process calls this.
    ///
    /// # Errors
    ///
    /// Fails if the run fails meanwhile.
    pub fn set_own_workers(&mut self, workers: usize) -> Result<()> {
        self.workers = self.gather(workers)?;
        Ok(())
    }

    /// Returns the number that each process was started with, which messages use. It differs from
    /// [`process`](Self::process) once a process has been left out.
    pub fn ranks(&self) -> &[usize] {
        &self.membership.ranks
    }

    /// Names the processes that this attempt does without.
    pub fn left_out(&self) -> Vec<String> {
        let Some(directory) = self.endpoint.as_ref().map(Endpoint::directory) else {
            return vec![];
        };
        let absent = (0..directory.addresses.len()).filter(|rank| !self.ranks().contains(rank));
        absent.map(|rank| directory.name(rank)).collect()
    }

    /// Returns this process's number in this attempt, from 0. Process 0 leads.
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
        self.membership.attempt
    }

    /// Returns a cluster of this process alone, in the same attempt, whose errors go to `status`.
    ///
    /// # Errors
    ///
    /// Fails as [`join`](Self::join) does.
    pub fn alone(&self, status: &Status) -> Result<Self> {
        let config = Config {
            workers: self.own_workers(),
            start: Start::Alone,
            timeouts: Timeouts::DEFAULT,
        };
        let mut alone = Self::join(&config, status)?;
        alone.membership =
            Membership { attempt: self.attempt(), ranks: vec![self.ranks()[self.process]] };
        Ok(alone)
    }

    /// Adds what each process has used in its `clusters` [`alone`](Self::alone) to the usage of this one.
    ///
    /// # Errors
    ///
    /// Fails if the run fails meanwhile.
    pub fn add_usage_of(&self, clusters: &[Usage]) -> Result<()> {
        let of_worker = |worker| clusters.iter().flat_map(|it| it.worker_seconds.get(worker)).sum();
        let seconds: Vec<Vec<f64>> = self.gather((0..self.workers()).map(of_worker).collect())?;
        self.usage.borrow_mut().add_seconds(&seconds, self.workers());
        Ok(())
    }

    /// Has process 0 answer requests with `handler`, which gets the caller's number, for as long as it keeps
    /// its own [`Service`]. The handler runs on the thread that listens to the caller, so it must be quick.
    ///
    /// # Errors
    ///
    /// Fails if the run fails meanwhile.
    pub fn serve<Q: Serialize + DeserializeOwned, A: Serialize + DeserializeOwned>(
        &self,
        mut handler: impl FnMut(usize, Q) -> A + Send + 'static,
    ) -> Result<Service<Q, A>> {
        let post = self.leader().map(Control::post);
        let membership = self.membership.clone();
        let handler = move |rank, request| handler(membership.process_of(rank), request);
        let service = Service::new(&self.switchboard, post, &self.status, handler);
        self.share(|| Ok(())).map(|()| service)
    }

    /// Returns this process's status, which holds the run's first error.
    pub fn status(&self) -> &Status {
        &self.status
    }

    /// Returns what the processes have used so far. The other processes' bytes are as of the last gathering.
    pub fn usage(&self) -> Usage {
        let mut usage = self.usage.borrow().clone();
        usage.set_bytes(self.process, self.own_bytes());
        usage
    }

    /// Returns the bytes that this process has received, read and written so far.
    fn own_bytes(&self) -> [u64; 3] {
        let in_control: u64 = self.controls.values().map(Control::bytes_received).sum();
        let (read, written) = file_bytes();
        [self.dataflow_bytes.get() + in_control, read, written]
    }

    /// Returns the control connection to process 0, on any other process.
    fn leader(&self) -> Option<&Control> {
        self.controls.get(&self.ranks()[0])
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
        if let Some(leader) = self.leader() {
            return decode(&leader.receive()?);
        }
        let value = make().inspect_err(|error| self.status.fail(error.clone()))?;
        if self.processes() > 1 {
            Control::send_all(self.controls.values(), encode(&value));
        }
        Ok(value)
    }

    /// Waits for all processes, and returns each one's `value` in the order of their numbers.
    ///
    /// # Errors
    ///
    /// Fails if the run fails meanwhile.
    pub fn gather<V: Serialize + DeserializeOwned>(&self, value: V) -> Result<Vec<V>> {
        if self.controls.is_empty() {
            return Ok(vec![value]);
        }
        self.gather_bytes(encode(&value))?.iter().map(|bytes| decode(bytes)).collect()
    }

    /// Gathers `bytes` as [`gather`](Self::gather) does a value, and sends them as they are.
    ///
    /// # Errors
    ///
    /// Fails if the run fails meanwhile.
    pub fn gather_bytes(&self, bytes: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        // Bytes also move between dataflows, so their counts travel here.
        let own = (ByteBuf::from(bytes), self.own_bytes());
        let all = if let Some(leader) = self.leader() {
            Control::send_all([leader], bincode::serialize(&own).context(|| MISMATCH)?);
            bincode::deserialize(&leader.receive()?).context(|| MISMATCH)?
        } else {
            let mut all = vec![own];
            for control in self.controls.values() {
                all.push(bincode::deserialize(&control.receive()?).context(|| MISMATCH)?);
            }
            Control::send_all(
                self.controls.values(),
                bincode::serialize(&all).context(|| MISMATCH)?,
            );
            all
        };
        for (process, (_, counts)) in all.iter().enumerate() {
            self.usage.borrow_mut().set_bytes(process, *counts);
        }
        Ok(all.into_iter().map(|(bytes, _)| bytes.into_vec()).collect())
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
            let [leader, rank] = [0, other].map(|process| self.ranks()[process]);
            let theirs = &values[other];
            bail!("{what} differs: process {leader} has {first}, and process {rank} has {theirs}");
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
        let run = |peers: Vec<_>| {
            let seconds = run_workers(self.workers(), &peers, &self.status, build, tick)?;
            let received: u64 = peers.iter().flatten().map(Connection::received).sum();
            self.dataflow_bytes.update(|bytes| bytes + received);
            Ok(seconds)
        };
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
    fn account_for(&self, run: impl FnOnce() -> Result<Vec<f64>>) -> Result<Totals> {
        info!("starting a dataflow");
        let started = Instant::now();
        let seconds = run().inspect_err(|it| self.status.fail(it.clone()));
        self.status.check()?;
        let own = self.status.take_totals();
        let times =
            own.iter().filter_map(|(name, total)| Some((name.strip_prefix(TIME_IN)?, total)));
        for (operator, &nanoseconds) in times {
            info!("spent {:.2?} in the operator {operator}", Duration::from_nanos(nanoseconds));
        }
        let (counted, seconds): (Vec<_>, Vec<_>) =
            self.gather((own, seconds?))?.into_iter().unzip();
        info!("the dataflow ended after {:.2?}", started.elapsed());
        self.usage.borrow_mut().add_seconds(&seconds, self.workers());
        let mut totals = BTreeMap::new();
        for (name, amount) in counted.into_iter().flatten() {
            *totals.entry(name).or_default() += amount;
        }
        Ok(totals)
    }

    fn connections(&self) -> Result<Vec<Option<Connection>>> {
        self.endpoint.as_ref().map_or(Ok(vec![None]), |it| it.connect_all(&self.membership))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        Control::close_all(self.controls.values());
    }
}

/// Starts to listen, unless the process is alone.
fn bind(start: &Start, timeouts: Timeouts) -> Result<Option<(TcpListener, Directory)>> {
    let silence = timeouts.silence;
    Ok(match start {
        Start::Local(channel) => {
            let failed = || "cannot listen on loopback";
            let listener = TcpListener::bind("127.0.0.1:0").context(failed)?;
            let address = listener.local_addr().context(failed)?.to_string();
            let Roster { addresses, secret } = channel.exchange_addresses(address)?;
            let rank = channel.process();
            let secret = Secret::new(&secret);
            Some((listener, Directory { rank, addresses, secret, encrypts: false, silence }))
        }
        &Start::ByHand { process, ref addresses, ref secret } if addresses.len() > 1 => {
            let encrypts = secret.is_some();
            let listener = listen(process, addresses, encrypts)?;
            let addresses = addresses.clone();
            let secret = Secret::new(secret.as_deref().unwrap_or_default());
            Some((listener, Directory { rank: process, addresses, secret, encrypts, silence }))
        }
        Start::Alone | Start::ByHand { .. } => None,
    })
}

use std::collections::BTreeMap;
use std::sync::mpsc::channel;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use swathflow_tiles::{Context, Result, Status, bail};
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator;
use timely::dataflow::{Scope, StreamVec};
use timely::worker::Worker;

use crate::children::Children;
use crate::control::Control;
use crate::network::{Endpoint, random_bytes};
use crate::workers::run_workers;
use crate::{Config, Start};

/// This process's part in a run. All processes must make the same calls in the same order.
///
/// ```
/// use std::time::Duration;
/// use swathflow_runner::{Cluster, Config, Start};
/// use swathflow_tiles::timely::dataflow::operators::ToStream;
/// use swathflow_tiles::Status;
///
/// let config = Config { workers: 3, processes: 1, start: Start::from_environment(), secret: None };
/// let cluster = Cluster::join(&config, Duration::from_secs(60), &Status::default())?;
/// let finished = cluster.run(|scope, _| [scope.index()].to_stream(scope), || Ok(()))?;
/// assert_eq!(finished.records.iter().sum::<usize>(), 0 + 1 + 2);
/// # Ok::<(), swathflow_tiles::Error>(())
/// ```
pub struct Cluster {
    workers: usize,
    process: usize,
    status: Status,
    /// Process 0 has one to each other process, and those have one to it.
    controls: Vec<Control>,
    /// With more than one process: the listener, and everyone's address.
    network: Option<(Endpoint, Vec<String>)>,
    children: Children,
}

/// What came of a dataflow that succeeded everywhere.
#[derive(Debug)]
pub struct Finished<R> {
    /// What came out on this process's workers.
    pub records: Vec<R>,
    /// The [`Status`] totals, over all processes.
    pub totals: BTreeMap<String, u64>,
}

impl Cluster {
    /// Starts or finds the other processes, waiting at most `patience` for them. From now on an error
    /// in `status` stops them all.
    pub fn join(config: &Config, patience: Duration, status: &Status) -> Result<Self> {
        let (workers, processes, process) =
            (config.workers, config.processes, config.start.process());
        let (controls, children) = Default::default();
        let mut cluster =
            Self { workers, process, status: status.clone(), controls, network: None, children };
        if processes > 1 {
            let joined = cluster.connect(config, patience);
            status.accept(joined.clone());
            joined?;
        }
        Ok(cluster)
    }

    fn connect(&mut self, config: &Config, patience: Duration) -> Result<()> {
        const ANY_LOCAL_PORT: &str = "127.0.0.1:0";
        let (own, first, secret) = match &config.start {
            Start::Launcher(_) => {
                let secret = blake3::Hash::from(random_bytes().context(|| "cannot make a secret")?);
                (ANY_LOCAL_PORT, "", Some(secret.to_string()))
            }
            Start::Child { launcher, .. } => (ANY_LOCAL_PORT, &launcher[..], config.secret.clone()),
            Start::ByHand { process, addresses } => {
                (&addresses[*process][..], &addresses[0][..], config.secret.clone())
            }
        };
        let endpoint =
            Endpoint::listen(own, self.process, secret.as_deref(), patience, &self.status)?;
        let address =
            if own == ANY_LOCAL_PORT { endpoint.address.to_string() } else { own.to_owned() };
        if let (Start::Launcher(command), Some(secret)) = (&config.start, &secret) {
            self.children = Children::start(command, config.processes, &address, secret)?;
        }
        if self.process == 0 {
            for (peer, stream) in
                (1..).zip(endpoint.accept(1..config.processes, || self.children.check_alive())?)
            {
                self.controls.push(Control::new(stream, peer, &self.status)?);
            }
        } else {
            self.controls.push(Control::new(endpoint.call(0, first)?, 0, &self.status)?);
        }
        self.agree("version", env!("CARGO_PKG_VERSION"))?;
        self.agree("-n", &config.processes.to_string())?;
        self.agree("-w", &config.workers.to_string())?;
        self.network = Some((endpoint, self.gather(address)?));
        Ok(())
    }

    /// This process's number. Process 0 writes the output.
    pub fn process(&self) -> usize {
        self.process
    }

    /// The first error and the totals.
    pub fn status(&self) -> &Status {
        &self.status
    }

    /// What `make` returns on process 0, which alone calls it.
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

    /// Every process's `value`, in order. It waits for them all.
    pub fn gather<V: Serialize + DeserializeOwned>(&self, value: V) -> Result<Vec<V>> {
        if self.process > 0 {
            Control::send_all(&self.controls, &value);
        }
        self.share(|| {
            [Ok(value)].into_iter().chain(self.controls.iter().map(Control::receive)).collect()
        })
    }

    /// Fails, naming `what`, unless all processes have the same `value`.
    pub fn agree(&self, what: &str, value: &str) -> Result<()> {
        let values = self.gather(value.to_owned())?;
        match values.iter().position(|other| *other != values[0]) {
            Some(other) => bail!(
                "{what} differs: process 0 has {}, and process {other} has {}",
                values[0],
                values[other]
            ),
            None => Ok(()),
        }
    }

    /// Runs one finite dataflow on every worker of every process. Meanwhile the calling thread runs
    /// `tick` about ten times a second. An error or a panic anywhere ends the run everywhere.
    pub fn run<R: Send + 'static>(
        &self,
        build: impl for<'scope> Fn(Scope<'scope, u64>, &Status) -> StreamVec<'scope, u64, R>
        + Send
        + Sync
        + 'static,
        tick: impl FnMut() -> Result<()>,
    ) -> Result<Finished<R>> {
        let ((sender, records), status) = (channel(), self.status.clone());
        let build = move |worker: &mut Worker| {
            let sender = sender.clone();
            worker.dataflow(|scope| {
                build(scope, &status).sink(Pipeline, "Results", move |(input, _)| {
                    input.for_each(|_, batch| drop(sender.send(std::mem::take(batch))));
                });
            });
        };
        self.status.accept(
            self.sockets()
                .and_then(|sockets| run_workers(self.workers, sockets, &self.status, build, tick)),
        );
        self.status.check()?;
        let mut totals = BTreeMap::new();
        for (name, amount) in self.gather(self.status.take_totals())?.into_iter().flatten() {
            *totals.entry(name).or_default() += amount;
        }
        Ok(Finished { records: records.try_iter().flatten().collect(), totals })
    }

    /// Fresh connections for one dataflow: each process calls those before it.
    fn sockets(&self) -> Result<Vec<Option<std::net::TcpStream>>> {
        let Some((endpoint, addresses)) = &self.network else { return Ok(vec![None]) };
        let call = |peer: usize| endpoint.call(peer, &addresses[peer]).map(Some);
        let mut sockets = (0..self.process).map(call).collect::<Result<Vec<_>>>()?;
        sockets.push(None);
        sockets.extend(
            endpoint.accept(self.process + 1..addresses.len(), || Ok(()))?.into_iter().map(Some),
        );
        Ok(sockets)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.controls.iter().for_each(Control::close);
    }
}

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::TcpListener;
use std::sync::mpsc::channel;

use serde::Serialize;
use serde::de::DeserializeOwned;
use swathflow_tiles::{Context, DataflowOutput, Result, Status, bail};
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator;
use timely::dataflow::{Scope, StreamVec};
use timely::worker::Worker;

use crate::control::Control;
use crate::handshake::Secret;
use crate::lifeline::Introduction;
use crate::link::Link;
use crate::network::{Endpoint, Place, listen};
use crate::workers::run_workers;
use crate::{Config, Start, Timeouts, Usage, random_bytes};

/// This process's part in a run. All processes must make the same calls in the same order.
///
/// ```
/// use swathflow_runner::{Cluster, Config, Start, Timeouts};
/// use swathflow_tiles::timely::dataflow::operators::ToStream;
/// use swathflow_tiles::Status;
///
/// let config = Config { workers: 3, start: Start::Alone, timeouts: Timeouts::DEFAULT };
/// let cluster = Cluster::join(&config, &Status::default())?;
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
    /// With more than one process.
    endpoint: Option<Endpoint>,
    timeouts: Timeouts,
    usage: RefCell<Usage>,
}

impl Cluster {
    /// Finds the other processes. From now on an error in `status` stops them all.
    pub fn join(config: &Config, status: &Status) -> Result<Self> {
        let Config { workers, timeouts, .. } = *config;
        let (controls, endpoint, usage) = Default::default();
        let mut cluster = Self {
            workers,
            process: 0,
            status: status.clone(),
            controls,
            endpoint,
            timeouts,
            usage,
        };
        cluster.connect(&config.start).inspect_err(|error| status.fail(error.clone()))?;
        Ok(cluster)
    }

    fn connect(&mut self, start: &Start) -> Result<()> {
        let Some((listener, place)) = take_place(start, self.timeouts)? else { return Ok(()) };
        self.process = place.process;
        let (endpoint, patience) =
            (Endpoint::new(listener, place, &self.status)?, self.timeouts.join);
        let control = |peer, link| Control::new(link, peer, &self.status);
        self.controls = match self.process {
            0 => endpoint.accept(1..endpoint.processes(), Some(patience), control)?,
            _ => vec![control(0, endpoint.call(0, patience)?)],
        };
        self.agree("version", env!("CARGO_PKG_VERSION"))?;
        endpoint.close_ranks(self.share(|| Ok(u64::from_le_bytes(random_bytes()?) | 1))?);
        self.agree("-n", &endpoint.processes().to_string())?;
        self.agree("-w", &self.workers.to_string())?;
        self.endpoint = Some(endpoint);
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

    /// What the dataflows so far have cost.
    pub fn usage(&self) -> Usage {
        self.usage.borrow().clone()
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
    ) -> Result<DataflowOutput<R>> {
        let ((sender, records), status) = (channel(), self.status.clone());
        let build = move |worker: &mut Worker| {
            let sender = sender.clone();
            worker.dataflow(|scope| {
                build(scope, &status).sink(Pipeline, "Results", move |(input, _)| {
                    input.for_each(|_, batch| drop(sender.send(std::mem::take(batch))));
                });
            });
        };
        let usage = (self.links())
            .and_then(|links| run_workers(self.workers, &links, &self.status, build, tick))
            .inspect_err(|error| self.status.fail(error.clone()));
        self.status.check()?;
        let (counted, shares): (Vec<_>, Vec<_>) =
            self.gather((self.status.take_totals(), usage?))?.into_iter().unzip();
        self.usage.borrow_mut().add(&shares);
        let mut totals = BTreeMap::new();
        for (name, amount) in counted.into_iter().flatten() {
            *totals.entry(name).or_default() += amount;
        }
        Ok(DataflowOutput { records: records.try_iter().flatten().collect(), totals })
    }

    /// Fresh connections for one dataflow: each process calls those before it. A caller may be long in
    /// coming, and if it is lost the heartbeat says so.
    fn links(&self) -> Result<Vec<Option<Link>>> {
        let Some(endpoint) = &self.endpoint else { return Ok(vec![None]) };
        let call = |peer| endpoint.call(peer, self.timeouts.silence).map(Some);
        let mut links = (0..self.process).map(call).collect::<Result<Vec<_>>>()?;
        links.push(None);
        links.extend(endpoint.accept(
            self.process + 1..endpoint.processes(),
            None,
            |_, link| Some(link),
        )?);
        Ok(links)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        Control::close_all(&self.controls);
    }
}

/// Starts to listen, unless the process is alone.
fn take_place(start: &Start, timeouts: Timeouts) -> Result<Option<(TcpListener, Place)>> {
    let silence = timeouts.silence;
    Ok(match start {
        Start::Local(lifeline) => {
            let failed = || "cannot listen on loopback";
            let listener = TcpListener::bind("127.0.0.1:0").context(failed)?;
            let Introduction { addresses, secret } =
                lifeline.introduce(listener.local_addr().context(failed)?.to_string())?;
            let (process, secret) = (lifeline.process, Secret::new(&secret));
            Some((listener, Place { process, addresses, secret, encrypts: false, silence }))
        }
        Start::ByHand { process, addresses, secret } if addresses.len() > 1 => {
            let (process, addresses, encrypts) = (*process, addresses.clone(), secret.is_some());
            let (listener, secret) = (
                listen(process, &addresses, encrypts)?,
                Secret::new(secret.as_deref().unwrap_or_default()),
            );
            Some((listener, Place { process, addresses, secret, encrypts, silence }))
        }
        Start::Alone | Start::ByHand { .. } => None,
    })
}

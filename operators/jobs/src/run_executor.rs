//! The dataflows of a running step.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use swathflow_raster::vsi::JobIo;
use swathflow_runner::Cluster;
use swathflow_tiles::prelude::*;
use swathflow_tiles::{BYTES_BETWEEN_TILES, DataflowOutput, Dispatcher, Shares, TIME_IN, Totals};

use crate::events::Event;
use crate::run::Run;

const CHECKPOINT_INTERVAL: Duration = Duration::from_millis(500);

impl Run<'_> {
    /// Announces `stage`, and has `work` run its dataflows, with a function to call now and then.
    fn in_stage<R>(
        &mut self,
        stage: &'static str,
        cache: usize,
        work: impl FnOnce(&mut dyn FnMut() -> Result<()>) -> Result<DataflowOutput<R>>,
    ) -> Result<DataflowOutput<R>> {
        swathflow_raster::set_cache_bytes(cache);
        (self.context.observer)(Event::Stage { command: self.summary.command.clone(), stage });
        let _stage =
            tracing::info_span!("stage", command = %self.summary.command, name = %stage).entered();
        let (mut checkpointed, mut share) = (Instant::now(), 0.0);
        let finished = work(&mut || {
            if let Some(now) = self.cluster.status().progress() {
                share = now.max(share);
                (self.context.observer)(Event::Progress { share });
            }
            if checkpointed.elapsed() >= CHECKPOINT_INTERVAL {
                self.stagings.iter().try_for_each(|staging| staging.checkpoint())?;
                checkpointed = Instant::now();
            }
            Ok(())
        })?;
        for (name, &amount) in &finished.totals {
            if let Some(operator) = name.strip_prefix(TIME_IN) {
                *self.summary.seconds_in.entry(operator.to_owned()).or_default() +=
                    amount as f64 / 1e9;
            }
        }
        self.summary.bytes_between_tiles += finished.totals.get(BYTES_BETWEEN_TILES).unwrap_or(&0);
        Ok(finished)
    }
}

impl Executor for Run<'_> {
    fn budget(&self) -> Budget {
        self.context.resources.budget()
    }

    fn dataflow_to_end<R: Send + 'static>(
        &mut self,
        stage: &'static str,
        cache: usize,
        build: impl for<'scope> Fn(Scope<'scope, u64>, &Status) -> StreamVec<'scope, u64, R>
        + Send
        + Sync
        + 'static,
    ) -> Result<DataflowOutput<R>> {
        let (cluster, io) = (self.cluster, JobIo::current());
        self.in_stage(stage, cache, |tick| {
            cluster.run(
                move |scope, status| {
                    io.enter();
                    build(scope, status)
                },
                tick,
            )
        })
    }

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
    ) -> Result<Totals> {
        let (cluster, io, dispatcher) =
            (self.cluster, JobIo::current(), self.dispatcher(workload)?);
        let (status, granted) = (cluster.status().clone(), Mutex::new(Vec::new()));
        // The first worker that comes to a region asks for it, and the others follow.
        let own = dispatcher.clone();
        let region = move |number: usize| {
            let mut granted = granted.lock().expect("no worker panicked");
            if granted.len() == number {
                granted.push(own.next_region()?);
            }
            Ok(granted[number])
        };
        let work = move |worker: &mut timely::worker::Worker| {
            io.enter();
            let kept = prepare();
            for region in (0..).map_while(|number| status.accept(region(number)).flatten()) {
                worker.dataflow(|scope| drop(build(scope, region, &kept, &status)));
                while worker.step_or_park(None) {
                    if status.has_failed() {
                        return;
                    }
                }
            }
        };
        let finished = self.in_stage(stage, cache, |tick| {
            Ok(DataflowOutput::<()> { records: Vec::new(), totals: cluster.run_apart(work, tick)? })
        });
        // Process 0 must answer requests until all have finished.
        drop(dispatcher);
        Ok(finished?.totals)
    }

    fn dispatcher(&mut self, workload: &Workload) -> Result<Dispatcher> {
        dispatcher(self.cluster, workload)
    }

    fn gather<V: Serialize + DeserializeOwned>(&mut self, value: V) -> Result<Vec<V>> {
        // The cluster's own encoding is JSON, which is bulky and has no NaN.
        let packed = bincode::serialize(&value).context(|| "cannot send a value")?;
        drop(value);
        let unreadable = || "another process runs another job";
        let unpack = |bytes: Vec<u8>| bincode::deserialize(&bytes).context(unreadable);
        self.cluster.gather_bytes(packed)?.into_iter().map(unpack).collect()
    }
}

/// Starts to share `workload` among the processes of `cluster`. All must call it.
pub(crate) fn dispatcher(cluster: &Cluster, workload: &Workload) -> Result<Dispatcher> {
    let mut shares = Shares::new(workload, cluster.workers_by_process());
    let started = Instant::now();
    let service = cluster.serve(move |process, ()| shares.grant(process, started.elapsed()))?;
    let status = cluster.status().clone();
    Ok(Dispatcher::new(workload, cluster.workers(), cluster.own_workers(), move || {
        let grant = service.call(())?;
        grant.inspect(|grant| status.begin_part(grant.progress));
        Ok(grant.map(|grant| grant.region))
    }))
}

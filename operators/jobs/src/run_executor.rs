//! The dataflows of a running step.

use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use swathflow_raster::vsi::JobIo;
use swathflow_tiles::prelude::*;
use swathflow_tiles::{BYTES_BETWEEN_TILES, DataflowOutput, Dispatcher, TIME_IN, Totals};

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
        let (command, position) = (self.summary.command.clone(), self.context.position);
        (self.context.observer)(Event::Stage { command, stage, position });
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
        let (cluster, io) = (self.cluster, JobIo::current());
        let prepare = move || {
            io.enter();
            prepare()
        };
        let finished = self.in_stage(stage, cache, |tick| {
            let totals = cluster.run_by_regions(workload, prepare, build, tick)?;
            Ok(DataflowOutput::<()> { records: Vec::new(), totals })
        });
        Ok(finished?.totals)
    }

    fn dispatcher(&mut self, workload: &Workload) -> Result<Dispatcher> {
        self.cluster.dispatcher(workload)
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

//! Work that goes to whichever process is free.

use std::sync::Mutex;
use std::time::Instant;

use swathflow_tiles::prelude::*;
use swathflow_tiles::{Dispatcher, Shares, Totals};
use timely::worker::Worker;

use crate::Cluster;
use crate::util::lock;

impl Cluster {
    /// Starts to share `workload` among the processes. All must call it.
    ///
    /// # Errors
    ///
    /// Fails if another process has.
    pub fn dispatcher(&self, workload: &Workload) -> Result<Dispatcher> {
        let mut shares = Shares::new(workload, self.workers_by_process());
        let started = Instant::now();
        let service = self.serve(move |process, ()| shares.grant(process, started.elapsed()))?;
        let status = self.status().clone();
        Ok(Dispatcher::new(workload, self.workers(), self.own_workers(), move || {
            let grant = service.call(())?;
            grant.inspect(|grant| status.begin_part(grant.progress));
            Ok(grant.map(|grant| grant.region))
        }))
    }

    /// Does the work of [`Executor::dataflow_by_regions`], and calls `tick` now and then.
    ///
    /// # Errors
    ///
    /// Fails in every process if an operator or `tick` has failed in any.
    pub fn run_by_regions<S>(
        &self,
        workload: &Workload,
        prepare: impl Fn() -> S + Send + Sync + 'static,
        build: impl for<'scope> Fn(Scope<'scope, u64>, Rect, &S, &Status) -> StreamVec<'scope, u64, ()>
        + Send
        + Sync
        + 'static,
        tick: impl FnMut() -> Result<()>,
    ) -> Result<Totals> {
        // This handle outlives the workers', since process 0 must answer requests until all have finished.
        let dispatcher = self.dispatcher(workload)?;
        let (own, status, granted) =
            (dispatcher.clone(), self.status().clone(), Mutex::new(Vec::new()));
        // The first worker that comes to a region asks for it, and the others follow.
        let region = move |number: usize| {
            let mut granted = lock(&granted);
            if granted.len() == number {
                granted.push(own.next_region()?);
            }
            Ok(granted[number])
        };
        let work = move |worker: &mut Worker| {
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
        self.run_apart(work, tick)
    }
}

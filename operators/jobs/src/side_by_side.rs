//! Steps that are too small for a whole cluster, each in one process.

use serde::Serialize;
use serde::de::DeserializeOwned;
use swathflow_runner::Cluster;
use swathflow_tiles::{Result, Status};

use crate::executor::plan_unchecked;
use crate::options::{Options, Resources};
use crate::step::Job;

/// With fewer tiles than this for each worker, a step's borders and waits cost over a tenth of its time.
const ENOUGH_TILES: usize = 32;
/// With this many steps for each process, the last one of a slow process keeps the others waiting little.
const ENOUGH_STEPS: usize = 16;

/// Returns how many of `count` jobs like `first` should run [`side_by_side`]. All processes work on each of the
/// rest together. Every process of `cluster` calls this.
///
/// # Errors
///
/// Fails if the run does meanwhile.
pub fn count_side_by_side(
    count: usize,
    first: &dyn Job,
    options: &Options,
    resources: &Resources,
    cluster: &Cluster,
) -> Result<usize> {
    let processes = cluster.processes();
    if processes == 1 || count < processes {
        return Ok(0);
    }
    let peers: usize = cluster.workers_by_process().iter().sum();
    let is_small = || {
        let step = plan_unchecked(first, options, &Resources { processes: 1, ..*resources });
        step.is_ok_and(|step| {
            step.tiles.ids().len() < ENOUGH_TILES * peers || count >= ENOUGH_STEPS * processes
        })
    };
    cluster.share(|| Ok(if is_small() { count - count % processes } else { 0 }))
}

/// Calls `work` once for each number below `count`, in whichever process is free, with a cluster of that process
/// alone. Every process of `cluster` calls this, and gets all the outcomes in order.
///
/// # Errors
///
/// Fails if the run does meanwhile. An error of `work` stops no other call.
pub fn side_by_side<R: Serialize + DeserializeOwned>(
    cluster: &Cluster,
    count: usize,
    mut work: impl FnMut(usize, &Cluster) -> Result<R>,
) -> Result<Vec<Result<R>>> {
    let mut numbers = 0..count;
    let queue = cluster.serve(move |_, ()| numbers.next())?;
    let (mut own, mut usages) = (Vec::new(), Vec::new());
    while let Some(number) = queue.call(())? {
        let status = Status::default();
        let (follower, whole) = (status.clone(), cluster.status().clone());
        cluster.status().on_failure(move || _ = follower.accept(whole.check()));
        let alone = cluster.alone(&status)?;
        own.push((number, work(number, &alone)));
        usages.push(alone.usage());
        cluster.status().check()?;
    }
    cluster.add_usage_of(&usages)?;
    let mut all = Vec::from_iter(cluster.gather(own)?.into_iter().flatten());
    all.sort_by_key(|(number, _)| *number);
    Ok(all.into_iter().map(|(_, outcome)| outcome).collect())
}

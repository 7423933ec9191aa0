//! Work on whole files, which goes to whichever thread of whichever process is free.

use std::sync::Mutex;

use serde::Serialize;
use serde::de::DeserializeOwned;
use swathflow_runner::Cluster;
use swathflow_tiles::catch_panic;

use crate::prelude::*;
use crate::vsi::JobIo;

/// The threads for work that mostly waits for a disk or a store.
pub(super) const WAITING_THREADS: usize = 4;

/// Has the `threads` of every process `work` on its `own` tasks, and then on the leader's `shared` ones. Each
/// process then calls `finish`, and gets the results of all.
pub(super) fn share_out<T, R>(
    cluster: &Cluster,
    threads: usize,
    own: Vec<T>,
    mut shared: impl Iterator<Item = T> + Send + 'static,
    work: impl Fn(T) -> Result<R> + Sync,
    finish: impl FnOnce() -> Result<()>,
) -> Result<Vec<R>>
where
    T: Serialize + DeserializeOwned + Send,
    R: Serialize + DeserializeOwned + Send,
{
    let service = cluster.serve(move |_, ()| shared.next())?;
    let own = Mutex::new(own.into_iter());
    let next = || {
        let task = lock(&own).next();
        task.map_or_else(|| service.call(()), |task| Ok(Some(task)))
    };
    let results = in_threads(threads, cluster.status(), next, work)?;
    finish().inspect_err(|error| cluster.status().fail(error.clone()))?;
    Ok(cluster.gather(results)?.into_iter().flatten().collect())
}

/// Has up to so many `threads` of this process `work` on `tasks`. The results come in no fixed order.
pub(super) fn each_in_threads<T: Send, R: Send>(
    threads: usize,
    status: &Status,
    tasks: Vec<T>,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let threads = threads.min(tasks.len());
    let tasks = Mutex::new(tasks.into_iter());
    in_threads(threads, status, || Ok(lock(&tasks).next()), work)
}

/// Works on this thread and on more until there is no `next` task. An error goes to `status`, and stops them all.
fn in_threads<T, R: Send>(
    threads: usize,
    status: &Status,
    next: impl Fn() -> Result<Option<T>> + Sync,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let (job, results) = (JobIo::current(), Mutex::new(Vec::new()));
    let drain = || {
        while let Some(task) = status.check().and_then(|()| next())? {
            let result = vsi::check_io_errors(work(task))?;
            lock(&results).push(result);
        }
        Ok(())
    };
    let run = || {
        job.enter();
        status.accept(catch_panic("a writer", drain).flatten());
    };
    std::thread::scope(|scope| {
        (1..threads).for_each(|_| drop(scope.spawn(run)));
        run();
    });
    status.check().map(|()| std::mem::take(&mut *lock(&results)))
}

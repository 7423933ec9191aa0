use std::any::Any;
use std::net::TcpStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use swathflow_tiles::{Context, Error, Result, Status};
use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::{AllocatorBuilder, Hooks};
use timely::worker::Worker;

use crate::panic_text;

/// How often the caller's `tick` runs.
const TICK: Duration = Duration::from_millis(100);

/// After an error, how long workers get to finish the tile that they are on.
const GRACE: Duration = Duration::from_secs(1);

/// Runs the dataflows that `build` makes on `count` threads until they end or `status` fails.
/// `sockets` lead to the other processes, with `None` in this one's place.
pub(crate) fn run_workers(
    count: usize,
    sockets: Vec<Option<TcpStream>>,
    status: &Status,
    build: impl Fn(&mut Worker) + Send + Sync + 'static,
    mut tick: impl FnMut() -> Result<()>,
) -> Result<()> {
    let (allocators, network) = allocators(count, sockets)?;
    let (shared, config) = (status.clone(), timely::WorkerConfig::default());
    let threads = timely::execute::execute_from(allocators, network, config, move |worker| {
        let thread = std::thread::current();
        shared.on_failure(move || thread.unpark());
        catching(&shared, || {
            build(worker);
            while !shared.has_failed() && worker.step_or_park(None) {}
        });
        worker
            .installed_dataflows()
            .into_iter()
            .for_each(|dataflow| worker.drop_dataflow(dataflow));
    });
    let threads = threads.context(|| "cannot start the workers")?;

    let ((wake, woken), (joining, joined)) = (channel(), channel::<()>());
    let (on_failure, shared) = (wake.clone(), status.clone());
    status.on_failure(move || on_failure.send(()).unwrap_or_default());
    std::thread::spawn(move || {
        catching(&shared, || {
            threads.join().into_iter().for_each(|outcome| outcome.expect("a worker failed to stop"))
        });
        drop(joining);
        wake.send(())
    });
    while woken.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
        status.accept(tick());
    }
    joined.recv_timeout(GRACE).unwrap_or_default();
    status.check()
}

fn allocators(
    count: usize,
    sockets: Vec<Option<TcpStream>>,
) -> Result<(Vec<AllocatorBuilder>, Box<dyn Any + Send>)> {
    if sockets.len() == 1 {
        let config =
            if count == 1 { timely::Config::thread() } else { timely::Config::process(count) };
        return config.communication.try_build().context(|| "cannot start the workers");
    }
    let (hooks, process) = (
        Hooks::default(),
        sockets.iter().position(Option::is_none).expect("this process has a place"),
    );
    let local = ProcessBuilder::new_typed_vector(count, hooks.refill.clone(), hooks.spill.clone());
    let (builders, guard) =
        initialize_networking_from_sockets(local, sockets, process, count, hooks)
            .context(|| "cannot start the network")?;
    Ok((builders.into_iter().map(AllocatorBuilder::Tcp).collect(), Box::new(guard)))
}

fn catching(status: &Status, work: impl FnOnce()) {
    let Err(payload) = catch_unwind(AssertUnwindSafe(work)) else { return };
    let text = panic_text(&*payload);
    // timely panics like this when it loses a peer. The control connection is about to say which.
    if ["poisoned", "thread panic", "MergeQueue", "failed to stop"]
        .iter()
        .any(|sign| text.contains(sign))
    {
        let (failed, failure) = channel();
        status.on_failure(move || failed.send(()).unwrap_or_default());
        failure.recv_timeout(GRACE).unwrap_or_default();
    }
    status.fail(Error::Failed(format!("a worker panicked: {text}")));
}

use std::any::Any;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use swathflow_tiles::{Context, Error, Result, Status};
use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::allocator::zero_copy::stream::Stream;
use timely::communication::{AllocatorBuilder, Hooks};
use timely::worker::Worker;

use crate::link::Link;
use crate::usage::thread_time;
use crate::{Usage, panic_text};

/// How often the caller's `tick` runs.
const TICK: Duration = Duration::from_millis(100);

/// After an error, how long workers get to finish the tile that they are on.
const GRACE: Duration = Duration::from_secs(1);

/// Runs the dataflows that `build` makes on `count` threads until they end or `status` fails.
/// `links` lead to the other processes, with `None` in this one's place. Returns this one's usage.
pub(crate) fn run_workers(
    count: usize,
    links: &[Option<Link>],
    status: &Status,
    build: impl Fn(&mut Worker) + Send + Sync + 'static,
    mut tick: impl FnMut() -> Result<()>,
) -> Result<Usage> {
    let watched = |link: &Link| Watched { link: link.clone(), status: status.clone() };
    let sockets = links.iter().map(|link| link.as_ref().map(watched)).collect();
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
        thread_time().as_secs_f64()
    });
    let threads = threads.context(|| "cannot start the workers")?;

    let ((wake, woken), (joining, joined)) = (channel(), channel());
    let (on_failure, shared) = (wake.clone(), status.clone());
    status.on_failure(move || on_failure.send(()).unwrap_or_default());
    std::thread::spawn(move || {
        catching(&shared, || {
            let seconds: Result<_, _> = threads.join().into_iter().collect();
            drop(joining.send(seconds.expect("a worker failed to stop")));
        });
        drop(joining);
        wake.send(())
    });
    while woken.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
        status.accept(tick());
    }
    let worker_seconds = joined.recv_timeout(GRACE).unwrap_or_default();
    let bytes_received = vec![links.iter().flatten().map(Link::received).sum()];
    status.check().map(|()| Usage { worker_seconds, bytes_received })
}

/// A link as timely's socket. timely can only panic at a fault, so this names it first.
#[derive(Clone)]
struct Watched {
    link: Link,
    status: Status,
}

impl Watched {
    fn report(&self, cause: &io::Error) {
        // A process that stops for a reason is about to say so on its control connection.
        self.status.check_for(GRACE).unwrap_or_default();
        self.status.fail(self.link.lost(cause));
        self.link.sever();
    }
}

impl Read for Watched {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.link.read(bytes).inspect_err(|cause| self.report(cause))
    }
}

impl Write for Watched {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.link.write(bytes).inspect_err(|cause| self.report(cause))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for Watched {
    fn try_clone(&self) -> io::Result<Self> {
        Ok(self.clone())
    }

    fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        if nonblocking { Err(io::ErrorKind::Unsupported.into()) } else { Ok(()) }
    }

    fn shutdown(&self, _: Shutdown) -> io::Result<()> {
        self.link.end().inspect_err(|cause| self.report(cause))
    }
}

fn allocators(
    count: usize,
    sockets: Vec<Option<Watched>>,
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
        status.check_for(GRACE).unwrap_or_default();
    }
    status.fail(Error::failed(format!("a worker panicked: {text}")));
}

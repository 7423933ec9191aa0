use std::any::Any;
use std::cell::Cell;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::rc::Rc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use swathflow_tiles::{Context, Result, Status, catch_panic};
use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::allocator::zero_copy::stream::Stream;
use timely::communication::{AllocatorBuilder, Hooks};
use timely::logging::{ParkEvent, TimelyEvent, TimelyEventBuilder};
use timely::worker::Worker;

use crate::connection::Connection;
use crate::usage::thread_time;

/// The time between calls of the caller's `tick`.
const TICK: Duration = Duration::from_millis(100);

/// The time that workers get after an error, to finish the tile that they are on.
const GRACE: Duration = Duration::from_secs(1);

/// Runs the dataflows that `build` makes on `count` threads until they end or `status` fails.
/// `connections` lead to the other processes, with `None` in this one's place. Returns each worker's CPU seconds.
pub(crate) fn run_workers(
    count: usize,
    connections: &[Option<Connection>],
    status: &Status,
    build: impl Fn(&mut Worker) + Send + Sync + 'static,
    mut tick: impl FnMut() -> Result<()>,
) -> Result<Vec<f64>> {
    let socket = |connection: &Connection| TimelySocket {
        connection: connection.clone(),
        status: status.clone(),
    };
    let sockets = connections.iter().map(|connection| connection.as_ref().map(socket)).collect();
    let (allocators, network) = allocators(count, sockets)?;
    let shared = status.clone();
    let config = timely::WorkerConfig::default();
    let stage = tracing::Span::current();
    let threads = timely::execute::execute_from(allocators, network, config, move |worker| {
        let started = Instant::now();
        let parked = measure_parking(worker);
        let thread = std::thread::current();
        shared.on_failure(move || thread.unpark());
        catching(&shared, || {
            build(worker);
            while !shared.has_failed() && worker.has_dataflows() {
                worker.step_or_park(None);
            }
        });
        for dataflow in worker.installed_dataflows() {
            worker.drop_dataflow(dataflow);
        }
        let (index, parked, cpu) = (worker.index(), parked.get(), thread_time());
        let busy = started.elapsed().saturating_sub(parked);
        tracing::info!(parent: &stage, "worker {index}: busy {busy:.2?}, parked {parked:.2?}, CPU {cpu:.2?}");
        cpu.as_secs_f64()
    });
    let threads = threads.context(|| "cannot start the workers")?;

    let (wake, woken) = mpsc::channel();
    let (joining, joined) = mpsc::channel();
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
    let mut ticks = 0;
    while woken.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
        status.accept(tick());
        ticks += 1;
        if let Some(share) = status.progress().filter(|_| ticks % 10 == 0) {
            tracing::debug!("{:.0}% done", 100.0 * share);
        }
    }
    let worker_seconds = joined.recv_timeout(GRACE).unwrap_or_default();
    connections.iter().flatten().for_each(Connection::log_traffic);
    status.check().map(|()| worker_seconds)
}

/// Returns a running total of the time for which `worker` is parked. It stays 0 unless it would be logged.
fn measure_parking(worker: &Worker) -> Rc<Cell<Duration>> {
    let total = Rc::<Cell<Duration>>::default();
    let sum = Rc::clone(&total);
    let mut since = Duration::ZERO;
    if let Some(mut loggers) =
        worker.log_register().filter(|_| tracing::enabled!(tracing::Level::INFO))
    {
        loggers.insert::<TimelyEventBuilder, _>("timely", move |_, events| {
            for (time, event) in events.iter().flatten() {
                match event {
                    TimelyEvent::Park(ParkEvent::Park(_)) => since = *time,
                    TimelyEvent::Park(ParkEvent::Unpark) => sum.set(sum.get() + (*time - since)),
                    _ => {}
                }
            }
        });
    }
    total
}

/// A connection as timely's socket. timely can only panic when one breaks, so this records the cause first.
#[derive(Clone)]
struct TimelySocket {
    connection: Connection,
    status: Status,
}

impl TimelySocket {
    fn report(&self, cause: &io::Error) {
        // A process that stops for a reason is about to say so on its control connection.
        self.status.check_for(GRACE).unwrap_or_default();
        self.status.fail(self.connection.lost(cause));
        self.connection.shutdown();
    }
}

impl Read for TimelySocket {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.connection.read(bytes).inspect_err(|cause| self.report(cause))
    }
}

impl Write for TimelySocket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.connection.write(bytes).inspect_err(|cause| self.report(cause))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for TimelySocket {
    fn try_clone(&self) -> io::Result<Self> {
        Ok(self.clone())
    }

    fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        if nonblocking { Err(io::ErrorKind::Unsupported.into()) } else { Ok(()) }
    }

    fn shutdown(&self, _: Shutdown) -> io::Result<()> {
        self.connection.end().inspect_err(|cause| self.report(cause))
    }
}

fn allocators(
    count: usize,
    sockets: Vec<Option<TimelySocket>>,
) -> Result<(Vec<AllocatorBuilder>, Box<dyn Any + Send>)> {
    if sockets.len() == 1 {
        let config =
            if count == 1 { timely::Config::thread() } else { timely::Config::process(count) };
        return config.communication.try_build().context(|| "cannot start the workers");
    }
    let hooks = Hooks::default();
    let process = sockets.iter().position(Option::is_none).expect("this process has no socket");
    let local = ProcessBuilder::new_typed_vector(count, hooks.refill.clone(), hooks.spill.clone());
    let (builders, guard) =
        initialize_networking_from_sockets(local, sockets, process, count, hooks)
            .context(|| "cannot start the network")?;
    Ok((builders.into_iter().map(AllocatorBuilder::Tcp).collect(), Box::new(guard)))
}

fn catching(status: &Status, work: impl FnOnce()) {
    let Err(error) = catch_panic("a worker", work) else { return };
    // timely panics like this when it loses a peer. The control connection is about to say which.
    let signs = ["poisoned", "thread panic", "MergeQueue", "failed to stop"];
    if signs.iter().any(|sign| error.to_string().contains(sign)) {
        status.check_for(GRACE).unwrap_or_default();
    }
    status.fail(error);
}

//! The buffer in which one process's blocks wait, until a thread of its own stores them as a shard.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use swathflow_tiles::{TileId, catch_panic};

use crate::prelude::*;
use crate::vsi::JobIo;

const WORKERS_PER_THREAD: usize = 4;
/// A long step makes fewer shards, and a loss then costs it at most one part in so many.
const PARTS_OF_STEP: u32 = 100;

/// Returns the bytes at which a shard is full, and the time after which it is stored anyway.
fn limits(is_on_store: bool) -> (usize, Duration) {
    match is_on_store {
        true => (8 << 20, Duration::from_secs(2)),
        false => (4 << 20, Duration::from_millis(500)),
    }
}

/// Returns the most bytes that wait to be stored in a process with so many `workers`.
pub fn shard_bytes(workers: usize) -> usize {
    (workers.div_ceil(WORKERS_PER_THREAD) + 1) * limits(vsi::store_bytes() > 0).0
}

/// A compressed block that is yet to be stored.
pub(super) struct Pending {
    pub file: usize,
    pub block: TileId,
    pub checksum: u32,
    pub bytes: Vec<u8>,
}

pub(super) struct Batcher {
    shared: Arc<Shared>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    capacity: usize,
    interval: Duration,
    started: Instant,
    status: Status,
}

#[derive(Default)]
struct State {
    blocks: Vec<Pending>,
    bytes: usize,
    /// The time by which the blocks are to be stored, if there are any.
    due: Option<Instant>,
    storing: usize,
    is_closed: bool,
}

impl Batcher {
    /// Starts the threads that call `store` for a process with so many `workers`. An error goes to `status`.
    pub fn new(
        is_on_store: bool,
        workers: usize,
        status: &Status,
        store: impl Fn(Vec<Pending>) -> Result<()> + Clone + Send + 'static,
    ) -> Self {
        let (capacity, interval) = limits(is_on_store);
        let shared = Arc::new(Shared {
            state: Mutex::default(),
            changed: Condvar::new(),
            capacity,
            interval,
            started: Instant::now(),
            status: status.clone(),
        });
        let watched = Arc::downgrade(&shared);
        status.on_failure(move || watched.upgrade().iter().for_each(|shared| shared.close()));
        let start = |_| {
            let (shared, store, job) = (Arc::clone(&shared), store.clone(), JobIo::current());
            std::thread::spawn(move || {
                job.enter();
                while let Some(blocks) = shared.take() {
                    shared.status.accept(catch_panic("a writer", || store(blocks)).flatten());
                    lock(&shared.state).storing -= 1;
                    shared.changed.notify_all();
                }
            })
        };
        let threads = Mutex::new((0..workers.div_ceil(WORKERS_PER_THREAD)).map(start).collect());
        Self { shared, threads }
    }

    /// Adds `block`, and waits for room if the buffer is full.
    pub fn push(&self, block: Pending) -> Result<()> {
        let shared = &self.shared;
        let mut state = shared.wait_while(lock(&shared.state), |it| it.bytes >= shared.capacity)?;
        state.bytes += block.bytes.len() + size_of::<Pending>();
        state.blocks.push(block);
        if state.due.is_none() || state.bytes >= shared.capacity {
            let interval = shared.interval.max(shared.started.elapsed() / PARTS_OF_STEP);
            let is_full = state.bytes >= shared.capacity;
            state.due = Some(Instant::now() + if is_full { Duration::ZERO } else { interval });
            shared.changed.notify_all();
        }
        Ok(())
    }

    /// Waits until all that was pushed is stored.
    pub fn flush(&self) -> Result<()> {
        let mut state = lock(&self.shared.state);
        state.due = state.due.map(|_| Instant::now());
        self.shared.changed.notify_all();
        drop(self.shared.wait_while(state, |state| state.due.is_some() || state.storing > 0)?);
        self.shared.status.check()
    }

    /// Drops what waits, and waits for the threads to end.
    pub fn close(&self) {
        self.shared.close();
        lock(&self.threads).drain(..).for_each(|thread| drop(thread.join()));
    }
}

impl Shared {
    fn close(&self) {
        lock(&self.state).is_closed = true;
        self.changed.notify_all();
    }

    fn wait_while<'a>(
        &self,
        state: MutexGuard<'a, State>,
        condition: impl Fn(&State) -> bool,
    ) -> Result<MutexGuard<'a, State>> {
        let waited = self.changed.wait_while(state, |state| !state.is_closed && condition(state));
        let state = waited.unwrap_or_else(PoisonError::into_inner);
        if state.is_closed {
            self.status.check()?;
            bail!("a block came after its output was closed");
        }
        Ok(state)
    }

    /// Waits for the next shard's blocks, unless the buffer is closed.
    fn take(&self) -> Option<Vec<Pending>> {
        let mut state = lock(&self.state);
        loop {
            state = self.wait_while(state, |state| state.due.is_none()).ok()?;
            let left = state.due?.saturating_duration_since(Instant::now());
            if left.is_zero() {
                break;
            }
            state =
                self.changed.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0;
        }
        (state.bytes, state.due) = (0, None);
        state.storing += 1;
        self.changed.notify_all();
        Some(std::mem::take(&mut state.blocks))
    }
}

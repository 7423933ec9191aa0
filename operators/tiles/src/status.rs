use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use serde::Serialize;

use crate::{Error, Result};

/// The total of what tiles have told their neighbours, in bytes.
pub const BYTES_BETWEEN_TILES: &str = "bytes between tiles";

/// Before the name of a [`work`](crate::Work::work) operator: the total of its time, in nanoseconds.
pub const TIME_IN: &str = "time in ";

/// The first error, the progress and the running totals of the operators in one process. Clones share them.
#[derive(Clone, Default)]
pub struct Status(Arc<Shared>);

#[derive(Default)]
struct Shared {
    error: OnceLock<Error>,
    watchers: Mutex<Vec<Box<dyn FnOnce() + Send>>>,
    /// Goes with the lock on the watchers.
    failure: Condvar,
    totals: Mutex<BTreeMap<String, u64>>,
    progress: Mutex<Vec<Arc<Meter>>>,
}

/// How far one point in a dataflow has come.
pub struct Meter {
    done: AtomicUsize,
    total: usize,
}

impl Meter {
    /// Counts one more tile.
    pub fn tick(&self) {
        self.done.fetch_add(1, Relaxed);
    }
}

/// A worker that panics must still be able to say so.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Status {
    /// Records `error`, unless there is an earlier one.
    pub fn fail(&self, error: Error) {
        if self.0.error.set(error).is_ok() {
            let watchers = std::mem::take(&mut *lock(&self.0.watchers));
            self.0.failure.notify_all();
            watchers.into_iter().for_each(|watcher| watcher());
        }
    }

    /// The value of `result`, or `None` with its error recorded.
    pub fn accept<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.fail(error)).ok()
    }

    /// The first error, if there has been one.
    pub fn check(&self) -> Result<()> {
        self.0.error.get().cloned().map_or(Ok(()), Err)
    }

    /// The same, after waiting up to `time` for one.
    pub fn check_for(&self, time: Duration) -> Result<()> {
        let is_sound = |_: &mut _| !self.has_failed();
        drop(self.0.failure.wait_timeout_while(lock(&self.0.watchers), time, is_sound));
        self.check()
    }

    /// Whether there has been an error.
    pub fn has_failed(&self) -> bool {
        self.0.error.get().is_some()
    }

    /// Calls `watcher` at the first error, or now if that has been.
    pub fn on_failure(&self, watcher: impl FnOnce() + Send + 'static) {
        let mut watchers = lock(&self.0.watchers);
        if self.has_failed() {
            drop(watchers);
            watcher();
        } else {
            watchers.push(Box::new(watcher));
        }
    }

    /// Adds `amount` to the total called `name`.
    pub fn count(&self, name: &str, amount: u64) {
        let mut totals = lock(&self.0.totals);
        match totals.get_mut(name) {
            Some(total) => *total += amount,
            None => totals.extend([(name.to_owned(), amount)]),
        }
    }

    /// Adds what `message` would take on the wire to [`BYTES_BETWEEN_TILES`], wherever it goes.
    pub fn count_message(&self, message: &impl Serialize) {
        self.count(BYTES_BETWEEN_TILES, bincode::serialized_size(message).unwrap_or_default());
    }

    /// A meter for a point in the dataflow that `total` tiles will pass.
    pub fn meter(&self, total: usize) -> Arc<Meter> {
        let meter = Arc::new(Meter { done: AtomicUsize::new(0), total });
        lock(&self.0.progress).push(Arc::clone(&meter));
        meter
    }

    /// The share done, from 0 to 1, at the meter that is furthest behind.
    pub fn progress(&self) -> Option<f64> {
        let share = |meter: &Arc<Meter>| meter.done.load(Relaxed) as f64 / meter.total as f64;
        lock(&self.0.progress).iter().map(share).reduce(f64::min)
    }

    /// Returns the totals, and starts them and the progress again from nothing.
    pub fn take_totals(&self) -> BTreeMap<String, u64> {
        lock(&self.0.progress).clear();
        std::mem::take(&mut lock(&self.0.totals))
    }
}

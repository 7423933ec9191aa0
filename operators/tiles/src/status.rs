use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use serde::Serialize;

use crate::{Error, Result};

/// The name of the total of the messages between tiles, in bytes.
pub const BYTES_BETWEEN_TILES: &str = "bytes between tiles";

/// The prefix that, with a [`work`](crate::Work::work) operator's name, names its total time in nanoseconds.
pub const TIME_IN: &str = "time in ";

/// The first error, the progress and the running totals of the operators in one process. Clones share them.
#[derive(Clone, Default)]
pub struct Status(Arc<Shared>);

#[derive(Default)]
struct Shared {
    error: OnceLock<Error>,
    watchers: Mutex<Vec<Box<dyn FnOnce() + Send>>>,
    /// Signals the first error, under the lock on `watchers`.
    failure: Condvar,
    totals: Mutex<BTreeMap<String, u64>>,
    progress: Mutex<Vec<Arc<Meter>>>,
    /// The progress of the whole when the meters start and end, if they measure only a part.
    part: Mutex<Option<[f64; 2]>>,
}

/// A count of the tiles that have passed one point in a dataflow.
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

/// Locks `mutex` even if it is poisoned, since a worker that panics must still be able to report that.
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

    /// Returns the value of `result`, or records its error and returns `None`.
    pub fn accept<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.fail(error)).ok()
    }

    /// Checks that no operator has failed.
    ///
    /// # Errors
    ///
    /// Returns the first error that was recorded.
    pub fn check(&self) -> Result<()> {
        self.0.error.get().cloned().map_or(Ok(()), Err)
    }

    /// Waits up to `time` for an operator to fail.
    ///
    /// # Errors
    ///
    /// Returns the first error that was recorded, as soon as there is one.
    pub fn check_for(&self, time: Duration) -> Result<()> {
        let is_sound = |_: &mut _| !self.has_failed();
        drop(self.0.failure.wait_timeout_while(lock(&self.0.watchers), time, is_sound));
        self.check()
    }

    /// Tells whether an error has been recorded.
    pub fn has_failed(&self) -> bool {
        self.0.error.get().is_some()
    }

    /// Calls `watcher` at the first error, or at once if there has been one.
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

    /// Adds the serialised size of `message` to [`BYTES_BETWEEN_TILES`], whether or not it leaves the worker.
    pub fn count_message(&self, message: &impl Serialize) {
        self.count(BYTES_BETWEEN_TILES, bincode::serialized_size(message).unwrap_or_default());
    }

    /// Adds a progress meter for a point in the dataflow that `total` tiles will pass.
    pub fn meter(&self, total: usize) -> Arc<Meter> {
        let meter = Arc::new(Meter { done: AtomicUsize::new(0), total });
        lock(&self.0.progress).push(Arc::clone(&meter));
        meter
    }

    /// Drops the meters. The next ones measure the part of the work that takes the whole from one
    /// [`progress`](Self::progress) to another.
    pub fn begin_part(&self, from_and_to: [f64; 2]) {
        lock(&self.0.progress).clear();
        *lock(&self.0.part) = Some(from_and_to);
    }

    /// Returns the share done, from 0 to 1, at the meter that is furthest behind, or `None` without a meter.
    pub fn progress(&self) -> Option<f64> {
        let share = |meter: &Arc<Meter>| meter.done.load(Relaxed) as f64 / meter.total as f64;
        let done = lock(&self.0.progress).iter().map(share).reduce(f64::min);
        lock(&self.0.part).map(|[from, to]| from + done.unwrap_or(0.0) * (to - from)).or(done)
    }

    /// Returns the totals by name, and resets them and the progress.
    pub fn take_totals(&self) -> BTreeMap<String, u64> {
        lock(&self.0.progress).clear();
        *lock(&self.0.part) = None;
        std::mem::take(&mut lock(&self.0.totals))
    }
}

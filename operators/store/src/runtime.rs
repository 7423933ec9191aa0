//! The threads that drive connections and uploads.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use tokio::runtime::{Builder, Runtime};

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(cores.div_ceil(4).min(8)).thread_name("store").enable_all();
    builder.build().expect("the system starts threads")
});

/// Runs `work` on this thread. Unlike the runtime's own call, this also works within an embedder's runtime.
pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> T {
    let _context = RUNTIME.enter();
    pollster::block_on(tokio::task::unconstrained(work))
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

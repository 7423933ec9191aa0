//! Returns freed memory to the system while a process is near its budget.
//!
//! A plan counts the memory that is in use. mimalloc also keeps what has been freed, for seconds and whatever its
//! amount. Reusing that is much faster than faulting in fresh pages, so it stays while the budget has room for it.

use std::ptr::null_mut;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Duration;

use mimalloc::sys::{mi_arenas_purge, mi_process_info};

/// How often the resident memory is read. The last quarter of the budget must hold what workers fill meanwhile.
const INTERVAL: Duration = Duration::from_millis(10);

/// Watches the resident memory of this process, until it is dropped. It frees nothing under another allocator.
pub(super) struct Trimmer {
    _stop: Sender<()>,
}

impl Trimmer {
    /// Starts a thread that trims the heap whenever over three quarters of `budget` bytes are resident.
    pub fn start(budget: usize) -> Self {
        let (stop, stopped) = channel();
        std::thread::spawn(move || {
            while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                if resident_bytes() > budget / 4 * 3 {
                    // SAFETY: any thread may call it at any time, and it touches only pages that are free.
                    unsafe { mi_arenas_purge() };
                }
            }
        });
        Self { _stop: stop }
    }
}

fn resident_bytes() -> usize {
    let (mut bytes, skip) = (0, null_mut());
    // SAFETY: it writes only through the pointers that are not null.
    unsafe { mi_process_info(skip, skip, skip, &raw mut bytes, skip, skip, skip, skip) };
    bytes
}

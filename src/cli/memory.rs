//! The return of freed pages to the system.

use std::ptr::null_mut;
use std::time::Duration;

use mimalloc::sys::{mi_arenas_purge, mi_process_info};

/// The time between readings of the resident memory. The last quarter of the budget must hold what workers
/// allocate meanwhile.
const INTERVAL: Duration = Duration::from_millis(10);

/// Starts a thread that trims the heap whenever over three quarters of `budget` bytes are resident.
///
/// A plan counts the memory that is in use. mimalloc also keeps what has been freed, for seconds and whatever its
/// amount. Reusing that is much faster than faulting in fresh pages, so it stays while the budget has room for it.
#[expect(unsafe_code, reason = "mimalloc has no safe interface to these calls")]
pub fn trim_heap_near(budget: usize) {
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(INTERVAL);
            let (mut resident, skip) = (0, null_mut());
            // SAFETY: the call writes only through the pointers that are not null.
            unsafe { mi_process_info(skip, skip, skip, &raw mut resident, skip, skip, skip, skip) };
            if resident > budget / 4 * 3 {
                // SAFETY: any thread may call this at any time, and it touches only pages that are free.
                unsafe { mi_arenas_purge() };
            }
        }
    });
}

use std::sync::{Mutex, MutexGuard, PoisonError};

use swathflow_tiles::{Context, Result};

/// Returns 192 random bits as hexadecimal text, for use as a secret.
///
/// # Errors
///
/// Fails if the system gives no random numbers.
pub fn random_token() -> Result<String> {
    Ok(random_bytes::<24>()?.map(|byte| format!("{byte:02x}")).concat())
}

pub(crate) fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).context(|| "cannot get random numbers").map(|()| bytes)
}

/// Locks `mutex` even if it is poisoned: a thread that panics must not keep the others from saying so.
pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn json_line(message: &impl serde::Serialize) -> String {
    serde_json::to_string(message).expect("messages are plain data") + "\n"
}

use std::sync::{Mutex, MutexGuard, PoisonError};

use swathflow_tiles::{Context, Result};

/// The likely cause of a message that makes no sense.
pub(crate) const MISMATCH: &str = "another process runs another job";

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

/// Encodes a value that processes share. JSON also carries those whose shape is known only as they are read.
pub(crate) fn encode(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("shared values are plain data")
}

pub(crate) fn decode<V: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<V> {
    serde_json::from_slice(bytes).context(|| MISMATCH)
}

pub(crate) fn json_line(message: &impl serde::Serialize) -> String {
    serde_json::to_string(message).expect("messages are plain data") + "\n"
}

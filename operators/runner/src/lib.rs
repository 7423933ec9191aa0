//! Runs timely dataflows on threads and processes, and stops them all at the first error.
//!
//! Left alone, timely lets the other workers finish with partial data when one fails, and hangs when
//! one panics or a peer freezes. A [`Cluster`] keeps a control connection from each process to
//! process 0, beside timely's own, and a heartbeat on all of them. A run succeeds only when every
//! process has said so. A [`Supervisor`] starts processes, and starts them again when one is lost.

mod cluster;
mod control;
mod handshake;
mod heartbeat;
mod launch;
mod lifeline;
mod link;
mod network;
mod supervisor;
mod usage;
mod workers;

pub use cluster::Cluster;
pub use launch::{terminate, this_program};
pub use lifeline::Lifeline;
pub use supervisor::Supervisor;
pub use usage::Usage;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// The environment variable with the secret that the processes of a run share.
pub const SECRET_VARIABLE: &str = "SWATHFLOW_SECRET";

/// Who works, and how they find each other.
#[derive(Clone)]
pub struct Config {
    /// Threads in each process.
    pub workers: usize,
    /// How this process takes its place.
    pub start: Start,
    /// How long it waits for the others.
    pub timeouts: Timeouts,
}

/// How a process takes its place.
#[derive(Clone)]
pub enum Start {
    /// As the only one.
    Alone,
    /// Among those that one [`Supervisor`] has started on this host. They share a secret of its
    /// making, and what they send over loopback is not encrypted.
    Local(Lifeline),
    /// Started by hand or by a scheduler.
    ByHand {
        /// Its number.
        process: usize,
        /// `host:port` for each process, as this one reaches them.
        addresses: Vec<String>,
        /// What each connection must prove that it knows. With one, all traffic is encrypted, and
        /// without, a process listens only on loopback.
        secret: Option<String>,
    },
}

/// How long processes wait for each other.
#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    /// For all to have started.
    pub join: Duration,
    /// For a heartbeat, from then on.
    pub silence: Duration,
}

impl Timeouts {
    /// A minute to join, and 20 seconds of silence.
    pub const DEFAULT: Self =
        Self { join: Duration::from_secs(60), silence: Duration::from_secs(20) };
}

/// The text of a panic that `catch_unwind` caught.
pub fn panic_text(payload: &(dyn std::any::Any + Send)) -> &str {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message")
}

/// A thread that panics must not keep the others from saying so.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn json_line(message: &impl serde::Serialize) -> String {
    serde_json::to_string(message).expect("messages are plain data") + "\n"
}

fn random_bytes<const N: usize>() -> swathflow_tiles::Result<[u8; N]> {
    use swathflow_tiles::Context;
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).context(|| "cannot get random numbers").map(|()| bytes)
}

/// Returns 192 random bits as hexadecimal text, for use as a secret.
///
/// # Errors
///
/// Fails if the system gives no random numbers.
pub fn random_token() -> swathflow_tiles::Result<String> {
    Ok(random_bytes::<24>()?.map(|byte| format!("{byte:02x}")).concat())
}

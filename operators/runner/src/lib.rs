//! Runs timely dataflows on threads and processes, and stops them all at the first error.
//!
//! Left alone, timely lets the other workers finish with partial data when one fails, and hangs when
//! one panics. A [`Cluster`] keeps a control connection from each process to process 0, beside
//! timely's own. A run succeeds only when every process has said so.

mod children;
mod cluster;
mod control;
mod network;
mod workers;

pub use cluster::{Cluster, Finished};

use std::ffi::OsString;

/// The environment variable with the secret that the processes of a run share.
pub const SECRET_VARIABLE: &str = "SWATHFLOW_SECRET";

/// Tells a child its number and its launcher's address, as `NUMBER@ADDRESS`.
const LAUNCHER_VARIABLE: &str = "SWATHFLOW_LAUNCHER";

/// Who works, and how they find each other.
#[derive(Clone, Debug)]
pub struct Config {
    /// Threads in each process.
    pub workers: usize,
    /// Processes in all.
    pub processes: usize,
    /// How this one came to be.
    pub start: Start,
    /// What each connection must prove that it knows. A launcher makes its own.
    pub secret: Option<String>,
}

/// How a process takes its place.
#[derive(Clone, Debug, PartialEq)]
pub enum Start {
    /// As process 0, starting the others on this host with this program and arguments.
    Launcher(Vec<OsString>),
    /// Started by a launcher.
    Child {
        /// Its number.
        process: usize,
        /// The launcher's address.
        launcher: String,
    },
    /// Started by hand or by a scheduler.
    ByHand {
        /// Its number.
        process: usize,
        /// `host:port` for each process.
        addresses: Vec<String>,
    },
}

impl Start {
    /// [`Start::Child`] if a launcher started this process, or else a launcher of this very command.
    pub fn from_environment() -> Self {
        let child = std::env::var(LAUNCHER_VARIABLE).ok().and_then(|value| {
            let (process, launcher) = value.split_once('@')?;
            Some(Self::Child { process: process.parse().ok()?, launcher: launcher.to_owned() })
        });
        child.unwrap_or_else(|| {
            let mut command: Vec<_> = std::env::args_os().collect();
            if let Ok(program) = std::env::current_exe() {
                command[0] = program.into();
            }
            Self::Launcher(command)
        })
    }

    /// The process's number.
    pub fn process(&self) -> usize {
        match self {
            Self::Launcher(_) => 0,
            Self::Child { process, .. } | Self::ByHand { process, .. } => *process,
        }
    }
}

/// The text of a panic that `catch_unwind` caught.
pub fn panic_text(payload: &(dyn std::any::Any + Send)) -> &str {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message")
}

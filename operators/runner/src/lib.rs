//! Runs timely dataflows on threads and processes, and stops them all at the first error.
//!
//! Left alone, timely lets the other workers finish with partial data when one fails, and hangs when
//! one panics or a peer freezes. A [`Cluster`] keeps a control connection from each process to
//! process 0, beside timely's own, and a heartbeat on all of them. A run succeeds only when every
//! process has said so. A [`Supervisor`] starts processes, and starts them again when one is lost.
//! Those that then find each other go on as a new [`Attempt`], numbered again from 0.
//!
//! Waits, each worker's time and each connection's traffic are logged through [`tracing`].

mod attempt;
mod cluster;
mod config;
mod connection;
mod control;
mod handshake;
mod heartbeat;
mod joining;
mod launch;
mod network;
mod regions;
mod service;
mod sockets;
mod supervisor;
mod supervisor_channel;
mod usage;
mod util;
mod workers;

pub use attempt::Attempt;
pub use cluster::Cluster;
pub use config::{Config, Joining, Quorum, SECRET_VARIABLE, Start, Timeouts};
pub use launch::{terminate, this_program};
pub use service::Service;
pub use supervisor::Supervisor;
pub use supervisor_channel::SupervisorChannel;
pub use usage::Usage;
pub use util::random_token;

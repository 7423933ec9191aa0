use std::time::Duration;

use crate::supervisor_channel::SupervisorChannel;

/// The environment variable with the secret that the processes of a run share.
pub const SECRET_VARIABLE: &str = "SWATHFLOW_SECRET";

/// The settings with which one process joins a [`Cluster`](crate::Cluster).
#[derive(Clone)]
pub struct Config {
    /// The number of worker threads in each process.
    pub workers: usize,
    /// The way in which this process was started, and so finds the others.
    pub start: Start,
    /// The limits on waiting for the other processes.
    pub timeouts: Timeouts,
}

/// The way in which a process was started.
#[derive(Clone)]
pub enum Start {
    /// The only process of its run.
    Alone,
    /// One of the processes that a [`Supervisor`](crate::Supervisor) has started on this host. They share a
    /// secret of its making, and what they send over loopback is not encrypted.
    Local(SupervisorChannel),
    /// A process that was started by hand or by a scheduler.
    ByHand {
        /// The process's number, from 0.
        process: usize,
        /// `host:port` for each process, as this one reaches them.
        addresses: Vec<String>,
        /// The secret that each connection must prove that it knows. With one, all traffic is encrypted,
        /// and without, a process listens only on loopback.
        secret: Option<String>,
    },
}

/// The limits on how long processes wait for each other.
#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    /// The longest wait for all processes to start.
    pub join: Duration,
    /// The longest wait for a heartbeat, after which a process counts as lost.
    pub silence: Duration,
}

impl Timeouts {
    /// A minute to join, and 20 seconds of silence.
    pub const DEFAULT: Self =
        Self { join: Duration::from_secs(60), silence: Duration::from_secs(20) };
}

use std::time::Duration;

use crate::attempt::Attempt;
use crate::supervisor_channel::SupervisorChannel;

/// The environment variable with the secret that the processes of a run share.
pub const SECRET_VARIABLE: &str = "SWATHFLOW_SECRET";

/// The settings with which one process joins a [`Cluster`](crate::Cluster).
#[derive(Clone)]
pub struct Config {
    /// The number of worker threads that this process has cores for.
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

/// The terms on which a process joins an attempt. The default begins a run, with all processes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Joining {
    /// The last attempt at this run that the process was in, if any.
    pub earlier: Option<Attempt>,
    /// The processes that must be there.
    pub quorum: Quorum,
}

/// The processes without which an attempt cannot begin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Quorum {
    /// Every process.
    #[default]
    All,
    /// Process 0, which goes on with those that join in time.
    Leader,
    /// Any that find each other within [`Timeouts::rejoin`], led by the lowest. If none has been in an earlier
    /// attempt, they must be more than half of all.
    Survivors,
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

    /// Returns the longest wait for processes that were there before: eight seconds, or the wait to join if that
    /// is less. It covers the different times that they take to stop after a loss.
    pub fn rejoin(&self) -> Duration {
        self.join.min(Duration::from_secs(8))
    }
}

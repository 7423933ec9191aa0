use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use swathflow_tiles::{Error, Result, Status};

use crate::attempt::Attempt;
use crate::heartbeat::keep_beating;
use crate::util::{json_line, lock};

/// The variable that gives a process its [`Assignment`], and says that its standard input leads to its supervisor.
pub(crate) const SUPERVISED_VARIABLE: &str = "SWATHFLOW_SUPERVISED";

/// A process's number, and what its supervisor remembers of the run.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub process: usize,
    pub is_restart: bool,
    pub earlier: Option<Attempt>,
}

/// One line from a process to its supervisor.
#[derive(Serialize, Deserialize)]
pub(crate) enum ChildMessage {
    Heartbeat,
    Listening(String),
    Joined(Attempt),
    Ended(Result<()>),
}

/// The line by which a supervisor stops a process.
pub(crate) const STOP: &str = "stop";

/// The supervisor's answer, once all its processes are listening.
#[derive(Serialize, Deserialize)]
pub(crate) struct Roster {
    pub addresses: Vec<String>,
    pub secret: String,
}

/// A process's socket to the [`Supervisor`](crate::Supervisor) that started it, for heartbeats, addresses and
/// its outcome.
#[derive(Clone)]
pub struct SupervisorChannel {
    assignment: Assignment,
    writer: Arc<Mutex<UnixStream>>,
    roster: Arc<Mutex<Receiver<Roster>>>,
}

impl SupervisorChannel {
    /// Opens this process's channel, if it has a supervisor. Call it once, and early: it starts the heartbeat.
    /// `status` is interrupted when the supervisor says so, and lost when it dies.
    pub fn from_environment(status: &Status) -> Option<Self> {
        let assignment = serde_json::from_str(&std::env::var(SUPERVISED_VARIABLE).ok()?).ok()?;
        let socket = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned().ok()?);
        let reader = BufReader::new(socket.try_clone().ok()?);
        let (sender, roster) = mpsc::channel();
        let status = status.clone();
        std::thread::spawn(move || status.fail(listen(reader, &sender)));
        let channel =
            Self { assignment, writer: Arc::new(socket.into()), roster: Arc::new(roster.into()) };
        let beating = channel.clone();
        keep_beating(move || beating.send(&ChildMessage::Heartbeat));
        Some(channel)
    }

    /// Returns the number that the supervisor has given this process.
    pub fn process(&self) -> usize {
        self.assignment.process
    }

    /// Tells whether this process takes the place of an earlier one.
    pub fn is_restart(&self) -> bool {
        self.assignment.is_restart
    }

    /// Returns the last attempt that an earlier process of this supervisor joined, if any did.
    pub fn earlier(&self) -> Option<Attempt> {
        self.assignment.earlier
    }

    /// Tells the supervisor which attempt this process has joined, so that its next one can continue the run.
    pub fn report_joined(&self, attempt: Attempt) {
        self.send(&ChildMessage::Joined(attempt));
    }

    /// Tells the supervisor how this process ends. The supervisor prints any error, and counts a process that
    /// ends without this call as lost.
    pub fn report(&self, outcome: &Result<()>) {
        self.send(&ChildMessage::Ended(outcome.clone()));
    }

    /// Sends this process's address, and waits for those of all.
    pub(crate) fn exchange_addresses(&self, address: String) -> Result<Roster> {
        self.send(&ChildMessage::Listening(address));
        lock(&self.roster).recv().map_err(|_| Error::interrupted())
    }

    fn send(&self, report: &ChildMessage) -> bool {
        lock(&self.writer).write_all(json_line(report).as_bytes()).is_ok()
    }
}

/// Passes on the supervisor's rosters, and returns the error that the end of its lines means.
///
/// A killed supervisor's socket closes a moment before its children are killed. An interrupt would reach the other hosts in
/// that moment, and keep them from going on.
fn listen(supervisor: impl BufRead, rosters: &mpsc::Sender<Roster>) -> Error {
    for line in supervisor.lines().map_while(Result::ok) {
        if line == STOP {
            return Error::interrupted();
        }
        drop(serde_json::from_str(&line).map(|roster| rosters.send(roster)));
    }
    Error::lost("its supervisor has died")
}

#[test]
fn a_supervisor_that_dies_is_a_loss_and_no_interrupt() {
    use swathflow_tiles::ErrorKind::{Interrupted, Lost};

    let after = |text: &str| listen(text.as_bytes(), &mpsc::channel().0).kind().clone();
    assert_eq!([after(""), after("stop\n")], [Lost, Interrupted]);
}

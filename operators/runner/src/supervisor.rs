use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use swathflow_tiles::{Context, Error, ErrorKind, Result, Status};

use crate::attempt::Attempt;
use crate::heartbeat::{HEARTBEAT, HeartbeatReader};
use crate::launch::this_program;
use crate::supervisor_channel::{Assignment, ChildMessage, Roster, STOP, SUPERVISED_VARIABLE};
use crate::util::{json_line, random_token};

/// The time that processes get to end by themselves.
const GRACE: Duration = Duration::from_secs(4);

/// The pause before a restart doubles from one second up to this. The supervisors of all hosts pause alike.
const LONGEST_PAUSE: Duration = Duration::from_secs(16);

/// A parent that starts copies of this program with its own arguments, and starts them all again when the run
/// has lost one. It does no work itself, so it outlasts a process that runs out of memory. No copy outlives it.
///
/// The program must open its [`SupervisorChannel`](crate::SupervisorChannel), and report on it.
#[derive(Clone, Debug)]
pub struct Supervisor {
    /// The numbers of the processes to start. The first has the standard output.
    pub processes: Range<usize>,
    /// The most restarts after an [`Error::lost`]. Any other error would only come again.
    pub restarts: u32,
    /// The longest time for which a process may miss its heartbeat.
    pub silence: Duration,
}

impl Supervisor {
    /// Runs the processes until they end, or until `status` fails. `warn` is told of each restart.
    ///
    /// # Errors
    ///
    /// Fails with the error of the last attempt.
    pub fn run(&self, status: &Status, warn: impl Fn(String)) -> Result<()> {
        let mut pause = Duration::from_secs(1);
        let mut joined = None;
        let mut attempt =
            |is_restart| Children::start(self, is_restart, joined)?.wait(status, &mut joined);
        for restart in 1..=self.restarts {
            match attempt(restart > 1) {
                Err(cause) if *cause.kind() == ErrorKind::Lost => {
                    warn(format!("{cause}; restart {restart} of {} in {pause:?}", self.restarts))
                }
                outcome => return outcome,
            }
            status.check_for(pause)?;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
        attempt(self.restarts > 0)
    }
}

enum ChildEvent {
    Message(ChildMessage),
    /// The channel has ended, or fallen silent.
    Closed(io::Result<()>),
}

struct Process {
    child: Child,
    channel: UnixStream,
    has_reported: bool,
}

impl Drop for Process {
    fn drop(&mut self) {
        // It has usually ended by now, and then there is nothing to kill.
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}

/// The processes of one attempt.
struct Children {
    first: usize,
    running: BTreeMap<usize, Process>,
    events: Receiver<(usize, ChildEvent)>,
    addresses: BTreeMap<usize, String>,
    outcome: Option<Result<()>>,
}

impl Children {
    fn start(supervisor: &Supervisor, is_restart: bool, earlier: Option<Attempt>) -> Result<Self> {
        let (sender, events) = mpsc::channel();
        let mut running = BTreeMap::new();
        for number in supervisor.processes.clone() {
            let assignment = Assignment { process: number, is_restart, earlier };
            let process = spawn(this_program()?, supervisor, assignment, sender.clone());
            running.insert(number, process.context(|| format!("cannot start process {number}"))?);
        }
        let first = supervisor.processes.start;
        Ok(Self { first, running, events, addresses: BTreeMap::new(), outcome: None })
    }

    /// Waits for the processes to end, and leaves the attempt that they report in `joined`.
    fn wait(mut self, status: &Status, joined: &mut Option<Attempt>) -> Result<()> {
        let mut stopping: Option<Instant> = None;
        while !self.running.is_empty() && stopping.is_none_or(|since| since.elapsed() < GRACE) {
            if let Ok((number, event)) = self.events.recv_timeout(HEARTBEAT) {
                self.handle(number, event, joined)?;
            }
            if stopping.is_none() && (self.outcome.is_some() || status.has_failed()) {
                stopping = Some(Instant::now());
                for process in self.running.values() {
                    drop((&process.channel).write_all(format!("{STOP}\n").as_bytes()));
                }
            }
        }
        match self.outcome {
            Some(Ok(())) => Ok(()),
            outcome => status.check().and_then(|()| outcome.expect("something ended the wait")),
        }
    }

    fn handle(
        &mut self,
        number: usize,
        event: ChildEvent,
        joined: &mut Option<Attempt>,
    ) -> Result<()> {
        let process = self.running.get_mut(&number).expect("its channel closes last");
        match event {
            ChildEvent::Message(ChildMessage::Heartbeat) => {}
            ChildEvent::Message(ChildMessage::Joined(attempt)) => *joined = Some(attempt),
            ChildEvent::Message(ChildMessage::Listening(address)) => {
                self.addresses.insert(number, address);
                if self.outcome.is_none() && self.addresses.keys().eq(self.running.keys()) {
                    self.send_roster()?;
                }
            }
            ChildEvent::Message(ChildMessage::Ended(outcome)) => {
                process.has_reported = true;
                // The first process succeeds only once the output is in place, whatever else has happened.
                if outcome.as_ref().map_or(self.outcome.is_none(), |()| number == self.first) {
                    self.outcome = Some(outcome);
                }
            }
            ChildEvent::Closed(end) => {
                // This says more than the others can of a process that they have lost.
                let is_loss = |outcome: &Result<()>| matches!(outcome, Err(error) if *error.kind() == ErrorKind::Lost);
                if !process.has_reported && self.outcome.as_ref().is_none_or(is_loss) {
                    let lost = || format!("lost process {number}");
                    let silence = end.err().filter(|it| it.kind() == io::ErrorKind::TimedOut);
                    let how = match silence {
                        Some(cause) => format!("is frozen: {cause}"),
                        None => format!(
                            "stopped unexpectedly ({})",
                            process.child.wait().context(lost)?
                        ),
                    };
                    self.outcome = Some(Err(Error::lost(format!("process {number} {how}"))));
                }
                self.running.remove(&number);
            }
        }
        Ok(())
    }

    fn send_roster(&self) -> Result<()> {
        let addresses = self.addresses.values().cloned().collect();
        let line = json_line(&Roster { addresses, secret: random_token()? });
        // One that cannot hear it is about to be gone.
        self.running.values().for_each(|to| drop((&to.channel).write_all(line.as_bytes())));
        Ok(())
    }
}

fn spawn(
    mut command: Command,
    supervisor: &Supervisor,
    assignment: Assignment,
    events: Sender<(usize, ChildEvent)>,
) -> io::Result<Process> {
    let number = assignment.process;
    let (channel, theirs) = UnixStream::pair()?;
    channel.set_read_timeout(Some(HEARTBEAT))?;
    let reader = HeartbeatReader { socket: channel.try_clone()?, silence: supervisor.silence };
    if number != supervisor.processes.start {
        command.stdout(Stdio::null());
    }
    command
        .args(std::env::args_os().skip(1))
        .env(SUPERVISED_VARIABLE, serde_json::to_string(&assignment)?);
    let child = command.stdin(OwnedFd::from(theirs)).spawn()?;
    tracing::info!("started process {number}, with pid {}", child.id());
    std::thread::spawn(move || {
        let end = BufReader::new(reader).lines().try_for_each(|line| {
            let message = ChildEvent::Message(serde_json::from_str(&line?)?);
            events.send((number, message)).map_err(|_| io::ErrorKind::BrokenPipe.into())
        });
        drop(events.send((number, ChildEvent::Closed(end))));
    });
    Ok(Process { child, channel, has_reported: false })
}

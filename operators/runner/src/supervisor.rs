use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use swathflow_tiles::{Context, Error, ErrorKind, Result, Status};

use crate::heartbeat::{BEAT, Listening};
use crate::lifeline::{Introduction, Report, SUPERVISED_VARIABLE};
use crate::{json_line, random_token, this_program};

/// How long processes get to end by themselves.
const GRACE: Duration = Duration::from_secs(4);

/// The pause before a restart doubles from one second up to this, which leaves the supervisors of other
/// hosts time to join.
const LONGEST_PAUSE: Duration = Duration::from_secs(16);

/// Starts processes on this host, and starts them all again when the run has lost one. It does no work
/// itself, so it outlasts a process that runs out of memory. None of them outlives it.
///
/// The program must take up its [`Lifeline`](crate::Lifeline), and report on it.
#[derive(Clone, Debug)]
pub struct Supervisor {
    /// The numbers of the processes to start. The first has the standard output.
    pub processes: Range<usize>,
    /// How many times to start again after an [`Error::lost`]. Any other error would only come again.
    pub restarts: u32,
    /// How long a process may miss its heartbeat.
    pub silence: Duration,
}

impl Supervisor {
    /// How the last try ended. An error in `status` stops the processes. `warn` hears of each restart.
    pub fn run(&self, status: &Status, warn: impl Fn(String)) -> Result<()> {
        let mut pause = Duration::from_secs(1);
        for restart in 1..=self.restarts {
            match Attempt::start(self)?.watch(status) {
                Err(cause) if *cause.kind() == ErrorKind::Lost => {
                    warn(format!("{cause}; restart {restart} of {} in {pause:?}", self.restarts))
                }
                outcome => return outcome,
            }
            status.check_for(pause)?;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
        Attempt::start(self)?.watch(status)
    }
}

enum News {
    Report(Report),
    /// The lifeline has ended, or fallen silent.
    Gone(io::Result<()>),
}

struct Process {
    child: Child,
    lifeline: UnixStream,
    has_reported: bool,
}

impl Drop for Process {
    fn drop(&mut self) {
        // It has usually ended by now, and then there is nothing to kill.
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}

/// One try at the run.
struct Attempt {
    first: usize,
    running: BTreeMap<usize, Process>,
    news: Receiver<(usize, News)>,
    addresses: BTreeMap<usize, String>,
    outcome: Option<Result<()>>,
}

impl Attempt {
    fn start(supervisor: &Supervisor) -> Result<Self> {
        let ((sender, news), mut running) = (channel(), BTreeMap::new());
        for number in supervisor.processes.clone() {
            let process = spawn(this_program()?, supervisor, number, sender.clone());
            running.insert(number, process.context(|| format!("cannot start process {number}"))?);
        }
        let first = supervisor.processes.start;
        Ok(Self { first, running, news, addresses: BTreeMap::new(), outcome: None })
    }

    fn watch(mut self, status: &Status) -> Result<()> {
        let mut stopping: Option<Instant> = None;
        while !self.running.is_empty() && stopping.is_none_or(|since| since.elapsed() < GRACE) {
            if let Ok((number, news)) = self.news.recv_timeout(BEAT / 5) {
                self.hear(number, news)?;
            }
            if stopping.is_none() && (self.outcome.is_some() || status.has_failed()) {
                stopping = Some(Instant::now());
                for process in self.running.values() {
                    drop(process.lifeline.shutdown(Shutdown::Write));
                }
            }
        }
        match self.outcome {
            Some(Ok(())) => Ok(()),
            outcome => status.check().and_then(|()| outcome.expect("something ended the watch")),
        }
    }

    fn hear(&mut self, number: usize, news: News) -> Result<()> {
        let process = self.running.get_mut(&number).expect("being gone is its last news");
        match news {
            News::Report(Report::Beat) => {}
            News::Report(Report::Listening(address)) => {
                self.addresses.insert(number, address);
                if self.outcome.is_none() && self.addresses.keys().eq(self.running.keys()) {
                    self.introduce()?;
                }
            }
            News::Report(Report::Ended(outcome)) => {
                process.has_reported = true;
                // The first process succeeds only once the output is in place, whatever else befell.
                if outcome.as_ref().map_or(self.outcome.is_none(), |()| number == self.first) {
                    self.outcome = Some(outcome);
                }
            }
            News::Gone(end) => {
                // This says more than the others can of a process that they have lost.
                if !process.has_reported
                    && self.outcome.as_ref().is_none_or(|outcome| {
                        outcome.as_ref().is_err_and(|error| *error.kind() == ErrorKind::Lost)
                    })
                {
                    let cause = match end {
                        Err(cause) if cause.kind() == io::ErrorKind::TimedOut => {
                            format!("is frozen: {cause}")
                        }
                        _ => {
                            let end = process
                                .child
                                .wait()
                                .context(|| format!("lost process {number}"))?;
                            format!("stopped unexpectedly ({end})")
                        }
                    };
                    self.outcome = Some(Err(Error::lost(format!("process {number} {cause}"))));
                }
                self.running.remove(&number);
            }
        }
        Ok(())
    }

    fn introduce(&self) -> Result<()> {
        let line = json_line(&Introduction {
            addresses: self.addresses.values().cloned().collect(),
            secret: random_token()?,
        });
        // One that cannot hear it is about to be gone.
        self.running.values().for_each(|to| drop((&to.lifeline).write_all(line.as_bytes())));
        Ok(())
    }
}

fn spawn(
    mut command: Command,
    supervisor: &Supervisor,
    number: usize,
    news: Sender<(usize, News)>,
) -> io::Result<Process> {
    let (lifeline, theirs) = UnixStream::pair()?;
    lifeline.set_read_timeout(Some(BEAT))?;
    let reader = Listening { socket: lifeline.try_clone()?, silence: supervisor.silence };
    if number != supervisor.processes.start {
        command.stdout(Stdio::null());
    }
    command.args(std::env::args_os().skip(1)).env(SUPERVISED_VARIABLE, number.to_string());
    let child = command.stdin(OwnedFd::from(theirs)).spawn()?;
    std::thread::spawn(move || {
        let end = BufReader::new(reader).lines().try_for_each(|line| {
            let report = serde_json::from_str(&line?)?;
            news.send((number, News::Report(report))).map_err(|_| io::ErrorKind::BrokenPipe.into())
        });
        drop(news.send((number, News::Gone(end))));
    });
    Ok(Process { child, lifeline, has_reported: false })
}

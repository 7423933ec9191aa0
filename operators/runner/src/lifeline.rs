use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use swathflow_tiles::{Error, Result, Status};

use crate::heartbeat::keep_beating;
use crate::{json_line, lock};

/// Tells a process its number, and that its standard input is its lifeline.
pub(crate) const SUPERVISED_VARIABLE: &str = "SWATHFLOW_SUPERVISED";

/// What a process tells its supervisor, one a line.
#[derive(Serialize, Deserialize)]
pub(crate) enum Report {
    Beat,
    Listening(String),
    Ended(Result<()>),
}

/// The supervisor's answer, once all its processes are listening.
#[derive(Serialize, Deserialize)]
pub(crate) struct Introduction {
    pub addresses: Vec<String>,
    pub secret: String,
}

/// A process's connection to the [`Supervisor`](crate::Supervisor) that started it.
#[derive(Clone)]
pub struct Lifeline {
    pub(crate) process: usize,
    writer: Arc<Mutex<UnixStream>>,
    introduction: Arc<Mutex<Receiver<Introduction>>>,
}

impl Lifeline {
    /// This process's lifeline, if it has a supervisor. Call it once, and early: it starts the
    /// heartbeat. When the supervisor hangs up or dies, `status` is interrupted.
    pub fn from_environment(status: &Status) -> Option<Self> {
        let process = std::env::var(SUPERVISED_VARIABLE).ok()?.parse().ok()?;
        let socket = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned().ok()?);
        let (reader, (sender, introduction)) =
            (BufReader::new(socket.try_clone().ok()?), channel());
        let status = status.clone();
        std::thread::spawn(move || {
            let lines = reader.lines().map_while(Result::ok);
            for introduction in lines.flat_map(|line| serde_json::from_str(&line)) {
                drop(sender.send(introduction));
            }
            status.fail(Error::interrupted());
        });
        let (writer, introduction) = (Arc::new(socket.into()), Arc::new(introduction.into()));
        let lifeline = Self { process, writer, introduction };
        let beating = lifeline.clone();
        keep_beating(move || beating.send(&Report::Beat));
        Some(lifeline)
    }

    /// Tells the supervisor how this process ends. It speaks for the process, and takes one that ends
    /// without this for lost.
    pub fn report(&self, outcome: &Result<()>) {
        self.send(&Report::Ended(outcome.clone()));
    }

    /// Gives this process's address, and waits for everyone's.
    pub(crate) fn introduce(&self, address: String) -> Result<Introduction> {
        self.send(&Report::Listening(address));
        lock(&self.introduction).recv().map_err(|_| Error::interrupted())
    }

    fn send(&self, report: &Report) -> bool {
        lock(&self.writer).write_all(json_line(report).as_bytes()).is_ok()
    }
}

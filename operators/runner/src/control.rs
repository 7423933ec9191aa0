use std::io::{self, BufRead, BufReader, Write};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use swathflow_tiles::{Context, Error, ErrorKind, Result, Status};

use crate::connection::Connection;
use crate::service::{Post, Reply, Request, Switchboard};
use crate::usage::log_wait;
use crate::util::{json_line, lock};

/// The time for which a process that fails stays, so that the others hear why.
const LINGER: Duration = Duration::from_secs(1);

/// A connection between process 0 and another, with one JSON message a line. The first error of
/// either end crosses it at once, and its loss is an error.
pub(crate) struct Control {
    peer: usize,
    writer: Arc<Mutex<Connection>>,
    received: Receiver<Result<Value>>,
    /// A channel that disconnects when the other end has left, or is lost.
    open: Receiver<()>,
}

#[derive(Serialize, Deserialize)]
enum Message {
    Value(Value),
    Failed(Error),
    Request(Request),
    Reply(Reply),
}

impl Control {
    pub fn new(
        connection: Connection,
        peer: usize,
        status: &Status,
        switchboard: &Arc<Switchboard>,
    ) -> Self {
        let writer = Arc::new(Mutex::new(connection.clone()));
        let (sender, received) = mpsc::channel();
        let (to_peer, to_self, failed) = (Arc::clone(&writer), sender.clone(), status.clone());
        status.on_failure(move || {
            let error = failed.check().expect_err("called on failure");
            write(&mut lock(&to_peer), &json_line(&Message::Failed(error.clone())));
            drop(to_self.send(Err(error)));
        });
        let status = status.clone();
        let (switchboard, to_caller) = (Arc::clone(switchboard), Arc::clone(&writer));
        let (reading, open) = mpsc::channel();
        std::thread::spawn(move || {
            let _reading = reading;
            let ended = BufReader::new(connection.clone()).lines().try_for_each(|line| {
                match serde_json::from_str(&line?).map_err(|_| io::ErrorKind::InvalidData)? {
                    Message::Value(value) => drop(sender.send(Ok(value))),
                    Message::Failed(error) => status.fail(attributed_to(peer, error)),
                    Message::Request(request) => {
                        let reply = Message::Reply(switchboard.answer(peer, request));
                        write(&mut lock(&to_caller), &json_line(&reply));
                    }
                    Message::Reply(reply) => switchboard.deliver(reply),
                }
                Ok(())
            });
            match ended {
                Ok(()) => {
                    drop(connection.end());
                    status.fail(Error::failed(format!("{} left the run early", connection.peer())));
                }
                Err(cause) => {
                    connection.shutdown();
                    status.fail(connection.lost(&cause));
                }
            }
        });
        Self { peer, writer, received, open }
    }

    /// Sends `value` on each of `controls`, with no error in between: a process may end as soon as it
    /// has the last value, and its leaving must not fail those that still wait for theirs.
    pub fn send_all(controls: &[Self], value: &impl Serialize) {
        let value = serde_json::to_value(value).expect("control messages are plain data");
        let line = json_line(&Message::Value(value));
        let mut writers: Vec<_> = controls.iter().map(|control| lock(&control.writer)).collect();
        writers.iter_mut().for_each(|writer| write(writer, &line));
    }

    /// Returns a function that sends requests to the other end.
    pub fn post(&self) -> Post {
        let writer = Arc::clone(&self.writer);
        Box::new(move |request| write(&mut lock(&writer), &json_line(&Message::Request(request))))
    }

    /// Waits for the next value, unless an error comes first.
    pub fn receive<V: DeserializeOwned>(&self) -> Result<V> {
        let started = Instant::now();
        let value = self.received.recv().context(|| "the run has stopped")??;
        log_wait(started, self.peer, "to send a shared value");
        serde_json::from_value(value).context(|| "another process runs another job")
    }

    /// Waits for the other ends to have read everything. A heartbeat that finds a socket closed would
    /// reset it, and lose what it had not sent yet.
    pub fn close_all(controls: &[Self]) {
        controls.iter().for_each(|control| drop(lock(&control.writer).end()));
        let deadline = Instant::now() + LINGER;
        for control in controls {
            let left = deadline.saturating_duration_since(Instant::now());
            control.open.recv_timeout(left).unwrap_or_default();
        }
    }
}

fn attributed_to(peer: usize, error: Error) -> Error {
    match error.kind() {
        // An error that process 0 passes on already says where it came from.
        _ if peer == 0 => error,
        ErrorKind::Interrupted => error,
        ErrorKind::Usage | ErrorKind::OverBudget { .. } => {
            Error::failed(format!("process {peer}: {error}"))
        }
        _ => error.within(format!("process {peer}")),
    }
}

/// Writes `line`. The reading thread reports a broken connection.
fn write(writer: &mut Connection, line: &str) {
    drop(writer.write_all(line.as_bytes()));
}

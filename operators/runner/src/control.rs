use std::io::{self, BufRead, BufReader, Write};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use swathflow_tiles::{Context, Error, ErrorKind, Result, Status};

use crate::connection::Connection;
use crate::service::{Post, Reply, Request, Switchboard};
use crate::usage::log_wait;
use crate::util::lock;

/// The time for which a process that fails stays, so that the others hear why.
const LINGER: Duration = Duration::from_secs(1);

/// A connection between process 0 and another, whose messages are in bincode. The first error of
/// either end crosses it at once, and its loss is an error.
pub(crate) struct Control {
    peer: usize,
    status: Status,
    writer: Arc<Mutex<Connection>>,
    received: Receiver<Result<Vec<u8>>>,
    /// A channel that disconnects when the other end has left, or is lost.
    open: Receiver<()>,
}

#[derive(Serialize, Deserialize)]
enum Message {
    Value(ByteBuf),
    Failed(Error),
    Request(Request),
    Reply(Reply),
}

impl Message {
    fn bytes(&self) -> Vec<u8> {
        bincode::serialize(self).expect("messages are plain data")
    }
}

impl Control {
    /// Starts to read from the process of rank `peer`. With `names_peer`, its error is said to be its.
    pub fn new(
        connection: Connection,
        peer: usize,
        names_peer: bool,
        status: &Status,
        switchboard: &Arc<Switchboard>,
    ) -> Self {
        let writer = Arc::new(Mutex::new(connection.clone()));
        let (sender, received) = mpsc::channel();
        let (to_peer, to_self, failed) = (Arc::clone(&writer), sender.clone(), status.clone());
        status.on_failure(move || {
            let error = failed.check().expect_err("called on failure");
            write(&mut lock(&to_peer), &Message::Failed(error.clone()).bytes());
            drop(to_self.send(Err(error)));
        });
        let own_status = status.clone();
        let status = status.clone();
        let (switchboard, to_caller) = (Arc::clone(switchboard), Arc::clone(&writer));
        let (reading, open) = mpsc::channel();
        std::thread::spawn(move || {
            let _reading = reading;
            let ended = read_messages(&connection, |message| match message {
                Message::Value(value) => drop(sender.send(Ok(value.into_vec()))),
                Message::Failed(error) if names_peer => status.fail(attributed_to(peer, error)),
                Message::Failed(error) => status.fail(error),
                Message::Request(request) => {
                    let reply = Message::Reply(switchboard.answer(peer, request));
                    write(&mut lock(&to_caller), &reply.bytes());
                }
                Message::Reply(reply) => switchboard.deliver(reply),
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
        Self { peer, status: own_status, writer, received, open }
    }

    /// Sends `value` on each of `controls`, with no error in between: a process may end as soon as it
    /// has the last value, and its leaving must not fail those that still wait for theirs.
    pub fn send_all<'a>(controls: impl IntoIterator<Item = &'a Self>, value: Vec<u8>) {
        let bytes = Message::Value(value.into()).bytes();
        let mut writers = Vec::from_iter(controls.into_iter().map(|it| lock(&it.writer)));
        writers.iter_mut().for_each(|writer| write(writer, &bytes));
    }

    /// Returns the number of bytes that have come from the other end.
    pub fn bytes_received(&self) -> u64 {
        lock(&self.writer).received()
    }

    /// Returns a function that sends requests to the other end.
    pub fn post(&self) -> Post {
        let writer = Arc::clone(&self.writer);
        Box::new(move |request| write(&mut lock(&writer), &Message::Request(request).bytes()))
    }

    /// Waits for the next value, unless an error comes first.
    pub fn receive(&self) -> Result<Vec<u8>> {
        let started = Instant::now();
        let value = self.received.recv().context(|| "the run has stopped")??;
        log_wait(started, self.peer, "to send a shared value");
        Ok(value)
    }

    fn end(&self) {
        let mut writer = lock(&self.writer);
        // The thread that failed may not have come to this connection yet.
        if let Err(error) = self.status.check() {
            write(&mut writer, &Message::Failed(error).bytes());
        }
        drop(writer.end());
    }

    /// Waits for the other ends to have read everything. A heartbeat that finds a socket closed would
    /// reset it, and lose what it had not sent yet.
    pub fn close_all<'a>(controls: impl IntoIterator<Item = &'a Self> + Clone) {
        controls.clone().into_iter().for_each(Self::end);
        let deadline = Instant::now() + LINGER;
        for control in controls {
            let left = deadline.saturating_duration_since(Instant::now());
            control.open.recv_timeout(left).unwrap_or_default();
        }
    }
}

/// Passes each message of `connection` to `handle`, until the other end says that no more will come.
fn read_messages(connection: &Connection, mut handle: impl FnMut(Message)) -> io::Result<()> {
    let mut reader = BufReader::new(connection.clone());
    while !reader.fill_buf()?.is_empty() {
        handle(bincode::deserialize_from(&mut reader).map_err(|cause| match *cause {
            bincode::ErrorKind::Io(cause) => cause,
            _ => io::ErrorKind::InvalidData.into(),
        })?);
    }
    Ok(())
}

fn attributed_to(peer: usize, error: Error) -> Error {
    match error.kind() {
        ErrorKind::Interrupted => error,
        ErrorKind::Usage | ErrorKind::OverBudget { .. } => {
            Error::failed(format!("process {peer}: {error}"))
        }
        _ => error.within(format!("process {peer}")),
    }
}

/// Writes `bytes`. The reading thread reports a broken connection.
fn write(writer: &mut Connection, bytes: &[u8]) {
    drop(writer.write_all(bytes));
}

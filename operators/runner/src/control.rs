use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use swathflow_tiles::{Context, Error, Result, Status};

/// A connection between process 0 and another, with one JSON message a line. The first error of
/// either end crosses it at once, and its loss is an error.
pub(crate) struct Control {
    writer: Arc<Mutex<TcpStream>>,
    received: Receiver<Result<Value>>,
}

#[derive(Serialize, Deserialize)]
enum Message {
    Value(Value),
    Failed(Error),
}

impl Message {
    fn line(&self) -> String {
        serde_json::to_string(self).expect("control messages are plain data") + "\n"
    }
}

impl Control {
    pub fn new(stream: TcpStream, peer: usize, status: &Status) -> Result<Self> {
        let reader = BufReader::new(
            stream.try_clone().context(|| format!("cannot talk to process {peer}"))?,
        );
        let (writer, (sender, received)) = (Arc::new(Mutex::new(stream)), channel());
        let (to_peer, to_self, failed) = (Arc::clone(&writer), sender.clone(), status.clone());
        status.on_failure(move || {
            let error = failed.check().expect_err("called on failure");
            write(&mut lock(&to_peer), &Message::Failed(error.clone()).line());
            drop(to_self.send(Err(error)));
        });
        let status = status.clone();
        std::thread::spawn(move || {
            for line in reader.lines().map_while(Result::ok) {
                match serde_json::from_str(&line) {
                    Ok(Message::Value(value)) => drop(sender.send(Ok(value))),
                    // What process 0 passes on already says where it came from.
                    Ok(Message::Failed(error)) if peer == 0 || error == Error::Interrupted => {
                        status.fail(error)
                    }
                    Ok(Message::Failed(error)) => {
                        status.fail(Error::Failed(format!("process {peer}: {error}")))
                    }
                    Err(_) => break,
                }
            }
            status.fail(Error::Failed(format!(
                "process {peer} stopped unexpectedly: it was killed, or its connection broke"
            )));
        });
        Ok(Self { writer, received })
    }

    /// Sends `value` on each of `controls`, with no error in between: a process may end as soon as it
    /// has the last value, and its leaving must not fail those that still wait for theirs.
    pub fn send_all(controls: &[Self], value: &impl Serialize) {
        let value = serde_json::to_value(value).expect("control messages are plain data");
        let line = Message::Value(value).line();
        let mut writers: Vec<_> = controls.iter().map(|control| lock(&control.writer)).collect();
        writers.iter_mut().for_each(|writer| write(writer, &line));
    }

    /// The next value, unless an error came first.
    pub fn receive<V: DeserializeOwned>(&self) -> Result<V> {
        let value = self.received.recv().context(|| "the run has stopped")??;
        serde_json::from_value(value).context(|| "another process runs another job")
    }

    pub fn close(&self) {
        drop(lock(&self.writer).shutdown(Shutdown::Write));
    }
}

fn lock(writer: &Mutex<TcpStream>) -> MutexGuard<'_, TcpStream> {
    writer.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A broken connection is the reader's to report.
fn write(writer: &mut TcpStream, line: &str) {
    drop(writer.write_all(line.as_bytes()));
}

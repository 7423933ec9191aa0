//! A connection between two processes, after the handshake.
//!
//! Bytes travel in frames: a length of 32 bits, and that many bytes, encrypted if there are keys. An
//! empty frame is a heartbeat. A forged length can only end the run, since all that reads a connection
//! takes an early end for an error.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use swathflow_tiles::Error;

use crate::handshake::{FIRST_NONCE, Keys, TAG, invalid};
use crate::heartbeat::{HeartbeatReader, keep_beating};
use crate::util::lock;

/// The longest message that Noise allows.
const LONGEST_FRAME: usize = 65_535;

/// The length that says that the sender has finished, and was not cut off.
const END: u32 = u32::MAX;

/// A framed TCP connection. Clones share it, so one thread can read while another writes.
#[derive(Clone)]
pub(crate) struct Connection(Arc<Shared>);

struct Shared {
    /// The name of the other end, for messages.
    peer: String,
    socket: TcpStream,
    keys: Option<Keys>,
    sending: Mutex<Sending>,
    receiving: Mutex<Receiving>,
    received: AtomicU64,
    sent: AtomicU64,
    /// The time spent in sending, which grows when the network or the peer is slow.
    sending_nanoseconds: AtomicU64,
}

struct Sending {
    nonce: u64,
    frame: Vec<u8>,
    ended: bool,
}

struct Receiving {
    reader: BufReader<HeartbeatReader<TcpStream>>,
    nonce: u64,
    ciphertext: Vec<u8>,
    plaintext: Vec<u8>,
    /// The bytes left of the current frame: at the end of `plaintext` or, without keys, in `reader`.
    unread: usize,
    ended: bool,
}

impl Connection {
    /// Wraps `socket`, and sends heartbeats until the connection is ended or dropped. A read fails after
    /// `silence`.
    pub fn new(
        socket: TcpStream,
        keys: Option<Keys>,
        peer: String,
        silence: Duration,
    ) -> io::Result<Self> {
        let reader = BufReader::new(HeartbeatReader { socket: socket.try_clone()?, silence });
        let (nonce, ended) = (FIRST_NONCE, false);
        let sending = Mutex::new(Sending { nonce, frame: Vec::new(), ended });
        let (ciphertext, plaintext, unread) = Default::default();
        let [received, sent, sending_nanoseconds] = Default::default();
        let receiving =
            Mutex::new(Receiving { reader, nonce, ciphertext, plaintext, unread, ended });
        let shared = Arc::new(Shared {
            peer,
            socket,
            keys,
            sending,
            receiving,
            received,
            sent,
            sending_nanoseconds,
        });
        let weak = Arc::downgrade(&shared);
        keep_beating(move || weak.upgrade().is_some_and(|shared| shared.send(&[]).is_ok()));
        Ok(Self(shared))
    }

    pub fn peer(&self) -> &str {
        &self.0.peer
    }

    /// Returns the number of bytes that have been read.
    pub fn received(&self) -> u64 {
        self.0.received.load(Relaxed)
    }

    pub fn log_traffic(&self) {
        let Shared { peer, sent, received, sending_nanoseconds, .. } = &*self.0;
        let time = Duration::from_nanos(sending_nanoseconds.load(Relaxed));
        tracing::info!("{peer}: sent {sent:?} bytes in {time:.2?}, and received {received:?}");
    }

    /// Tells the other end that no more will come.
    pub fn end(&self) -> io::Result<()> {
        if !std::mem::replace(&mut lock(&self.0.sending).ended, true) {
            (&self.0.socket).write_all(&END.to_le_bytes())?;
        }
        Ok(())
    }

    /// Shuts the socket down, which frees any thread that is stuck in writing to it.
    pub fn shutdown(&self) {
        drop(self.0.socket.shutdown(Shutdown::Both));
    }

    /// Returns the run's error for a read or a write that failed with `cause`.
    pub fn lost(&self, cause: &io::Error) -> Error {
        let peer = self.peer();
        Error::lost(match cause.kind() {
            ErrorKind::TimedOut => format!("{peer} is frozen or out of reach: {cause}"),
            ErrorKind::InvalidData => format!("what {peer} sent was changed on the way"),
            _ => format!("{peer} stopped unexpectedly: it was killed, or its connection broke"),
        })
    }
}

impl Shared {
    /// Sends one frame, and returns how many of `bytes` it took.
    fn send(&self, bytes: &[u8]) -> io::Result<usize> {
        let Sending { nonce, frame, ended } = &mut *lock(&self.sending);
        if *ended {
            return Err(ErrorKind::BrokenPipe.into());
        }
        let taken = &bytes[..bytes.len().min(LONGEST_FRAME - TAG)];
        let length = taken.len() + if self.keys.is_some() { TAG } else { 0 };
        let head = (length as u32).to_le_bytes();
        frame.resize(head.len() + length, 0);
        let (start, body) = frame.split_at_mut(head.len());
        start.copy_from_slice(&head);
        match &self.keys {
            Some(keys) => _ = keys.write_message(*nonce, taken, body).map_err(invalid)?,
            None => body.copy_from_slice(taken),
        }
        *nonce += 1;
        // The system would count a vectored write among the bytes written to files.
        (&self.socket).write_all(frame)?;
        Ok(taken.len())
    }
}

impl Receiving {
    fn next_frame(&mut self, keys: Option<&Keys>) -> io::Result<()> {
        let mut length = [0; 4];
        self.reader.read_exact(&mut length)?;
        match (u32::from_le_bytes(length), keys) {
            (END, _) => self.ended = true,
            (length, None) => self.unread = length as usize,
            (length, Some(keys)) => {
                if length as usize > LONGEST_FRAME {
                    return Err(ErrorKind::InvalidData.into());
                }
                self.ciphertext.resize(length as usize, 0);
                let ciphertext = &mut self.ciphertext;
                self.reader.read_exact(ciphertext)?;
                self.plaintext.resize(ciphertext.len(), 0);
                self.unread = keys
                    .read_message(self.nonce, ciphertext, &mut self.plaintext)
                    .map_err(invalid)?;
                self.plaintext.truncate(self.unread);
                self.nonce += 1;
            }
        }
        Ok(())
    }
}

impl Read for Connection {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let mut state = lock(&self.0.receiving);
        let keys = self.0.keys.as_ref();
        while state.unread == 0 && !state.ended {
            state.next_frame(keys)?;
        }
        let wanted = bytes.len().min(state.unread);
        let count = match keys {
            _ if wanted == 0 => return Ok(0),
            Some(_) => (&state.plaintext[state.plaintext.len() - state.unread..]).read(bytes)?,
            None => state.reader.read(&mut bytes[..wanted])?,
        };
        state.unread -= count;
        self.0.received.fetch_add(count as u64, Relaxed);
        if count == 0 { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(count) }
    }
}

impl Write for Connection {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let started = Instant::now();
        let count = self.0.send(bytes)?;
        self.0.sent.fetch_add(count as u64, Relaxed);
        self.0.sending_nanoseconds.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

//! A connection between two processes, after the handshake.
//!
//! Bytes travel in frames: a length of 32 bits, and that many bytes, sealed if there are keys. An
//! empty frame is a heartbeat. A forged length can only end the run, since all that reads a link
//! takes an early end for an error.

use std::io::{self, BufReader, ErrorKind, IoSlice, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use swathflow_tiles::Error;

use crate::handshake::{FIRST_NONCE, Keys, TAG, invalid};
use crate::heartbeat::{Listening, keep_beating};
use crate::lock;

/// Noise's limit.
const SEALED_FRAME: usize = 65_535;
const PLAIN_FRAME: usize = 1 << 30;

/// In place of a length: the sender has finished, and was not cut off.
const END: u32 = u32::MAX;

/// Clones share the connection, so one thread can read while another writes.
#[derive(Clone)]
pub(crate) struct Link(Arc<Shared>);

struct Shared {
    /// The other end, for messages.
    peer: String,
    socket: TcpStream,
    keys: Option<Keys>,
    sending: Mutex<Sending>,
    receiving: Mutex<Receiving>,
    received: AtomicU64,
}

struct Sending {
    nonce: u64,
    sealed: Vec<u8>,
    ended: bool,
}

struct Receiving {
    reader: BufReader<Listening<TcpStream>>,
    nonce: u64,
    sealed: Vec<u8>,
    opened: Vec<u8>,
    /// What is left of the current frame: at the end of `opened` or, without keys, in `reader`.
    unread: usize,
    ended: bool,
}

impl Link {
    /// Reading fails after `silence`. The heartbeat goes on until the link is ended or dropped.
    pub fn new(
        socket: TcpStream,
        keys: Option<Keys>,
        peer: String,
        silence: Duration,
    ) -> io::Result<Self> {
        let reader = BufReader::new(Listening { socket: socket.try_clone()?, silence });
        let (nonce, ended) = (FIRST_NONCE, false);
        let sending = Mutex::new(Sending { nonce, sealed: Vec::new(), ended });
        let (sealed, opened, unread, received) = Default::default();
        let receiving = Mutex::new(Receiving { reader, nonce, sealed, opened, unread, ended });
        let shared = Arc::new(Shared { peer, socket, keys, sending, receiving, received });
        let link = Arc::downgrade(&shared);
        keep_beating(move || link.upgrade().is_some_and(|link| link.send(&[]).is_ok()));
        Ok(Self(shared))
    }

    pub fn peer(&self) -> &str {
        &self.0.peer
    }

    /// The bytes that have been read from it.
    pub fn received(&self) -> u64 {
        self.0.received.load(Relaxed)
    }

    /// Tells the other end that no more will come.
    pub fn end(&self) -> io::Result<()> {
        if !std::mem::replace(&mut lock(&self.0.sending).ended, true) {
            (&self.0.socket).write_all(&END.to_le_bytes())?;
        }
        Ok(())
    }

    /// Frees any thread that is stuck in writing to it.
    pub fn sever(&self) {
        drop(self.0.socket.shutdown(Shutdown::Both));
    }

    /// What it means for the run that reading or writing failed with `cause`.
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
        let Sending { nonce, sealed, ended } = &mut *lock(&self.sending);
        if *ended {
            return Err(ErrorKind::BrokenPipe.into());
        }
        let room = if self.keys.is_some() { SEALED_FRAME - TAG } else { PLAIN_FRAME };
        let taken = &bytes[..bytes.len().min(room)];
        let body = match &self.keys {
            Some(keys) => {
                sealed.resize(SEALED_FRAME, 0);
                let length = keys.write_message(*nonce, taken, sealed).map_err(invalid)?;
                *nonce += 1;
                &sealed[..length]
            }
            None => taken,
        };
        let length = (body.len() as u32).to_le_bytes();
        let mut rest = &mut [IoSlice::new(&length), IoSlice::new(body)][..];
        while !rest.is_empty() {
            match (&self.socket).write_vectored(rest) {
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                written => IoSlice::advance_slices(&mut rest, written?),
            }
        }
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
                self.sealed.resize(SEALED_FRAME, 0);
                let sealed =
                    self.sealed.get_mut(..length as usize).ok_or(ErrorKind::InvalidData)?;
                self.reader.read_exact(sealed)?;
                self.opened.resize(sealed.len(), 0);
                self.unread =
                    keys.read_message(self.nonce, sealed, &mut self.opened).map_err(invalid)?;
                self.opened.truncate(self.unread);
                self.nonce += 1;
            }
        }
        Ok(())
    }
}

impl Read for Link {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let (mut state, keys) = (lock(&self.0.receiving), self.0.keys.as_ref());
        while state.unread == 0 && !state.ended {
            state.next_frame(keys)?;
        }
        let wanted = bytes.len().min(state.unread);
        let count = match keys {
            _ if wanted == 0 => return Ok(0),
            Some(_) => (&state.opened[state.opened.len() - state.unread..]).read(bytes)?,
            None => state.reader.read(&mut bytes[..wanted])?,
        };
        state.unread -= count;
        self.0.received.fetch_add(count as u64, Relaxed);
        if count == 0 { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(count) }
    }
}

impl Write for Link {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

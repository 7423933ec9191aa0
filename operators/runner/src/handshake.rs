//! The first bytes of a connection: a Noise handshake (noiseprotocol.org), in which each side proves
//! that it knows the secret, without sending it, and both get fresh keys.
//!
//! The caller sends the greeting and its [`Hello`]. The listener answers with a verdict and, if that
//! is good, its half. A hello could be a recording, so the caller then shows that it has the keys.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use snow::{Builder, StatelessTransportState};

use crate::config::SECRET_VARIABLE;
use crate::heartbeat::{HEARTBEAT, HeartbeatReader};

const PATTERN: &str = "Noise_NNpsk0_25519_AESGCM_SHA256";
const PROGRAM: &[u8] = b"swathflow ";
const GREETING: &[u8; 12] = b"swathflow 2\n";
const PUBLIC_KEY: usize = 32;
const HELLO: usize = 3 * size_of::<u64>();
const WELCOME: u8 = 0;

/// The bytes that encryption adds to a message.
pub(crate) const TAG: usize = 16;

/// The first nonce that the handshake has not used.
pub(crate) const FIRST_NONCE: u64 = 1;

pub(crate) type Keys = StatelessTransportState;

#[derive(Clone, Copy)]
pub(crate) struct Secret([u8; 32]);

impl Secret {
    pub fn new(text: &str) -> Self {
        Self(blake3::derive_key("swathflow connection key", text.as_bytes()))
    }

    fn noise(&self) -> Builder<'_> {
        Builder::new(PATTERN.parse().expect("the pattern is valid"))
            .prologue(GREETING)
            .and_then(|builder| builder.psk(0, &self.0))
            .expect("each is given once")
    }
}

/// The numbers of the two processes of a connection, and their run.
#[derive(Clone, Copy)]
pub(crate) struct Hello {
    pub from: usize,
    pub to: usize,
    /// The id that tells a run from an earlier attempt at the same addresses. It is 0 until all have joined.
    pub run: u64,
}

/// The reason why a listener refuses a connection.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Refusal {
    Version = 1,
    Secret,
    Process,
    Run,
}

impl Refusal {
    const ALL: [Self; 4] = [Self::Version, Self::Secret, Self::Process, Self::Run];

    /// Describes the refusal in words that hold from either side.
    pub fn reason(self) -> String {
        match self {
            Self::Version => "it is another version of swathflow".to_owned(),
            Self::Secret => format!("it has another {SECRET_VARIABLE}"),
            Self::Process => "its host file lists the processes in another order".to_owned(),
            Self::Run => "it is part of another run".to_owned(),
        }
    }
}

fn prepare(socket: &TcpStream, silence: Duration) -> io::Result<HeartbeatReader<&TcpStream>> {
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(HEARTBEAT))?;
    Ok(HeartbeatReader { socket, silence })
}

fn read<const N: usize>(reader: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    reader.read_exact(&mut bytes).map(|()| bytes)
}

pub(crate) fn invalid(cause: snow::Error) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause.to_string())
}

/// Performs the caller's half of the handshake.
pub(crate) fn greet(
    mut socket: &TcpStream,
    secret: &Secret,
    hello: Hello,
    silence: Duration,
) -> io::Result<Result<Keys, Refusal>> {
    let mut reader = prepare(socket, silence)?;
    let mut noise = secret.noise().build_initiator().map_err(invalid)?;
    let hello = [hello.from as u64, hello.to as u64, hello.run].map(u64::to_le_bytes);
    let mut first = [0; PUBLIC_KEY + HELLO + TAG];
    noise.write_message(hello.as_flattened(), &mut first).map_err(invalid)?;
    socket.write_all(&[&GREETING[..], &first].concat())?;

    let [verdict] = read(&mut reader)?;
    if verdict != WELCOME {
        let known = Refusal::ALL.into_iter().find(|&refusal| refusal as u8 == verdict);
        return known.map(Err).ok_or_else(|| io::Error::other("another program listens there"));
    }
    noise.read_message(&read::<{ PUBLIC_KEY + TAG }>(&mut reader)?, &mut []).map_err(invalid)?;
    let keys = noise.into_stateless_transport_mode().map_err(invalid)?;
    let mut proof = [0; TAG];
    keys.write_message(0, &[], &mut proof).map_err(invalid)?;
    socket.write_all(&proof).map(|()| Ok(keys))
}

/// Performs the listener's half, and returns the caller's number. A client that is not swathflow gets no
/// answer.
pub(crate) fn answer(
    mut socket: &TcpStream,
    secret: &Secret,
    (process, run): (usize, u64),
    silence: Duration,
) -> io::Result<Result<(usize, Keys), Refusal>> {
    let mut reader = prepare(socket, silence)?;
    let mut refuse = move |refusal| socket.write_all(&[refusal as u8]).map(|()| Err(refusal));
    match &read(&mut reader)? {
        GREETING => {}
        other if other.starts_with(PROGRAM) => return refuse(Refusal::Version),
        _ => return Err(ErrorKind::InvalidData.into()),
    }
    let mut noise = secret.noise().build_responder().map_err(invalid)?;
    let mut hello = [[0; 8]; 3];
    let first = read::<{ PUBLIC_KEY + HELLO + TAG }>(&mut reader)?;
    if noise.read_message(&first, hello.as_flattened_mut()).is_err() {
        return refuse(Refusal::Secret);
    }
    let [from, to, their_run] = hello.map(u64::from_le_bytes);
    if their_run != run {
        return refuse(Refusal::Run);
    }
    if to != process as u64 {
        return refuse(Refusal::Process);
    }

    let mut second = [WELCOME; 1 + PUBLIC_KEY + TAG];
    noise.write_message(&[], &mut second[1..]).map_err(invalid)?;
    socket.write_all(&second)?;
    let keys = noise.into_stateless_transport_mode().map_err(invalid)?;
    keys.read_message(0, &read::<TAG>(&mut reader)?, &mut []).map_err(invalid)?;
    Ok(Ok((from as usize, keys)))
}

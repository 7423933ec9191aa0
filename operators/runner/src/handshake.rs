//! The first bytes of a connection: a Noise handshake (noiseprotocol.org), in which each side proves
//! that it knows the secret, without sending it, and both get fresh keys.
//!
//! The caller sends the greeting and its [`Hello`]. The listener answers with a verdict and, if that
//! is good, its half. A hello could be a recording, so the caller then shows that it has the keys.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use snow::{Builder, StatelessTransportState};

use crate::attempt::Attempt;
use crate::config::SECRET_VARIABLE;
use crate::heartbeat::{HEARTBEAT, HeartbeatReader};

const PATTERN: &str = "Noise_NNpsk0_25519_AESGCM_SHA256";
const PROGRAM: &[u8] = b"swathflow ";
const GREETING: &[u8; 12] = b"swathflow 3\n";
const PUBLIC_KEY: usize = 32;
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

/// The ranks of the two processes of a connection, and its purpose.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Hello {
    pub from: usize,
    pub to: usize,
    pub purpose: Purpose,
}

/// The reason for a call.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Purpose {
    /// To learn whether the listener is there for a restart, after the caller's `earlier` attempt.
    Probe { earlier: Option<Attempt> },
    /// To follow the listener. The caller cannot reach the lower ranks in `unreached`.
    Follow { earlier: Option<Attempt>, unreached: Vec<usize> },
    /// To carry one dataflow of this attempt.
    Dataflow(Attempt),
}

/// The reason why a listener refuses a connection.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Refusal {
    Version = 1,
    Secret,
    Process,
    Run,
    LeftOut,
}

impl Refusal {
    const ALL: [Self; 5] = [Self::Version, Self::Secret, Self::Process, Self::Run, Self::LeftOut];

    /// Describes the refusal in words that hold from either side.
    pub fn reason(self) -> String {
        match self {
            Self::Version => "it is another version of swathflow".to_owned(),
            Self::Secret => format!("it has another {SECRET_VARIABLE}"),
            Self::Process => "its host file lists the processes in another order".to_owned(),
            Self::Run => "it is part of another run".to_owned(),
            Self::LeftOut => "the run has gone on without the caller".to_owned(),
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
    hello: &Hello,
    silence: Duration,
) -> io::Result<Result<Keys, Refusal>> {
    let mut reader = prepare(socket, silence)?;
    let mut noise = secret.noise().build_initiator().map_err(invalid)?;
    let hello = serde_json::to_vec(hello)?;
    let mut first = vec![0; PUBLIC_KEY + hello.len() + TAG];
    let length = noise.write_message(&hello, &mut first).map_err(invalid)? as u16;
    socket.write_all(&[&GREETING[..], &length.to_le_bytes(), &first].concat())?;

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

/// Performs the listener's half, and returns the caller's hello if `admit` takes it. A client that is not
/// swathflow gets no answer.
pub(crate) fn answer(
    mut socket: &TcpStream,
    secret: &Secret,
    admit: impl FnOnce(&Hello) -> Result<(), Refusal>,
    silence: Duration,
) -> io::Result<Result<(Hello, Keys), Refusal>> {
    let mut reader = prepare(socket, silence)?;
    let mut refuse = move |refusal| socket.write_all(&[refusal as u8]).map(|()| Err(refusal));
    match &read(&mut reader)? {
        GREETING => {}
        other if other.starts_with(PROGRAM) => return refuse(Refusal::Version),
        _ => return Err(ErrorKind::InvalidData.into()),
    }
    let mut noise = secret.noise().build_responder().map_err(invalid)?;
    let mut first = vec![0; u16::from_le_bytes(read(&mut reader)?).into()];
    reader.read_exact(&mut first)?;
    let mut hello = vec![0; first.len()];
    let Ok(length) = noise.read_message(&first, &mut hello) else { return refuse(Refusal::Secret) };
    let hello = serde_json::from_slice(&hello[..length])?;
    if let Err(refusal) = admit(&hello) {
        return refuse(refusal);
    }

    let mut second = [WELCOME; 1 + PUBLIC_KEY + TAG];
    noise.write_message(&[], &mut second[1..]).map_err(invalid)?;
    socket.write_all(&second)?;
    let keys = noise.into_stateless_transport_mode().map_err(invalid)?;
    keys.read_message(0, &read::<TAG>(&mut reader)?, &mut []).map_err(invalid)?;
    Ok(Ok((hello, keys)))
}

//! Connections between processes. Each side proves that it knows the secret, without sending it, so
//! timely never sees a stray client.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use swathflow_tiles::{Context, Error, Result, Status, bail};

use crate::SECRET_VARIABLE;

const GREETING: &[u8; 12] = b"swathflow 1\n";
const HANDSHAKE_TIME: Duration = Duration::from_secs(5);
const RETRY_TIME: Duration = Duration::from_millis(20);

type Bytes = [u8; 32];

pub(crate) fn random_bytes() -> io::Result<Bytes> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(io::Error::other)?;
    Ok(bytes)
}

/// One process's listener, and its way to call the others.
pub(crate) struct Endpoint {
    process: usize,
    key: Bytes,
    patience: Duration,
    status: Status,
    pub address: SocketAddr,
    callers: Receiver<(usize, TcpStream)>,
    closed: Arc<AtomicBool>,
}

impl Endpoint {
    pub fn listen(
        address: &str,
        process: usize,
        secret: Option<&str>,
        patience: Duration,
        status: &Status,
    ) -> Result<Self> {
        let failed = || format!("process {process} cannot listen on {address}");
        let candidates: Vec<_> = address.to_socket_addrs().context(failed)?.collect();
        if secret.is_none() && !candidates.iter().all(|address| address.ip().is_loopback()) {
            return Err(Error::Usage(format!(
                "other hosts can reach {address}: set {SECRET_VARIABLE} to the same long random text for every process"
            )));
        }
        let listener = TcpListener::bind(&candidates[..]).context(failed)?;
        let address = listener.local_addr().context(failed)?;
        let key =
            blake3::derive_key("swathflow connection key", secret.unwrap_or_default().as_bytes());
        let ((sender, callers), closed) = (channel(), Arc::new(AtomicBool::new(false)));
        let stop = Arc::clone(&closed);
        std::thread::spawn(move || {
            for stream in listener.incoming().take_while(|_| !stop.load(Ordering::SeqCst)).flatten()
            {
                let sender = sender.clone();
                // On its own thread, so that a silent client holds up nobody.
                drop(
                    std::thread::Builder::new()
                        .spawn(move || answer(stream, &key).map(|caller| sender.send(caller))),
                );
            }
        });
        Ok(Self { process, key, patience, status: status.clone(), address, callers, closed })
    }

    /// Connects to `process`, which may not be listening yet.
    pub fn call(&self, process: usize, address: &str) -> Result<TcpStream> {
        let deadline = Instant::now() + self.patience;
        let connect = || {
            let mut attempts = address
                .to_socket_addrs()?
                .map(|address| TcpStream::connect_timeout(&address, HANDSHAKE_TIME));
            let first = attempts.next().unwrap_or(Err(io::ErrorKind::NotFound.into()));
            first.or_else(|cause| attempts.find(Result::is_ok).unwrap_or(Err(cause)))
        };
        loop {
            self.status.check()?;
            match connect() {
                Ok(stream) => {
                    return greet(stream, &self.key, self.process)
                        .context(|| format!("cannot join process {process} at {address}"));
                }
                Err(cause) if Instant::now() > deadline => {
                    bail!(
                        "process {process} did not answer at {address} within {:?}: {cause}",
                        self.patience
                    )
                }
                Err(_) => std::thread::sleep(RETRY_TIME),
            }
        }
    }

    /// Waits for a call from each of `processes`, for as long as `still_possible` agrees.
    pub fn accept(
        &self,
        processes: Range<usize>,
        mut still_possible: impl FnMut() -> Result<()>,
    ) -> Result<Vec<TcpStream>> {
        let (deadline, mut streams) = (Instant::now() + self.patience, BTreeMap::new());
        while streams.len() < processes.len() {
            if let Ok((process, stream)) = self.callers.recv_timeout(RETRY_TIME) {
                if !processes.contains(&process) || streams.insert(process, stream).is_some() {
                    bail!(
                        "process {process} joined twice or is not one of {}: check -p and -n",
                        processes.end
                    );
                }
                continue;
            }
            self.status.check().and_then(|()| still_possible())?;
            if Instant::now() > deadline {
                let missing: Vec<_> = processes
                    .filter(|process| !streams.contains_key(process))
                    .map(|process| process.to_string())
                    .collect();
                bail!(
                    "process {} did not join at {} within {:?}",
                    missing.join(", "),
                    self.address,
                    self.patience
                );
            }
        }
        Ok(streams.into_values().collect())
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        // The call wakes the listening thread, which then lets go of the port.
        self.closed.store(true, Ordering::SeqCst);
        drop(TcpStream::connect_timeout(&self.address, RETRY_TIME));
    }
}

fn read<const N: usize>(mut stream: &TcpStream) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).map(|()| bytes)
}

fn prove(key: &Bytes, role: &[u8], challenges: [Bytes; 2]) -> blake3::Hash {
    blake3::keyed_hash(key, &[role, challenges.as_flattened()].concat())
}

fn greet(mut stream: TcpStream, key: &Bytes, process: usize) -> io::Result<TcpStream> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(HANDSHAKE_TIME))?;
    let (ours, name) = (random_bytes()?, (process as u64).to_le_bytes());
    stream.write_all(&[&GREETING[..], &ours].concat())?;
    let challenges = [ours, read(&stream)?];
    if prove(key, b"listener", challenges) != read::<32>(&stream)? {
        return Err(io::Error::other(format!("it has another {SECRET_VARIABLE}")));
    }
    stream.write_all(&[&name[..], prove(key, &name, challenges).as_bytes()].concat())?;
    stream.set_read_timeout(None).map(|()| stream)
}

fn answer(mut stream: TcpStream, key: &Bytes) -> io::Result<(usize, TcpStream)> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(HANDSHAKE_TIME))?;
    if read(&stream)? != *GREETING {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let challenges = [read(&stream)?, random_bytes()?];
    stream.write_all(&[challenges[1], *prove(key, b"listener", challenges).as_bytes()].concat())?;
    let name = read(&stream)?;
    if prove(key, &name, challenges) != read::<32>(&stream)? {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    stream.set_read_timeout(None).map(|()| (u64::from_le_bytes(name) as usize, stream))
}

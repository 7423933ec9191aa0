//! Listening and dialling. Only a peer that passes the handshake gets as far as timely.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use swathflow_tiles::{Context, Error, Result, Status, bail};

use crate::config::SECRET_VARIABLE;
use crate::connection::Connection;
use crate::handshake::{Hello, Keys, Refusal, Secret, answer, greet};
use crate::usage::log_wait;

const CONNECT_TIME: Duration = Duration::from_secs(2);
const RETRY_TIME: Duration = Duration::from_millis(20);

/// One process's number, and the addresses and secret of its cluster.
pub(crate) struct Membership {
    pub process: usize,
    pub addresses: Vec<String>,
    pub secret: Secret,
    pub encrypts: bool,
    pub silence: Duration,
}

impl Membership {
    pub fn name(&self, process: usize) -> String {
        match self.addresses.get(process) {
            Some(address) => format!("process {process} at {address}"),
            None => format!("process {process}"),
        }
    }

    fn wrap(&self, socket: TcpStream, keys: Keys, peer: usize) -> io::Result<Connection> {
        Connection::new(socket, self.encrypts.then_some(keys), self.name(peer), self.silence)
    }
}

/// Binds the address of `process`.
pub(crate) fn listen(
    process: usize,
    addresses: &[String],
    has_secret: bool,
) -> Result<TcpListener> {
    let address = &addresses[process];
    let failed = || format!("process {process} cannot listen on {address}");
    let mut candidates = Vec::from_iter(address.to_socket_addrs().context(failed)?);
    let everyone = addresses.iter().flat_map(|address| address.to_socket_addrs()).flatten();
    if is_hidden_from(address, &candidates, everyone) {
        candidates.iter_mut().for_each(|own| own.set_ip(Ipv4Addr::UNSPECIFIED.into()));
    }
    if !has_secret && !candidates.iter().all(|own| own.ip().is_loopback()) {
        return Err(Error::usage(format!(
            "other hosts can reach {address}: set {SECRET_VARIABLE} to the same long random text for every process"
        )));
    }
    TcpListener::bind(&candidates[..]).context(failed)
}

/// Tells whether other hosts could not reach `address`. Debian and Ubuntu resolve a host's own name to
/// 127.0.1.1.
fn is_hidden_from(
    address: &str,
    resolved: &[SocketAddr],
    mut everyone: impl Iterator<Item = SocketAddr>,
) -> bool {
    let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
    host != "localhost"
        && host.parse::<IpAddr>().is_err()
        && resolved.iter().all(|own| own.ip().is_loopback())
        && everyone.any(|other| !other.ip().is_loopback())
}

/// An incoming connection with its process's number, or the reason why it was refused.
type Caller = Result<(usize, Connection), String>;

/// One process's listener, and its way to dial the others.
pub(crate) struct Endpoint {
    membership: Arc<Membership>,
    status: Status,
    run: Arc<AtomicU64>,
    listening_at: SocketAddr,
    callers: Receiver<Caller>,
    closed: Arc<AtomicBool>,
}

impl Endpoint {
    pub fn new(listener: TcpListener, membership: Membership, status: &Status) -> Result<Self> {
        let listening_at = listener.local_addr().context(|| "cannot listen")?;
        let membership = Arc::new(membership);
        let (sender, callers) = mpsc::channel();
        let (run, closed) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicBool::new(false)));
        let shared = (Arc::clone(&membership), Arc::clone(&run), Arc::clone(&closed));
        std::thread::spawn(move || {
            let (membership, run, closed) = shared;
            for socket in listener.incoming().take_while(|_| !closed.load(SeqCst)).flatten() {
                let (membership, run, sender) =
                    (Arc::clone(&membership), run.load(SeqCst), sender.clone());
                // On its own thread, so that a silent client holds up nobody.
                drop(std::thread::Builder::new().spawn(move || {
                    drop(receive(socket, &membership, run).map(|caller| sender.send(caller)))
                }));
            }
        });
        Ok(Self { membership, status: status.clone(), run, listening_at, callers, closed })
    }

    pub fn processes(&self) -> usize {
        self.membership.addresses.len()
    }

    /// Refuses the processes of any other `run` from now on.
    pub fn admit_only(&self, run: u64) {
        self.run.store(run, SeqCst);
    }

    /// Connects to `process`, which may not be listening yet.
    pub fn dial(&self, process: usize, timeout: Duration) -> Result<Connection> {
        let membership = &self.membership;
        let started = Instant::now();
        let hello = Hello { from: membership.process, to: process, run: self.run.load(SeqCst) };
        let name = membership.name(process);
        let attempt = || {
            let socket = connect(&membership.addresses[process])?;
            match greet(&socket, &membership.secret, hello, membership.silence)? {
                Ok(keys) => membership.wrap(socket, keys, process).map(Ok),
                // An earlier try may still be ending there.
                Err(Refusal::Run) => Err(io::Error::other(Refusal::Run.reason())),
                Err(refusal) => Ok(Err(refusal)),
            }
        };
        loop {
            self.status.check()?;
            match attempt() {
                Ok(Ok(connection)) => {
                    log_wait(started, process, "to answer");
                    return Ok(connection);
                }
                Ok(Err(refusal)) => bail!("cannot join {name}: {}", refusal.reason()),
                Err(cause) if started.elapsed() > timeout => {
                    let message = format!("{name} did not answer within {timeout:?}: {cause}");
                    return Err(Error::lost(message));
                }
                Err(_) => std::thread::sleep(RETRY_TIME),
            }
        }
    }

    /// Waits for a connection from each of `processes`, and returns what `adopt` makes of each as it comes.
    /// Without a `timeout` it waits until there is an error.
    pub fn accept<L>(
        &self,
        processes: Range<usize>,
        timeout: Option<Duration>,
        mut adopt: impl FnMut(usize, Connection) -> L,
    ) -> Result<Vec<L>> {
        let started = Instant::now();
        let mut connections = BTreeMap::new();
        let mut refused = String::new();
        // The others hear of an error while their connections are open.
        let fail = |error: Error| {
            self.status.fail(error.clone());
            Err(error)
        };
        while connections.len() < processes.len() {
            match self.callers.recv_timeout(RETRY_TIME) {
                Ok(Ok((process, connection))) => {
                    log_wait(started, process, "to connect");
                    let earlier = connections.insert(process, adopt(process, connection));
                    if earlier.is_some() || !processes.contains(&process) {
                        return fail(Error::failed(format!(
                            "process {process} joined twice or is not one of {}: check -p and -n",
                            processes.end
                        )));
                    }
                    continue;
                }
                Ok(Err(caller)) => refused = format!("; {caller}"),
                Err(_) => {}
            }
            self.status.check()?;
            if let Some(timeout) = timeout.filter(|&timeout| started.elapsed() > timeout) {
                let missing = processes.filter(|process| !connections.contains_key(process));
                let names =
                    Vec::from_iter(missing.map(|process| self.membership.name(process))).join(", ");
                let message = format!("{names} did not join within {timeout:?}{refused}");
                return fail(Error::lost(message));
            }
        }
        Ok(connections.into_values().collect())
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        // The connection wakes the listening thread, which then lets go of the port.
        self.closed.store(true, SeqCst);
        drop(TcpStream::connect_timeout(&self.listening_at, RETRY_TIME));
    }
}

fn connect(address: &str) -> io::Result<TcpStream> {
    let dial = |address| TcpStream::connect_timeout(&address, CONNECT_TIME);
    let mut attempts = address.to_socket_addrs()?.map(dial);
    let first = attempts.next().unwrap_or(Err(io::ErrorKind::NotFound.into()));
    first.or_else(|cause| attempts.find(Result::is_ok).unwrap_or(Err(cause)))
}

fn receive(socket: TcpStream, membership: &Membership, run: u64) -> io::Result<Caller> {
    let from = socket.peer_addr()?.ip();
    Ok(match answer(&socket, &membership.secret, (membership.process, run), membership.silence)? {
        Ok((process, keys)) => Ok((process, membership.wrap(socket, keys, process)?)),
        Err(refusal) => Err(format!("a caller from {from} was refused: {}", refusal.reason())),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_host_name_that_resolves_to_loopback_among_other_hosts_is_hidden() {
        for (address, resolved, other, hidden) in [
            ("alpha:1", "127.0.1.1:1", "192.0.2.2:1", true),
            ("alpha:1", "192.0.2.1:1", "192.0.2.2:1", false),
            ("alpha:1", "127.0.1.1:1", "127.0.1.1:2", false),
            ("localhost:1", "127.0.0.1:1", "192.0.2.2:1", false),
            ("[::1]:1", "[::1]:1", "192.0.2.2:1", false),
        ] {
            let everyone = [resolved, other].map(|address| address.parse().unwrap());
            assert_eq!(is_hidden_from(address, &everyone[..1], everyone.into_iter()), hidden);
        }
    }
}

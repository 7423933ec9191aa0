//! Listening and calling. Only a caller that passes the handshake gets as far as timely.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use swathflow_tiles::{Context, Error, Result, Status, bail};

use crate::SECRET_VARIABLE;
use crate::handshake::{Hello, Keys, Refusal, Secret, answer, greet};
use crate::link::Link;

const CONNECT_TIME: Duration = Duration::from_secs(2);
const RETRY_TIME: Duration = Duration::from_millis(20);

/// One process's place among the others.
pub(crate) struct Place {
    pub process: usize,
    pub addresses: Vec<String>,
    pub secret: Secret,
    pub encrypts: bool,
    pub silence: Duration,
}

impl Place {
    fn name(&self, process: usize) -> String {
        match self.addresses.get(process) {
            Some(address) => format!("process {process} at {address}"),
            None => format!("process {process}"),
        }
    }

    fn link(&self, socket: TcpStream, keys: Keys, peer: usize) -> io::Result<Link> {
        Link::new(socket, self.encrypts.then_some(keys), self.name(peer), self.silence)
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

/// Debian and Ubuntu resolve a host's own name to 127.0.1.1, where no other host could reach it.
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

/// A process that has called, or what was wrong with one.
type Caller = Result<(usize, Link), String>;

/// One process's listener, and its way to call the others.
pub(crate) struct Endpoint {
    place: Arc<Place>,
    status: Status,
    run: Arc<AtomicU64>,
    listening_at: SocketAddr,
    callers: Receiver<Caller>,
    closed: Arc<AtomicBool>,
}

impl Endpoint {
    pub fn new(listener: TcpListener, place: Place, status: &Status) -> Result<Self> {
        let listening_at = listener.local_addr().context(|| "cannot listen")?;
        let (place, (sender, callers)) = (Arc::new(place), channel());
        let (run, closed) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicBool::new(false)));
        let shared = (Arc::clone(&place), Arc::clone(&run), Arc::clone(&closed));
        std::thread::spawn(move || {
            let (place, run, closed) = shared;
            for socket in listener.incoming().take_while(|_| !closed.load(SeqCst)).flatten() {
                let (place, run, sender) = (Arc::clone(&place), run.load(SeqCst), sender.clone());
                // On its own thread, so that a silent client holds up nobody.
                drop(std::thread::Builder::new().spawn(move || {
                    drop(receive(socket, &place, run).map(|caller| sender.send(caller)))
                }));
            }
        });
        Ok(Self { place, status: status.clone(), run, listening_at, callers, closed })
    }

    pub fn processes(&self) -> usize {
        self.place.addresses.len()
    }

    /// From now on only processes of the same `run` are let in.
    pub fn close_ranks(&self, run: u64) {
        self.run.store(run, SeqCst);
    }

    /// Connects to `process`, which may not be listening yet.
    pub fn call(&self, process: usize, patience: Duration) -> Result<Link> {
        let (place, deadline) = (&self.place, Instant::now() + patience);
        let hello = Hello { from: place.process, to: process, run: self.run.load(SeqCst) };
        let attempt = || {
            let socket = connect(&place.addresses[process])?;
            match greet(&socket, &place.secret, hello, place.silence)? {
                Ok(keys) => place.link(socket, keys, process).map(Ok),
                // An earlier try may still be ending there.
                Err(Refusal::Run) => Err(io::Error::other(Refusal::Run.reason())),
                Err(refusal) => Ok(Err(refusal)),
            }
        };
        loop {
            self.status.check()?;
            match attempt() {
                Ok(Ok(link)) => return Ok(link),
                Ok(Err(refusal)) => {
                    bail!("cannot join {}: {}", place.name(process), refusal.reason())
                }
                Err(cause) if Instant::now() > deadline => {
                    let name = place.name(process);
                    return Err(Error::lost(format!(
                        "{name} did not answer within {patience:?}: {cause}"
                    )));
                }
                Err(_) => std::thread::sleep(RETRY_TIME),
            }
        }
    }

    /// Waits for a call from each of `processes`, and gives what `adopt` makes of each as it comes.
    /// Without `patience` it waits until there is an error.
    pub fn accept<L>(
        &self,
        processes: Range<usize>,
        patience: Option<Duration>,
        mut adopt: impl FnMut(usize, Link) -> L,
    ) -> Result<Vec<L>> {
        let (started, mut links, mut refused) = (Instant::now(), BTreeMap::new(), String::new());
        // The others hear of an error while their links are open.
        let fail = |error: Error| {
            self.status.fail(error.clone());
            Err(error)
        };
        while links.len() < processes.len() {
            match self.callers.recv_timeout(RETRY_TIME) {
                Ok(Ok((process, link))) => {
                    let earlier = links.insert(process, adopt(process, link));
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
            if let Some(patience) = patience.filter(|&patience| started.elapsed() > patience) {
                let missing = processes.filter(|process| !links.contains_key(process));
                let names = Vec::from_iter(missing.map(|process| self.place.name(process)));
                return fail(Error::lost(format!(
                    "{} did not join within {patience:?}{refused}",
                    names.join(", ")
                )));
            }
        }
        Ok(links.into_values().collect())
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        // The call wakes the listening thread, which then lets go of the port.
        self.closed.store(true, SeqCst);
        drop(TcpStream::connect_timeout(&self.listening_at, RETRY_TIME));
    }
}

fn connect(address: &str) -> io::Result<TcpStream> {
    let mut attempts = address
        .to_socket_addrs()?
        .map(|address| TcpStream::connect_timeout(&address, CONNECT_TIME));
    let first = attempts.next().unwrap_or(Err(io::ErrorKind::NotFound.into()));
    first.or_else(|cause| attempts.find(Result::is_ok).unwrap_or(Err(cause)))
}

fn receive(socket: TcpStream, place: &Place, run: u64) -> io::Result<Caller> {
    let from = socket.peer_addr()?.ip();
    Ok(match answer(&socket, &place.secret, (place.process, run), place.silence)? {
        Ok((process, keys)) => Ok((process, place.link(socket, keys, process)?)),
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

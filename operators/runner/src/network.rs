//! Listening and dialling. Only a peer that passes the handshake gets as far as timely.
//!
//! A process is known here by its rank, which is its place in the list of all addresses.

use std::collections::BTreeMap;
use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use swathflow_tiles::{Context, Error, Result, Status, bail};

use crate::attempt::Membership;
use crate::connection::Connection;
use crate::handshake::{Hello, Keys, Purpose, Refusal, Secret, answer, greet};
use crate::sockets::connect;
use crate::usage::log_wait;

/// The pause before a process that does not answer is dialled again. It doubles up to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// One process's rank, and the addresses and secret of its run.
pub(crate) struct Directory {
    pub rank: usize,
    pub addresses: Vec<String>,
    pub secret: Secret,
    pub encrypts: bool,
    pub silence: Duration,
}

impl Directory {
    pub fn name(&self, rank: usize) -> String {
        match self.addresses.get(rank) {
            Some(address) => format!("process {rank} at {address}"),
            None => format!("process {rank}"),
        }
    }

    fn wrap(&self, socket: TcpStream, keys: Keys, peer: usize) -> io::Result<Connection> {
        Connection::new(socket, self.encrypts.then_some(keys), self.name(peer), self.silence)
    }
}

/// A connection that has passed the handshake, whichever end dialled.
pub(crate) struct Call {
    pub peer: usize,
    pub purpose: Purpose,
    pub connection: Connection,
}

/// A call, or the reason why a caller was refused.
pub(crate) type Arrival = Result<Call, String>;

/// One process's listener, and its way to dial the others.
pub(crate) struct Endpoint {
    shared: Arc<Shared>,
    listening_at: SocketAddr,
    arrivals: Receiver<Arrival>,
}

/// The state of an [`Endpoint`] that its threads use.
struct Shared {
    directory: Directory,
    status: Status,
    /// The processes that have joined. From then on only their dataflows are admitted.
    membership: OnceLock<Membership>,
    arrivals: Sender<Arrival>,
    is_closed: AtomicBool,
}

impl Endpoint {
    pub fn new(listener: TcpListener, directory: Directory, status: &Status) -> Result<Self> {
        let listening_at = listener.local_addr().context(|| "cannot listen")?;
        let (sender, arrivals) = mpsc::channel();
        let wake = sender.clone();
        status.on_failure(move || drop(wake.send(Err(String::new()))));
        let shared = Arc::new(Shared {
            directory,
            status: status.clone(),
            membership: OnceLock::new(),
            arrivals: sender,
            is_closed: AtomicBool::new(false),
        });
        let own = Arc::clone(&shared);
        std::thread::spawn(move || {
            for socket in listener.incoming().take_while(|_| !own.is_closed.load(SeqCst)).flatten()
            {
                let own = Arc::clone(&own);
                // On its own thread, so that a silent client holds up nobody.
                drop(std::thread::Builder::new().spawn(move || {
                    drop(own.receive(socket).map(|arrival| own.arrivals.send(arrival)))
                }));
            }
        });
        Ok(Self { shared, listening_at, arrivals })
    }

    pub fn directory(&self) -> &Directory {
        &self.shared.directory
    }

    /// Refuses all but the dataflows of `membership` from now on.
    pub fn admit_only(&self, membership: &Membership) {
        self.shared.membership.get_or_init(|| membership.clone());
    }

    /// Connects to `peer`, which may not be listening yet.
    pub fn dial(&self, peer: usize, purpose: &Purpose, timeout: Duration) -> Result<Connection> {
        self.shared.dial(peer, purpose, timeout)
    }

    /// Connects to `peer` on a thread of its own, so that the call comes as an arrival. The run fails if it does
    /// not, except that a probe may go unanswered.
    pub fn start_dialling(&self, peer: usize, purpose: Purpose, timeout: Duration) {
        let shared = Arc::clone(&self.shared);
        std::thread::spawn(move || match shared.dial(peer, &purpose, timeout) {
            Ok(connection) => drop(shared.arrivals.send(Ok(Call { peer, purpose, connection }))),
            Err(error) if shared.is_wanted(&purpose) => shared.status.fail(error),
            Err(_) => {}
        });
    }

    /// Waits for the next arrival, or returns `None` after `timeout`.
    pub fn next(&self, timeout: Duration) -> Result<Option<Arrival>> {
        self.shared.status.check()?;
        let arrival = self.arrivals.recv_timeout(timeout).ok();
        self.shared.status.check().map(|()| arrival)
    }

    /// Makes fresh connections for one dataflow, with `None` in this process's place. Each process dials those
    /// before it. A later one may take any time to come, since its heartbeat tells whether it is lost.
    pub fn connect_all(&self, membership: &Membership) -> Result<Vec<Option<Connection>>> {
        let Directory { rank, silence, .. } = *self.directory();
        let wanted = Purpose::Dataflow(membership.attempt);
        for &peer in membership.ranks.iter().filter(|&&peer| peer < rank) {
            self.start_dialling(peer, wanted.clone(), silence);
        }
        let started = Instant::now();
        let mut connections = BTreeMap::from([(rank, None)]);
        while connections.len() < membership.ranks.len() {
            if let Some(Ok(Call { peer, purpose, connection })) = self.next(Duration::MAX)?
                && purpose == wanted
            {
                log_wait(started, peer, "to connect");
                connections.insert(peer, Some(connection));
            }
        }
        Ok(connections.into_values().collect())
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        // The connection wakes the listening thread, which then lets go of the port.
        self.shared.is_closed.store(true, SeqCst);
        drop(TcpStream::connect_timeout(&self.listening_at, LONGEST_PAUSE));
    }
}

impl Shared {
    /// Tells whether a call for `purpose` is still of use.
    fn is_wanted(&self, purpose: &Purpose) -> bool {
        !matches!(purpose, Purpose::Probe { .. }) || self.membership.get().is_none()
    }

    fn dial(&self, peer: usize, purpose: &Purpose, timeout: Duration) -> Result<Connection> {
        let directory = &self.directory;
        let hello = Hello { from: directory.rank, to: peer, purpose: purpose.clone() };
        let name = directory.name(peer);
        let is_probe = matches!(purpose, Purpose::Probe { .. });
        let try_once = || {
            let socket = connect(&directory.addresses[peer])?;
            match greet(&socket, &directory.secret, &hello, directory.silence)? {
                Ok(keys) => directory.wrap(socket, keys, peer).map(Ok),
                Err(Refusal::LeftOut) => Ok(Err(Refusal::LeftOut)),
                // An earlier attempt may still be ending there, or a stranger may have a lost process's port.
                Err(refusal) if refusal == Refusal::Run || is_probe => {
                    Err(io::Error::other(refusal.reason()))
                }
                Err(refusal) => Ok(Err(refusal)),
            }
        };
        let started = Instant::now();
        let mut pause = FIRST_PAUSE;
        loop {
            match try_once() {
                Ok(Ok(connection)) => return Ok(connection),
                Ok(Err(Refusal::LeftOut)) => return Err(left_out(directory.rank)),
                Ok(Err(refusal)) => bail!("cannot join {name}: {}", refusal.reason()),
                Err(cause) if started.elapsed() > timeout || !self.is_wanted(purpose) => {
                    let message = format!("{name} did not answer within {timeout:?}: {cause}");
                    return Err(Error::lost(message));
                }
                Err(_) => self.status.check_for(pause)?,
            }
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    fn receive(&self, socket: TcpStream) -> io::Result<Arrival> {
        let directory = &self.directory;
        let address = socket.peer_addr()?.ip();
        let admit = |hello: &Hello| self.admit(hello);
        Ok(match answer(&socket, &directory.secret, admit, directory.silence)? {
            Ok((Hello { from: peer, purpose, .. }, keys)) => {
                Ok(Call { peer, purpose, connection: directory.wrap(socket, keys, peer)? })
            }
            Err(why) => Err(format!("a caller from {address} was refused: {}", why.reason())),
        })
    }

    fn admit(&self, Hello { from, to, purpose }: &Hello) -> Result<(), Refusal> {
        match (purpose, self.membership.get()) {
            _ if self.status.has_failed() => Err(Refusal::Run),
            _ if *to != self.directory.rank => Err(Refusal::Process),
            (Purpose::Dataflow(theirs), Some(ours)) if *theirs == ours.attempt => Ok(()),
            (Purpose::Dataflow(_), _) => Err(Refusal::Run),
            (_, None) => Ok(()),
            (Purpose::Probe { earlier } | Purpose::Follow { earlier, .. }, Some(ours)) => {
                let is_same_run = earlier.is_some_and(|theirs| theirs.run == ours.attempt.run);
                let is_left_out = is_same_run && !ours.ranks.contains(from);
                Err(if is_left_out { Refusal::LeftOut } else { Refusal::Run })
            }
        }
    }
}

/// Returns the error of a process that is too late for its run. A restart would not help.
pub(crate) fn left_out(rank: usize) -> Error {
    Error::failed(format!("the run has gone on without process {rank}, which was late or cut off"))
}

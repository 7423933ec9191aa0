//! Each end of a connection sends at least every [`HEARTBEAT`], so the other can tell a frozen peer from an
//! idle one.

use std::io::{self, ErrorKind, Read};
use std::time::{Duration, Instant};

pub(crate) const HEARTBEAT: Duration = Duration::from_millis(250);

/// Calls `beat` on a thread of its own, which no work holds up, until it returns false.
pub(crate) fn keep_beating(mut beat: impl FnMut() -> bool + Send + 'static) {
    std::thread::spawn(move || {
        std::thread::sleep(HEARTBEAT);
        while beat() {
            std::thread::sleep(HEARTBEAT);
        }
    });
}

/// A reader of a socket whose timeout is one [`HEARTBEAT`]. It gives up after `silence`.
///
/// No read counts for more than a heartbeat, so a run that is suspended as a whole can go on.
pub(crate) struct HeartbeatReader<S> {
    pub socket: S,
    pub silence: Duration,
}

impl<S: Read> Read for HeartbeatReader<S> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let mut waited = Duration::ZERO;
        while waited <= self.silence {
            let started = Instant::now();
            match self.socket.read(bytes) {
                Err(cause)
                    if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                outcome => return outcome,
            }
            waited += started.elapsed().min(HEARTBEAT);
        }
        Err(io::Error::new(ErrorKind::TimedOut, format!("silent for {:?}", self.silence)))
    }
}

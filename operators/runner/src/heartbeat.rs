//! One end of a connection speaks at least every [`BEAT`], so the other can tell silence from idleness.

use std::io::{self, ErrorKind, Read};
use std::time::Duration;

pub(crate) const BEAT: Duration = Duration::from_millis(250);

/// Calls `beat` on a thread of its own, which no work holds up, until it returns false.
pub(crate) fn keep_beating(mut beat: impl FnMut() -> bool + Send + 'static) {
    std::thread::spawn(move || {
        std::thread::sleep(BEAT);
        while beat() {
            std::thread::sleep(BEAT);
        }
    });
}

/// Reads from a socket whose timeout is one [`BEAT`], and gives up after `silence`.
///
/// It counts missed beats and not time, so a run that is suspended as a whole can go on.
pub(crate) struct Listening<S> {
    pub socket: S,
    pub silence: Duration,
}

impl<S: Read> Read for Listening<S> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        for _ in 0..=self.silence.div_duration_f64(BEAT) as u64 {
            match self.socket.read(bytes) {
                Err(cause)
                    if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                outcome => return outcome,
            }
        }
        Err(io::Error::new(ErrorKind::TimedOut, format!("silent for {:?}", self.silence)))
    }
}

//! How this process ends: by itself, at Ctrl-C, or when its supervisor hangs up.

use std::io::Write;
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use swathflow::raster::vsi;
use swathflow::runner::SupervisorChannel;
use swathflow::tiles::{Context, Error, ErrorKind, Result, Status};

use super::relaunch::report_to_parent;

/// The time that a process gets to tidy up. It may be in a call that does not return, such as a read from a
/// file server that is gone.
const GRACE: Duration = Duration::from_secs(3);

static STATUS: LazyLock<Status> = LazyLock::new(Status::default);
static SUPERVISOR: LazyLock<Option<SupervisorChannel>> =
    LazyLock::new(|| SupervisorChannel::from_environment(&STATUS));

/// Returns the channel to this process's supervisor, if it has one. The first call starts its heartbeat.
pub fn supervisor() -> Option<&'static SupervisorChannel> {
    SUPERVISOR.as_ref()
}

/// Returns the process's status, which Ctrl-C and SIGTERM now interrupt. A second signal ends the process at
/// once.
#[expect(unsafe_code, reason = "the standard library cannot ignore a signal")]
pub fn stop_at_interrupt() -> Result<Status> {
    let mut is_second = false;
    let interrupt = move || {
        if std::mem::replace(&mut is_second, true) {
            exit_now(Error::interrupted())
        }
        exit_soon(Error::interrupted());
        // Telling a frozen process could hold this thread up.
        std::thread::spawn(|| STATUS.fail(Error::interrupted()));
    };
    // `ctrlc` takes SIGHUP too, which would undo `nohup`.
    // SAFETY: ignoring a signal runs no code.
    let ignore_hangup = || unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
    let was_ignored = ignore_hangup() == libc::SIG_IGN;
    ctrlc::set_handler(interrupt).context(|| "cannot handle Ctrl-C")?;
    was_ignored.then(ignore_hangup);
    Ok(STATUS.clone())
}

/// Makes the process exit, whatever it is doing, soon after the run is interrupted or has lost a process.
pub fn exit_if_stuck_after_failure() {
    STATUS.on_failure(|| {
        if let Err(error) = STATUS.check()
            && matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::Lost)
        {
            exit_soon(error);
        }
    });
}

/// Reports how the process ended, once, and returns its exit status. A child leaves the printing to its parent.
pub fn announce(outcome: &Result<()>) -> u8 {
    static ANNOUNCED: OnceLock<u8> = OnceLock::new();
    *ANNOUNCED.get_or_init(|| {
        let as_shown = |error: &Error| {
            error.clone().reworded(vsi::shown(&error.to_string()).replace('\n', " "))
        };
        match (supervisor(), outcome.as_ref().map_err(as_shown)) {
            (Some(supervisor), _) => supervisor.report(outcome),
            (None, Err(error)) if report_to_parent(&error).is_none() => {
                drop(writeln!(std::io::stderr(), "error: {error}"))
            }
            (None, _) => {}
        }
        match outcome.as_ref().map_err(Error::kind) {
            Ok(()) => 0,
            Err(ErrorKind::Usage) => 2,
            Err(ErrorKind::Interrupted) => 130,
            Err(_) => 1,
        }
    })
}

fn exit_soon(error: Error) {
    std::thread::spawn(|| {
        std::thread::sleep(GRACE);
        exit_now(error)
    });
}

#[expect(unsafe_code, reason = "`std::process::exit` runs destructors")]
fn exit_now(error: Error) -> ! {
    let status = announce(&Err(error));
    // SAFETY: `_exit` runs nothing more, whereas GDAL's destructors would race with the workers.
    unsafe { libc::_exit(status.into()) }
}

//! The log on standard error, which `-v` and `RUST_LOG` turn on.
//!
//! The processes that this one starts get its arguments and its environment, and so log alike.

use std::io::{self, Write};
use std::sync::OnceLock;

use swathflow::raster::vsi;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::{FormatTime, SystemTime};
use tracing_subscriber::prelude::*;

use super::report::warn;

static PROCESS_NAME: OnceLock<String> = OnceLock::new();

/// Starts the log for so many `-v` or, without any, for `RUST_LOG`.
pub fn start(verbosity: u8) {
    let filter = match (verbosity, std::env::var("RUST_LOG").unwrap_or_default()) {
        (0, text) if text.is_empty() => return,
        (0, text) => match text.parse() {
            Ok(filter) => filter,
            Err(cause) => return warn(&[format!("RUST_LOG is ignored: {cause}")]),
        },
        (1, _) => Targets::new().with_target("swathflow", Level::INFO),
        _ => Targets::new().with_target("swathflow", Level::DEBUG),
    };
    let lines = tracing_subscriber::fmt::layer().with_writer(|| RedactedStderr);
    let lines = lines.with_timer(TimeAndProcess).log_internal_errors(false);
    tracing_subscriber::registry().with(filter).with(lines).init();
}

/// Sets the name that each later line carries in place of the process id.
pub fn name_process(name: String) {
    PROCESS_NAME.get_or_init(|| name);
}

struct TimeAndProcess;

impl FormatTime for TimeAndProcess {
    fn format_time(&self, line: &mut Writer) -> std::fmt::Result {
        SystemTime.format_time(line)?;
        match PROCESS_NAME.get() {
            Some(name) => write!(line, " [{name}]"),
            None => write!(line, " [pid {}]", std::process::id()),
        }
    }
}

/// Standard error, less passwords and signatures. Each line is one write, so those of processes do not mix.
struct RedactedStderr;

impl Write for RedactedStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let redacted = vsi::shown(&String::from_utf8_lossy(line));
        io::stderr().write_all(redacted.as_bytes()).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

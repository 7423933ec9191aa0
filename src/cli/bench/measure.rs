//! Runs this program, and measures it from outside.

use std::io::Read;
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use swathflow::runner::{Usage, this_program};
use swathflow::tiles::{Context, Error, Result, bail};

/// The part of a command's `--json` summary that the benchmark keeps.
#[derive(Clone, Deserialize, Serialize)]
pub struct Summary {
    pub tiles: Option<usize>,
    #[serde(flatten)]
    pub usage: Usage,
    /// The checksum of the result, for a command that writes no file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checksum: Option<u64>,
}

/// The cost of one run.
#[derive(Clone, Serialize)]
pub struct Measured {
    /// The time from start to exit.
    pub seconds: f64,
    /// The CPU time of all its processes.
    pub cpu_seconds: f64,
    /// The peak resident memory of the largest process, in bytes.
    pub peak_memory: u64,
    #[serde(flatten)]
    pub summary: Summary,
}

/// Runs this program in `folder` with the arguments in `line`, and returns its cost.
#[expect(unsafe_code, reason = "only `wait4` gives the resources that one child used")]
pub fn measure(folder: &Path, line: &str) -> Result<Measured> {
    let failed = || format!("cannot run `swathflow {line}`");
    let mut command = this_program()?;
    command.args(line.split_whitespace()).args(["--json", "--quiet"]).current_dir(folder);
    command.stdout(Stdio::piped());

    let started = Instant::now();
    let mut printed = String::new();
    let mut child = command.spawn().context(failed)?;
    child.stdout.take().expect("it is piped").read_to_string(&mut printed).context(failed)?;
    let mut status = 0;
    let mut used = std::mem::MaybeUninit::zeroed();
    // SAFETY: both pointers are to live values, and zeros are a valid `rusage`.
    let (waited, used) = unsafe {
        (libc::wait4(child.id() as i32, &mut status, 0, used.as_mut_ptr()), used.assume_init())
    };
    let seconds = started.elapsed().as_secs_f64();
    match (waited > 0 && libc::WIFEXITED(status)).then(|| libc::WEXITSTATUS(status)) {
        Some(0) => {}
        Some(130) => return Err(Error::interrupted()),
        _ => bail!("`swathflow {line}` failed"),
    }
    let in_seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    Ok(Measured {
        seconds,
        cpu_seconds: in_seconds(used.ru_utime) + in_seconds(used.ru_stime),
        peak_memory: used.ru_maxrss as u64 * if cfg!(target_os = "macos") { 1 } else { 1024 },
        summary: serde_json::from_str(&printed).context(failed)?,
    })
}

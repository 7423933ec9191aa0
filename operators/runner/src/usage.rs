use std::iter::zip;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// The CPU time, the traffic and the use of files of all processes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// The CPU time of each worker, in seconds.
    pub worker_seconds: Vec<f64>,
    /// The bytes that each process received from the others.
    pub bytes_received: Vec<u64>,
    /// The bytes that each process read from files. They are 0 where the system does not count them.
    pub bytes_read: Vec<u64>,
    /// The bytes that each process wrote to files, or 0 likewise.
    pub bytes_written: Vec<u64>,
}

impl Usage {
    /// Returns the usage that was added after `earlier`.
    pub fn since(mut self, earlier: &Self) -> Self {
        zip(&mut self.worker_seconds, &earlier.worker_seconds).for_each(|(now, then)| *now -= then);
        let now = [&mut self.bytes_received, &mut self.bytes_read, &mut self.bytes_written];
        let then = [&earlier.bytes_received, &earlier.bytes_read, &earlier.bytes_written];
        for (now, then) in zip(now, then).flat_map(|(now, then)| zip(now, then)) {
            *now = now.saturating_sub(*then);
        }
        self
    }

    /// Adds the CPU `seconds` of one dataflow's workers, by process. Each process has room for so many `workers`.
    pub(crate) fn add_seconds(&mut self, seconds: &[Vec<f64>], workers: usize) {
        self.worker_seconds.resize(seconds.len() * workers, 0.0);
        for (totals, own) in zip(self.worker_seconds.chunks_mut(workers), seconds) {
            zip(totals, own).for_each(|(total, more)| *total += more);
        }
    }

    /// Records the bytes that `process` has received, read and written so far.
    pub(crate) fn set_bytes(&mut self, process: usize, counts: [u64; 3]) {
        let lists = [&mut self.bytes_received, &mut self.bytes_read, &mut self.bytes_written];
        for (list, count) in zip(lists, counts) {
            list.resize(list.len().max(process + 1), 0);
            list[process] = count;
        }
    }
}

/// Returns the bytes that this process has read from files so far, and those that it has written.
pub(crate) fn file_bytes() -> (u64, u64) {
    let text = std::fs::read_to_string("/proc/self/io").unwrap_or_default();
    let count = |key| text.lines().find_map(|line| line.strip_prefix(key)?.parse().ok());
    (count("rchar: ").unwrap_or(0), count("wchar: ").unwrap_or(0))
}

/// Returns the CPU time of the calling thread.
pub(crate) fn thread_time() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Logs that this process has waited since `started` for `peer`. A short wait shows only at the debug level.
pub(crate) fn log_wait(started: Instant, peer: usize, purpose: &str) {
    let waited = started.elapsed();
    match waited.as_millis() {
        100.. => tracing::info!("waited {waited:.2?} for process {peer} {purpose}"),
        _ => tracing::debug!("waited {waited:.2?} for process {peer} {purpose}"),
    }
}

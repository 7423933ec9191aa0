use std::fmt;

use serde::Serialize;
use swathflow::runner::Usage;

use super::measure::Measured;
use super::workloads::Workload;

pub const HEADING: &str = "job            items  processes  workers  tiles  seconds  speed-up  efficiency  CPU seconds  busiest  peak MiB  exchanged MB  read MB  written MB";

/// The numbers of processes, workers and tiles of one run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Split {
    pub processes: u32,
    /// The worker threads in each process.
    pub workers: u32,
    pub tiles_asked: Option<u32>,
}

impl Split {
    pub fn peers(&self) -> f64 {
        f64::from(self.processes * self.workers)
    }
}

/// One line of the table.
#[derive(Serialize)]
pub struct Row {
    pub job: &'static str,
    pub items: Option<u32>,
    #[serde(flatten)]
    pub split: Split,
    pub speed_up: f64,
    efficiency: f64,
    /// The CPU time of the busiest worker, over the mean.
    busiest: f64,
    /// The bytes that crossed between processes.
    bytes_exchanged: u64,
    #[serde(flatten)]
    pub measured: Measured,
}

impl Row {
    /// Creates the row for a run whose work takes one worker `alone` seconds.
    pub fn new(workload: &Workload, split: Split, measured: Measured, alone: f64) -> Self {
        let speed_up = alone / measured.seconds;
        let usage = &measured.summary.usage;
        let most = usage.worker_seconds.iter().copied().fold(0.0, f64::max);
        let Workload { name: job, items, .. } = *workload;
        let efficiency = speed_up / split.peers();
        let busiest = most * split.peers() / usage.worker_seconds.iter().sum::<f64>();
        let bytes_exchanged = usage.bytes_received.iter().sum();
        Self { job, items, split, speed_up, efficiency, busiest, bytes_exchanged, measured }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { job, speed_up, efficiency, busiest, .. } = self;
        let Split { processes, workers, .. } = self.split;
        let Measured { seconds, cpu_seconds, peak_memory, summary } = &self.measured;
        let [items, tiles] = [self.items.map(|items| items as usize), summary.tiles]
            .map(|count| count.map_or("-".to_owned(), |count| count.to_string()));
        let peak = peak_memory >> 20;
        let Usage { bytes_received, bytes_read, bytes_written, .. } = &summary.usage;
        let [exchanged, read, written] = [bytes_received, bytes_read, bytes_written]
            .map(|of_each| of_each.iter().sum::<u64>() as f64 / 1e6);
        write!(
            formatter,
            "{job:<12} {items:>7} {processes:>10} {workers:>8} {tiles:>6} {seconds:>8.2} {speed_up:>9.2} \
             {efficiency:>11.2} {cpu_seconds:>12.2} {busiest:>8.2} {peak:>9} {exchanged:>13.1} \
             {read:>8.1} {written:>11.1}"
        )
    }
}

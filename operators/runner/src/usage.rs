use std::time::Duration;

use serde::{Deserialize, Serialize};

/// What dataflows have cost, over all processes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// The CPU time of each worker.
    pub worker_seconds: Vec<f64>,
    /// What each process was sent by the others.
    pub bytes_received: Vec<u64>,
}

impl Usage {
    /// What has been added since it was `earlier`.
    pub fn since(mut self, earlier: &Self) -> Self {
        self.worker_seconds
            .iter_mut()
            .zip(&earlier.worker_seconds)
            .for_each(|(now, then)| *now -= then);
        self.bytes_received
            .iter_mut()
            .zip(&earlier.bytes_received)
            .for_each(|(now, then)| *now -= then);
        self
    }

    /// Adds the `shares` of one dataflow: one for each process, in order.
    pub(crate) fn add(&mut self, shares: &[Self]) {
        let seconds = Vec::from_iter(shares.iter().flat_map(|share| &share.worker_seconds));
        let bytes = Vec::from_iter(shares.iter().flat_map(|share| &share.bytes_received));
        self.worker_seconds.resize(seconds.len(), 0.0);
        self.bytes_received.resize(bytes.len(), 0);
        self.worker_seconds.iter_mut().zip(seconds).for_each(|(total, more)| *total += more);
        self.bytes_received.iter_mut().zip(bytes).for_each(|(total, more)| *total += more);
    }
}

/// The CPU time of the calling thread.
pub(crate) fn thread_time() -> Duration {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

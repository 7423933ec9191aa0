use crate::{Error, Result};

const EACH_WORKER: usize = 6 << 20;
const EACH_PEER: usize = 4 << 20;

/// The workers and the memory that a stage may use. None of it changes a result.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// The worker threads in each process.
    pub workers: usize,
    /// The number of processes.
    pub processes: usize,
    /// The bytes that each process may use.
    pub memory: usize,
    /// The bytes of those that are taken before any dataflow starts.
    pub reserved: usize,
}

/// An estimate of the memory that one way of splitting a stage takes, in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Footprint {
    /// The tiles that flow control lets into the dataflow, over all processes.
    pub in_flight: usize,
    /// Each worker's buffers for the tile that it is working on.
    pub working: usize,
    /// The decoded blocks that each process's sources may keep.
    pub cache: usize,
    /// Anything else that one process holds, such as tables of segments.
    pub fixed: usize,
}

impl Footprint {
    /// Returns the footprint of a pass in which each process has all of `in_flight`, as in
    /// [`dataflow_by_regions`](crate::Executor::dataflow_by_regions).
    pub fn in_each_process(self) -> Self {
        Self { in_flight: 0, fixed: self.fixed + self.in_flight * 9 / 8, ..self }
    }
}

impl Budget {
    /// Creates the budget of one process with `workers` threads and no limit on memory.
    pub fn unlimited(workers: usize) -> Self {
        Self { workers, processes: 1, memory: usize::MAX, reserved: 0 }
    }

    /// Returns the number of workers in all processes.
    pub fn peers(&self) -> usize {
        self.workers * self.processes
    }

    /// Returns the bytes that each process needs for `footprint`.
    pub fn needed(&self, footprint: &Footprint) -> usize {
        let Footprint { in_flight, working, cache, fixed } = *footprint;
        // Tiles are spread about evenly, and some are on the wire besides.
        let share = in_flight.min(in_flight * 3 / 2 / self.processes);
        let threads = self.workers * (EACH_WORKER + working) + (self.processes - 1) * EACH_PEER;
        self.reserved + cache + fixed + (share + threads) * 9 / 8
    }

    /// Returns the bytes that `footprint` leaves unused in each process.
    pub fn left_by(&self, footprint: &Footprint) -> usize {
        self.memory.saturating_sub(self.needed(footprint))
    }

    /// Picks the first of `splits` that fits. They should go from the fastest to the smallest.
    ///
    /// # Errors
    ///
    /// Fails with [`ErrorKind::OverBudget`](crate::ErrorKind::OverBudget), which names `work`, if none fits.
    pub fn first_that_fits<S>(
        &self,
        splits: impl IntoIterator<Item = (S, Footprint)>,
        work: &str,
    ) -> Result<(S, Footprint)> {
        let mut least = usize::MAX;
        for (rank, (split, footprint)) in splits.into_iter().enumerate() {
            let needed = self.needed(&footprint);
            if needed <= self.memory {
                tracing::debug!(work, rank, needed, ?footprint, "chose a split");
                return Ok((split, footprint));
            }
            least = least.min(needed);
        }
        Err(Error::over_budget(work, least))
    }
}

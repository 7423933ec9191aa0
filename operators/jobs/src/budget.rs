//! From `--memory` to a split of the work that fits in it.

use swathflow_raster::set_cache_bytes;
use swathflow_raster::source::Extent;
use swathflow_raster::vsi::store_bytes;
use swathflow_runner::Cluster;
use swathflow_tiles::{Error, ErrorKind, Grid, Result};

use super::Resources;

/// The program, GDAL's libraries and the allocator's own.
const PROGRAM: usize = 72 << 20;
const EACH_WORKER: usize = 6 << 20;
const EACH_PEER: usize = 4 << 20;

/// The memory that one split of a step takes.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Footprint {
    /// What flow control lets into the dataflow, over all processes.
    pub in_flight: usize,
    /// What each worker needs for the tile that it is on.
    pub working: usize,
    /// GDAL's cache.
    pub cache: usize,
    /// Whatever else one process holds, such as tables of segments.
    pub fixed: usize,
}

impl Footprint {
    /// For each process.
    pub fn total(&self, resources: &Resources) -> usize {
        // Tiles are spread about evenly, and some are on the wire besides.
        let share = self.in_flight.min(self.in_flight * 3 / 2 / resources.processes);
        let threads = resources.workers * (EACH_WORKER + self.working)
            + (resources.processes - 1) * EACH_PEER;
        PROGRAM + store_bytes() + self.cache + self.fixed + (share + threads) * 9 / 8
    }
}

/// Room for the blocks that each worker's window touches in a file with `pixel_bytes`.
pub(super) fn cache_for(
    extent: &Extent,
    windows: &Grid,
    pixel_bytes: usize,
    resources: &Resources,
) -> usize {
    let window = windows.tile().within(extent.size());
    let blocks = window.rows.next_multiple_of(extent.block.rows)
        * window.cols.next_multiple_of(extent.block.cols);
    (4 << 20) + resources.workers * blocks * pixel_bytes * 3 / 2
}

/// The first of `splits`, which go from fastest to smallest, that fits the budget.
pub(super) fn first_that_fits<S>(
    splits: impl IntoIterator<Item = (S, Footprint)>,
    resources: &Resources,
    work: &str,
) -> Result<(S, Footprint)> {
    let mut floor = usize::MAX;
    for (split, footprint) in splits {
        if footprint.total(resources) <= resources.memory {
            return Ok((split, footprint));
        }
        floor = floor.min(footprint.total(resources));
    }
    Err(Error::over_budget(work, floor))
}

/// `resources` with the smallest budget of any process, since all must split the work alike.
pub(super) fn common_to_all(resources: &Resources, cluster: &Cluster) -> Result<Resources> {
    let memory = cluster.gather(resources.memory)?.into_iter().min().unwrap_or(resources.memory);
    Ok(Resources { memory, ..*resources })
}

/// What `plan` gives. A plan has several passes, and some take a share of the budget, so a refusal is
/// tried with more until it can name a budget that is enough for all of it.
pub(super) fn within_budget<P>(
    resources: &Resources,
    plan: impl Fn(&Resources) -> Result<P>,
) -> Result<P> {
    // Planning samples whole files, and GDAL's own limit follows the host's memory.
    set_cache_bytes((resources.memory / 16).clamp(8 << 20, 64 << 20));
    let mut refusal = match plan(resources) {
        Err(refusal) => refusal,
        outcome => return outcome,
    };
    while let &ErrorKind::OverBudget { needed, .. } = refusal.kind() {
        match plan(&Resources { memory: needed.next_multiple_of(1 << 20), ..*resources }) {
            Err(next) => refusal = next,
            Ok(_) => break,
        }
    }
    Err(refusal)
}

/// Rewords a refusal of the budget to name `--memory`, and the `remedy` that makes the job need less.
pub(super) fn advise(error: Error, remedy: &str) -> Error {
    let ErrorKind::OverBudget { work, needed } = error.kind() else { return error };
    let least = needed.div_ceil(1 << 20);
    let message = format!(
        "--memory is too little for {work}: give at least {least}M, or use {remedy} or fewer workers"
    );
    error.reworded(message)
}

pub(super) use swathflow_tiles::slack;

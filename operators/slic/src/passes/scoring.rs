use swathflow_tiles::prelude::*;
use swathflow_tiles::{Dispatch, Dispatcher};

use crate::regions::{OverlapScore, ScoreLabels};

/// A pass that scores labels against a reference. Half of the memory budget holds their overlaps.
#[derive(Clone, Debug)]
pub struct Scoring {
    /// The memory that the pass takes.
    pub footprint: Footprint,
    /// The windows, for the [`Dispatcher`] that gives them to whoever is free.
    pub workload: Workload,
    max_overlaps: usize,
}

impl Scoring {
    /// Chooses windows that suit the blocks of both images, which have one size, and that fit `budget`.
    ///
    /// # Errors
    ///
    /// Fails if no split fits.
    pub fn plan([ours, theirs]: [Extent; 2], budget: &Budget) -> Result<Self> {
        let (one, other) = (ours.block, theirs.block);
        let block = Shape::new(one.rows.max(other.rows), one.cols.max(other.cols));
        let extent = Extent { block, striped: ours.striped || theirs.striped, ..ours };
        let splits = [1, 4, 16].map(|parts| {
            let windows = extent.windows(Shape::new(256, 1024), parts);
            let working = 24 * windows.tile().within(extent.size()).area();
            let cache = extent.cache_bytes(&windows, 8, budget.workers);
            (windows, Footprint { working, cache, fixed: budget.memory / 2, in_flight: 0 })
        });
        let (windows, footprint) = budget.first_that_fits(splits, "two rasters of labels")?;
        let max_overlaps = footprint.fixed / OverlapScore::BYTES_PER_OVERLAP / budget.workers;
        let workload = Workload { by_rows: extent.striped, ..Workload::all(&windows) };
        Ok(Self { footprint, workload, max_overlaps })
    }

    /// Builds the dataflow from the sources of the labels and of the reference, and the `dispatcher` of the
    /// [`workload`](Self::workload). The score comes on worker 0, unless no pixel has a label in both.
    pub fn dataflow<'scope>(
        &self,
        scope: Scope<'scope, u64>,
        sources: &[Source<Tile<u32>>; 2],
        dispatcher: &Dispatcher,
        status: &Status,
    ) -> StreamVec<'scope, u64, OverlapScore> {
        let [mut labels, mut reference] = sources.each_ref().map(Source::reader);
        let read = move |rect| Ok((labels(rect)?, reference(rect)?));
        let (windows, dispatch) = Dispatch::new(scope, dispatcher, 1, status);
        dispatch.release(windows.work("Read", status, read)).score_labels(self.max_overlaps, status)
    }
}

use swathflow_tiles::prelude::*;
use swathflow_tiles::{Dispatch, Dispatcher};

use crate::regions::{BoundaryRecall, OverlapScore, ScoreLabels};

/// A pass that scores labels against a reference. Half of the memory budget holds their overlaps.
#[derive(Clone, Debug)]
pub struct Scoring {
    /// The memory that the pass takes.
    pub footprint: Footprint,
    /// The windows, for the [`Dispatcher`] that gives them to whoever is free.
    pub workload: Workload,
    max_overlaps: usize,
    recall: BoundaryRecall,
    size: Shape,
}

impl Scoring {
    /// Chooses windows that suit the blocks of both images, which have one size, and that fit `budget`.
    ///
    /// # Errors
    ///
    /// Fails if no split fits.
    pub fn plan(
        [ours, theirs]: [Extent; 2],
        recall: BoundaryRecall,
        budget: &Budget,
    ) -> Result<Self> {
        let (one, other) = (ours.block, theirs.block);
        let block = Shape::new(one.rows.max(other.rows), one.cols.max(other.cols));
        let extent = Extent { block, striped: ours.striped || theirs.striped, ..ours };
        let splits = [(1, 24), (1, 8), (4, 8), (16, 8)].map(|(parts, cached_bytes)| {
            let windows = extent.windows(Shape::new(256, 1024), parts);
            let (tile, halo) = (windows.tile(), recall.halo());
            let read = Shape::new(tile.rows + 2 * halo.rows, tile.cols + 2 * halo.cols);
            let working = 26 * read.within(extent.size()).area();
            // With more memory, the blocks under a window's halo stay decoded for the next.
            let cache = extent.cache_bytes(&windows, cached_bytes, budget.workers);
            (windows, Footprint { working, cache, fixed: budget.memory / 2, in_flight: 0 })
        });
        let (windows, footprint) = budget.first_that_fits(splits, "two rasters of labels")?;
        let max_overlaps = footprint.fixed / OverlapScore::BYTES_PER_OVERLAP / budget.workers;
        let workload = Workload { by_rows: extent.striped, ..Workload::all(&windows) };
        Ok(Self { footprint, workload, max_overlaps, recall, size: extent.size() })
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
        let Self { recall, size, max_overlaps, .. } = *self;
        let read = move |core: Rect| {
            let window = core.grow(recall.halo()).clip(size);
            Ok((core, labels(window)?, reference(window)?))
        };
        let (windows, dispatch) = Dispatch::new(scope, dispatcher, 1, status);
        dispatch.release(windows.work("Read", status, read)).score_labels(
            recall,
            max_overlaps,
            status,
        )
    }
}

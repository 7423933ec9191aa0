use std::sync::Arc;

use crate::{
    Budget, Executor, Flow, FlowControl, Footprint, Layers, Result, SharedReader, Sink, Source,
    Window, Workload, discard, read_tiles,
};

/// A pass that makes each block of a [`Sink`] by itself, from whatever its source cares to read.
///
/// ```
/// use std::sync::Arc;
/// use swathflow_tiles::prelude::*;
///
/// const ROWS: LayerId = LayerId::new("rows");
/// let rows = Source::from_fn(|rect| {
///     let pixels = ndarray::Array2::from_shape_fn(rect.shape().dim(), |(row, _)| (rect.top + row) as u16);
///     Ok(Layers::of(ROWS, Tile::from_plane(rect, pixels)))
/// });
/// let sink = MemorySink::new(Shape::new(300, 2));
/// let pass = Blockwise::default();
/// timely::execute_directly({
///     let sink = Arc::new(sink.clone());
///     move |worker| pass.run(worker, "numbering rows", rows, sink)
/// })?;
/// assert_eq!(sink.image::<u16>(ROWS)?.view()[(0, 299, 1)], 299);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Blockwise {
    /// The number of blocks in work beyond the first that is unfinished.
    pub spare: usize,
    /// The memory that the pass takes.
    pub footprint: Footprint,
}

impl Blockwise {
    /// Plans for blocks whose layers have `block_bytes` in all, and for a worker that needs `working` more.
    ///
    /// # Errors
    ///
    /// Fails, naming `work`, if not even one block fits the budget.
    pub fn plan(block_bytes: usize, working: usize, budget: &Budget, work: &str) -> Result<Self> {
        let cache = (8 + 8 * budget.workers) << 20;
        let splits = [2 * budget.workers, budget.workers - 1, 0].map(|spare| {
            let footprint =
                Footprint { in_flight: (spare + 1) * block_bytes, working, cache, fixed: 0 };
            (spare, footprint.in_each_process())
        });
        budget.first_that_fits(splits, work).map(|(spare, footprint)| Self { spare, footprint })
    }

    /// Reads the layers of each block that `sink` wants from `source`, and writes them to it.
    ///
    /// # Errors
    ///
    /// Fails if the source or the sink does.
    pub fn run(
        &self,
        executor: &mut impl Executor,
        stage: &'static str,
        source: Source<Layers>,
        sink: Arc<dyn Sink>,
    ) -> Result<()> {
        let (workload, spare) = (Workload::of(&sink.blocks(), sink.wanted()), self.spare);
        let open = move || SharedReader::new(&source);
        let totals = executor.dataflow_by_regions(
            stage,
            self.footprint.cache,
            &workload,
            open,
            move |scope, region, reader, status| {
                let blocks = sink.blocks().within(region);
                let (flow, window) =
                    (Flow::new(&blocks, status), Window::new(&blocks, &blocks, spare, |rect| rect));
                let layers = read_tiles(scope, &blocks, &flow, status, reader.lend());
                discard(sink.write(layers, &blocks, status).report(
                    &flow,
                    &window,
                    sink.layer_count(),
                ))
            },
        );
        totals.map(drop)
    }
}

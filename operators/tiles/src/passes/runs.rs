use std::sync::Arc;

use timely::dataflow::StreamVec;
use timely::dataflow::operators::vec::{Filter, Map};

use crate::{Dispatch, Executor, Layers, Result, Sink, Status, Tasks, Workload, discard};

/// The items that a worker has between its source and the sink.
const CREDITS: usize = 2;

impl Tasks {
    /// Gives each run of items to a worker that is free, and writes what `operator` makes of them to `sink`.
    ///
    /// The runs have these `lengths`, and an item is the number of its run and its own. One worker takes all of a
    /// run, in order, as suits a file that cannot be entered in the middle. The operator must make one record of each
    /// item, with one whole block in each of so many `layers`.
    ///
    /// ```
    /// use std::sync::Arc;
    /// use swathflow_tiles::prelude::*;
    ///
    /// const RUN: LayerId = LayerId::new("run");
    /// let sink = MemorySink::new(Shape::new(2, 3));
    /// let writer = Arc::new(sink.clone());
    /// timely::execute_directly(|worker| {
    ///     let pass = Tasks::plan(2, 0, 0, &worker.budget(), "two rows")?;
    ///     pass.write(worker, "filling", vec![3, 3], (writer, 1), |items, _| {
    ///         items.map(|(run, item)| {
    ///             Layers::of(RUN, Tile::from_plane(Rect::pixel(run, item), ndarray::array![[run as u8]]))
    ///         })
    ///     })
    /// })?;
    /// assert_eq!(sink.image::<u8>(RUN)?.view().sum(), 3);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if the operator or the sink does.
    ///
    /// # Panics
    ///
    /// Panics if a run is empty.
    pub fn write(
        &self,
        executor: &mut impl Executor,
        stage: &'static str,
        lengths: Vec<usize>,
        (sink, layers): (Arc<dyn Sink>, usize),
        operator: impl for<'scope> Fn(
            StreamVec<'scope, u64, (usize, usize)>,
            &Status,
        ) -> StreamVec<'scope, u64, Layers>
        + Send
        + Sync
        + 'static,
    ) -> Result<()> {
        assert!(!lengths.contains(&0), "a run is empty");
        if lengths.is_empty() {
            return Ok(());
        }
        let runs = executor
            .dispatcher(&Workload { workers: self.busy, ..Workload::queue(lengths.len()) })?;
        let lengths = Arc::<[usize]>::from(lengths);
        let output = executor.dataflow_to_end(stage, self.footprint.cache, move |scope, status| {
            let (places, dispatch) =
                Dispatch::new(scope, &runs.item_by_item(&lengths), CREDITS, status);
            let (lengths, progress, mut meter) = (Arc::clone(&lengths), status.clone(), None);
            let items = places.map(move |place| {
                meter.take_if(|_| place.left == 0);
                meter.get_or_insert_with(|| progress.meter(lengths[place.top])).tick();
                (place.top, place.left)
            });
            let made = operator(items, status);
            if sink.layer_count() == 0 {
                return discard(sink.write(dispatch.release(made), &sink.blocks(), status));
            }
            let mut stored = 0;
            let finished = sink.write(made, &sink.blocks(), status).filter(move |_| {
                stored += 1;
                stored % layers == 0
            });
            discard::<_, ()>(dispatch.release(finished))
        });
        output.map(drop)
    }
}

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use swathflow_geometry::{Rect, Shape};
use timely::container::CapacityContainerBuilder;
use timely::dataflow::operators::Inspect;
use timely::dataflow::operators::generic::source;
use timely::dataflow::{Scope, StreamVec};
use timely::scheduling::Activator;

use crate::status::lock;
use crate::{Grid, Result, Status, Workload};

/// One member's access to a [`Workload`] that it shares with the others. Clones share it.
///
/// [`Executor::dispatcher`](crate::Executor::dispatcher) makes one, and a [`Dispatch`] turns it into a stream.
#[derive(Clone)]
pub struct Dispatcher(Arc<Shared>);

struct Shared {
    request: Box<dyn Fn() -> Result<Option<Rect>> + Send + Sync>,
    tiles: Grid,
    /// The member's threads in a dataflow, and how many of them take tiles.
    threads: usize,
    workers: usize,
    /// The tiles of the last region that no worker has taken, or `None` after the end.
    waiting: Mutex<Option<VecDeque<Rect>>>,
    pixels: AtomicUsize,
}

impl Dispatcher {
    /// Creates the dispatcher of a member that gets its regions from `request`. The member has `threads` in
    /// each dataflow, and cores for `workers` of them.
    pub fn new(
        workload: &Workload,
        threads: usize,
        workers: usize,
        request: impl Fn() -> Result<Option<Rect>> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(Shared {
            request: Box::new(request),
            tiles: workload.tiles.clone(),
            threads,
            workers: workers.min(workload.workers),
            waiting: Mutex::new(Some(VecDeque::new())),
            pixels: AtomicUsize::new(0),
        }))
    }

    /// Returns this member's next region of whole tiles, unless all have been granted.
    ///
    /// # Errors
    ///
    /// Fails if the run has.
    pub fn next_region(&self) -> Result<Option<Rect>> {
        let region = (self.0.request)()?;
        self.0.pixels.fetch_add(region.as_ref().map_or(0, Rect::area), Relaxed);
        Ok(region)
    }

    /// Returns the number of pixels that this member has been granted.
    pub fn pixels_granted(&self) -> usize {
        self.0.pixels.load(Relaxed)
    }

    /// Returns one worker's own dispatcher of the items of each task that it takes from this one, whose workload
    /// must be a [queue](Workload::queue). Task `n` has `lengths[n]` items, which are the pixels of row `n`.
    pub(crate) fn item_by_item(&self, lengths: &Arc<[usize]>) -> Self {
        let size = Shape::new(lengths.len(), lengths.iter().copied().max().unwrap_or(1));
        let (tasks, lengths) = (self.clone(), Arc::clone(lengths));
        let items = Workload::all(&Grid::new(size, Shape::square(1)));
        Self::new(&items, self.0.threads, self.0.workers, move || {
            Ok(tasks
                .next_region()?
                .map(|task| Rect::at(task.top, 0, Shape::new(1, lengths[task.top]))))
        })
    }

    fn next_tile(&self) -> Result<Option<Rect>> {
        let (mut waiting, tiles) = (lock(&self.0.waiting), &self.0.tiles);
        if waiting.as_ref().is_some_and(VecDeque::is_empty) {
            let cut = |region| tiles.overlapping(region).map(|id| tiles.rect(id)).collect();
            *waiting = self.next_region()?.map(cut);
        }
        Ok(waiting.as_mut().and_then(VecDeque::pop_front))
    }
}

/// The source operator that gives each tile of a [`Dispatcher`] to whichever worker has a credit.
///
/// A tile takes one of its worker's credits, and [`release`](Self::release) gives that back. So fast workers
/// take more tiles, and the credits bound the memory. After an error no more tiles come.
///
/// ```
/// use swathflow_tiles::prelude::*;
///
/// let areas = timely::execute_directly(|worker| {
///     let dispatcher = worker.dispatcher(&Workload::all(&Grid::new(Shape::new(1, 5), Shape::square(2))))?;
///     worker.dataflow_to_end("measuring", 0, move |scope, status| {
///         let (tiles, dispatch) = Dispatch::new(scope, &dispatcher, 1, status);
///         dispatch.release(tiles.work("Measure", status, |rect| Ok(rect.area())))
///     })
/// })?;
/// assert_eq!(areas.records, [2, 2, 1]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Dispatch {
    credits: Rc<Cell<usize>>,
    source: Rc<RefCell<Option<Activator>>>,
}

impl Dispatch {
    /// Returns the stream of this worker's tiles, of which it has at most `credits` at a time.
    pub fn new<'scope>(
        scope: Scope<'scope, u64>,
        dispatcher: &Dispatcher,
        credits: usize,
        status: &Status,
    ) -> (StreamVec<'scope, u64, Rect>, Self) {
        let dispatch = Self { credits: Rc::new(credits.into()), source: Rc::default() };
        let (own, dispatcher, status) = (dispatch.clone(), dispatcher.clone(), status.clone());
        let takes_part = scope.index() % dispatcher.0.threads < dispatcher.0.workers;
        let tiles = source::<_, CapacityContainerBuilder<_>, _, _>(
            scope,
            "Dispatch",
            |capability, info| {
                let waker = scope.worker().sync_activator_for(info.address.to_vec());
                // A tile that has failed never gives its credit back. The worker may have finished by then.
                status.on_failure(move || waker.activate().unwrap_or_default());
                *own.source.borrow_mut() = Some(scope.activator_for(info.address));
                let mut capability = Some(capability).filter(|_| takes_part);
                move |output| {
                    capability.take_if(|_| status.has_failed());
                    while let Some(time) = capability.as_ref().filter(|_| own.credits.get() > 0) {
                        own.credits.update(|credits| credits - 1);
                        match status.accept(dispatcher.next_tile()).flatten() {
                            Some(tile) => output.session(time).give(tile),
                            None => capability = None,
                        }
                    }
                }
            },
        );
        (tiles, dispatch)
    }

    /// Gives this worker one credit back.
    pub fn release_one(&self) {
        self.credits.update(|credits| credits + 1);
        self.source.borrow().iter().for_each(Activator::activate);
    }

    /// Passes `records` on, and gives this worker one credit back for each.
    pub fn release<'scope, D: 'static>(
        &self,
        records: StreamVec<'scope, u64, D>,
    ) -> StreamVec<'scope, u64, D> {
        let dispatch = self.clone();
        records.inspect(move |_| dispatch.release_one())
    }
}

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use swathflow_geometry::Rect;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator;
use timely::dataflow::operators::generic::OutputBuilder;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::operators::vec::Broadcast;
use timely::scheduling::Activator;

use crate::{Error, Fork, Grid, ImageTime, Sample, Status, Tile, TileId, Window};

/// The longest that a report waits for others to be broadcast with.
const LONGEST_HOLD: Duration = Duration::from_millis(250);

/// A record that belongs to a rectangle of an image.
pub trait Placed {
    /// Returns the rectangle, in the image's pixels.
    fn rect(&self) -> Rect;
}

impl Placed for Rect {
    fn rect(&self) -> Rect {
        *self
    }
}

impl<P: Sample> Placed for Tile<P> {
    fn rect(&self) -> Rect {
        self.rect()
    }
}

/// The flow-control state that connects a gate ([`admit`](FlowControl::admit)), where tiles wait, to the later points
/// in the dataflow that [`report`](FlowControl::report) back to it.
///
/// # Examples
///
/// ```
/// use swathflow_tiles::prelude::*;
///
/// let grid = Grid::new(Shape::new(1000, 10), Shape::square(10));
/// let window = Window::new(&grid, &grid, 3, |rect| rect);
/// assert_eq!(window.pixels_ahead(), 400);
/// let done = run_locally(2, move |scope, status| {
///     let (flow, tiles) = (Flow::new(&grid, status), grid.clone());
///     (grid.owned_by(scope.index(), scope.peers()).map(move |id| tiles.rect(id)).to_stream(scope))
///         .admit(&flow)
///         .work("Read", status, Ok)
///         .report(&flow, &window, 1)
/// })?;
/// assert_eq!(done.len(), 100);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Flow<T> {
    source: Grid,
    status: Status,
    shared: Rc<RefCell<Shared<T>>>,
}

struct Shared<T> {
    gate: Option<Activator>,
    checkpoints: Vec<Checkpoint<T>>,
}

struct Checkpoint<T> {
    window: Window,
    images: BTreeMap<T, Progress>,
}

#[derive(Default)]
struct Progress {
    first_unfinished: TileId,
    /// The number of layers that have reported each later tile.
    reports: BTreeMap<TileId, usize>,
}

impl<T: ImageTime> Flow<T> {
    /// Creates the state for a gate in front of the tiles of `source`. Each worker creates its own.
    pub fn new(source: &Grid, status: &Status) -> Self {
        let shared = Rc::new(RefCell::new(Shared { gate: None, checkpoints: Vec::new() }));
        Self { source: source.clone(), status: status.clone(), shared }
    }

    fn admits(&self, image: &T, id: TileId) -> bool {
        self.shared.borrow().checkpoints.iter().all(|checkpoint| {
            let first =
                checkpoint.images.get(image).map_or(0, |progress| progress.first_unfinished);
            checkpoint.window.limits.get(first).is_none_or(|&limit| id < limit)
        })
    }
}

/// Backpressure, which timely lacks: it bounds the pixels in flight by a [`Window`], whatever the image's size.
pub trait FlowControl<T: ImageTime> {
    /// Holds each record, on its worker, until every window that reports to `flow` admits its tile. After an error,
    /// waiting records are dropped. [`Flow`] has an example.
    fn admit(self, flow: &Flow<T>) -> Self;

    /// Passes the records on unchanged, and broadcasts to all workers' gates that they got this far.
    ///
    /// Each record is a tile of the window's `finished` grid, which counts as finished once it has come `layers` times.
    /// With 0 layers the window holds nothing back. The first error is broadcast too, to every process, so that no gate
    /// waits for a lost tile. If the tiles are in bands and the window has rows of slack, a quarter of those are
    /// reported together. [`Flow`] has an example.
    ///
    /// # Panics
    ///
    /// Panics if `window` and `flow` have different source grids.
    fn report(self, flow: &Flow<T>, window: &Window, layers: usize) -> Self;
}

impl<T: ImageTime, D: Placed + 'static> FlowControl<T> for StreamVec<'_, T, D> {
    fn admit(self, flow: &Flow<T>) -> Self {
        let (scope, flow) = (self.scope(), flow.clone());
        self.unary(Pipeline, "Admit", move |_, info| {
            flow.shared.borrow_mut().gate = Some(scope.activator_for(info.address));
            let mut images = BTreeMap::new();
            move |input, output| {
                input.for_each(|time, records| {
                    let Some(time) = time.retain_least(0) else { return };
                    let (_, waiting) = images
                        .entry(time.time().clone())
                        .or_insert((time, BTreeMap::<_, Vec<D>>::new()));
                    for record in records.drain(..) {
                        let rect = record.rect();
                        let id = flow.source.tile_at(rect.top, rect.left);
                        waiting.entry(id).or_default().push(record);
                    }
                });
                images.retain(|image, (time, waiting)| {
                    while let Some(next) =
                        waiting.first_entry().filter(|next| flow.admits(image, *next.key()))
                    {
                        output.session(time).give_iterator(next.remove().into_iter());
                    }
                    !waiting.is_empty() && !flow.status.has_failed()
                });
            }
        })
    }

    fn report(self, flow: &Flow<T>, window: &Window, layers: usize) -> Self {
        assert_eq!(window.source, flow.source, "the window was made for another gate");
        if layers == 0 {
            return self;
        }
        let (flow, finished) = (flow.clone(), window.finished.clone());
        let meter = flow.status.meter(finished.ids().len());
        let index = flow.shared.borrow().checkpoints.len();
        let checkpoint = Checkpoint { window: window.clone(), images: BTreeMap::new() };
        flow.shared.borrow_mut().checkpoints.push(checkpoint);
        let span = window.slack / 4;
        let is_batched = finished.bands().is_some() && span >= finished.shape().cols;
        let (records, reports) = self.fork(move |record| {
            let rect = record.rect();
            (Some(record), Some(finished.tile_at(rect.top, rect.left)))
        });
        let reports = if is_batched { in_batches(reports, span) } else { reports };
        with_first_error(reports, &flow.status).broadcast().sink(
            Pipeline,
            "Report",
            move |(input, frontier)| {
                let Shared { gate, checkpoints } = &mut *flow.shared.borrow_mut();
                let images = &mut checkpoints[index].images;
                input.for_each(|time, reports| {
                    let Some(image) = time.least() else { return };
                    let progress = images.entry(image.clone()).or_default();
                    for id in reports.drain(..).filter_map(|report| flow.status.accept(report)) {
                        *progress.reports.entry(id).or_default() += 1;
                    }
                    while progress.reports.get(&progress.first_unfinished) == Some(&layers) {
                        progress.reports.pop_first();
                        progress.first_unfinished += 1;
                        meter.tick();
                    }
                    gate.iter().for_each(Activator::activate);
                });
                images.retain(|image, _| frontier.less_equal(image));
            },
        );
        records
    }
}

/// Holds `ids` until they are `span` apart, or the first has waited too long, or its image has ended.
fn in_batches<T: ImageTime>(
    ids: StreamVec<'_, T, TileId>,
    span: usize,
) -> StreamVec<'_, T, TileId> {
    let scope = ids.scope();
    ids.unary_frontier(Pipeline, "InBatches", move |_, info| {
        let activator = scope.activator_for(info.address);
        let mut images = BTreeMap::new();
        move |(input, frontier), output| {
            input.for_each(|time, ids| {
                let Some(time) = time.retain_least(0) else { return };
                let (.., held) = images.entry(time.time().clone()).or_insert_with(|| {
                    let due = Instant::now() + LONGEST_HOLD;
                    activator.activate_after(LONGEST_HOLD);
                    (time, due, Vec::new())
                });
                held.append(ids);
            });
            images.retain(|image, (time, due, held)| {
                let is_short = held.iter().all(|id| id.abs_diff(held[0]) < span);
                let waits = is_short && Instant::now() < *due && frontier.less_equal(image);
                if !waits {
                    output.session(time).give_container(held);
                }
                waits
            });
        }
    })
}

/// Adds this process's first error to the stream, as soon as there is one.
fn with_first_error<'scope, T: ImageTime>(
    ids: StreamVec<'scope, T, TileId>,
    status: &Status,
) -> StreamVec<'scope, T, Result<TileId, Error>> {
    let (scope, status) = (ids.scope(), status.clone());
    let mut builder = OperatorBuilder::new("FirstError".to_owned(), scope);
    let activator = scope.worker().sync_activator_for(builder.operator_info().address.to_vec());
    // The worker may have finished by then, and needs no waking.
    status.on_failure(move || activator.activate().unwrap_or_default());
    let mut input = builder.new_input(ids, Pipeline);
    let (output, reports) = builder.new_output();
    let mut output = OutputBuilder::from(output);
    builder.build(|mut capabilities| {
        let mut held = capabilities.pop();
        move |frontiers| {
            let mut output = output.activate();
            input.for_each(|time, ids| output.session(&time).give_iterator(ids.drain(..).map(Ok)));
            if let Some(time) = held.take() {
                match status.check() {
                    Ok(()) => held = frontiers[0].frontier().first().map(|next| time.delayed(next)),
                    Err(error) => output.session(&time).give(Err(error)),
                }
            }
        }
    });
    reports
}

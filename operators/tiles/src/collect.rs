use std::sync::{Arc, Mutex};

use ndarray::Array3;
use swathflow_geometry::Shape;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator;
use timely::dataflow::operators::vec::Map;
use timely::dataflow::{Scope, StreamVec};

use crate::{Context, ExchangeHalo, Grid, ImageTime, Result, Sample, Status, Tile};

/// The sink for images that fit in memory. [`Grid::split`] is the source.
pub trait CollectImage<'scope, T: ImageTime, P> {
    /// Each image of `size` as one array (plane, row, column), on worker 0, once all of it has come.
    ///
    /// ```
    /// use ndarray::Array3;
    /// use swathflow_tiles::timely::dataflow::operators::ToStream;
    /// use swathflow_tiles::{CollectImage, Grid, Shape, Tile, run_locally};
    ///
    /// let pixels = Array3::from_shape_fn((2, 5, 7), |(band, row, col)| (band + row * col) as f32);
    /// let (image, grid) = (Tile::whole(pixels.clone()), Grid::new(Shape::new(5, 7), Shape::square(3)));
    /// let images = run_locally(3, move |scope, status| {
    ///     grid.split(&image, scope.index(), scope.peers()).to_stream(scope).collect_image(grid.size(), status)
    /// });
    /// assert_eq!(images, Ok(vec![pixels]));
    /// ```
    fn collect_image(self, size: Shape, status: &Status) -> StreamVec<'scope, T, Array3<P>>;
}

impl<'scope, T: ImageTime, P: Sample> CollectImage<'scope, T, P> for StreamVec<'scope, T, Tile<P>> {
    fn collect_image(self, size: Shape, status: &Status) -> StreamVec<'scope, T, Array3<P>> {
        self.exchange_halo(&Grid::new(size, size), Shape::default(), status)
            .map(|image| image.assemble().view().to_owned())
    }
}

/// Runs the dataflow that `build` makes on `workers` threads, and returns all that comes out of it,
/// in no fixed order, or the first error. For tests and small programs.
pub fn run_locally<R: Send + 'static>(
    workers: usize,
    build: impl for<'scope> Fn(Scope<'scope, u64>, &Status) -> StreamVec<'scope, u64, R>
    + Send
    + Sync
    + 'static,
) -> Result<Vec<R>> {
    let (status, results) = (Status::default(), Arc::new(Mutex::new(Vec::new())));
    let shared = (status.clone(), Arc::clone(&results));
    let threads = timely::execute(timely::Config::process(workers), move |worker| {
        let results = Arc::clone(&shared.1);
        worker.dataflow(|scope| {
            build(scope, &shared.0).sink(Pipeline, "Results", move |(input, _)| {
                input.for_each(|_, records| {
                    results.lock().expect("no worker panicked").append(records)
                });
            });
        });
    });
    for outcome in threads.context(|| "cannot start workers")?.join() {
        outcome.context(|| "a worker panicked")?;
    }
    status.check()?;
    Ok(std::mem::take(&mut results.lock().expect("no worker panicked")))
}

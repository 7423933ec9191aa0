use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use ndarray::Array2;
use swathflow_geometry::Rect;
use timely::dataflow::operators::ToStream;
use timely::dataflow::{Scope, StreamVec};

use crate::{
    Error, Flow, FlowControl, Grid, ImageTime, LayerId, LayerSample, Result, Sample, Status, Tile,
    Work,
};

/// One worker's handle on a [`Source`], which reads any rectangle and may keep files open.
pub type Reader<D> = Box<dyn FnMut(Rect) -> Result<D>>;

/// A [`Reader`] that several dataflows of one worker use in turn, so that its files stay open.
pub struct SharedReader<D>(Rc<RefCell<Reader<D>>>);

impl<D: 'static> SharedReader<D> {
    /// Creates a reader of `source` for the calling thread.
    pub fn new(source: &Source<D>) -> Self {
        Self(Rc::new(source.reader().into()))
    }

    /// Returns a handle for one dataflow.
    pub fn lend(&self) -> Reader<D> {
        let read = Rc::clone(&self.0);
        Box::new(move |rect| read.borrow_mut()(rect))
    }
}

/// An image that any worker can read in rectangles, wherever its pixels are kept. Clones are cheap.
///
/// `D` is what a read gives, usually a [`Tile`].
///
/// ```
/// use swathflow_tiles::prelude::*;
///
/// let image = Source::from(Tile::whole(ndarray::array![[[1, 2], [3, 4u8]]]));
/// let sums = image.map(|tile| tile.view().sum());
/// assert_eq!(sums.read(Rect::at(1, 0, Shape::new(1, 2)))?, 7);
/// # Ok::<(), Error>(())
/// ```
pub struct Source<D>(Arc<dyn Fn() -> Result<Reader<D>> + Send + Sync>);

impl<D> Clone for Source<D> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<D: 'static> Source<D> {
    /// Creates a source whose readers have state. Each calls `open` on its own thread, at its first read.
    pub fn new<R: FnMut(Rect) -> Result<D> + 'static>(
        open: impl Fn() -> Result<R> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(move || Ok(Box::new(open()?))))
    }

    /// Creates a source that calls `read` for each rectangle.
    pub fn from_fn(read: impl Fn(Rect) -> Result<D> + Send + Sync + 'static) -> Self {
        let read = Arc::new(read);
        Self::new(move || {
            let read = Arc::clone(&read);
            Ok(move |rect| read(rect))
        })
    }

    /// Returns a reader for the calling thread. It opens nothing before its first read.
    pub fn reader(&self) -> Reader<D> {
        let (source, mut opened) = (self.clone(), None);
        Box::new(move |rect| match &mut opened {
            Some::<Reader<D>>(read) => read(rect),
            closed => closed.insert((source.0)()?)(rect),
        })
    }

    /// Reads one rectangle, and keeps nothing open.
    ///
    /// # Errors
    ///
    /// Fails if the source cannot be opened or read.
    pub fn read(&self, rect: Rect) -> Result<D> {
        (self.0)()?(rect)
    }

    /// Returns a source that applies `convert` to all that this one reads.
    pub fn map<E: 'static>(
        &self,
        convert: impl Fn(D) -> E + Clone + Send + Sync + 'static,
    ) -> Source<E> {
        let source = self.clone();
        Source::new(move || {
            let (mut read, convert) = (source.reader(), convert.clone());
            Ok(move |rect| read(rect).map(&convert))
        })
    }
}

impl<P: Sample> From<Tile<P>> for Source<Tile<P>> {
    fn from(image: Tile<P>) -> Self {
        Self::from_fn(move |rect| {
            let outside = || Error::failed(format!("{rect} is not within {}", image.rect()));
            image.crop(rect).filter(|part| part.rect() == rect).ok_or_else(outside)
        })
    }
}

/// Named layers that earlier stages have written, for later stages to read.
pub trait LayerStore {
    /// Tells whether the layer `id` has been written.
    fn has(&self, id: LayerId) -> bool;

    /// Returns the source of the layer `id`, which need not exist before its first read.
    fn source<P: LayerSample>(&self, id: LayerId) -> Source<Tile<P>>;

    /// Returns the source of a layer of one band, as arrays by (row, column).
    fn plane<P: LayerSample>(&self, id: LayerId) -> Source<Array2<P>> {
        self.source(id).map(Tile::into_plane)
    }
}

/// Starts a stream with each worker's own tiles of `grid`, which `read` makes in order as `flow` admits them.
///
/// The image has the first timestamp. A grid cut by [`Grid::from_row`] leaves out the rows above.
///
/// ```
/// use swathflow_tiles::prelude::*;
///
/// let image = Source::from(Tile::whole(ndarray::Array3::<u8>::ones((1, 4, 6))));
/// let grid = Grid::new(Shape::new(4, 6), Shape::square(2));
/// let tiles = run_locally(2, move |scope, status| {
///     read_tiles(scope, &grid, &Flow::new(&grid, status), status, image.reader())
/// })?;
/// assert_eq!(tiles.len(), 6);
/// # Ok::<(), Error>(())
/// ```
pub fn read_tiles<'scope, T: ImageTime, D: 'static>(
    scope: Scope<'scope, T>,
    grid: &Grid,
    flow: &Flow<T>,
    status: &Status,
    mut read: impl FnMut(Rect) -> Result<D> + 'static,
) -> StreamVec<'scope, T, D> {
    let rects: Vec<_> =
        grid.owned_by(scope.index(), scope.peers()).map(|id| grid.rect(id)).collect();
    let meter = status.meter(rects.len());
    rects
        .to_stream(scope)
        .admit(flow)
        .work("Read", status, move |rect| read(rect).inspect(|_| meter.tick()))
}

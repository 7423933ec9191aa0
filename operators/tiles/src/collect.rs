use ndarray::Array3;
use swathflow_geometry::Shape;
use timely::dataflow::StreamVec;
use timely::dataflow::operators::vec::Map;

use crate::{ExchangeHalo, Grid, ImageTime, Sample, Status, Tile};

/// The sink for images that fit in memory. [`Grid::split`] is the source.
pub trait CollectImage<'scope, T: ImageTime, P> {
    /// Assembles each image of `size` into one array, by (plane, row, column).
    ///
    /// All tiles go to worker 0, which holds them until the image is complete. Missing or overlapping tiles are errors
    /// in `status`.
    ///
    /// # Examples
    ///
    /// ```
    /// use ndarray::Array3;
    /// use swathflow_tiles::prelude::*;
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

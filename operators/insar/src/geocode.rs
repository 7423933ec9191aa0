use swathflow_kernels::sampling::{Interpolation, Position, sample};
use swathflow_tiles::Sample;
use swathflow_tiles::prelude::*;

/// One rectangle of a lookup table from a map to an image.
#[derive(Clone, Debug)]
pub struct LookupTile {
    /// The rectangle's position on the map.
    pub rect: Rect,
    /// The position in the image of the centre of each of its pixels, row by row.
    pub positions: Vec<Position>,
}

/// The resampling of an image to a map, through a lookup table.
pub trait Geocode<'scope, T: ImageTime> {
    /// Interpolates the first plane of `image`, which has `size`, at each tile's positions.
    ///
    /// NaN is no data, and is also the value of positions outside the image. Each tile is made on the worker
    /// that has it, which reads only windows around its positions. The operator holds nothing and waits for
    /// nothing.
    ///
    /// ```
    /// use swathflow_insar::{Geocode, Interpolation, LookupTile};
    /// use swathflow_insar::prelude::*;
    ///
    /// let image = Source::from(Tile::whole(ndarray::array![[[1.0f32, 3.0]]]));
    /// let lookup = LookupTile { rect: Rect::at(0, 0, Shape::new(1, 2)), positions: vec![[0.5, 1.0], [0.5, 7.0]] };
    /// let map = run_locally(1, move |scope, status| {
    ///     [lookup.clone()].to_stream(scope).geocode(&image, Shape::new(1, 2), Interpolation::Bilinear, status)
    /// })?;
    /// assert_eq!(map[0].view()[(0, 0, 0)], 2.0);
    /// assert!(map[0].view()[(0, 0, 1)].is_nan());
    /// # Ok::<(), Error>(())
    /// ```
    fn geocode<P: Sample + Into<f64>>(
        self,
        image: &Source<Tile<P>>,
        size: Shape,
        interpolation: Interpolation,
        status: &Status,
    ) -> StreamVec<'scope, T, Tile<f64>>;
}

impl<'scope, T: ImageTime> Geocode<'scope, T> for StreamVec<'scope, T, LookupTile> {
    fn geocode<P: Sample + Into<f64>>(
        self,
        image: &Source<Tile<P>>,
        size: Shape,
        interpolation: Interpolation,
        status: &Status,
    ) -> StreamVec<'scope, T, Tile<f64>> {
        let mut read = image.map(|tile| tile.plane_view(0).mapv(P::into)).reader();
        self.work("Geocode", status, move |LookupTile { rect, positions }| {
            let pick = |pixels: &_, position| interpolation.pick(pixels, position);
            let values = sample((size, 0.0), &positions, f64::NAN, &mut read, pick)?;
            let values = ndarray::Array2::from_shape_vec(rect.shape().dim(), values);
            Ok(Tile::from_plane(rect, values.context(|| format!("the lookup table of {rect}"))?))
        })
    }
}

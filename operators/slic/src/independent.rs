use swathflow_tiles::prelude::*;

use crate::Slic;
use crate::levels::{Labels, Levels};
use crate::number::number;
use crate::one_tile::segment_alone;

/// The operator for SLIC on each tile by itself.
pub trait SlicIndependent<'scope, T: ImageTime> {
    /// Labels each of `tiles` on its owner. Their edges must be multiples of the step, and every border
    /// of a tile is a border of segments. Tiles exchange only what it takes to number the segments, and
    /// are held only until the next row of tiles is done.
    ///
    /// ```
    /// use swathflow_slic::kernels::simulate::Scene;
    /// use swathflow_slic::prelude::*;
    ///
    /// let size = Shape::new(60, 120);
    /// let image = Tile::whole(Scene { size, bands: 3, seed: 1 }.pixels(Rect::whole(size)));
    /// let (slic, grid) = (Slic::for_image(&image.clone().into(), 10), Grid::new(size, Shape::square(60)));
    /// let labels = run_locally(2, move |scope, status| {
    ///     let tiles = grid.split(&image, scope.index(), scope.peers()).to_stream(scope);
    ///     tiles.slic_independent(&grid, &slic, status).collect_image(size, status)
    /// })?;
    /// assert!((0..60).all(|row| labels[0][[0, row, 59]] != labels[0][[0, row, 60]]));
    /// # Ok::<(), Error>(())
    /// ```
    fn slic_independent(self, tiles: &Grid, slic: &Slic, status: &Status) -> Labels<'scope, T>;
}

impl<'scope, T: ImageTime, D: Into<ImageTile> + 'static> SlicIndependent<'scope, T>
    for StreamVec<'scope, T, D>
{
    fn slic_independent(self, tiles: &Grid, slic: &Slic, status: &Status) -> Labels<'scope, T> {
        label(Levels::new(self, tiles, slic, status))
    }
}

pub(crate) fn label<'scope, T: ImageTime>(levels: Levels<'_, 'scope, T>) -> Labels<'scope, T> {
    let Levels { stream, units: tiles, slic, status } = levels;
    let segments = stream.work("Tile", status, |(slic, tile)| {
        Ok((tile.id, segment_alone(&slic, tile.core, &tile.pieces, 0).0))
    });
    number(segments, tiles, slic, status)
}

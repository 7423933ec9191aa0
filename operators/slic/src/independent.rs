use swathflow_tiles::{Grid, ImageTile, ImageTime, Status, Tile, Work};
use timely::dataflow::StreamVec;

use crate::Slic;
use crate::number::number;
use crate::one_tile::{levels_in_tiles, segment_alone};

/// SLIC on each tile by itself.
pub trait SlicIndependent<'scope, T: ImageTime> {
    /// Labels in the tiles of `tiles`, whose edges must be multiples of the step. Every border of a tile
    /// is a border of segments. Tiles exchange only what it takes to number them, and wait only for the
    /// next row of tiles.
    ///
    /// ```
    /// use swathflow_kernels::simulate::Scene;
    /// use swathflow_slic::{Slic, SlicIndependent};
    /// use swathflow_tiles::timely::dataflow::operators::ToStream;
    /// use swathflow_tiles::{CollectImage, Grid, Rect, Shape, Tile, run_locally};
    ///
    /// let size = Shape::new(60, 120);
    /// let image = Tile::whole(Scene { size, bands: 3, seed: 1 }.pixels(Rect::whole(size)));
    /// let (slic, grid) = (Slic::for_image(&image.clone().into(), 10), Grid::new(size, Shape::square(60)));
    /// let labels = run_locally(2, move |scope, status| {
    ///     let tiles = grid.split(&image, scope.index(), scope.peers()).to_stream(scope);
    ///     tiles.slic_independent(&grid, &slic, status).collect_image(size, status)
    /// })?;
    /// assert!((0..60).all(|row| labels[0][[0, row, 59]] != labels[0][[0, row, 60]]));
    /// # Ok::<(), swathflow_tiles::Error>(())
    /// ```
    fn slic_independent(
        self,
        tiles: &Grid,
        slic: &Slic,
        status: &Status,
    ) -> StreamVec<'scope, T, Tile<u32>>;
}

impl<'scope, T: ImageTime, D: Into<ImageTile> + 'static> SlicIndependent<'scope, T>
    for StreamVec<'scope, T, D>
{
    fn slic_independent(
        self,
        tiles: &Grid,
        slic: &Slic,
        status: &Status,
    ) -> StreamVec<'scope, T, Tile<u32>> {
        let settings = slic.clone();
        let segments =
            levels_in_tiles(self, tiles, slic, status).work("Tile", status, move |(id, tile)| {
                Ok((id, segment_alone(&settings, tile.core, &tile.pieces, 0).0))
            });
        number(segments, tiles, slic, status)
    }
}

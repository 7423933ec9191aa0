use num_complex::Complex32;
use swathflow_tiles::prelude::*;

use crate::neighbourhoods::Neighbourhoods;

/// The selection of statistically homogeneous pixels (SHPs), after Ferretti et al. (2011).
///
/// The partitions need [`Shp::halo`](crate::Shp::halo). Each is worked on where it is, and nothing is held.
pub trait CountShp<'scope, T: ImageTime> {
    /// Counts each pixel's SHPs, itself included. A pixel without data has 0.
    ///
    /// ```
    /// use swathflow_insar::prelude::*;
    /// use swathflow_insar::kernels::simulate::Stack;
    ///
    /// let size = Shape::new(20, 40);
    /// let stack = Tile::whole(Stack { size, dates: 12, seed: 1 }.samples(Rect::whole(size)));
    /// let settings = Neighbourhoods::new(&Grid::new(size, Shape::square(20)), Shp { alpha: None, ..Shp::default() });
    /// let tiles = run_locally(2, move |scope, status| {
    ///     (settings.grid.split(&stack, scope.index(), scope.peers()).to_stream(scope))
    ///         .exchange_halo(&settings.grid, settings.shp.halo(), status)
    ///         .count_shp(&settings, status)
    /// })?;
    /// assert_eq!(tiles.len(), 2);
    /// assert!(tiles.iter().all(|counts| counts.view()[[0, 10, 10]] >= 15 * 20));
    /// # Ok::<(), Error>(())
    /// ```
    fn count_shp(
        self,
        settings: &Neighbourhoods,
        status: &Status,
    ) -> StreamVec<'scope, T, Tile<u16>>;

    /// Marks each pixel's SHPs, in a plane for each eight pixels of the window. The window's pixels count from
    /// 0, row by row, and number `n` is an SHP if bit `n % 8` of plane `n / 8` is set. Without data none is.
    /// [`FilterWithMasks`](crate::FilterWithMasks) has an example.
    fn mask_shp(self, settings: &Neighbourhoods, status: &Status)
    -> StreamVec<'scope, T, Tile<u8>>;
}

impl<'scope, T: ImageTime> CountShp<'scope, T> for StreamVec<'scope, T, Partition<Complex32>> {
    fn count_shp(
        self,
        settings: &Neighbourhoods,
        status: &Status,
    ) -> StreamVec<'scope, T, Tile<u16>> {
        settings.map("CountShp", self, settings.shp.halo(), status, |device, stack, shp| {
            Ok(Tile::from_plane(stack.core, device.count_shp(stack, shp).map_err(Error::failed)?))
        })
    }

    fn mask_shp(
        self,
        settings: &Neighbourhoods,
        status: &Status,
    ) -> StreamVec<'scope, T, Tile<u8>> {
        settings.map("MaskShp", self, settings.shp.halo(), status, |device, stack, shp| {
            Ok(Tile::new(stack.core, device.mask_shp(stack, shp).map_err(Error::failed)?))
        })
    }
}

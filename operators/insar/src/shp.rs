use swathflow_tiles::{Error, ImageTime, Partition, Status, Tile};
use timely::dataflow::StreamVec;

use crate::{Complex32, Neighbourhoods};

/// Finds statistically homogeneous pixels.
pub trait CountShp<'scope, T: ImageTime> {
    /// Each pixel's number of SHPs, itself included, or 0 without data.
    ///
    /// ```
    /// use swathflow_insar::{CountShp, Neighbourhoods, Shp};
    /// use swathflow_kernels::simulate::Stack;
    /// use swathflow_tiles::timely::dataflow::operators::ToStream;
    /// use swathflow_tiles::{ExchangeHalo, Grid, Rect, Shape, Tile, run_locally};
    ///
    /// let size = Shape::new(20, 40);
    /// let stack = Tile::whole(Stack { size, dates: 12, seed: 1 }.samples(Rect::whole(size)));
    /// let on = Neighbourhoods::new(&Grid::new(size, Shape::square(20)), Shp { alpha: None, ..Shp::default() });
    /// let tiles = run_locally(2, move |scope, status| {
    ///     (on.grid.split(&stack, scope.index(), scope.peers()).to_stream(scope))
    ///         .exchange_halo(&on.grid, on.shp.halo(), status)
    ///         .count_shp(&on, status)
    /// })?;
    /// assert_eq!(tiles.len(), 2);
    /// assert!(tiles.iter().all(|counts| counts.view()[[0, 10, 10]] >= 15 * 20));
    /// # Ok::<(), swathflow_tiles::Error>(())
    /// ```
    fn count_shp(self, on: &Neighbourhoods, status: &Status) -> StreamVec<'scope, T, Tile<u16>>;

    /// Each pixel's SHPs, with a plane for each eight pixels of the window. Those count from 0, row by
    /// row, and number `n` is an SHP if bit `n % 8` of plane `n / 8` is set. Without data none is.
    /// [`FilterWithMasks`](crate::FilterWithMasks) has an example.
    fn mask_shp(self, on: &Neighbourhoods, status: &Status) -> StreamVec<'scope, T, Tile<u8>>;
}

impl<'scope, T: ImageTime> CountShp<'scope, T> for StreamVec<'scope, T, Partition<Complex32>> {
    fn count_shp(self, on: &Neighbourhoods, status: &Status) -> StreamVec<'scope, T, Tile<u16>> {
        on.map("CountShp", self, on.shp.halo(), status, |device, stack, shp| {
            Ok(Tile::from_plane(stack.core, device.count_shp(stack, shp).map_err(Error::failed)?))
        })
    }

    fn mask_shp(self, on: &Neighbourhoods, status: &Status) -> StreamVec<'scope, T, Tile<u8>> {
        on.map("MaskShp", self, on.shp.halo(), status, |device, stack, shp| {
            Ok(Tile::new(stack.core, device.mask_shp(stack, shp).map_err(Error::failed)?))
        })
    }
}

use swathflow_kernels::stack::link;
use swathflow_tiles::{ImageTime, Partition, Status, Tile, bail};
use timely::dataflow::StreamVec;

use crate::{Complex32, Method, Neighbourhoods};

/// One tile of linked phases.
#[derive(Clone, Debug)]
pub struct LinkedTile {
    /// A plane for each date: the pixel's own amplitude with the linked phase of
    /// `date x conj(first date)`, or 0 without data.
    pub slcs: Tile<Complex32>,
    /// One plane: how well those phases explain every pair's, from 0 to 1, or NaN without data.
    pub temporal_coherence: Tile<f32>,
    /// One plane: the number of SHPs, or 0 without data.
    pub shp_count: Tile<u16>,
}

/// Phase linking.
pub trait LinkPhases<'scope, T: ImageTime> {
    /// Estimates one phase for each date from all pairs of dates, which are formed only in cache.
    ///
    /// ```
    /// use swathflow_insar::{LinkPhases, Method, Neighbourhoods, Shp};
    /// use swathflow_kernels::simulate::Stack;
    /// use swathflow_tiles::timely::dataflow::operators::ToStream;
    /// use swathflow_tiles::{ExchangeHalo, Grid, Rect, Shape, Tile, run_locally};
    ///
    /// let size = Shape::new(20, 40);
    /// let stack = Tile::whole(Stack { size, dates: 12, seed: 1 }.samples(Rect::whole(size)));
    /// let on = Neighbourhoods::new(&Grid::new(size, Shape::square(20)), Shp::default());
    /// let tiles = run_locally(2, move |scope, status| {
    ///     (on.grid.split(&stack, scope.index(), scope.peers()).to_stream(scope))
    ///         .exchange_halo(&on.grid, on.shp.halo(), status)
    ///         .link_phases(&on, Method::Emi, status)
    /// })?;
    /// assert_eq!(tiles.len(), 2);
    /// assert!(tiles[0].slcs.plane_view(0).iter().all(|first| first.arg() == 0.0));
    /// assert!(tiles[0].temporal_coherence.view().mean().unwrap() > 0.8);
    /// # Ok::<(), swathflow_tiles::Error>(())
    /// ```
    fn link_phases(
        self,
        on: &Neighbourhoods,
        method: Method,
        status: &Status,
    ) -> StreamVec<'scope, T, LinkedTile>;
}

impl<'scope, T: ImageTime> LinkPhases<'scope, T> for StreamVec<'scope, T, Partition<Complex32>> {
    fn link_phases(
        self,
        on: &Neighbourhoods,
        method: Method,
        status: &Status,
    ) -> StreamVec<'scope, T, LinkedTile> {
        on.map("Link", self, status, move |simd, stack, shp| {
            if stack.samples.dim().0 < 2 {
                bail!("linking takes at least two dates");
            }
            let linked = link(simd, stack, shp, method);
            Ok(LinkedTile {
                slcs: Tile::new(stack.core, linked.slcs),
                temporal_coherence: Tile::from_plane(stack.core, linked.temporal_coherence),
                shp_count: Tile::from_plane(stack.core, linked.shp_count),
            })
        })
    }
}

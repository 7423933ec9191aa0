use swathflow_kernels::stack::{Linked, Padded, PriorMinistacks};
use swathflow_tiles::{Error, ImageTime, Partition, Rect, Result, Status, Tile, bail};
use timely::dataflow::StreamVec;

use crate::{Complex32, Linking, Neighbourhoods};

/// One tile of linked phases, with a pixel for each cell of the stride.
///
/// A ministack's planes depend on no later date. All others have no data where any date has none.
#[derive(Clone, Debug)]
pub struct LinkedTile {
    /// A plane for each date: the pixel's own amplitude with the linked phase of
    /// `date x conj(first date)`, or 0 without data.
    pub slcs: Tile<Complex32>,
    /// A plane for each ministack: the temporal coherence, from 0 to 1, or NaN without data.
    pub ministack_coherence: Tile<f32>,
    /// A plane for each ministack: the independent looks behind the phase. It is 1 where the pixel keeps
    /// its own phase, at least 2 elsewhere, and NaN without data.
    pub looks: Tile<f32>,
    /// One plane: the mean of the ministacks' temporal coherence over the dates.
    pub temporal_coherence: Tile<f32>,
    /// One plane: the standard deviation of the amplitude over its mean, or NaN without data.
    pub amplitude_dispersion: Tile<f32>,
    /// One plane: the number of SHPs in the last ministack, or 0 without data.
    pub shp_count: Tile<u16>,
    /// One plane: the [`Class`](crate::Class) in the last ministack.
    pub classes: Tile<u8>,
    /// From [`link_last_ministack`](LinkPhases::link_last_ministack), if that is complete: a plane for
    /// each of its dates, with the phases that later ministacks build on.
    pub estimates: Option<Tile<Complex32>>,
}

/// What the ministacks before the last have found for one tile.
pub struct PriorMinistacksTile {
    /// The [`LinkedTile::estimates`] of the dates in [`Linking::recalled`].
    pub estimates: Tile<Complex32>,
    /// The [`LinkedTile::temporal_coherence`] of the one before.
    pub temporal_coherence: Tile<f32>,
}

/// Phase linking.
pub trait LinkPhases<'scope, T: ImageTime> {
    /// Estimates one phase for each date from pairs of dates, which are formed only in cache. The
    /// partitions need [`Linking::halo`], and their edges must be multiples of the stride's.
    ///
    /// ```
    /// use swathflow_insar::{LinkPhases, Linking, Neighbourhoods, Shp};
    /// use swathflow_kernels::simulate::Stack;
    /// use swathflow_tiles::timely::dataflow::operators::ToStream;
    /// use swathflow_tiles::{ExchangeHalo, Grid, Rect, Shape, Tile, run_locally};
    ///
    /// let size = Shape::new(20, 40);
    /// let stack = Tile::whole(Stack { size, dates: 12, seed: 1 }.samples(Rect::whole(size)));
    /// let on = Neighbourhoods::new(&Grid::new(size, Shape::square(20)), Shp::default());
    /// let tiles = run_locally(2, move |scope, status| {
    ///     (on.grid.split(&stack, scope.index(), scope.peers()).to_stream(scope))
    ///         .exchange_halo(&on.grid, Linking::halo(&on.shp), status)
    ///         .link_phases(&on, &Linking::new((0..12).map(|date| 12 * date)), status)
    /// })?;
    /// assert_eq!(tiles.len(), 2);
    /// assert!(tiles[0].slcs.plane_view(0).iter().all(|first| first.arg() == 0.0));
    /// assert!(tiles[0].temporal_coherence.view().mean().unwrap() > 0.8);
    /// # Ok::<(), swathflow_tiles::Error>(())
    /// ```
    fn link_phases(
        self,
        on: &Neighbourhoods,
        linking: &Linking,
        status: &Status,
    ) -> StreamVec<'scope, T, LinkedTile>;

    /// The same bits for the dates of the last ministack alone, so that a stack can grow at the cost of
    /// one. If there are ministacks before it, `earlier` is asked for each tile's cells.
    fn link_last_ministack(
        self,
        on: &Neighbourhoods,
        linking: &Linking,
        status: &Status,
        earlier: impl FnMut(Rect) -> Result<PriorMinistacksTile> + 'static,
    ) -> StreamVec<'scope, T, LinkedTile>;
}

impl<'scope, T: ImageTime> LinkPhases<'scope, T> for StreamVec<'scope, T, Partition<Complex32>> {
    fn link_phases(
        self,
        on: &Neighbourhoods,
        linking: &Linking,
        status: &Status,
    ) -> StreamVec<'scope, T, LinkedTile> {
        let linking = linking.clone();
        status.accept(linking.validate().map_err(Error::usage));
        on.map("Link", self, Linking::halo(&on.shp), status, move |device, stack, shp| {
            let cells = cells_of(stack, &linking)?;
            Ok(LinkedTile::new(cells, device.link(stack, shp, &linking).map_err(Error::failed)?))
        })
    }

    fn link_last_ministack(
        self,
        on: &Neighbourhoods,
        linking: &Linking,
        status: &Status,
        mut earlier: impl FnMut(Rect) -> Result<PriorMinistacksTile> + 'static,
    ) -> StreamVec<'scope, T, LinkedTile> {
        let linking = linking.clone();
        status.accept(linking.validate().map_err(Error::usage));
        on.map("Link", self, Linking::halo(&on.shp), status, move |device, stack, shp| {
            let (cells, recalled) = (cells_of(stack, &linking)?, linking.recalled().len());
            let found = (recalled > 0).then(|| earlier(cells)).transpose()?;
            let fits = |found: &PriorMinistacksTile| {
                (found.estimates.rect(), found.estimates.planes(), found.temporal_coherence.rect())
                    == (cells, recalled, cells)
            };
            if !found.iter().all(fits) {
                bail!("the earlier results are not those of {recalled} dates on {cells}");
            }
            let earlier = found.as_ref().map(|found| PriorMinistacks {
                estimates: found.estimates.view(),
                temporal_coherence: found.temporal_coherence.plane_view(0),
            });
            let linked = device.link_last(stack, shp, &linking, earlier).map_err(Error::failed)?;
            Ok(LinkedTile::new(cells, linked))
        })
    }
}

fn cells_of(stack: &Padded, linking: &Linking) -> Result<Rect> {
    let (dates, days, stride) = (stack.samples.dim().0, linking.days.len(), linking.stride);
    if dates != days {
        bail!("the stack has {dates} dates, and the days of {days} are given");
    }
    let (core, cells) = (stack.core, stack.core.over(stride));
    if (core.top % stride.rows, core.left % stride.cols) != (0, 0) || cells.area() == 0 {
        bail!("the partition of {core} is not made of cells of a {stride} stride");
    }
    Ok(cells)
}

impl LinkedTile {
    fn new(cells: Rect, linked: Linked) -> Self {
        Self {
            slcs: Tile::new(cells, linked.slcs),
            ministack_coherence: Tile::new(cells, linked.ministack_coherence),
            looks: Tile::new(cells, linked.looks),
            temporal_coherence: Tile::from_plane(cells, linked.temporal_coherence),
            amplitude_dispersion: Tile::from_plane(cells, linked.amplitude_dispersion),
            shp_count: Tile::from_plane(cells, linked.shp_count),
            classes: Tile::from_plane(cells, linked.classes),
            estimates: linked.estimates.map(|estimates| Tile::new(cells, estimates)),
        }
    }
}

use num_complex::Complex32;
use serde::{Deserialize, Serialize};
use swathflow_kernels::stack::Filtered;
use swathflow_pairs::PairTable;
use swathflow_tiles::prelude::*;

use crate::layers;
use crate::neighbourhoods::Neighbourhoods;

/// One tile of filtered interferograms, with a plane for each pair of the table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FilteredTile {
    /// The mean of `first x conj(second)` over the SHPs, or 0 without data.
    pub interferograms: Tile<Complex32>,
    /// The coherence over the SHPs, from 0 to 1, or NaN without data.
    pub coherence: Tile<f32>,
    /// The root of the SHPs' mean power, with a plane for each date and NaN for no data, if it was asked for.
    pub amplitudes: Option<Tile<f32>>,
    /// The number of SHPs in one plane, or 0 without data.
    pub shp_count: Tile<u16>,
}

impl FilteredTile {
    pub(crate) fn new(rect: Rect, filtered: Filtered) -> Self {
        Self {
            interferograms: Tile::new(rect, filtered.interferograms),
            coherence: Tile::new(rect, filtered.coherence),
            amplitudes: filtered.amplitudes.map(|amplitudes| Tile::new(rect, amplitudes)),
            shp_count: Tile::from_plane(rect, filtered.shp_count),
        }
    }
}

impl From<FilteredTile> for Layers {
    fn from(tile: FilteredTile) -> Self {
        let all = Self::of(layers::SHP_COUNT, tile.shp_count)
            .with_planes(layers::INTERFEROGRAM, tile.interferograms)
            .with_planes(layers::COHERENCE, tile.coherence);
        tile.amplitudes
            .into_iter()
            .fold(all, |all, dates| all.with_planes(layers::AMPLITUDE, dates))
    }
}

/// The averaging of interferograms over statistically homogeneous pixels (SHPs), after Ferretti et al. (2011).
pub trait FilterInterferograms<'scope, T: ImageTime>: Sized {
    /// Forms and filters the interferogram of each pair of dates in `pairs`. The partitions need
    /// [`Shp::halo`](crate::Shp::halo). Each has all its dates, so no pair moves between workers.
    ///
    /// ```
    /// use swathflow_insar::prelude::*;
    /// use swathflow_insar::kernels::simulate::Stack;
    ///
    /// let size = Shape::new(20, 40);
    /// let stack = Tile::whole(Stack { size, dates: 12, seed: 1 }.samples(Rect::whole(size)));
    /// let settings = Neighbourhoods::new(&Grid::new(size, Shape::square(20)), Shp::default());
    /// let tiles = run_locally(2, move |scope, status| {
    ///     (settings.grid.split(&stack, scope.index(), scope.peers()).to_stream(scope))
    ///         .exchange_halo(&settings.grid, settings.shp.halo(), status)
    ///         .filter_interferograms(&settings, &[(0, 1), (0, 11)].into_iter().collect(), status)
    /// })?;
    /// assert_eq!(tiles.len(), 2);
    /// let mean = |pair| tiles[0].coherence.plane_view(pair).mean().unwrap();
    /// assert!(mean(0) > mean(1), "coherence fades with time");
    /// # Ok::<(), Error>(())
    /// ```
    fn filter_interferograms(
        self,
        settings: &Neighbourhoods,
        pairs: &PairTable,
        status: &Status,
    ) -> StreamVec<'scope, T, FilteredTile> {
        self.filter_and_despeckle(settings, pairs, false, status)
    }

    /// Filters as [`filter_interferograms`](Self::filter_interferograms) does and, with `amplitudes`, also
    /// despeckles each date's amplitude over the SHPs.
    fn filter_and_despeckle(
        self,
        settings: &Neighbourhoods,
        pairs: &PairTable,
        amplitudes: bool,
        status: &Status,
    ) -> StreamVec<'scope, T, FilteredTile>;
}

impl<'scope, T: ImageTime> FilterInterferograms<'scope, T>
    for StreamVec<'scope, T, Partition<Complex32>>
{
    fn filter_and_despeckle(
        self,
        settings: &Neighbourhoods,
        pairs: &PairTable,
        amplitudes: bool,
        status: &Status,
    ) -> StreamVec<'scope, T, FilteredTile> {
        let pairs = pairs.pairs().to_vec();
        settings.map("Filter", self, settings.shp.halo(), status, move |device, stack, shp| {
            let dates = stack.samples.dim().0;
            if let Some(pair) = pairs.iter().find(|(first, second)| first.max(second) >= &dates) {
                bail!("the pair {pair:?} is not within a stack of {dates} dates");
            }
            let filtered = device.filter(stack, shp, &pairs, amplitudes).map_err(Error::failed)?;
            Ok(FilteredTile::new(stack.core, filtered))
        })
    }
}

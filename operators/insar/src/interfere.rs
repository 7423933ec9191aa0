use std::collections::BTreeMap;

use num_complex::Complex32;
use serde::{Deserialize, Serialize};
use swathflow_kernels::InstructionSet;
use swathflow_kernels::interferogram::{Multilook, interfere};
use swathflow_kernels::ramp::Ramp;
use swathflow_pairs::{Indexed, SelectPairs};
use swathflow_tiles::prelude::*;

/// The phase ramps to remove, by pair of dates.
pub type Ramps = BTreeMap<(usize, usize), Ramp>;

/// One tile of one pair's results, on the multilooked grid.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InterferogramTile {
    /// The numbers of the two dates.
    pub pair: (usize, usize),
    /// The mean of `first x conj(second)` over the looks, or 0 without data.
    pub interferogram: Tile<Complex32>,
    /// The coherence over the window, from 0 to 1, or NaN without data.
    pub coherence: Tile<f32>,
}

/// The forming of multilooked interferograms and their coherence.
pub trait Interfere<'scope, T: ImageTime>: Sized {
    /// Forms the interferogram of each pair of dates in `table`, which any workers may send. The edges of
    /// the tiles of `grid` are multiples of the looks, and the partitions have [`Multilook::halo`]. The results
    /// have `grid.size().over(looks)` pixels, so the last rows and columns that fill no pixel are dropped.
    ///
    /// Each date of a partition goes once to each worker that makes a pair with it, and is freed with its
    /// last pair there. A pixel without data on one date is left out of that date's pairs only. An
    /// empty table gives no records, and no error.
    ///
    /// ```
    /// use swathflow_insar::prelude::*;
    ///
    /// let stack = Tile::whole(ndarray::Array3::from_shape_fn((3, 5, 9), |(date, ..)| Complex32::cis(date as f32)));
    /// let grid = Grid::new(Shape::new(5, 9), Shape::square(4));
    /// let multilook = Multilook { looks: Shape::square(2), window: Shape::square(3) };
    /// let tiles = run_locally(2, move |scope, status| {
    ///     (grid.split(&stack, scope.index(), scope.peers()).to_stream(scope))
    ///         .exchange_halo(&grid, multilook.halo(), status)
    ///         .interfere([(0, 2)].to_stream(scope), &grid, multilook, InstructionSet::default(), status)
    /// })?;
    /// assert_eq!((tiles.len(), tiles[0].interferogram.rect().shape()), (2, Shape::square(2)));
    /// assert!(tiles[0].interferogram.view().iter().all(|value| (value.arg() + 2.0).abs() < 1e-6));
    /// # Ok::<(), Error>(())
    /// ```
    fn interfere(
        self,
        table: StreamVec<'scope, T, (usize, usize)>,
        grid: &Grid,
        multilook: Multilook,
        simd: InstructionSet,
        status: &Status,
    ) -> StreamVec<'scope, T, InterferogramTile> {
        self.interfere_less_ramps(table, Ramps::new(), grid, multilook, simd, status)
    }

    /// Forms interferograms as [`interfere`](Self::interfere) does, with each pair's ramp removed before averaging.
    fn interfere_less_ramps(
        self,
        table: StreamVec<'scope, T, (usize, usize)>,
        ramps: Ramps,
        grid: &Grid,
        multilook: Multilook,
        simd: InstructionSet,
        status: &Status,
    ) -> StreamVec<'scope, T, InterferogramTile>;
}

impl<'scope, T: ImageTime> Interfere<'scope, T> for StreamVec<'scope, T, Partition<Complex32>> {
    fn interfere_less_ramps(
        self,
        table: StreamVec<'scope, T, (usize, usize)>,
        ramps: Ramps,
        grid: &Grid,
        multilook: Multilook,
        simd: InstructionSet,
        status: &Status,
    ) -> StreamVec<'scope, T, InterferogramTile> {
        let (grid, looks) = (grid.clone(), multilook.looks);
        if status.accept(multilook.validate().map_err(Error::usage)).is_none() {
            return self.flat_map(|_| None);
        }
        let kept = Rect::whole(grid.size().over(looks).times(looks));
        let dates = (self.filter(move |partition| partition.core.intersect(&kept).is_some()))
            .work("Assemble", status, move |it| {
                Ok((it.id, it.assemble().crop(kept).expect("its core is partly kept")))
            })
            .flat_map(|(part, tile)| {
                (0..tile.planes()).map(move |index| Indexed {
                    index,
                    part,
                    value: tile.plane(index),
                })
            });
        dates.select_pairs(table).work("Interfere", status, move |(first, second)| {
            let core = grid.rect(first.part).clip(kept.shape());
            let window = core.grow(multilook.halo()).clip(kept.shape());
            let is_whole = |rect: Rect| rect.over(looks).times(looks) == rect;
            if !is_whole(core) {
                bail!("the partition of {core} must hold whole pixels of {looks} looks");
            } else if first.value.rect() != window || !is_whole(window) {
                bail!("the partition of {core} must have a halo of {}", multilook.halo());
            }
            let (pair, later) = ((first.index, second.index), second.value.plane_view(0));
            let deramped = ramps.get(&pair).map(|ramp| ramp.added_to(later, window));
            let slcs = [
                first.value.plane_view(0),
                deramped.as_ref().map_or(later, |deramped| deramped.view()),
            ];
            let (means, coherence) =
                interfere(simd, slcs, core.relative_to(&window).over(looks), &multilook);
            let rect = core.over(looks);
            Ok(InterferogramTile {
                pair,
                interferogram: Tile::from_plane(rect, means),
                coherence: Tile::from_plane(rect, coherence),
            })
        })
    }
}

use std::collections::BTreeMap;

use swathflow_kernels::interferogram::{Multilook, interfere};
use swathflow_pairs::{Indexed, SelectPairs};
use swathflow_tiles::{Error, Grid, ImageTime, Partition, Rect, Status, Tile, Work, bail};
use timely::dataflow::StreamVec;
use timely::dataflow::operators::vec::Map;

use crate::{Complex32, InstructionSet, Ramp};

/// The ramps of some pairs of dates.
pub type Ramps = BTreeMap<(usize, usize), Ramp>;

/// One tile of one pair's results, on the multilooked grid.
#[derive(Clone, Debug)]
pub struct InterferogramTile {
    /// The two dates.
    pub pair: (usize, usize),
    /// The mean of `first x conj(second)` over the looks, or 0 without data.
    pub interferogram: Tile<Complex32>,
    /// From 0 to 1, or NaN without data.
    pub coherence: Tile<f32>,
}

/// Interferograms and their coherence.
pub trait Interfere<'scope, T: ImageTime>: Sized {
    /// For each pair of dates in `table`, as [`select_pairs`](SelectPairs::select_pairs) takes it. The
    /// edges of `grid` are multiples of the looks, and the partitions have [`Multilook::halo`].
    ///
    /// Each date of a partition goes once to each worker that makes a pair with it, and is freed with its
    /// last pair there. A pixel without data on one date is left out of that date's pairs only.
    ///
    /// ```
    /// use swathflow_insar::{Multilook, Complex32, Interfere};
    /// use swathflow_tiles::timely::dataflow::operators::ToStream;
    /// use swathflow_tiles::{ExchangeHalo, Grid, Shape, Tile, run_locally};
    ///
    /// let stack = Tile::whole(ndarray::Array3::from_shape_fn((3, 4, 8), |(date, ..)| Complex32::cis(date as f32)));
    /// let grid = Grid::new(Shape::new(4, 8), Shape::square(4));
    /// let boxes = Multilook { looks: Shape::square(2), window: Shape::square(3) };
    /// let tiles = run_locally(2, move |scope, status| {
    ///     (grid.split(&stack, scope.index(), scope.peers()).to_stream(scope))
    ///         .exchange_halo(&grid, boxes.halo(), status)
    ///         .interfere([(0, 2)].to_stream(scope), &grid, boxes, Default::default(), status)
    /// })?;
    /// assert_eq!((tiles.len(), tiles[0].interferogram.rect().shape()), (2, Shape::square(2)));
    /// assert!(tiles[0].interferogram.view().iter().all(|value| (value.arg() + 2.0).abs() < 1e-6));
    /// # Ok::<(), swathflow_tiles::Error>(())
    /// ```
    fn interfere(
        self,
        table: StreamVec<'scope, T, (usize, usize)>,
        grid: &Grid,
        boxes: Multilook,
        simd: InstructionSet,
        status: &Status,
    ) -> StreamVec<'scope, T, InterferogramTile> {
        self.interfere_less_ramps(table, Ramps::new(), grid, boxes, simd, status)
    }

    /// The same, with each pair's ramp, if it has one, taken out before anything is averaged.
    fn interfere_less_ramps(
        self,
        table: StreamVec<'scope, T, (usize, usize)>,
        ramps: Ramps,
        grid: &Grid,
        boxes: Multilook,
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
        boxes: Multilook,
        simd: InstructionSet,
        status: &Status,
    ) -> StreamVec<'scope, T, InterferogramTile> {
        let (grid, looks) = (grid.clone(), boxes.looks);
        status.accept(boxes.validate().map_err(Error::usage));
        let dates =
            self.work("Assemble", status, |partition| Ok((partition.id, partition.assemble())));
        let dates = dates.flat_map(|(part, tile)| {
            (0..tile.planes()).map(move |index| Indexed { index, part, value: tile.plane(index) })
        });
        dates.select_pairs(table).work("Interfere", status, move |(first, second)| {
            let core = grid.rect(first.part);
            let window = core.grow(boxes.halo()).clip(grid.size());
            let is_whole = |rect: Rect| rect.over(looks).times(looks) == rect;
            if first.value.rect() != window || !is_whole(core) || !is_whole(window) {
                bail!("the partition of {core} must hold whole pixels of {looks} looks, and a halo of {}", boxes.halo());
            }
            let (pair, later) = ((first.index, second.index), second.value.plane_view(0));
            let turned = ramps.get(&pair).map(|ramp| ramp.added_to(later, window));
            let slcs = [first.value.plane_view(0), turned.as_ref().map_or(later, |turned| turned.view())];
            let (means, coherence) = interfere(simd, slcs, core.relative_to(&window).over(looks), &boxes);
            let rect = core.over(looks);
            Ok(InterferogramTile { pair, interferogram: Tile::from_plane(rect, means), coherence: Tile::from_plane(rect, coherence) })
        })
    }
}

use std::collections::HashMap;
use std::convert::Infallible;

use swathflow_kernels::unwrap::{
    BLOCK, BlockSummary, CycleOffsets, HALO, IfgSample, MergedBlock, Merger, Unwrapped,
    solve_cycle_offsets,
};
use swathflow_tiles::{
    Fork, Gathering, Grid, ImageTime, Partition, Rect, Result, Shape, Status, Tile, Work, bail,
    gather,
};
use timely::dataflow::StreamVec;
use timely::dataflow::operators::vec::Map;

use crate::InstructionSet;

/// What the unwrapping operators share.
#[derive(Clone, Copy, Debug)]
pub struct Unwrapping {
    /// The image's size.
    pub size: Shape,
    /// The independent looks behind its coherence, if they are known.
    pub looks: Option<f32>,
    /// The results are the same with any.
    pub simd: InstructionSet,
}

impl Unwrapping {
    /// The halo that the partitions need.
    pub const HALO: Shape = HALO;

    /// For an image of `size`, on the fastest instruction set.
    pub fn new(size: Shape) -> Self {
        Self { size, looks: None, simd: InstructionSet::default() }
    }

    /// The partitions. They are part of the method, and so are fixed.
    pub fn blocks(&self) -> Grid {
        Grid::new(self.size, BLOCK)
    }
}

/// One tile of unwrapped phase.
#[derive(Clone, Debug)]
pub struct UnwrappedTile {
    /// In radians, a whole number of cycles from the input, or NaN without data.
    pub phase: Tile<f32>,
    /// Ground whose offsets are known among themselves, from 1 by falling size. 0 is not trusted.
    pub components: Tile<u32>,
}

impl UnwrappedTile {
    /// A kernel's result for `rect`.
    pub fn new(rect: Rect, Unwrapped { phase, components }: Unwrapped) -> Self {
        Self {
            phase: Tile::from_plane(rect, phase),
            components: Tile::from_plane(rect, components),
        }
    }
}

/// Unwrapping by regions that merge by vote.
pub trait UnwrapPhase<'scope, T: ImageTime> {
    /// Takes the partitions of [`Unwrapping::blocks`], with [`Unwrapping::HALO`].
    ///
    /// It waits for the whole image. Meanwhile each block stays on its worker, in 8 bytes a pixel, and
    /// only its outline goes to worker 0.
    ///
    /// ```
    /// use swathflow_insar::{Complex32, IfgSample, UnwrapPhase, Unwrapping};
    /// use swathflow_tiles::timely::dataflow::operators::{ToStream, vec::Map};
    /// use swathflow_tiles::{CollectImage, ExchangeHalo, Shape, Tile, run_locally};
    ///
    /// let ramp = |(_, _, col)| IfgSample { value: Complex32::cis(col as f32), coherence: 0.9 };
    /// let image = Tile::whole(ndarray::Array3::from_shape_fn((1, 20, 1200), ramp));
    /// let on = Unwrapping::new(Shape::new(20, 1200));
    /// let images = run_locally(2, move |scope, status| {
    ///     (on.blocks().split(&image, scope.index(), scope.peers()).to_stream(scope))
    ///         .exchange_halo(&on.blocks(), Unwrapping::HALO, status)
    ///         .unwrap_phase(on, status)
    ///         .map(|tile| tile.phase)
    ///         .collect_image(on.size, status)
    /// })?;
    /// assert!((images[0][[0, 19, 1199]] - images[0][[0, 0, 0]] - 1199.0).abs() < 1e-3);
    /// # Ok::<(), swathflow_tiles::Error>(())
    /// ```
    fn unwrap_phase(self, on: Unwrapping, status: &Status) -> StreamVec<'scope, T, UnwrappedTile>;

    /// The first part of that, which holds nothing. A caller with no room for the blocks drops them,
    /// and merges them again once [`place_regions`](PlaceRegions::place_regions) is done.
    fn merge_blocks(
        self,
        on: Unwrapping,
        status: &Status,
    ) -> StreamVec<'scope, T, (MergedBlock, BlockSummary)>;
}

impl<'scope, T: ImageTime> UnwrapPhase<'scope, T> for StreamVec<'scope, T, Partition<IfgSample>> {
    fn unwrap_phase(self, on: Unwrapping, status: &Status) -> StreamVec<'scope, T, UnwrappedTile> {
        let (blocks, outlines) =
            self.merge_blocks(on, status).fork(|(block, outline)| (Some(block), Some(outline)));
        gather("Await", blocks, outlines.place_regions(on, status), status, Waiting::default).work(
            "Raise",
            status,
            |(block, placement)| {
                Ok(UnwrappedTile::new(block.rect, block.apply_cycle_offsets(&placement)))
            },
        )
    }

    fn merge_blocks(
        self,
        on: Unwrapping,
        status: &Status,
    ) -> StreamVec<'scope, T, (MergedBlock, BlockSummary)> {
        let (mut merger, blocks) = (Merger::new(on.simd, on.looks), on.blocks());
        self.work("Merge", status, move |partition| {
            let (core, tile) = (partition.core, partition.assemble());
            drop(partition);
            if blocks.rect(blocks.tile_at(core.top, core.left)) != core
                || tile.rect() != core.grow(HALO).clip(on.size)
            {
                bail!("the partition of {core} is not a block of {BLOCK} with a halo of {HALO}");
            }
            Ok(merger.merge_block(tile.plane_view(0), tile.rect(), core))
        })
    }
}

/// The part of unwrapping that sees the whole image.
pub trait PlaceRegions<'scope, T: ImageTime> {
    /// Merges the regions of all blocks on worker 0, once every outline has come. Each placement is
    /// paired with the worker that has its block.
    fn place_regions(
        self,
        on: Unwrapping,
        status: &Status,
    ) -> StreamVec<'scope, T, (usize, CycleOffsets)>;
}

impl<'scope, T: ImageTime> PlaceRegions<'scope, T> for StreamVec<'scope, T, BlockSummary> {
    fn place_regions(
        self,
        on: Unwrapping,
        status: &Status,
    ) -> StreamVec<'scope, T, (usize, CycleOffsets)> {
        let (blocks, peers) = (on.blocks(), self.scope().peers());
        let (nothing, outlines) = self.fork(|outline| (None, Some((0, outline))));
        let expected = blocks.ids().len();
        gather("Outlines", nothing, outlines, status, move || Outlines {
            expected,
            come: Vec::new(),
        })
        .work("Place", status, |outlines| Ok(solve_cycle_offsets(outlines)))
        .flat_map(move |placements| {
            Vec::from_iter(
                placements
                    .into_iter()
                    .enumerate()
                    .map(|(id, placement)| (blocks.owner(id, peers), placement)),
            )
        })
    }
}

struct Outlines {
    expected: usize,
    come: Vec<BlockSummary>,
}

impl Gathering for Outlines {
    type Local = Infallible;
    type Message = BlockSummary;
    type Output = Vec<BlockSummary>;

    fn keep(&mut self, local: Infallible, _: &mut Vec<Self::Output>) -> Result<()> {
        match local {}
    }

    fn receive(&mut self, outline: BlockSummary, ready: &mut Vec<Self::Output>) -> Result<()> {
        self.come.push(outline);
        if self.come.len() == self.expected {
            ready.push(std::mem::take(&mut self.come));
        }
        Ok(())
    }

    fn waiting(&self) -> Option<String> {
        (!self.come.is_empty())
            .then(|| format!("{} of its blocks", self.expected - self.come.len()))
    }
}

/// A worker's blocks and their placements, whichever came first.
#[derive(Default)]
struct Waiting {
    blocks: HashMap<Rect, MergedBlock>,
    placements: HashMap<Rect, CycleOffsets>,
}

impl Gathering for Waiting {
    type Local = MergedBlock;
    type Message = CycleOffsets;
    type Output = (MergedBlock, CycleOffsets);

    fn keep(&mut self, block: MergedBlock, ready: &mut Vec<Self::Output>) -> Result<()> {
        match self.placements.remove(&block.rect) {
            Some(placement) => ready.push((block, placement)),
            None => self.blocks.extend([(block.rect, block)]),
        }
        Ok(())
    }

    fn receive(&mut self, placement: CycleOffsets, ready: &mut Vec<Self::Output>) -> Result<()> {
        match self.blocks.remove(&placement.rect) {
            Some(block) => ready.push((block, placement)),
            None => self.placements.extend([(placement.rect, placement)]),
        }
        Ok(())
    }

    fn waiting(&self) -> Option<String> {
        self.blocks.keys().min().map(Rect::to_string)
    }
}

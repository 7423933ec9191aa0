use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use swathflow_kernels::unwrap::{
    BLOCK, BlockSummary, CycleOffsets, HALO, IfgSample, MergedBlock, Merger, Unwrapped,
    solve_cycle_offsets,
};
use swathflow_tiles::prelude::*;
use swathflow_tiles::{Gathering, gather};

use crate::counted::Counted;
use swathflow_kernels::InstructionSet;

/// The settings of the unwrapping operators.
#[derive(Clone, Copy, Debug)]
pub struct Unwrapping {
    /// The size of the interferograms, after any multilooking.
    pub size: Shape,
    /// The number of independent SLC samples in each estimate of its coherence, if that is known.
    pub looks: Option<f32>,
    /// The CPU's instruction set. The results are the same with any.
    pub simd: InstructionSet,
}

impl Unwrapping {
    /// The halo that the partitions need.
    pub const HALO: Shape = HALO;

    /// Creates the settings for interferograms of `size`, after any multilooking, on the fastest instruction set.
    pub fn new(size: Shape) -> Self {
        Self { size, looks: None, simd: InstructionSet::default() }
    }

    /// Returns the grid of the partitions. They are part of the method, and so are fixed.
    pub fn blocks(&self) -> Grid {
        Grid::new(self.size, BLOCK)
    }
}

/// One tile of unwrapped phase.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnwrappedTile {
    /// The [`Partition::layer`] of its input, which tells several images under one timestamp apart.
    pub image: usize,
    /// The phase in radians, a whole number of cycles from the input, or NaN without data.
    pub phase: Tile<f32>,
    /// The connected components, within each of which the cycles are known, from 1 by falling size. 0 is not trusted.
    pub components: Tile<u32>,
}

impl UnwrappedTile {
    /// Wraps a kernel's result for the pixels `rect` of image 0.
    pub fn new(rect: Rect, Unwrapped { phase, components }: Unwrapped) -> Self {
        Self {
            image: 0,
            phase: Tile::from_plane(rect, phase),
            components: Tile::from_plane(rect, components),
        }
    }
}

/// Unwrapping by regions that merge by vote.
pub trait UnwrapPhase<'scope, T: ImageTime> {
    /// Unwraps the partitions of [`Unwrapping::blocks`], which need [`Unwrapping::HALO`]. Each
    /// [`Partition::layer`] is an image of its own.
    ///
    /// It waits for the whole image. Meanwhile each block stays on its worker, in 8 bytes a pixel, and
    /// only its summary goes to the image's worker.
    ///
    /// ```
    /// use swathflow_insar::prelude::*;
    ///
    /// let ramp = |(_, _, col)| IfgSample { value: Complex32::cis(col as f32), coherence: 0.9 };
    /// let image = Tile::whole(ndarray::Array3::from_shape_fn((1, 20, 1200), ramp));
    /// let settings = Unwrapping::new(Shape::new(20, 1200));
    /// let images = run_locally(2, move |scope, status| {
    ///     (settings.blocks().split(&image, scope.index(), scope.peers()).to_stream(scope))
    ///         .exchange_halo(&settings.blocks(), Unwrapping::HALO, status)
    ///         .unwrap_phase(settings, status)
    ///         .map(|tile| tile.phase)
    ///         .collect_image(settings.size, status)
    /// })?;
    /// assert!((images[0][[0, 19, 1199]] - images[0][[0, 0, 0]] - 1199.0).abs() < 1e-3);
    /// # Ok::<(), Error>(())
    /// ```
    fn unwrap_phase(
        self,
        settings: Unwrapping,
        status: &Status,
    ) -> StreamVec<'scope, T, UnwrappedTile>;

    /// Merges the regions within each block, and holds nothing. It is the first part of
    /// [`unwrap_phase`](Self::unwrap_phase), for a caller with no room for the blocks, who drops them
    /// and merges them again once [`place_regions`](PlaceRegions::place_regions) is done.
    fn merge_blocks(
        self,
        settings: Unwrapping,
        status: &Status,
    ) -> StreamVec<'scope, T, (MergedBlock, BlockSummary)>;
}

impl<'scope, T: ImageTime> UnwrapPhase<'scope, T> for StreamVec<'scope, T, Partition<IfgSample>> {
    fn unwrap_phase(
        self,
        settings: Unwrapping,
        status: &Status,
    ) -> StreamVec<'scope, T, UnwrappedTile> {
        let (blocks, summaries) = self
            .merge_blocks(settings, status)
            .fork(|(block, summary)| (Some(block), Some(summary)));
        let ready = gather(
            "Await",
            blocks,
            summaries.place_regions(settings, status),
            status,
            Waiting::default,
        );
        ready.work("ApplyOffsets", status, |(block, offsets)| {
            let tile = UnwrappedTile::new(block.rect, block.apply_cycle_offsets(&offsets));
            Ok(UnwrappedTile { image: offsets.image, ..tile })
        })
    }

    fn merge_blocks(
        self,
        settings: Unwrapping,
        status: &Status,
    ) -> StreamVec<'scope, T, (MergedBlock, BlockSummary)> {
        let (mut merger, blocks) = (Merger::new(settings.simd, settings.looks), settings.blocks());
        self.work("Merge", status, move |partition| {
            let (image, core, tile) = (partition.layer, partition.core, partition.assemble());
            drop(partition);
            if blocks.rect(blocks.tile_at(core.top, core.left)) != core
                || tile.rect() != core.grow(HALO).clip(settings.size)
            {
                bail!("the partition of {core} is not a block of {BLOCK} with a halo of {HALO}");
            }
            let (mut block, mut summary) =
                merger.merge_block(tile.plane_view(0), tile.rect(), core);
            (block.image, summary.image) = (image, image);
            Ok((block, summary))
        })
    }
}

/// The part of unwrapping that sees the whole image.
pub trait PlaceRegions<'scope, T: ImageTime> {
    /// Solves the cycles to add to the regions of all blocks, on one worker for each image, once every
    /// block's summary has come. Each block's offsets are paired with the worker that has the block.
    fn place_regions(
        self,
        settings: Unwrapping,
        status: &Status,
    ) -> StreamVec<'scope, T, (usize, CycleOffsets)>;
}

impl<'scope, T: ImageTime> PlaceRegions<'scope, T> for StreamVec<'scope, T, BlockSummary> {
    fn place_regions(
        self,
        settings: Unwrapping,
        status: &Status,
    ) -> StreamVec<'scope, T, (usize, CycleOffsets)> {
        let (blocks, peers) = (settings.blocks(), self.scope().peers());
        let (nothing, summaries) =
            self.fork(move |summary| (None, Some((summary.image % peers, summary))));
        let expected = blocks.ids().len();
        let begin = move || Counted::new(expected, |summary: &BlockSummary| summary.image, "image");
        gather("Summaries", nothing, summaries, status, begin)
            .work("Place", status, |(_, summaries)| Ok(solve_cycle_offsets(summaries)))
            .flat_map(move |all| {
                Vec::from_iter(
                    all.into_iter().enumerate().map(|(id, own)| (blocks.owner(id, peers), own)),
                )
            })
    }
}

/// A worker's blocks and their offsets, whichever came first.
#[derive(Default)]
struct Waiting {
    blocks: HashMap<(usize, Rect), MergedBlock>,
    offsets: HashMap<(usize, Rect), CycleOffsets>,
}

impl Gathering for Waiting {
    type Local = MergedBlock;
    type Message = CycleOffsets;
    type Output = (MergedBlock, CycleOffsets);

    fn keep(&mut self, block: MergedBlock, ready: &mut Vec<Self::Output>) -> Result<()> {
        match self.offsets.remove(&(block.image, block.rect)) {
            Some(offsets) => ready.push((block, offsets)),
            None => self.blocks.extend([((block.image, block.rect), block)]),
        }
        Ok(())
    }

    fn receive(&mut self, offsets: CycleOffsets, ready: &mut Vec<Self::Output>) -> Result<()> {
        match self.blocks.remove(&(offsets.image, offsets.rect)) {
            Some(block) => ready.push((block, offsets)),
            None => self.offsets.extend([((offsets.image, offsets.rect), offsets)]),
        }
        Ok(())
    }

    fn waiting(&self) -> Option<String> {
        self.blocks.keys().min().map(|(_, rect)| rect.to_string())
    }
}

//! One image at a time, in blocks over all workers.
//!
//! A first dataflow merges the blocks and solves their cycle offsets. A second applies those, and stores the result.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use swathflow_kernels::unwrap::{BlockSummary, CycleOffsets, IfgSample, MergedBlock, Merger};
use swathflow_tiles::Lookahead;
use swathflow_tiles::prelude::*;
use timely::dataflow::operators::Exchange;

use super::image::{PixelCounts, WrappedImage};
use crate::unwrap::{PlaceRegions, UnwrapPhase, UnwrappedTile, Unwrapping};

const READ_WINDOW: Shape = Shape::new(256, 512);
/// A block's summary while all are merged. Single looks at a coherence of 0.3 break the ground up most.
const SUMMARY_BYTES: usize = 512 << 10;
/// The memory that the allocator keeps of earlier blocks' votes.
const FREED_BYTES: usize = 64 << 20;

/// Returns the windows that are read, and the blocks that they make.
fn grids_of(extent: &Extent, parts: usize) -> [Grid; 2] {
    let blocks = Unwrapping::new(extent.size()).blocks();
    [extent.windows(READ_WINDOW, parts).placed_like(&blocks), blocks]
}

fn lookahead([windows, blocks]: &[Grid; 2], spare: usize) -> Lookahead<'_, impl Fn(Rect) -> Rect> {
    Lookahead::new(windows, blocks, spare, |rect| rect.grow(Unwrapping::HALO))
}

pub fn footprint(extent: &Extent, split: BlockSplit, workers: usize) -> Footprint {
    let BlockSplit { keeps_blocks, spare, parts } = split;
    let (size, grids) = (extent.size(), grids_of(extent, parts));
    let [window, block] = grids.each_ref().map(|grid| grid.tile().within(size).area());
    let halos = 2 * Unwrapping::HALO.rows * size.cols;
    let kept = if keeps_blocks { size.area() * MergedBlock::PIXEL_BYTES } else { 0 };
    let (sample_bytes, result_bytes) = (size_of::<IfgSample>(), 16);
    Footprint {
        in_flight: (lookahead(&grids, spare).pixels_held() + halos) * sample_bytes
            + (spare + 1) * block * result_bytes
            + kept,
        working: Merger::bytes(size) + 2 * (block + window) * sample_bytes,
        cache: extent.cache_bytes(&grids[0], sample_bytes, workers),
        fixed: grids[1].ids().len() * SUMMARY_BYTES + (size.area() * 64).min(FREED_BYTES),
    }
}

/// Holds values between two dataflows, each in the process that has its block's worker.
pub struct Shelf<V>(Mutex<HashMap<Rect, V>>);

impl<V> Default for Shelf<V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<V> Shelf<V> {
    fn put(&self, rect: Rect, value: V) {
        self.0.lock().expect("no worker panicked").insert(rect, value);
    }

    fn take(&self, rect: Rect) -> V {
        self.0.lock().expect("no worker panicked").remove(&rect).expect("a block keeps its worker")
    }
}

/// The split of one image into blocks over all workers.
#[derive(Clone, Copy, Debug)]
pub struct BlockSplit {
    /// Whether blocks are held between the two dataflows. If not, they are read and merged again.
    pub keeps_blocks: bool,
    /// The number of blocks in work beyond the first that is unfinished.
    pub spare: usize,
    /// The parts in which a row of the file's blocks is read.
    pub parts: usize,
}

/// One image on its way through the two dataflows.
#[derive(Clone)]
pub struct InBlocks {
    pub image: WrappedImage,
    pub settings: Unwrapping,
    pub split: BlockSplit,
    pub height_of_ambiguity: Option<f32>,
    pub sink: Arc<dyn Sink>,
    pub shelves: Arc<(Shelf<MergedBlock>, Shelf<CycleOffsets>)>,
}

type Gated<'scope, D> = (StreamVec<'scope, u64, D>, Flow<u64>, Window);

impl InBlocks {
    pub fn run(self, executor: &mut impl Executor, cache: usize) -> Result<PixelCounts> {
        let (image, own) = (self.image.clone(), self.clone());
        let merged = executor
            .dataflow_to_end("merging", cache, move |scope, status| own.solve(scope, status))?;
        let valid = image.counts(&merged.totals).valid;
        image.check_has_data(valid)?;
        let stored = executor
            .dataflow_to_end("writing", cache, move |scope, status| self.store(scope, status))?;
        Ok(PixelCounts { valid, ..image.counts(&stored.totals) })
    }

    fn merge<'scope>(
        &self,
        scope: Scope<'scope, u64>,
        status: &Status,
    ) -> Gated<'scope, (MergedBlock, BlockSummary)> {
        let grids = grids_of(&self.image.extent, self.split.parts);
        let window = lookahead(&grids, self.split.spare).window();
        let ([windows, blocks], image, totals) = (&grids, self.image.clone(), status.clone());
        let flow = Flow::new(windows, status);
        let merged = read_tiles(scope, windows, &flow, status, image.source.reader())
            .inspect(move |tile| _ = image.count_valid(tile, &totals))
            .exchange_halo(blocks, Unwrapping::HALO, status)
            .merge_blocks(self.settings, status);
        (merged, flow, window)
    }

    fn solve<'scope>(
        &self,
        scope: Scope<'scope, u64>,
        status: &Status,
    ) -> StreamVec<'scope, u64, ()> {
        let (merged, flow, window) = self.merge(scope, status);
        let (own, shelves) = (self.clone(), Arc::clone(&self.shelves));
        let (done, summaries) = merged.fork(move |(block, summary)| {
            if own.split.keeps_blocks {
                own.shelves.0.put(block.rect, block);
            }
            (Some(summary.rect), Some(summary))
        });
        done.report(&flow, &window, 1);
        let solved =
            summaries.place_regions(self.settings, status).exchange(|(worker, _)| *worker as u64);
        discard(solved.map(move |(_, offsets)| shelves.1.put(offsets.rect, offsets)))
    }

    fn store<'scope>(
        &self,
        scope: Scope<'scope, u64>,
        status: &Status,
    ) -> StreamVec<'scope, u64, ()> {
        let (blocks, shelves) = (self.settings.blocks(), Arc::clone(&self.shelves));
        let (merged, flow, window) = if self.split.keeps_blocks {
            let flow = Flow::new(&blocks, status);
            let kept =
                read_tiles(scope, &blocks, &flow, status, move |rect| Ok(shelves.0.take(rect)));
            (kept, flow, Window::new(&blocks, &blocks, self.split.spare, |rect| rect))
        } else {
            let (merged, flow, window) = self.merge(scope, status);
            (merged.map(|(block, _)| block), flow, window)
        };
        let (own, totals) = (self.clone(), status.clone());
        let layers = merged.work("ApplyOffsets", status, move |block| {
            let (rect, offsets) = (block.rect, own.shelves.1.take(block.rect));
            let tile = UnwrappedTile::new(rect, block.apply_cycle_offsets(&offsets));
            Ok(own.image.layers(tile, own.height_of_ambiguity, &totals))
        });
        // Each layer of a block ends with the storage block in its far corner.
        let ended = self.sink.write(layers, &self.sink.blocks(), status).flat_map(move |stored| {
            let block = blocks.cover(stored.rect);
            ((block.bottom, block.right) == (stored.rect.bottom, stored.rect.right))
                .then_some(block)
        });
        discard(ended.report(&flow, &window, self.sink.layer_count()))
    }
}

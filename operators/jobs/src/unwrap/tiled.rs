//! One image at a time, in blocks over all workers.
//!
//! A first dataflow merges the blocks and places their regions. A second raises and stores them. It finds
//! the blocks in memory if there is room for them, and else reads and merges them again.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use swathflow_insar::{IfgSample, PlaceRegions, UnwrapPhase, UnwrappedTile, Unwrapping};
use swathflow_kernels::unwrap::{BlockSummary, CycleOffsets, MergedBlock, Merger};
use swathflow_raster::output::Encoder;
use swathflow_raster::source::{Extent, Wrapped, WrappedReader, read_tiles};
use swathflow_tiles::{
    ExchangeHalo, Flow, FlowControl, Fork, Grid, Rect, Result, Shape, Status, Window, Work,
};
use timely::dataflow::operators::Exchange;
use timely::dataflow::operators::vec::Map;
use timely::dataflow::{Scope, StreamVec};

use super::{Image, VALID};
use crate::budget::{Footprint, cache_for};
use crate::sink::discard;
use crate::{Resources, Run};
use swathflow_tiles::Lookahead;

const READ_WINDOW: Shape = Shape::new(256, 512);
/// A block's outline while all are merged. Single looks at a coherence of 0.3 break the ground up most.
const OUTLINE_BYTES: usize = 512 << 10;
/// What the allocator keeps of earlier blocks' votes.
const FREED_BYTES: usize = 64 << 20;
/// For each pixel of a block that is being raised and compressed.
const RESULT_BYTES: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Tiled {
    keeps_blocks: bool,
    /// How many more blocks are in work than the first that is unfinished.
    spare: usize,
    /// The parts that a row of the file's blocks is read in.
    parts: usize,
}

/// Blocks and placements between the two dataflows, each in the process that has its worker.
type Shelf<V> = Arc<Mutex<HashMap<Rect, V>>>;

fn take<V>(shelf: &Shelf<V>, rect: Rect) -> V {
    shelf.lock().expect("no worker panicked").remove(&rect).expect("a block keeps its worker")
}

fn put<V>(shelf: &Shelf<V>, rect: Rect, value: V) {
    shelf.lock().expect("no worker panicked").insert(rect, value);
}

impl Tiled {
    /// From fastest to smallest.
    pub fn splits(inputs: &[Arc<Wrapped>], resources: &Resources) -> [(Self, Footprint); 6] {
        let (ample, least) = (2 * resources.peers(), resources.peers() - 1);
        let choices = [
            (true, ample, 1),
            (false, ample, 1),
            (false, least, 1),
            (false, 0, 1),
            (false, 0, 4),
            (false, 0, 16),
        ];
        choices.map(|(keeps_blocks, spare, parts)| {
            let split = Self { keeps_blocks, spare, parts };
            let footprints = inputs.iter().map(|input| {
                let own = split.footprint(&input.extent, resources);
                Footprint { cache: own.cache + resources.workers * input.mismatched_bytes(), ..own }
            });
            (
                split,
                footprints
                    .max_by_key(|footprint| footprint.total(resources))
                    .expect("there is an input"),
            )
        })
    }

    /// Returns the windows that are read, and the blocks that they make.
    fn grids(&self, extent: &Extent) -> [Grid; 2] {
        let blocks = Unwrapping::new(extent.size()).blocks();
        [extent.windows(READ_WINDOW, self.parts).placed_like(&blocks), blocks]
    }

    /// Returns how far reading may run ahead of the blocks.
    fn lookahead<'a>(
        &self,
        [windows, blocks]: &'a [Grid; 2],
    ) -> Lookahead<'a, impl Fn(Rect) -> Rect + use<>> {
        Lookahead::new(windows, blocks, self.spare, |rect| rect.grow(Unwrapping::HALO))
    }

    fn reading(&self, extent: &Extent) -> (Grid, Window) {
        let grids = self.grids(extent);
        (grids[0].clone(), self.lookahead(&grids).window())
    }

    /// The smallest split of an image that is stored like `extent`.
    pub fn least(extent: &Extent, resources: &Resources) -> Footprint {
        Self { keeps_blocks: false, spare: 0, parts: 16 }.footprint(extent, resources)
    }

    fn footprint(&self, extent: &Extent, resources: &Resources) -> Footprint {
        let (size, grids) = (extent.size(), self.grids(extent));
        let ([windows, blocks], slivers) = (&grids, 2 * Unwrapping::HALO.rows * size.cols);
        let (block, fringe) = (blocks.tile().within(size).area(), size_of::<IfgSample>());
        let kept = if self.keeps_blocks { size.area() * MergedBlock::PIXEL_BYTES } else { 0 };
        Footprint {
            in_flight: (self.lookahead(&grids).pixels_held() + slivers) * fringe
                + (self.spare + 1) * block * RESULT_BYTES
                + kept,
            working: Merger::bytes(size)
                + (2 * block + 2 * windows.tile().within(size).area()) * fringe,
            cache: cache_for(extent, windows, fringe, resources),
            fixed: blocks.ids().len() * OUTLINE_BYTES + (size.area() * 64).min(FREED_BYTES),
        }
    }

    /// Returns the totals.
    pub fn run(
        self,
        run: &mut Run,
        images: &[Image],
        cache: usize,
    ) -> Result<BTreeMap<String, u64>> {
        let mut totals = BTreeMap::new();
        for image in images {
            let shelves = (Shelf::default(), Shelf::default());
            let (own, shelved) = (image.clone(), shelves.clone());
            let merged = run.dataflow("merging", cache, move |scope, status| {
                self.place(scope, &own, shelved.clone(), status)
            })?;
            image.check_has_data(merged.totals[&image.total(VALID)])?;
            let own = image.clone();
            let stored = run.dataflow("writing", cache, move |scope, status| {
                self.store(scope, &own, shelves.clone(), status)
            })?;
            totals.extend(merged.totals.into_iter().chain(stored.totals));
        }
        Ok(totals)
    }

    /// The merged blocks, and the gate that their later fate must be reported to.
    fn merge<'scope>(
        &self,
        scope: Scope<'scope, u64>,
        image: &Image,
        status: &Status,
    ) -> (StreamVec<'scope, u64, (MergedBlock, BlockSummary)>, Flow<u64>, Window) {
        let (windows, window) = self.reading(&image.input.extent);
        let (flow, totals, total) =
            (Flow::new(&windows, status), status.clone(), image.total(VALID));
        let (mut reader, own) = (WrappedReader::new(&image.input), image.clone());
        let read = move |rect| {
            let (tile, valid) = own.read(reader.as_mut().map_err(|error| error.clone())?, rect)?;
            totals.count(&total, valid);
            Ok(tile)
        };
        let merged = read_tiles(scope, &windows, &flow, status, read)
            .exchange_halo(&image.on.blocks(), Unwrapping::HALO, status)
            .merge_blocks(image.on, status);
        (merged, flow, window)
    }

    fn place<'scope>(
        self,
        scope: Scope<'scope, u64>,
        image: &Image,
        (blocks, placements): (Shelf<MergedBlock>, Shelf<CycleOffsets>),
        status: &Status,
    ) -> StreamVec<'scope, u64, ()> {
        let (merged, flow, window) = self.merge(scope, image, status);
        let (done, outlines) = merged.fork(move |(block, outline)| {
            if self.keeps_blocks {
                put(&blocks, block.rect, block);
            }
            (Some(outline.rect), Some(outline))
        });
        done.report(&flow, &window, 1);
        let placed =
            outlines.place_regions(image.on, status).exchange(|(worker, _)| *worker as u64);
        discard(placed.map(move |(_, placement)| put(&placements, placement.rect, placement)))
    }

    fn store<'scope>(
        self,
        scope: Scope<'scope, u64>,
        image: &Image,
        (blocks, placements): (Shelf<MergedBlock>, Shelf<CycleOffsets>),
        status: &Status,
    ) -> StreamVec<'scope, u64, ()> {
        let grid = image.on.blocks();
        let (merged, flow, window) = if self.keeps_blocks {
            let flow = Flow::new(&grid, status);
            let merged =
                read_tiles(scope, &grid, &flow, status, move |rect| Ok(take(&blocks, rect)));
            (merged, flow, Window::new(&grid, &grid, self.spare, |rect| rect))
        } else {
            let (merged, flow, window) = self.merge(scope, image, status);
            (merged.map(|(block, _)| block), flow, window)
        };
        let (own, totals, mut encoder) = (image.clone(), status.clone(), Encoder::default());
        let encoded = merged.work("Encode", status, move |block| {
            let placement = take(&placements, block.rect);
            own.encode(
                &mut encoder,
                &UnwrappedTile::new(block.rect, block.apply_cycle_offsets(&placement)),
                &totals,
            )
        });
        // Each layer of a block ends with the storage block in its far corner.
        let ended = image.sink.store(encoded.flat_map(|blocks| blocks), status).flat_map(
            move |(_, rect)| {
                let block = grid.cover(rect);
                ((block.bottom, block.right) == (rect.bottom, rect.right)).then_some(block)
            },
        );
        discard(ended.report(&flow, &window, image.sink.rasters.layers.len()))
    }
}

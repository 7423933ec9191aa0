use std::collections::HashMap;
use std::f32::consts::TAU;
use std::sync::{Arc, Mutex};

use swathflow_kernels::groups::{Membership, form_linked_pair};
use swathflow_kernels::stack::is_data;
use swathflow_kernels::unwrap::{
    BlockSummary, CycleOffsets, GROW_BYTES, IfgSample, MergedBlock, Merger,
};
use swathflow_kernels::{Device, InstructionSet};
use swathflow_tiles::prelude::*;
use swathflow_tiles::{Lookahead, Totals};
use timely::dataflow::operators::Exchange;

use crate::layers::{self, pair_index};
use crate::options::UnwrapMethod;
use crate::unwrap::{PlaceRegions, UnwrapPhase, UnwrappedTile, Unwrapping};

const READ_WINDOW: Shape = Shape::new(256, 512);
/// A block's summary while all are merged. Single looks at a coherence of 0.3 break the ground up most.
const SUMMARY_BYTES: usize = 512 << 10;
/// The memory that the allocator keeps of earlier blocks' votes.
const FREED_BYTES: usize = 64 << 20;

/// One image to unwrap.
#[derive(Clone)]
pub struct WrappedImage {
    /// The index of its layers.
    pub index: usize,
    /// The size, and the blocks in which it is stored.
    pub extent: Extent,
    /// The wrapped phase and its coherence.
    pub source: Source<Tile<IfgSample>>,
    /// The bytes that a reader decodes beyond the blocks of a window.
    pub extra_cache: usize,
    /// The error if the image has no data, unless it may have none.
    pub if_blank: Option<Error>,
}

impl WrappedImage {
    /// Linked noise has about the coherence of noise at so many looks.
    pub const LOOKS_OF_LINKED_NOISE: f32 = 5.0;

    /// Describes the interferogram of a `pair` of linked dates, which is formed from the layers of `store`
    /// as it is read. It has data only where the two dates are of one group.
    pub fn of_linked(
        store: &impl LayerStore,
        pair: (usize, usize),
        ministack: usize,
        extent: Extent,
    ) -> Self {
        let linked = [pair.0, pair.1].map(|date| store.plane(layers::LINKED.at(date)));
        let groups = [pair.0, pair.1].map(|date| store.plane(layers::GROUPS.at(date)));
        // That of the later date's ministack, so that no date after those changes a pair.
        let coherence = store.plane(layers::GROUPED_COHERENCE.at(pair.1 / ministack));
        let source = Source::new(move || {
            let [mut first, mut second] = linked.each_ref().map(Source::reader);
            let mut groups =
                groups.each_ref().map(|all| all.map(|it| it.mapv(Membership)).reader());
            let mut coherence = coherence.reader();
            Ok(move |rect| {
                let (linked, groups) =
                    ([first(rect)?, second(rect)?], [groups[0](rect)?, groups[1](rect)?]);
                let (linked, groups) =
                    (linked.each_ref().map(|it| it.view()), groups.each_ref().map(|it| it.view()));
                Ok(Tile::from_plane(
                    rect,
                    form_linked_pair(linked, groups, coherence(rect)?.view()),
                ))
            })
        });
        Self { index: pair_index(pair), extent, source, extra_cache: 0, if_blank: None }
    }

    /// Names the total of its pixels of one `kind`.
    fn total(&self, kind: &str) -> String {
        format!("{kind} pixels of image {}", self.index)
    }

    fn counts(&self, totals: &Totals) -> PixelCounts {
        let [valid, trusted] =
            [VALID, TRUSTED].map(|kind| totals.get(&self.total(kind)).map_or(0, |it| *it));
        PixelCounts { valid, trusted }
    }

    /// Returns the number of pixels with data in `tile`, which it adds to the totals.
    fn count_valid(&self, tile: &Tile<IfgSample>, status: &Status) -> u64 {
        let valid = tile.lines().flatten().filter(|sample| is_data(sample.value)).count() as u64;
        status.count(&self.total(VALID), valid);
        valid
    }

    fn check_has_data(&self, valid: u64) -> Result<()> {
        self.if_blank.clone().filter(|_| valid == 0).map_or(Ok(()), Err)
    }
}

const VALID: &str = "valid";
const TRUSTED: &str = "trusted";

/// The numbers of one unwrapped image's pixels.
#[derive(Clone, Copy, Debug)]
pub struct PixelCounts {
    /// The pixels with data.
    pub valid: u64,
    /// The pixels in a connected component.
    pub trusted: u64,
}

#[derive(Clone, Copy, Debug)]
enum Split {
    /// Many images side by side, each whole on one worker, and so many at once.
    Whole { at_once: usize },
    /// One image at a time, in blocks over all workers. A first dataflow merges the blocks and solves their
    /// cycle offsets. A second applies those, to blocks that were kept or are merged again.
    Blocks { keeps_blocks: bool, spare: usize, parts: usize },
}

/// The pass that unwraps any number of images into the layers [`UNWRAPPED`](layers::UNWRAPPED) and
/// [`COMPONENTS`](layers::COMPONENTS).
#[derive(Clone, Copy, Debug)]
pub struct UnwrappingPass {
    /// The independent looks behind the coherence, if they are known.
    pub looks: Option<f32>,
    /// The metres of height in one cycle, to write the layer [`HEIGHT`](layers::HEIGHT) too.
    pub height_of_ambiguity: Option<f32>,
    /// The CPU's instruction set. The results are the same with any.
    pub simd: InstructionSet,
    method: UnwrapMethod,
    split: Split,
    cache: usize,
}

impl UnwrappingPass {
    /// Lists the splits from the fastest to the smallest, for images with these extents and
    /// [extra caches](WrappedImage::extra_cache). There are none without an image.
    pub fn splits(
        images: &[(Extent, usize)],
        method: UnwrapMethod,
        budget: &Budget,
    ) -> Vec<(Self, Footprint)> {
        let sizes = || images.iter().map(|(extent, _)| extent.size());
        let Some(largest) = sizes().max_by_key(|size| size.area()) else { return Vec::new() };
        let (workers, peers, pixels) = (budget.workers, budget.peers(), largest.area());
        // For each pixel: the input as it is read, or later the input, the blocks and the result.
        let pixel_bytes = if method == UnwrapMethod::Grow { 12 + GROW_BYTES } else { 36 };
        let each = pixels * pixel_bytes + sizes().map(Merger::bytes).max().unwrap_or(0);
        let whole = [2 * peers].into_iter().chain((1..=workers).rev()).map(|at_once| {
            let busy = at_once.min(images.len());
            let fixed = (each * busy.min(workers) + pixels * 8 * busy) * 9 / 8;
            let footprint =
                Footprint { fixed, cache: (4 + 4 * workers) << 20, ..Footprint::default() };
            (Split::Whole { at_once }, footprint)
        });
        let choices = [(true, 2 * peers, 1), (false, 2 * peers, 1), (false, peers - 1, 1)];
        let choices = choices.into_iter().chain([1, 4, 16].map(|parts| (false, 0, parts)));
        let in_blocks = choices.filter_map(|(keeps_blocks, spare, parts)| {
            let footprints = images.iter().map(|(extent, extra)| {
                let own = footprint_in_blocks(extent, keeps_blocks, spare, parts, workers);
                Footprint { cache: own.cache + workers * extra, ..own }
            });
            Some((
                Split::Blocks { keeps_blocks, spare, parts },
                footprints.max_by_key(|it| budget.needed(it))?,
            ))
        });
        // Whole images need no exchange, and are best when there are enough of them for the workers.
        let blocks = Unwrapping::new(largest).blocks().ids().len();
        let side_by_side = blocks <= 8 * peers && images.len() >= peers.min(blocks);
        let splits: Vec<_> = match method {
            UnwrapMethod::Grow => whole.collect(),
            UnwrapMethod::Merge => whole.take(side_by_side.into()).chain(in_blocks).collect(),
        };
        let pass = |(split, footprint): (_, Footprint)| {
            let (looks, height_of_ambiguity, simd) = Default::default();
            (
                Self { looks, height_of_ambiguity, simd, method, split, cache: footprint.cache },
                footprint,
            )
        };
        splits.into_iter().map(pass).collect()
    }

    /// Returns how many images are in work at once, if each is whole on one worker.
    pub fn whole_images_at_once(&self) -> Option<usize> {
        if let Split::Whole { at_once } = self.split { Some(at_once) } else { None }
    }

    /// Unwraps `images`, and returns the counts of each. Regions are grown on `device`.
    ///
    /// # Errors
    ///
    /// Fails if an image is blank and may not be, or if a source, the device or the sink fails.
    pub fn run(
        self,
        executor: &mut impl Executor,
        images: Vec<WrappedImage>,
        sink: Arc<dyn Sink>,
        device: Arc<dyn Device>,
    ) -> Result<Vec<PixelCounts>> {
        match self.split {
            _ if images.is_empty() => Ok(Vec::new()),
            Split::Whole { at_once } => {
                self.run_whole(executor, images.into(), at_once, sink, device)
            }
            Split::Blocks { keeps_blocks, spare, parts } => {
                let in_blocks = |image: WrappedImage| {
                    let (grids, shelves) = (grids_of(&image.extent, parts), Default::default());
                    let sink = Arc::clone(&sink);
                    InBlocks { pass: self, image, grids, keeps_blocks, spare, shelves, sink }
                        .run(executor)
                };
                images.into_iter().map(in_blocks).collect()
            }
        }
    }

    fn run_whole(
        self,
        executor: &mut impl Executor,
        images: Arc<[WrappedImage]>,
        at_once: usize,
        sink: Arc<dyn Sink>,
        device: Arc<dyn Device>,
    ) -> Result<Vec<PixelCounts>> {
        // Flow control knows only tiles, so each image stands in as one row of a column.
        let queue = Grid::new(Shape::new(images.len(), 1), Shape::square(1));
        let (window, all) =
            (Window::new(&queue, &queue, at_once - 1, |rect| rect), Arc::clone(&images));
        let output = executor.dataflow_to_end("unwrapping", self.cache, move |scope, status| {
            let ends =
                images.iter().enumerate().map(|(row, it)| (it.index, (row, it.extent.size())));
            let ends = HashMap::<_, _>::from_iter(ends);
            let (images, device, totals) =
                (Arc::clone(&images), Arc::clone(&device), status.clone());
            let (flow, mut merger) =
                (Flow::new(&queue, status), Merger::new(self.simd, self.looks));
            let layers =
                read_tiles(scope, &queue, &flow, status, Ok).work("Unwrap", status, move |place| {
                    let image = &images[place.top];
                    let input = image.source.read(Rect::whole(image.extent.size()))?;
                    image.check_has_data(image.count_valid(&input, &totals))?;
                    let unwrapped = match self.method {
                        UnwrapMethod::Merge => merger.unwrap(input.plane_view(0)),
                        UnwrapMethod::Grow => {
                            device.grow(&mut merger, input.plane_view(0)).map_err(Error::failed)?
                        }
                    };
                    Ok(self.layers(image, UnwrappedTile::new(input.rect(), unwrapped), &totals))
                });
            // A layer's blocks come in order from one worker, so the one in the far corner ends it.
            let ended = sink.write(layers, status).flat_map(move |block| {
                let (row, size) = ends[&block.layer.index];
                (Shape::new(block.rect.bottom, block.rect.right) == size)
                    .then(|| Rect::pixel(row, 0))
            });
            discard::<_, ()>(ended.report(&flow, &window, sink.layer_count()))
        })?;
        Ok(all.iter().map(|image| image.counts(&output.totals)).collect())
    }

    fn layers(&self, image: &WrappedImage, tile: UnwrappedTile, status: &Status) -> Layers {
        let trusted = tile.components.view().fold(0, |count, &label| count + u64::from(label > 0));
        status.count(&image.total(TRUSTED), trusted);
        let to_heights = |metres| Tile::new(tile.phase.rect(), &tile.phase.view() * (metres / TAU));
        Layers::default()
            .with_any(layers::HEIGHT.at(image.index), self.height_of_ambiguity.map(to_heights))
            .with(layers::UNWRAPPED.at(image.index), tile.phase)
            .with(layers::COMPONENTS.at(image.index), tile.components)
    }
}

/// Returns the windows that are read, and the blocks that they make.
fn grids_of(extent: &Extent, parts: usize) -> [Grid; 2] {
    let blocks = Unwrapping::new(extent.size()).blocks();
    [extent.windows(READ_WINDOW, parts).placed_like(&blocks), blocks]
}

fn lookahead([windows, blocks]: &[Grid; 2], spare: usize) -> Lookahead<'_, impl Fn(Rect) -> Rect> {
    Lookahead::new(windows, blocks, spare, |rect| rect.grow(Unwrapping::HALO))
}

fn footprint_in_blocks(
    extent: &Extent,
    keeps_blocks: bool,
    spare: usize,
    parts: usize,
    workers: usize,
) -> Footprint {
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
struct Shelf<V>(Mutex<HashMap<Rect, V>>);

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

/// One image on its way through [`Split::Blocks`].
#[derive(Clone)]
struct InBlocks {
    pass: UnwrappingPass,
    image: WrappedImage,
    grids: [Grid; 2],
    keeps_blocks: bool,
    spare: usize,
    shelves: Arc<(Shelf<MergedBlock>, Shelf<CycleOffsets>)>,
    sink: Arc<dyn Sink>,
}

type Gated<'scope, D> = (StreamVec<'scope, u64, D>, Flow<u64>, Window);

impl InBlocks {
    fn run(self, executor: &mut impl Executor) -> Result<PixelCounts> {
        let (cache, image, own) = (self.pass.cache, self.image.clone(), self.clone());
        let merged = executor
            .dataflow_to_end("merging", cache, move |scope, status| own.solve(scope, status))?;
        let valid = image.counts(&merged.totals).valid;
        image.check_has_data(valid)?;
        let stored = executor
            .dataflow_to_end("writing", cache, move |scope, status| self.store(scope, status))?;
        Ok(PixelCounts { valid, ..image.counts(&stored.totals) })
    }

    fn unwrapping(&self) -> Unwrapping {
        Unwrapping { size: self.image.extent.size(), looks: self.pass.looks, simd: self.pass.simd }
    }

    fn merge<'scope>(
        &self,
        scope: Scope<'scope, u64>,
        status: &Status,
    ) -> Gated<'scope, (MergedBlock, BlockSummary)> {
        let ([windows, blocks], image, totals) = (&self.grids, self.image.clone(), status.clone());
        let flow = Flow::new(windows, status);
        let merged = read_tiles(scope, windows, &flow, status, image.source.reader())
            .inspect(move |tile| _ = image.count_valid(tile, &totals))
            .exchange_halo(blocks, Unwrapping::HALO, status)
            .merge_blocks(self.unwrapping(), status);
        (merged, flow, lookahead(&self.grids, self.spare).window())
    }

    fn solve<'scope>(
        &self,
        scope: Scope<'scope, u64>,
        status: &Status,
    ) -> StreamVec<'scope, u64, ()> {
        let (merged, flow, window) = self.merge(scope, status);
        let (own, shelves) = (self.clone(), Arc::clone(&self.shelves));
        let (done, summaries) = merged.fork(move |(block, summary)| {
            if own.keeps_blocks {
                own.shelves.0.put(block.rect, block);
            }
            (Some(summary.rect), Some(summary))
        });
        done.report(&flow, &window, 1);
        let solved = summaries
            .place_regions(self.unwrapping(), status)
            .exchange(|(worker, _)| *worker as u64);
        discard(solved.map(move |(_, offsets)| shelves.1.put(offsets.rect, offsets)))
    }

    fn store<'scope>(
        &self,
        scope: Scope<'scope, u64>,
        status: &Status,
    ) -> StreamVec<'scope, u64, ()> {
        let (blocks, shelves) = (self.grids[1].clone(), Arc::clone(&self.shelves));
        let (merged, flow, window) = if self.keeps_blocks {
            let flow = Flow::new(&blocks, status);
            let kept =
                read_tiles(scope, &blocks, &flow, status, move |rect| Ok(shelves.0.take(rect)));
            (kept, flow, Window::new(&blocks, &blocks, self.spare, |rect| rect))
        } else {
            let (merged, flow, window) = self.merge(scope, status);
            (merged.map(|(block, _)| block), flow, window)
        };
        let (own, totals) = (self.clone(), status.clone());
        let layers = merged.work("ApplyOffsets", status, move |block| {
            let (rect, offsets) = (block.rect, own.shelves.1.take(block.rect));
            let tile = UnwrappedTile::new(rect, block.apply_cycle_offsets(&offsets));
            Ok(own.pass.layers(&own.image, tile, &totals))
        });
        // Each layer of a block ends with the storage block in its far corner.
        let ended = self.sink.write(layers, status).flat_map(move |stored| {
            let block = blocks.cover(stored.rect);
            ((block.bottom, block.right) == (stored.rect.bottom, stored.rect.right))
                .then_some(block)
        });
        discard(ended.report(&flow, &window, self.sink.layer_count()))
    }
}

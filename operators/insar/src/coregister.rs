//! Coregistration of a stack in two passes: one finds each date's offsets, and another resamples it.

use std::sync::Arc;

use ndarray::Zip;
use swathflow_kernels::coregister::WORKSPACE_BYTES;
use swathflow_tiles::Placed;
use swathflow_tiles::prelude::*;
use timely::dataflow::operators::Exchange;

use crate::{
    Alignment, Complex32, FindOffsets, InstructionSet, Resample, Resampling, SlcSource, Warp,
};

/// The rows of a band. The input blocks along its edge are decoded twice.
const BAND: usize = 4096;
const READ_WINDOW: Shape = Shape::new(256, 512);
/// The rows and columns around a tile that memory is planned for: the kernel, and the offsets' drift.
const HALO: usize = 64;

/// A stack of SLCs that are to be put on the grid of one of them.
///
/// ```
/// use std::sync::Arc;
/// use swathflow_insar::{Coregistration, Warp};
/// use swathflow_insar::kernels::simulate::Stack;
/// use swathflow_insar::prelude::*;
///
/// let area = Rect::whole(Shape::square(160));
/// let reference = Stack { size: area.shape(), dates: 1, seed: 0 }.samples(area);
/// let shifted = Tile::whole(reference.slice(ndarray::s![.., 7.., 20..]).to_owned());
/// let images = [Tile::whole(reference.clone()).into(), shifted.into()].into();
/// let tiles = Grid::new(area.shape(), Shape::square(64));
/// let stack = Coregistration { images, reference: 0, area, mask: None, tiles, simd: InstructionSet::default() };
/// let sink = MemorySink::new(area.shape());
/// let writer = Arc::new(sink.clone());
/// timely::execute_directly(move |worker| {
///     let plan = stack.plan(&worker.budget())?;
///     let (_, alignment) = plan.find_offsets(worker)?.remove(0);
///     plan.resample(worker, vec![Warp::default(), alignment.expect("they match").warp], writer)
/// })?;
/// let aligned = sink.image::<swathflow_insar::Complex32>(Coregistration::SLC.at(1))?;
/// let at = (0, 80, 80);
/// assert!((aligned.view()[at] - reference[at]).norm() < 0.1 * reference[at].norm());
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Coregistration {
    /// The dates, which may differ in size.
    pub images: Arc<[SlcSource]>,
    /// The index of the date whose grid the result has.
    pub reference: usize,
    /// The part of the reference that the result covers.
    pub area: Rect,
    /// The pixels of the result to keep. All dates get 0 where it is 0.
    pub mask: Option<Source<Tile<u8>>>,
    /// The tiles in which the result is resampled.
    pub tiles: Grid,
    /// The instruction set. Results are the same with any.
    pub simd: InstructionSet,
}

/// A [`Coregistration`] whose passes are split to fit a budget.
pub struct CoregistrationPlan {
    stack: Coregistration,
    offsets: Tasks,
    /// The number of rows of blocks in work beyond the first that is unfinished.
    spare: usize,
    /// In how many parts the rows of an input's block are read.
    parts: usize,
    cache: usize,
    /// The bytes that each process needs.
    pub memory: usize,
}

/// A window of an input to read. Flow control counts steps, each of which is one row of one date's blocks.
#[derive(Clone, Copy)]
struct Read {
    /// The first step that needs the window.
    step: usize,
    /// The index of its band and date, with the date counting fastest.
    part: usize,
    window: Rect,
}

impl Placed for Read {
    fn rect(&self) -> Rect {
        Rect::pixel(self.step, 0)
    }
}

impl Coregistration {
    /// The layer of each resampled date, by its index.
    pub const SLC: LayerId = LayerId::new("coregistered");
    /// The size of the sink's blocks that memory is planned for.
    pub const BLOCK: Shape = Shape::square(128);

    /// Chooses the fastest splits that fit `budget`.
    ///
    /// # Errors
    ///
    /// Fails if none fits, or unless the stack has the reference and another date.
    pub fn plan(self, budget: &Budget) -> Result<CoregistrationPlan> {
        if self.images.len() <= self.reference.max(1) {
            return Err(Error::usage("coregistration needs the reference and another date"));
        }
        let offsets = SlcSource::plan_estimates(
            &self.images,
            self.images.len() - 1,
            WORKSPACE_BYTES,
            budget,
        )?;
        let rows_of_tiles = (2 * budget.workers).div_ceil(self.tiles.shape().cols);
        let busy = rows_of_tiles * self.tiles.tile().rows.div_ceil(Self::BLOCK.rows);
        let splits = [(busy, 1), (busy / 2, 1), (0, 1), (0, 4)]
            .map(|(spare, parts)| ((spare, parts), self.footprint(spare, parts, budget)));
        let work = format!("{} columns", self.tiles.size().cols);
        let ((spare, parts), footprint) = budget.first_that_fits(splits, &work)?;
        let memory = budget.needed(&offsets.footprint).max(budget.needed(&footprint));
        Ok(CoregistrationPlan {
            stack: self,
            offsets,
            spare,
            parts,
            cache: footprint.cache,
            memory,
        })
    }

    fn footprint(&self, spare: usize, parts: usize, budget: &Budget) -> Footprint {
        const SAMPLE: usize = size_of::<Complex32>();
        let (size, tile) = (self.tiles.size(), self.tiles.tile());
        let padded = Shape::new(tile.rows + HALO, tile.cols + HALO).area();
        // The rows of tiles that the steps in work can touch.
        let rows = ((spare + 1) * Self::BLOCK.rows).next_multiple_of(tile.rows)
            + if spare == 0 && tile.rows.is_multiple_of(Self::BLOCK.rows) { 0 } else { tile.rows };
        let (mut cache, mut read, mut reads, mut decoding) = (0, 0, 0, 0);
        for SlcSource { extent, .. } in self.images.iter() {
            let windows = extent.windows(READ_WINDOW, parts);
            let window = windows.tile().within(extent.size());
            let cols = extent.size().cols.min(size.cols + 2 * window.cols);
            cache = cache.max(extent.cache_bytes(&windows, SAMPLE, budget.workers));
            read = read.max((rows + 2 * HALO + window.rows) * cols * SAMPLE);
            decoding = decoding.max(window.area() + extent.block.area());
            reads += windows.ids().len();
        }
        // Each piece of a small tile costs as much as many samples.
        let pieces = rows * size.cols / tile.area() * (tile.rows + HALO) * 100;
        Footprint {
            in_flight: read + pieces + rows * size.cols * SAMPLE,
            working: (5 * padded + decoding) * SAMPLE,
            cache,
            // The allocator keeps some of what the first pass used.
            fixed: 2 * reads * size_of::<Read>() + WORKSPACE_BYTES / 2,
        }
        .in_each_process()
    }
}

impl CoregistrationPlan {
    /// Aligns each other date with the reference, and returns the results to every member of the cluster.
    ///
    /// They are in the dates' order, each with its index. A date that does not match has `None`.
    ///
    /// # Errors
    ///
    /// Fails if an image cannot be read, or if the area is not within the reference.
    pub fn find_offsets(
        &self,
        executor: &mut impl Executor,
    ) -> Result<Vec<(usize, Option<Alignment>)>> {
        let Coregistration { images, reference, area, simd, .. } = self.stack.clone();
        let others = (0..images.len()).filter(|&date| date != reference).collect();
        let mut found =
            self.offsets.run(executor, "finding offsets", others, move |dates, status| {
                let images = Arc::clone(&images);
                let open = move |&date: &usize| Ok([images[reference].slc(), images[date].slc()]);
                dates.find_offsets(area, simd, status, open)
            })?;
        found.sort_by_key(|(date, _)| *date);
        Ok(found)
    }

    /// Writes each date through its warp to `sink`, as [`Coregistration::SLC`]. The default warp copies.
    ///
    /// It goes down each region in bands, and through each band date by date. So memory does not grow with the
    /// dates, and a stopped run has whole rows to continue from.
    ///
    /// # Errors
    ///
    /// Fails if an image, the mask or the sink does, or unless there is one warp for each date.
    pub fn resample(
        &self,
        executor: &mut impl Executor,
        warps: Vec<Warp>,
        sink: Arc<dyn Sink>,
    ) -> Result<()> {
        let Coregistration { images, mask, simd, .. } = self.stack.clone();
        let dates = images.len();
        if warps.len() != dates {
            return Err(Error::usage(format!("{dates} dates have {} warps", warps.len())));
        }
        let (stack, spare, parts) = (self.stack.clone(), self.spare, self.parts);
        let warps = Vec::from_iter(warps.into_iter().map(Arc::new));
        let by_rows = images.iter().any(|image| image.extent.striped);
        let workload = Workload { by_rows, ..Workload::of(&sink.blocks(), sink.wanted()) };
        let totals = executor.dataflow_by_regions(
            "resampling",
            self.cache,
            &workload,
            || (),
            move |scope, region, (), status| {
                let blocks = sink.blocks().within(region).placed_like(&stack.tiles);
                let (parts, reads, steps) = stack.schedule(&warps, &blocks, parts);
                let steps = Grid::new(Shape::new(steps, 1), Shape::square(1));
                let window = Window::new(&steps, &steps, spare, |rect| rect);
                let blocks_per_step = if sink.layer_count() > 0 { blocks.shape().cols } else { 0 };
                let gate = Flow::new(&steps, status);
                let own = Vec::from_iter(
                    reads.iter().copied().skip(scope.index()).step_by(scope.peers()),
                );
                let images = Arc::clone(&images);
                let mut open = None;
                let mut read_mask = mask.as_ref().map(Source::reader);
                let resampled = (own.to_stream(scope).admit(&gate))
                    .work("Read", status, move |Read { part, window, .. }| {
                        open.take_if(|(last, _)| *last != part);
                        let (_, read) = open
                            .get_or_insert_with(|| (part, images[part % dates].samples.reader()));
                        Ok((part, read(window)?))
                    })
                    .resample(Arc::clone(&parts), simd, status)
                    .work("Mask", status, move |(part, mut tile)| {
                        if let Some(read) = &mut read_mask {
                            let kept =
                                Zip::from(tile.view()).and(read(tile.rect())?.view()).map_collect(
                                    |&sample, &keep| {
                                        if keep == 0 { Complex32::ZERO } else { sample }
                                    },
                                );
                            tile = Tile::new(tile.rect(), kept);
                        }
                        Ok(Layers::of(Coregistration::SLC.at(part % dates), tile))
                    });
                // One worker counts all stored blocks, which says how many steps' worth have left memory.
                let mut stored = 0;
                let finished =
                    sink.write(resampled, &blocks, status).map(drop).exchange(|()| 0).map(
                        move |()| {
                            stored += 1;
                            Rect::pixel((stored - 1) / blocks_per_step.max(1), 0)
                        },
                    );
                discard::<_, ()>(finished.report(&gate, &window, blocks_per_step))
            },
        );
        totals.map(drop)
    }
}

impl Coregistration {
    /// Returns each band of each date that `blocks` cover, the windows to read in order, and the number of steps.
    fn schedule(
        &self,
        warps: &[Arc<Warp>],
        blocks: &Grid,
        window_parts: usize,
    ) -> (Arc<[Resampling]>, Vec<Read>, usize) {
        let Coregistration { images, area, tiles, .. } = self;
        let step_rows = blocks.tile().rows;
        let band = Shape::new(BAND.next_multiple_of(step_rows), area.shape().cols);
        let (mut parts, mut reads, mut steps) = (Vec::new(), Vec::new(), 0);
        for band in Grid::new(area.shape(), band).within(blocks.extent()).rects() {
            let grid = Grid::new(Shape::new(band.bottom, band.right), tiles.tile()).within(band);
            for (SlcSource { extent, .. }, warp) in images.iter().zip(warps) {
                let part = Resampling {
                    warp: Arc::clone(warp),
                    size: extent.size(),
                    grid: grid.clone(),
                    corner: (area.top, area.left),
                };
                reads.extend(extent.windows(READ_WINDOW, window_parts).rects().filter_map(
                    |window| {
                        let first = grid.rect(part.users_of(window).next()?);
                        let step = steps + (first.top - band.top) / step_rows;
                        Some(Read { step, part: parts.len(), window })
                    },
                ));
                steps += band.shape().rows.div_ceil(step_rows);
                parts.push(part);
            }
        }
        (parts.into(), reads, steps)
    }
}

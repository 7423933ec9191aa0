//! The pass that resamples. It goes down the result in bands, and through each band date by date, so that
//! memory does not grow with the dates and a stopped run has whole rows to continue from.

use std::sync::Arc;

use swathflow_insar::{Complex32, Resample, Resampling, Warp};
use swathflow_kernels::coregister::WORKSPACE_BYTES;
use swathflow_raster::source::{Stack, StackReader};
use swathflow_tiles::{Flow, FlowControl, Grid, Placed, Rect, Result, Shape, Window, Work};
use timely::dataflow::operators::vec::Map;
use timely::dataflow::operators::{Exchange, ToStream};

use super::BLOCK;
use crate::budget::{Footprint, cache_for, first_that_fits};
use crate::sink::discard;
use crate::{Resources, Run};

/// The rows of a band. The blocks along its edge are decoded twice.
const BAND: usize = 4096;
const READ_WINDOW: Shape = Shape::new(256, 512);
/// The rows and columns around a tile that memory is planned for: the kernel, and the offsets' drift.
const REACH: usize = 64;

pub(super) struct Resampler {
    images: Arc<[Stack]>,
    /// The reference, cropped to the result and with the mask.
    reference: Arc<Stack>,
    tiles: Grid,
    /// How many more rows of blocks are in work than the first that is unfinished.
    spare: usize,
    /// In how many parts a block's rows are read.
    parts: usize,
    resources: Resources,
    pub footprint: Footprint,
}

/// A window of an input. A turn is one row of one date's blocks, and this is the first that needs it.
#[derive(Clone, Copy)]
struct Read {
    turn: usize,
    /// Which band of which date.
    part: usize,
    window: Rect,
}

/// Flow control counts turns as the pixels of one column.
fn turn(number: usize) -> Rect {
    Rect::pixel(number, 0)
}

impl Placed for Read {
    fn rect(&self) -> Rect {
        turn(self.turn)
    }
}

impl Resampler {
    /// The fastest split that fits the budget.
    pub fn plan(
        images: &Arc<[Stack]>,
        reference: Stack,
        tiles: &Grid,
        resources: &Resources,
    ) -> Result<Self> {
        let (size, tile, sample) = (tiles.size(), tiles.tile(), size_of::<Complex32>());
        let busy =
            (2 * resources.peers()).div_ceil(tiles.shape().cols) * tile.rows.div_ceil(BLOCK.rows);
        let padded = Shape::new(tile.rows + REACH, tile.cols + REACH).area();
        // Tiles share their sources' pixels, except on the wire.
        let copies = if resources.processes > 1 { padded } else { tile.area() };
        let splits = [(busy, 1), (busy / 2, 1), (0, 1), (0, 4)].map(|(spare, parts)| {
            let (mut cache, mut read, mut reads, mut decoding) = (0, 0, 0, 0);
            // The rows of tiles that the turns in work can touch.
            let rows = ((spare + 1) * BLOCK.rows).next_multiple_of(tile.rows)
                + if spare == 0 && tile.rows.is_multiple_of(BLOCK.rows) { 0 } else { tile.rows };
            for image in images.iter() {
                let windows = image.extent.windows(READ_WINDOW, parts);
                let window = windows.tile().within(image.extent.size());
                let cols = image.extent.size().cols.min(size.cols + 2 * window.cols);
                cache = cache.max(cache_for(&image.extent, &windows, sample, resources));
                read = read.max((rows + 2 * REACH + window.rows) * cols * sample);
                decoding = decoding.max(window.area() + image.extent.block.area());
                reads += windows.ids().len();
            }
            // Each piece of a small tile costs as much as many samples.
            let pieces = rows * size.cols / tile.area() * (tile.rows + REACH) * 100;
            let footprint = Footprint {
                in_flight: read * copies / tile.area() + pieces + rows * size.cols * sample,
                working: (5 * padded + decoding) * sample,
                cache,
                // The allocator keeps some of what the first pass used.
                fixed: 2 * reads * size_of::<Read>() + WORKSPACE_BYTES / 2,
            };
            ((spare, parts), footprint)
        });
        let ((spare, parts), footprint) =
            first_that_fits(splits, resources, &format!("{} columns", size.cols))?;
        let (images, reference) = (Arc::clone(images), Arc::new(reference));
        Ok(Self {
            images,
            reference,
            tiles: tiles.clone(),
            spare,
            parts,
            resources: *resources,
            footprint,
        })
    }

    /// Writes each date through its warp.
    pub fn run(self, run: &mut Run, warps: Vec<Warp>) -> Result<()> {
        let sink = run.open(0, &self.tiles)?;
        let (parts, reads, turns) = self.schedule(warps, sink.blocks.extent().top);
        let Self { images, reference, resources: Resources { workers, simd, .. }, .. } = self;
        let turns = Grid::new(Shape::new(turns, 1), Shape::square(1));
        let window = Window::new(&turns, &turns, self.spare, |rect| rect);
        let finished = run.dataflow("resampling", self.footprint.cache, move |scope, status| {
            let (gate, dates, across) =
                (Flow::new(&turns, status), images.len(), sink.blocks.shape().cols);
            let own =
                Vec::from_iter(reads.iter().copied().skip(scope.index()).step_by(scope.peers()));
            let (images, mut open, mut stored) = (Arc::clone(&images), None, 0..);
            let mut masker = StackReader::new(&reference, workers);
            let resampled = (own.to_stream(scope).admit(&gate))
                .work("Read", status, move |Read { part, window, .. }| {
                    open.take_if(|(last, _)| *last != part);
                    let start = || {
                        (part, StackReader::new(&Arc::new(images[part % dates].clone()), workers))
                    };
                    Ok((part, open.get_or_insert_with(start).1.read(window)?))
                })
                .resample(Arc::clone(&parts), simd, status)
                .work("Mask", status, move |(part, tile)| {
                    Ok((part % dates, masker.apply_mask(tile)?))
                });
            // One worker counts all stored blocks, which says how many turns' worth have left memory.
            let done = sink
                .store(sink.encode(resampled, status), status)
                .exchange(|_| 0)
                .map(move |_| turn(stored.next().expect("the numbers do not end") / across));
            discard(done.report(&gate, &window, across))
        });
        finished.map(drop)
    }

    /// From `first_row` on: each band of each date, the windows to read in order, and the number of turns.
    fn schedule(
        &self,
        warps: Vec<Warp>,
        first_row: usize,
    ) -> (Arc<[Resampling]>, Vec<Read>, usize) {
        let (area, warps) =
            (self.reference.extent.crop, Vec::from_iter(warps.into_iter().map(Arc::new)));
        let (mut parts, mut reads, mut turns) = (Vec::new(), Vec::new(), 0);
        let bands =
            Grid::new(area.shape(), Shape::new(BAND, area.shape().cols)).from_row(first_row);
        for band in bands.rects() {
            let grid = Grid::new(Shape::new(band.bottom, band.right), self.tiles.tile())
                .from_row(band.top);
            for (image, warp) in self.images.iter().zip(&warps) {
                let (warp, size, corner) =
                    (Arc::clone(warp), image.extent.size(), (area.top, area.left));
                let part = Resampling { warp, size, grid: grid.clone(), corner };
                let windows = image.extent.windows(READ_WINDOW, self.parts);
                reads.extend(windows.rects().filter_map(|window| {
                    let first = grid.rect(part.users_of(window).next()?);
                    Some(Read {
                        turn: turns + (first.top - band.top) / BLOCK.rows,
                        part: parts.len(),
                        window,
                    })
                }));
                turns += band.shape().rows.div_ceil(BLOCK.rows);
                parts.push(part);
            }
        }
        (parts.into(), reads, turns)
    }
}

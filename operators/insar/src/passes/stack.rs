use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use num_complex::Complex32;
use swathflow_kernels::device::Kernel;
use swathflow_kernels::interferogram::Multilook;
use swathflow_kernels::ramp;
use swathflow_kernels::stack::{Linking, MASKED_BYTES_PER_PIXEL, Shp, is_data, workspace_bytes};
use swathflow_kernels::stand_ins::add_stand_ins;
use swathflow_pairs::PairTable;
use swathflow_tiles::Partitions;
use swathflow_tiles::prelude::*;

use crate::layers::{COHERENCE, INTERFEROGRAM};
use crate::{Interfere, Neighbourhoods, Ramps};

const READ_WINDOW: Shape = Shape::new(128, 512);
const SAMPLE_BYTES: usize = size_of::<Complex32>();

/// Returns the storage block for results with `looks` input pixels in each pixel: about 128 input pixels a side.
///
/// It is also the default tile, so that no result waits for another before it is stored.
pub fn storage_block(looks: Shape) -> Shape {
    let edge = |looks: usize| 128usize.div_ceil(looks).next_multiple_of(16);
    Shape::new(edge(looks.rows), edge(looks.cols))
}

/// Lets linking pass over the dates that a pixel of `stack` lacks, as the program does.
///
/// A pixel that has the first date, and over half of the dates up to the end of a `ministack`, is then
/// linked there. Its missing dates stay no data.
pub fn with_stand_ins(
    stack: &Source<Tile<Complex32>>,
    ministack: usize,
) -> Source<Tile<Complex32>> {
    stack.map(move |tile| match add_stand_ins(tile.view(), tile.rect(), ministack) {
        Some(filled) => Tile::new(tile.rect(), filled),
        None => tile,
    })
}

/// Forms each pair of `table` less any of `ramps`, as the layers [`INTERFEROGRAM`] and [`COHERENCE`].
#[expect(
    clippy::missing_panics_doc,
    reason = "the operator gives only the pairs that it is asked for"
)]
pub fn interfere_table<'scope>(
    partitions: Partitions<'scope, Complex32>,
    (table, ramps): (&PairTable, Ramps),
    multilook: Multilook,
    Neighbourhoods { grid, simd, .. }: &Neighbourhoods,
    status: &Status,
) -> StreamVec<'scope, u64, Layers> {
    let (scope, pairs) = (partitions.scope(), table.pairs().to_vec());
    let wanted = if scope.index() == 0 { pairs.clone() } else { Vec::new() }.to_stream(scope);
    partitions.interfere_less_ramps(wanted, ramps, grid, multilook, *simd, status).map(
        move |tile| {
            let at = pairs.binary_search(&tile.pair).expect("it is from the table");
            Layers::of(INTERFEROGRAM.at(at), tile.interferogram)
                .with(COHERENCE.at(at), tile.coherence)
        },
    )
}

/// The needs of an operator on a stack's partitions, from which a [`Stencil`] is planned.
#[derive(Clone, Debug)]
pub struct StackPass {
    /// The input pixels that it needs on each side of a tile.
    pub halo: Shape,
    /// The input pixels in one output pixel.
    pub looks: Shape,
    /// The bytes that its kernel needs, and the bytes for each input pixel of its tile.
    pub workspace: (usize, usize),
    /// The kernel, if a GPU has it too.
    pub kernel: Option<Kernel>,
}

impl Default for StackPass {
    /// Describes an operator that works on each pixel by itself.
    fn default() -> Self {
        Self { halo: Shape::default(), looks: Shape::square(1), workspace: (0, 0), kernel: None }
    }
}

impl StackPass {
    /// Describes [`count_shp`](crate::CountShp::count_shp) and [`mask_shp`](crate::CountShp::mask_shp).
    pub fn shp(shp: Shp, dates: usize) -> Self {
        Self { kernel: Some(Kernel::Shp { shp, dates }), ..Self::filter(shp, dates, 0) }
    }

    /// Describes [`filter_interferograms`](crate::FilterInterferograms::filter_interferograms).
    pub fn filter(shp: Shp, dates: usize, pairs: usize) -> Self {
        let workspace = (workspace_bytes(&shp, dates, pairs), 16);
        let kernel = Some(Kernel::Filter { shp, dates, pairs });
        Self { halo: shp.halo(), workspace, kernel, ..Self::default() }
    }

    /// Describes [`filter_with_masks`](crate::FilterWithMasks::filter_with_masks).
    pub fn filter_with_masks(shp: Shp) -> Self {
        // The masks are held as they are read, as they are decoded, and with a word for each row. The
        // allocator keeps one tile's buffers while the next is in work.
        let masks = shp.window.area().div_ceil(4) + 16 * shp.window.rows;
        Self {
            halo: shp.halo(),
            workspace: (0, 2 * (MASKED_BYTES_PER_PIXEL + masks)),
            ..Self::default()
        }
    }

    /// Describes [`link_phases`](crate::LinkPhases::link_phases).
    pub fn link(shp: Shp, linking: &Linking) -> Self {
        Self {
            halo: Linking::halo(&shp),
            looks: linking.stride,
            workspace: linking.workspace_bytes(&shp),
            kernel: Some(Kernel::Link { shp, linking: linking.clone() }),
        }
    }

    /// Describes [`link_last_ministack`](crate::LinkPhases::link_last_ministack).
    pub fn link_last_ministack(shp: Shp, linking: &Linking) -> Self {
        let mut pass = Self::link(shp, linking);
        pass.workspace.1 +=
            (SAMPLE_BYTES * linking.prior_dates().len()).div_ceil(linking.stride.area());
        pass
    }

    /// Describes [`interfere`](crate::Interfere::interfere), after a pass that found ramps if it `removes_ramps`.
    pub fn interfere(multilook: Multilook, dates: usize, removes_ramps: bool) -> Self {
        // The allocator keeps some of that pass's memory, and one date is held with its ramp removed.
        let ramps = if removes_ramps { (ramp::WORKSPACE_BYTES / 2, SAMPLE_BYTES) } else { (0, 0) };
        // The sums, and partitions that wait whole for their pairs' turn.
        let workspace = (ramps.0, ramps.1 + 32 + 16 * dates);
        Self { halo: multilook.halo(), looks: multilook.looks, workspace, kernel: None }
    }

    /// Lists the splits of a stack of `dates` into tiles of `tile` output pixels, from the fastest to the smallest.
    ///
    /// The stack's `extent` must be whole output pixels. The results have `layers`, with `pixel_bytes` in all.
    pub fn splits(
        &self,
        (extent, dates): (Extent, usize),
        tile: Shape,
        (layers, pixel_bytes): (usize, usize),
        budget: &Budget,
    ) -> [(Stencil, Footprint); 9] {
        let (size, halo, looks, workers) = (extent.size(), self.halo, self.looks, budget.workers);
        let tiles = Grid::new(size, tile.times(looks));
        let tile = tiles.tile().within(size);
        let padded = Shape::new(tile.rows + 2 * halo.rows, tile.cols + 2 * halo.cols);
        let sample_bytes = dates * SAMPLE_BYTES;
        let result_bytes = pixel_bytes.div_ceil(looks.area());
        // Each piece of a small tile costs as much as many samples.
        let piece_bytes = (padded.rows + 2 * layers) * 200 / tile.area();
        let working = self.workspace.0
            + padded.area() * (sample_bytes + self.workspace.1)
            + tile.area() * result_bytes / 2;
        // The blocks across a region, the parts in which a window is read, and the spare tiles.
        let choices = [
            (usize::MAX, 1, 4 * workers),
            (usize::MAX, 1, 2 * workers),
            (16, 1, 2 * workers),
            (8, 1, workers - 1),
            (4, 1, workers - 1),
            (4, 2, 0),
            (2, 1, 0),
            (4, 4, 0),
            (4, 16, 0),
        ];
        choices.map(|(across, parts, spare)| {
            let windows = extent.windows(READ_WINDOW, parts).placed_like(&tiles);
            let cache = extent.cache_bytes(&windows, SAMPLE_BYTES, budget.workers);
            let block = storage_block(looks).times(looks);
            let (tiles, region_cols) = (tiles.clone(), extent.region_cols(across));
            let stencil = Stencil { windows, tiles, block, halo, looks, spare, region_cols, cache };
            let in_flight = stencil.pixels_read() * (sample_bytes + piece_bytes)
                + stencil.pixels_computed() * result_bytes * 3 / 2;
            (stencil, Footprint { in_flight, working, cache, fixed: 0 }.in_each_process())
        })
    }
}

/// A record of the dates of a stack in which this process's readers have met data.
#[derive(Clone, Debug)]
pub struct DatesSeen(Arc<[AtomicBool]>);

impl DatesSeen {
    /// Creates the record for a stack of `dates`, in none of which data has been met.
    pub fn new(dates: usize) -> Self {
        Self((0..dates).map(|_| AtomicBool::new(false)).collect())
    }

    /// Returns a source that reads `stack`, and records the dates in which it meets data.
    pub fn watch(&self, stack: &Source<Tile<Complex32>>) -> Source<Tile<Complex32>> {
        let seen = self.clone();
        stack.map(move |tile| {
            for (date, is_seen) in
                seen.0.iter().enumerate().filter(|(_, is_seen)| !is_seen.load(Relaxed))
            {
                is_seen
                    .fetch_or(tile.plane_view(date).iter().any(|&sample| is_data(sample)), Relaxed);
            }
            tile
        })
    }

    /// Lists the dates in which no member of the cluster has met data.
    ///
    /// # Errors
    ///
    /// Fails if another member has.
    pub fn blank_dates(&self, executor: &mut impl Executor) -> Result<Vec<usize>> {
        let all =
            executor.gather(Vec::from_iter(self.0.iter().map(|is_seen| is_seen.load(Relaxed))))?;
        Ok((0..self.0.len()).filter(|&date| !all.iter().any(|seen| seen[date])).collect())
    }
}

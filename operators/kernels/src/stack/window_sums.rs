//! The covariance matrices: sums of products of samples over each pixel's mask. They are the
//! largest cost of filtering and linking.
//!
//! Neighbouring windows share their products but not their masks. So for each group of four image
//! columns a table holds the sums of all sixteen subsets, and a row of a window takes a few
//! look-ups. Nothing is ever subtracted, so a bright target leaves no trace in the windows that
//! reject it.

use std::ops::Range;

use fearless_simd::{Simd, prelude::*};
use fearless_simd_macros::simd;
use swathflow_geometry::Shape;

use super::block::{Block, GROUP, MIN_DIRECT_CELL};
use super::direct_sums::DirectSums;
use super::lanes::{MAX_LANES, Real, add_product, load, splat, transpose};
use super::neighbours::Neighbours;

/// The number of channels that are summed in one pass over a block. With so many, one row's tables
/// fit in the L1 cache.
const CHUNK: usize = 32;
const MAX_VECTORS: usize = CHUNK / 4;
const SUBSETS: usize = 1 << GROUP;

/// The number of adjacent groups in one look-up word. The word holds their subsets in its low bits,
/// and the first group's number above those.
const GROUPS_IN_WORD: usize = 6;
const SUBSET_BITS: usize = GROUPS_IN_WORD * GROUP;

/// The length of the tables. Any group that a word can name fits, which spares the bounds checks.
/// Only the start is used.
const TABLE_SPACE: usize = ((1 << (32 - SUBSET_BITS)) + GROUPS_IN_WORD) * SUBSETS * CHUNK;
const CACHE_LINE: usize = 64;

/// One real quantity to sum: `a b + sign c d`, where the letters are `planes` of a block's row.
#[derive(Clone, Copy)]
struct Channel {
    planes: [u32; 4],
    sign: f32,
}

impl Channel {
    /// Returns the real and the imaginary part of `one x conj(other)`.
    fn product(one: usize, other: usize) -> [Self; 2] {
        let (one, other) = (2 * one as u32, 2 * other as u32);
        [
            Self { planes: [one, other, one + 1, other + 1], sign: 1.0 },
            Self { planes: [one + 1, other, one, other + 1], sign: -1.0 },
        ]
    }
}

/// One pixel `row` of a block, as part of the windows of one `line` of cells.
#[derive(Clone, Copy)]
struct Visit {
    row: usize,
    line: usize,
    /// A flag for the last row that those windows hold.
    is_last: bool,
}

/// The sums of one block, with their scratch space.
pub(super) struct WindowSums<S: Simd> {
    channels: Vec<Channel>,
    /// The direct method, which replaces the tables if the stride is long.
    direct: Option<DirectSums>,
    /// The subset sums of one row of the block, by group, then subset, then channel of the chunk.
    tables: Vec<f32>,
    /// All visits, sorted by row.
    visits: Vec<Visit>,
    /// The look-up words by visit, then word, then cell.
    look_ups: Vec<u32>,
    /// The sums so far, by cell and then vector.
    partial: Vec<Real<S>>,
    /// The finished sums, by vector of pixels and then channel.
    sums: Vec<Real<S>>,
}

impl<S: Simd> WindowSums<S> {
    /// Prepares the channels: the power of each of the block's `dates`, and then the real and
    /// imaginary parts of `one x conj(other)` for each pair. Pairs count from the first of `dates`.
    pub fn new(
        dates: Range<usize>,
        pairs: impl Iterator<Item = (usize, usize)>,
        stride: Shape,
    ) -> Self {
        let direct = (stride.area() >= MIN_DIRECT_CELL).then(|| DirectSums::new(dates.clone()));
        let first = dates.start;
        let mut channels: Vec<_> = dates.map(|date| Channel::product(date, date)[0]).collect();
        channels
            .extend(pairs.flat_map(|(one, other)| Channel::product(first + one, first + other)));
        channels.resize(channels.len().next_multiple_of(CHUNK), channels[0]);
        let (tables, visits, look_ups, partial, sums) = Default::default();
        Self { channels, direct, tables, visits, look_ups, partial, sums }
    }

    /// Returns the number of channels, padding included.
    pub fn channels(&self) -> usize {
        self.channels.len()
    }

    /// Returns the sums of the vector of pixels that starts with the block's cell `cell`.
    #[inline(always)]
    pub fn at(&self, cell: usize) -> &[Real<S>] {
        &self.sums[cell / Real::<S>::LEN * self.channels()..][..self.channels()]
    }
}

/// Sums each channel over the mask of each cell of `block`.
#[inline(always)]
pub(super) fn sum_windows<S: Simd>(
    simd: S,
    block: &Block,
    neighbours: &Neighbours,
    sums: &mut WindowSums<S>,
) {
    let vectors = block.corners.len().div_ceil(Real::<S>::LEN);
    sums.sums.resize(vectors * sums.channels.len(), splat(simd, 0.0));
    match &mut sums.direct {
        Some(direct) => {
            sum_directly(simd, block, neighbours, &sums.channels, direct, &mut sums.sums)
        }
        None => sum_by_tables(simd, block, neighbours, sums),
    }
}

#[simd]
fn sum_directly<S: Simd>(
    simd: S,
    block: &Block,
    neighbours: &Neighbours,
    channels: &[Channel],
    direct: &mut DirectSums,
    sums: &mut [Real<S>],
) {
    direct.load(block);
    for cell in 0..block.corners.len() {
        direct.sum(simd, block, cell, neighbours.mask(cell));
        let (vector, lane) = (cell / Real::<S>::LEN, cell % Real::<S>::LEN);
        for (sum, channel) in sums[vector * channels.len()..].iter_mut().zip(channels) {
            let (one, other) = (channel.planes[0] as usize / 2, channel.planes[1] as usize / 2);
            sum.as_mut_slice()[lane] = direct.part(one, other, channel.sign);
        }
    }
}

#[simd]
fn sum_by_tables<S: Simd>(
    simd: S,
    block: &Block,
    neighbours: &Neighbours,
    sums: &mut WindowSums<S>,
) {
    let (lanes, zero) = (Real::<S>::LEN, splat(simd, 0.0));
    let vectors = CHUNK / lanes;
    let cells = block.corners.len();
    let across = block.across;
    let groups = (2 * block.halo.cols + GROUP).div_ceil(GROUP);
    let words = groups.div_ceil(GROUPS_IN_WORD);
    let WindowSums { channels, tables, visits, look_ups, partial, sums, .. } = sums;
    list_visits(block, visits);
    list_look_ups(block, neighbours, visits, words, look_ups);
    if tables.is_empty() {
        *tables = vec![0.0; TABLE_SPACE + CACHE_LINE];
    }
    let aligned = tables.as_ptr().align_offset(CACHE_LINE).min(CACHE_LINE);
    let tables = tables[aligned..].first_chunk_mut().expect("there is room");
    partial.resize(cells.next_multiple_of(lanes) * vectors, zero);
    for (chunk, chunk_channels) in channels.chunks_exact(CHUNK).enumerate() {
        let mut tabled = None;
        let mut finished = 0;
        for (visit, look_ups) in visits.iter().zip(look_ups.chunks_exact(across * words)) {
            // Each row's tables are made once, and serve all the windows that hold the row.
            if tabled.replace(visit.row) != Some(visit.row) {
                fill_tables(simd, block, visit.row, chunk_channels, tables);
            }
            let line = &mut partial[visit.line * across * vectors..][..across * vectors];
            for (word, look_ups) in look_ups.chunks_exact(across).enumerate() {
                match groups - word * GROUPS_IN_WORD {
                    1 | 2 => add_look_ups::<S, 2>(simd, tables, look_ups, line),
                    3 | 4 => add_look_ups::<S, 4>(simd, tables, look_ups, line),
                    _ => add_look_ups::<S, GROUPS_IN_WORD>(simd, tables, look_ups, line),
                }
            }
            let complete = (visit.line + 1) * across;
            while visit.is_last && finished < cells && cells.min(finished + lanes) <= complete {
                let pixels = &mut partial[finished * vectors..][..lanes * vectors];
                let sums = &mut sums[finished / lanes * channels.len() + chunk * CHUNK..][..CHUNK];
                for (vector, to) in sums.chunks_exact_mut(lanes).enumerate() {
                    let mut by_pixel = [zero; MAX_LANES];
                    for (lane, pixel) in by_pixel.iter_mut().zip(pixels.chunks_exact_mut(vectors)) {
                        *lane = std::mem::replace(&mut pixel[vector], zero);
                    }
                    to.copy_from_slice(&transpose::<S>(by_pixel)[..lanes]);
                }
                finished += lanes;
            }
        }
    }
}

#[inline(always)]
fn add_look_ups<S: Simd, const GROUPS: usize>(
    simd: S,
    tables: &[f32; TABLE_SPACE],
    look_ups: &[u32],
    partial: &mut [Real<S>],
) {
    let vectors = CHUNK / Real::<S>::LEN;
    for (sums, &word) in partial.chunks_exact_mut(vectors).zip(look_ups) {
        let mut totals = [sums[0]; MAX_VECTORS];
        totals[..vectors].copy_from_slice(sums);
        let tables = &tables[(word as usize >> SUBSET_BITS) * SUBSETS * CHUNK..];
        for group in 0..GROUPS {
            let entry = (group * SUBSETS + (word as usize >> (group * GROUP)) % SUBSETS) * CHUNK;
            for (vector, total) in totals[..vectors].iter_mut().enumerate() {
                *total += load(simd, tables, entry + vector * Real::<S>::LEN);
            }
        }
        sums.copy_from_slice(&totals[..vectors]);
    }
}

fn list_visits(block: &Block, visits: &mut Vec<Visit>) {
    visits.clear();
    for (line, corners) in block.corners.chunks_exact(block.across).enumerate() {
        let (first, lowest) = (corners.iter())
            .fold((usize::MAX, 0), |(first, lowest), &(top, _)| (top.min(first), top.max(lowest)));
        let last = lowest + 2 * block.halo.rows;
        visits.extend((first..=last).map(|row| Visit { row, line, is_last: row == last }));
    }
    visits.sort_by_key(|visit| visit.row);
}

#[inline(always)]
fn list_look_ups(
    block: &Block,
    neighbours: &Neighbours,
    visits: &[Visit],
    words: usize,
    look_ups: &mut Vec<u32>,
) {
    look_ups.clear();
    for visit in visits {
        for skipped in (0..words).map(|word| word * GROUPS_IN_WORD) {
            look_ups.extend((visit.line * block.across..).take(block.across).map(|cell| {
                let (top, left) = block.corners[cell];
                let mask = neighbours.mask_row(cell, visit.row.wrapping_sub(top));
                let subsets = (u128::from(mask) << (left % GROUP) >> (skipped * GROUP)) as u32;
                (subsets % (1 << SUBSET_BITS)) | ((left / GROUP + skipped) << SUBSET_BITS) as u32
            }));
        }
    }
}

/// Fills the tables of one `row` of the block, for one chunk of `channels`.
#[inline(always)]
fn fill_tables<S: Simd>(
    simd: S,
    block: &Block,
    row: usize,
    channels: &[Channel],
    tables: &mut [f32; TABLE_SPACE],
) {
    let (lanes, zero) = (Real::<S>::LEN, splat(simd, 0.0));
    let used = block.cols;
    let planes = block.row(row);
    for (vector, channels) in channels.chunks_exact(lanes).enumerate() {
        for left in (0..used).step_by(lanes) {
            let planes = &planes[left..];
            let mut by_channel = [zero; MAX_LANES];
            for (product, channel) in by_channel.iter_mut().zip(channels) {
                let [a, b, c, d] = channel.planes;
                let a = load(simd, planes, a as usize * block.pitch);
                let b = load(simd, planes, b as usize * block.pitch);
                let c = load(simd, planes, c as usize * block.pitch);
                let d = load(simd, planes, d as usize * block.pitch);
                *product = add_product::<S>(a * b, c * channel.sign, d);
            }
            let by_pixel = transpose::<S>(by_channel);
            let tables =
                tables[left * SUBSETS / GROUP * CHUNK..].as_chunks_mut::<{ SUBSETS * CHUNK }>().0;
            let groups = tables.iter_mut().zip(by_pixel[..lanes].as_chunks::<GROUP>().0);
            for (table, &[a, b, c, d]) in groups.take((used - left).div_ceil(GROUP)) {
                // Written out, so that all stay in registers.
                let both = a + b;
                let without_last = [zero, a, b, both, c, a + c, b + c, both + c];
                for (subset, &sum) in without_last.iter().enumerate() {
                    let mut store = |subset: usize, sum: Real<S>| {
                        sum.store_slice(&mut table[subset * CHUNK + vector * lanes..][..lanes])
                    };
                    // The empty subset stays 0.
                    if subset > 0 {
                        store(subset, sum);
                    }
                    store(subset + SUBSETS / 2, if subset == 0 { d } else { sum + d });
                }
            }
        }
    }
}

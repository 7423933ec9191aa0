//! Sums of products of samples over each pixel's SHPs: the covariances, and the largest cost.
//!
//! Neighbouring windows share their products but not their masks. So for each group of four image
//! columns a table holds the sums of all sixteen subsets, and a row of a window takes a few look-ups.
//! Nothing is ever subtracted, so a bright target leaves no trace in the windows that reject it.

use fearless_simd::{Simd, prelude::*};
use fearless_simd_macros::simd;

use super::block::{Block, COLS, GROUP};
use super::lanes::{MAX_LANES, Real, add_product, splat, transpose};
use super::neighbours::Neighbours;

/// The channels that are summed in one pass over a block. With these, one row's tables fit in the
/// first level of cache.
const CHUNK: usize = 32;
const MAX_VECTORS: usize = CHUNK / 4;
const SUBSETS: usize = 1 << GROUP;

/// Vectors enough for the widest window. An index modulo this needs no check of its bounds.
const TABLE_SPACE: usize = 4096;

/// One real number for each pixel: `a b + sign c d`, where these are planes of a block's row.
#[derive(Clone, Copy)]
struct Channel {
    planes: [u32; 4],
    sign: f32,
}

impl Channel {
    /// The real and imaginary part of `one x conj(other)`.
    fn product(one: usize, other: usize) -> [Self; 2] {
        let (one, other) = (2 * one as u32, 2 * other as u32);
        [
            Self { planes: [one, other, one + 1, other + 1], sign: 1.0 },
            Self { planes: [one + 1, other, one, other + 1], sign: -1.0 },
        ]
    }
}

pub(super) struct WindowSums<S: Simd> {
    channels: Vec<Channel>,
    /// For one row of the block: by group, then subset, then vector of the chunk.
    tables: Vec<Real<S>>,
    /// The entries of those tables that each pixel adds: by the row that they are for, then the
    /// window's row, the pixel's column and the group.
    look_ups: Vec<u16>,
    /// The sums so far, by the pixel's row modulo the window's height, its column and the vector.
    partial: Vec<Real<S>>,
    /// By vector of pixels, then channel.
    sums: Vec<Real<S>>,
}

impl<S: Simd> WindowSums<S> {
    /// The channels are each date's power, then the two parts of `one x conj(other)` for each pair.
    pub fn new(dates: usize, pairs: impl Iterator<Item = (usize, usize)>) -> Self {
        let mut channels: Vec<_> = (0..dates).map(|date| Channel::product(date, date)[0]).collect();
        channels.extend(pairs.flat_map(|(one, other)| Channel::product(one, other)));
        channels.resize(channels.len().next_multiple_of(CHUNK), channels[0]);
        Self {
            channels,
            tables: Vec::new(),
            look_ups: Vec::new(),
            partial: Vec::new(),
            sums: Vec::new(),
        }
    }

    /// The number of channels, padding included.
    pub fn channels(&self) -> usize {
        self.channels.len()
    }

    /// The channels of the vector of pixels that starts with the block's pixel `pixel`.
    #[inline(always)]
    pub fn at(&self, pixel: usize) -> &[Real<S>] {
        &self.sums[pixel / Real::<S>::LEN * self.channels()..][..self.channels()]
    }
}

#[simd]
pub(super) fn sum_windows<S: Simd>(
    simd: S,
    block: &Block,
    neighbours: &Neighbours,
    sums: &mut WindowSums<S>,
) {
    let (lanes, zero) = (Real::<S>::LEN, splat(simd, 0.0));
    let (vectors, rows, window_rows) =
        (CHUNK / lanes, block.rect.shape().rows, 2 * block.halo.rows + 1);
    let groups = (2 * block.halo.cols + GROUP).div_ceil(GROUP);
    let WindowSums { channels, tables, look_ups, partial, sums } = sums;
    list_look_ups(block, neighbours, groups, vectors, look_ups);
    tables.resize(TABLE_SPACE + MAX_VECTORS, zero);
    partial.resize(window_rows * COLS * vectors, zero);
    sums.resize(rows * COLS / lanes * channels.len(), zero);
    // For one row and one vector of channels: by vector of pixels, then channel.
    let mut products = vec![[zero; MAX_LANES]; block.pitch / lanes];
    for (chunk, chunk_channels) in channels.chunks_exact(CHUNK).enumerate() {
        // Each row's tables are made once, and serve all the windows that hold the row.
        for (row, look_ups) in look_ups.chunks_exact(window_rows * COLS * groups).enumerate() {
            fill_tables(simd, block, row, chunk_channels, &mut products, tables);
            for top in (row + 1).saturating_sub(window_rows)..rows.min(row + 1) {
                let partial = &mut partial[top % window_rows * COLS * vectors..][..COLS * vectors];
                let look_ups = &look_ups[(row - top) * COLS * groups..][..COLS * groups];
                // The default window gets a loop of known length.
                match look_ups.as_chunks::<6>() {
                    (pixels, _) if groups == 6 => add_look_ups::<S>(tables, pixels.iter(), partial),
                    _ => add_look_ups::<S>(tables, look_ups.chunks_exact(groups), partial),
                }
                if row + 1 - top == window_rows {
                    for (first, pixels) in
                        (top * COLS / lanes..).zip(partial.chunks_exact_mut(lanes * vectors))
                    {
                        let sums = &mut sums[first * channels.len() + chunk * CHUNK..][..CHUNK];
                        for (vector, to) in sums.chunks_exact_mut(lanes).enumerate() {
                            let mut by_pixel = [zero; MAX_LANES];
                            for (lane, pixel) in
                                by_pixel.iter_mut().zip(pixels.chunks_exact_mut(vectors))
                            {
                                *lane = std::mem::replace(&mut pixel[vector], zero);
                            }
                            to.copy_from_slice(&transpose::<S>(by_pixel)[..lanes]);
                        }
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn add_look_ups<'a, S: Simd>(
    tables: &[Real<S>],
    look_ups: impl Iterator<Item: IntoIterator<Item = &'a u16>>,
    partial: &mut [Real<S>],
) {
    let (vectors, tables) = (CHUNK / Real::<S>::LEN, &tables[..TABLE_SPACE + MAX_VECTORS]);
    for (sums, entries) in partial.chunks_exact_mut(vectors).zip(look_ups) {
        let mut totals = [sums[0]; MAX_VECTORS];
        totals[..vectors].copy_from_slice(sums);
        for &entry in entries {
            for (total, &more) in
                totals.iter_mut().zip(&tables[entry as usize % TABLE_SPACE..][..vectors])
            {
                *total += more;
            }
        }
        sums.copy_from_slice(&totals[..vectors]);
    }
}

#[inline(always)]
fn list_look_ups(
    block: &Block,
    neighbours: &Neighbours,
    groups: usize,
    vectors: usize,
    look_ups: &mut Vec<u16>,
) {
    let window_rows = 2 * block.halo.rows + 1;
    look_ups.resize(block.has_data.len() * window_rows * COLS * groups, 0);
    for pixel in 0..neighbours.counts.len() {
        let (top, col) = (pixel / COLS, pixel % COLS);
        let left = block.margin + col;
        for (below, mask) in neighbours.mask(pixel).enumerate() {
            let mut bits = u128::from(mask) << (left % GROUP);
            let entries = &mut look_ups
                [(((top + below) * window_rows + below) * COLS + col) * groups..][..groups];
            for (entry, group) in entries.iter_mut().zip(left / GROUP..) {
                *entry = ((group * SUBSETS + bits as usize % SUBSETS) * vectors) as u16;
                bits >>= GROUP;
            }
        }
    }
}

#[inline(always)]
fn fill_tables<S: Simd>(
    simd: S,
    block: &Block,
    row: usize,
    channels: &[Channel],
    products: &mut [[Real<S>; MAX_LANES]],
    tables: &mut [Real<S>],
) {
    let (lanes, zero) = (Real::<S>::LEN, splat(simd, 0.0));
    let (vectors, used) = (CHUNK / lanes, block.margin + COLS + 2 * block.halo.cols);
    let planes = block.row(row);
    let plane = |plane: u32| &planes[plane as usize * block.pitch..][..block.pitch];
    for (vector, channels) in channels.chunks_exact(lanes).enumerate() {
        for (at, channel) in channels.iter().enumerate() {
            let [a, b, c, d] = channel.planes;
            let [a, b, c, d] = [plane(a), plane(b), plane(c), plane(d)];
            for (left, products) in (0..used).step_by(lanes).zip(products.iter_mut()) {
                let (a, b, c, d) = (
                    load(simd, a, left),
                    load(simd, b, left),
                    load(simd, c, left),
                    load(simd, d, left),
                );
                products[at] = add_product::<S>(a * b, c * channel.sign, d);
            }
        }
        for (left, &by_channel) in (0..used).step_by(lanes).zip(&*products) {
            let by_pixel = transpose::<S>(by_channel);
            let tables = &mut tables[left / GROUP * SUBSETS * vectors..]
                [..lanes / GROUP * SUBSETS * vectors];
            let groups =
                tables.chunks_exact_mut(SUBSETS * vectors).zip(by_pixel.chunks_exact(GROUP));
            for (table, pixels) in groups.take((used - left).div_ceil(GROUP)) {
                let mut subsets = [zero; SUBSETS];
                for subset in 1..SUBSETS {
                    let (last, rest) =
                        (pixels[subset.ilog2() as usize], subset - (1 << subset.ilog2()));
                    subsets[subset] = if rest == 0 { last } else { subsets[rest] + last };
                    table[subset * vectors + vector] = subsets[subset];
                }
            }
        }
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, plane: &[f32], left: usize) -> Real<S> {
    Real::<S>::from_slice(simd, &plane[left..left + Real::<S>::LEN])
}

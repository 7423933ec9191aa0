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

/// The vectors of channels that are summed in one pass over a block.
const VECTORS: usize = 4;
const SUBSETS: usize = 1 << GROUP;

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
    /// By the row of the block modulo the window's height, then group, then subset.
    tables: Vec<[Real<S>; VECTORS]>,
    /// Each pixel's look-ups in `tables`, and where each pixel's begin.
    look_ups: Vec<u16>,
    starts: Vec<usize>,
    /// By vector of pixels, then channel.
    sums: Vec<Real<S>>,
}

impl<S: Simd> WindowSums<S> {
    const CHUNK: usize = VECTORS * Real::<S>::LEN;

    /// The channels are each date's power, then the two parts of `one x conj(other)` for each pair.
    pub fn new(dates: usize, pairs: impl Iterator<Item = (usize, usize)>) -> Self {
        let mut channels: Vec<_> = (0..dates).map(|date| Channel::product(date, date)[0]).collect();
        channels.extend(pairs.flat_map(|(one, other)| Channel::product(one, other)));
        channels.resize(channels.len().next_multiple_of(Self::CHUNK), channels[0]);
        Self {
            channels,
            tables: Vec::new(),
            look_ups: Vec::new(),
            starts: Vec::new(),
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
    list_look_ups(block, neighbours, sums);
    let WindowSums { channels, tables, look_ups, starts, sums } = sums;
    let (lanes, zero) = (Real::<S>::LEN, splat(simd, 0.0));
    let (window_rows, per_row) = (2 * block.halo.rows + 1, block.pitch / GROUP * SUBSETS);
    tables.resize(window_rows * per_row, [zero; VECTORS]);
    sums.resize(neighbours.counts.len() / lanes * channels.len(), zero);
    for (chunk, chunk_channels) in channels.chunks_exact(WindowSums::<S>::CHUNK).enumerate() {
        for row in 0..block.has_data.len() {
            fill_tables(
                simd,
                block,
                row,
                chunk_channels,
                &mut tables[row % window_rows * per_row..][..per_row],
            );
            let Some(top) = (row + 1).checked_sub(window_rows) else { continue };
            for first in (top * COLS..(top + 1) * COLS).step_by(lanes) {
                let mut by_pixel = [[zero; MAX_LANES]; VECTORS];
                for (lane, range) in starts[first..=first + lanes].windows(2).enumerate() {
                    let mut total = [zero; VECTORS];
                    for &entry in &look_ups[range[0]..range[1]] {
                        for (total, &more) in total.iter_mut().zip(&tables[entry as usize]) {
                            *total += more;
                        }
                    }
                    for (by_pixel, total) in by_pixel.iter_mut().zip(total) {
                        by_pixel[lane] = total;
                    }
                }
                let start = first / lanes * channels.len() + chunk * WindowSums::<S>::CHUNK;
                for (to, by_pixel) in sums[start..].chunks_exact_mut(lanes).zip(by_pixel) {
                    to.copy_from_slice(&transpose::<S>(by_pixel)[..lanes]);
                }
            }
        }
    }
}

#[inline(always)]
fn list_look_ups<S: Simd>(block: &Block, neighbours: &Neighbours, sums: &mut WindowSums<S>) {
    let (window_rows, groups) = (2 * block.halo.rows + 1, block.pitch / GROUP);
    let groups_in_window = (2 * block.halo.cols + GROUP).div_ceil(GROUP);
    let pixels = neighbours.counts.len();
    sums.look_ups.resize(pixels * window_rows * groups_in_window, 0);
    sums.starts.clear();
    let mut count = 0;
    for pixel in 0..pixels {
        sums.starts.push(count);
        let left = block.margin + pixel % COLS;
        let mut table_row = pixel / COLS % window_rows;
        for mask in neighbours.mask(pixel) {
            let mut bits = u128::from(mask) << (left % GROUP);
            let first = table_row * groups + left / GROUP;
            for group in first..first + groups_in_window {
                let subset = bits as usize % SUBSETS;
                sums.look_ups[count] = (group * SUBSETS + subset) as u16;
                count += usize::from(subset != 0);
                bits >>= GROUP;
            }
            table_row = if table_row + 1 == window_rows { 0 } else { table_row + 1 };
        }
    }
    sums.starts.push(count);
}

#[inline(always)]
fn fill_tables<S: Simd>(
    simd: S,
    block: &Block,
    row: usize,
    channels: &[Channel],
    tables: &mut [[Real<S>; VECTORS]],
) {
    let (lanes, planes) = (Real::<S>::LEN, block.row(row));
    let used = block.margin + COLS + 2 * block.halo.cols;
    for (left, tables) in
        (0..used).step_by(lanes).zip(tables.chunks_exact_mut(lanes / GROUP * SUBSETS))
    {
        for (vector, channels) in channels.chunks_exact(lanes).enumerate() {
            let mut by_channel = [splat(simd, 0.0); MAX_LANES];
            for (product, channel) in by_channel.iter_mut().zip(channels) {
                let mut factors = [*product; 4];
                for (factor, plane) in factors.iter_mut().zip(channel.planes) {
                    *factor = Real::<S>::from_slice(
                        simd,
                        &planes[plane as usize * block.pitch + left..][..lanes],
                    );
                }
                *product = add_product::<S>(
                    factors[0] * factors[1],
                    factors[2] * channel.sign,
                    factors[3],
                );
            }
            let by_pixel = transpose::<S>(by_channel);
            let groups = tables.chunks_exact_mut(SUBSETS).zip(by_pixel.chunks_exact(GROUP));
            for (table, pixels) in groups.take((used - left).div_ceil(GROUP)) {
                let mut subsets = [splat(simd, 0.0); SUBSETS];
                for subset in 1..SUBSETS {
                    let (last, rest) =
                        (pixels[subset.ilog2() as usize], subset - (1 << subset.ilog2()));
                    subsets[subset] = if rest == 0 { last } else { subsets[rest] + last };
                    table[subset][vector] = subsets[subset];
                }
            }
        }
    }
}

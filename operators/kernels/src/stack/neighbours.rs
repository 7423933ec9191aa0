//! The masks that each pixel is averaged over: its SHPs, less what linking excludes.

use fearless_simd::{Simd, prelude::*};
use fearless_simd_macros::simd;

use super::Shp;
use super::adaptive::layout::{MIN_SHPS, NEAR_RADIUS, around_centre};
use super::block::{Block, KernelInput};
use super::homogeneity::{HomogeneityTest, MaskRow};
use super::lanes::{MAX_LANES, Real, load};
use super::scatterers::BACKGROUND_RATIO;
use crate::lanes::keep_lanes;

/// The SHPs of each cell of a block. The lists are padded to whole vectors.
#[derive(Default)]
pub(super) struct Neighbours<'a> {
    shp: Shp,
    test: Option<HomogeneityTest>,
    /// A flag for the three rules of linking:
    ///
    /// - A pixel that is no point target, and has too few connected SHPs, may use unconnected ones.
    /// - SHPs on a much brighter or darker background are dropped, if enough are left.
    /// - A pixel that keeps its own phase is left out of its mask, so that the rest can judge it.
    is_linking: bool,
    windows: Option<&'a [u64]>,
    /// The masks to sum over, by batch of sixteen cells and then by the window's row.
    masks: Vec<MaskRow>,
    /// The number of SHPs of each cell, or 0 without data.
    pub counts: Vec<u16>,
    /// A flag for each cell that keeps its own value: a point target, or a pixel with too few SHPs.
    pub keeps_own: Vec<bool>,
}

impl<'a> Neighbours<'a> {
    pub fn new(input: &KernelInput<'a>) -> Self {
        let shp = *input.shp;
        let test = |alpha| HomogeneityTest::new(shp.statistic, input.dates.len(), alpha);
        let test = shp.alpha.map(test);
        let is_linking = input.scatterers.is_some();
        Self { shp, test, is_linking, windows: input.windows, ..Self::default() }
    }

    /// Lists the rows of the mask of `cell`: its SHPs or, if it keeps its own value, all neighbours
    /// with data. Only a point target's mask holds point targets.
    #[inline(always)]
    pub fn mask(&self, cell: usize) -> impl Iterator<Item = u64> {
        (0..self.shp.window.rows).map(move |row| self.mask_row(cell, row))
    }

    /// Returns one row of the mask of `cell`, or 0 beyond the window.
    #[inline(always)]
    pub fn mask_row(&self, cell: usize, row: usize) -> u64 {
        let rows = self.shp.window.rows;
        if row < rows { self.masks[cell / MAX_LANES * rows + row][cell % MAX_LANES] } else { 0 }
    }

    /// Copies the counts to their cells in `plane`.
    pub fn write_counts(&self, block: &Block, plane: &mut [u16]) {
        block.indices.iter().zip(&self.counts).for_each(|(&index, &count)| plane[index] = count);
    }
}

/// Selects the SHPs of each cell of `block`, into `found`.
#[simd]
pub(super) fn find_neighbours<S: Simd>(simd: S, block: &Block, found: &mut Neighbours) {
    let Neighbours { shp, test, is_linking, windows, masks, counts, keeps_own } = found;
    let (window, halo) = (shp.window, block.halo);
    if let Some(test) = test {
        test.load(simd, block);
    }
    masks.clear();
    counts.clear();
    keeps_own.clear();
    let whole_row = (1 << window.cols) - 1;
    let mut present = vec![[0; MAX_LANES]; window.rows];
    let (mut passed, mut reached, mut targets) =
        (present.clone(), present.clone(), present.clone());
    let at_centre = |rows: &[MaskRow]| rows[halo.rows].map(|bits| bits >> halo.cols & 1 == 1);
    for (corners, indices) in block.corners.chunks(MAX_LANES).zip(block.indices.chunks(MAX_LANES)) {
        present.fill([0; MAX_LANES]);
        for (lane, &(top, left)) in corners.iter().enumerate() {
            if block.has_data[top + halo.rows] >> (left + halo.cols) & 1 == 1 {
                for (present, has_data) in present.iter_mut().zip(&block.has_data[top..]) {
                    present[lane] = (has_data >> left) as u64 & whole_row;
                }
            }
            for (targets, in_row) in targets.iter_mut().zip(&block.targets[top..]) {
                targets[lane] = (in_row >> left) as u64;
            }
        }
        match test {
            Some(test) if present[halo.rows] != [0; MAX_LANES] => {
                test.compare(simd, block, corners, &mut passed)
            }
            _ => passed.fill([u64::MAX; MAX_LANES]),
        }
        for (passed, present) in passed.iter_mut().zip(&present) {
            keep_lanes();
            *passed = std::array::from_fn(|lane| passed[lane] & present[lane]);
        }
        let is_target = at_centre(&targets);
        let mut count = count_bits(&passed);
        if shp.connected {
            flood_fill(&passed, &mut reached, halo.cols);
            for (lane, connected) in count_bits(&reached).into_iter().enumerate() {
                let is_cut_off = (connected + 1..=count[lane]).contains(&shp.min_count);
                if !(*is_linking && is_cut_off && !is_target[lane]) {
                    count[lane] = connected;
                    copy_lane(&reached, &mut passed, lane);
                }
            }
        }
        if *is_linking && test.is_some() {
            on_like_background(simd, block, corners, &passed, &mut reached);
            for (lane, left) in count_bits(&reached).into_iter().enumerate() {
                if left >= shp.min_count {
                    copy_lane(&reached, &mut passed, lane);
                }
            }
        }
        if let Some(windows) = windows {
            for (lane, index) in indices.iter().enumerate() {
                let rows = &windows[index * window.rows..][..window.rows];
                keep_within(shp, rows, lane, &mut present, &mut passed);
            }
        }
        let keeps_own_value: [bool; MAX_LANES] =
            std::array::from_fn(|lane| is_target[lane] || count[lane] < shp.min_count);
        for (row, ((passed, present), targets)) in
            passed.iter().zip(&present).zip(&targets).enumerate()
        {
            let itself = u64::from(*is_linking && row == halo.rows) << halo.cols;
            masks.push(std::array::from_fn(|lane| {
                let mask =
                    if keeps_own_value[lane] { present[lane] & !itself } else { passed[lane] };
                if is_target[lane] { mask } else { mask & !targets[lane] }
            }));
        }
        counts.extend(count.map(|count| count as u16));
        keeps_own.extend(keeps_own_value);
    }
}

#[inline(always)]
fn copy_lane(from: &[MaskRow], to: &mut [MaskRow], lane: usize) {
    to.iter_mut().zip(from).for_each(|(to, from)| to[lane] = from[lane]);
}

/// Clears the bits of one lane that are outside its adaptive window's `rows`. If that leaves too
/// few SHPs, the nearest neighbours are added.
#[inline(always)]
fn keep_within(
    shp: &Shp,
    rows: &[u64],
    lane: usize,
    present: &mut [MaskRow],
    shps: &mut [MaskRow],
) {
    let mut left = 0;
    for ((present, shps), within) in present.iter_mut().zip(&mut *shps).zip(rows) {
        present[lane] &= within;
        shps[lane] &= within;
        left += shps[lane].count_ones() as usize;
    }
    if left < MIN_SHPS.min(shp.min_count) {
        for (row, (shps, present)) in shps.iter_mut().zip(present).enumerate() {
            shps[lane] |= present[lane] & around_centre(shp.window, NEAR_RADIUS, row);
        }
    }
}

/// Writes to `kept` the bits of `masks` whose background is about as bright as their centre's.
#[inline(always)]
fn on_like_background<S: Simd>(
    simd: S,
    block: &Block,
    corners: &[(usize, usize)],
    masks: &[MaskRow],
    kept: &mut [MaskRow],
) {
    let (halo, pitch) = (block.halo, block.pitch);
    for (lane, &(top, left)) in corners.iter().enumerate() {
        let own = block.background[(top + halo.rows) * pitch + left + halo.cols];
        for (row, (kept, mask)) in (top..).zip(kept.iter_mut().zip(masks)) {
            let mut same = 0;
            for col in (0..2 * halo.cols + 1).step_by(Real::<S>::LEN) {
                let theirs = load(simd, &block.background, row * pitch + left + col);
                let within =
                    theirs.simd_le(own * BACKGROUND_RATIO) & theirs.simd_ge(own / BACKGROUND_RATIO);
                same |= within.to_bitmask() << col;
            }
            kept[lane] = mask[lane] & same;
        }
    }
}

#[inline(always)]
fn count_bits(rows: &[MaskRow]) -> [usize; MAX_LANES] {
    let mut counts = [0; MAX_LANES];
    for row in rows {
        keep_lanes();
        counts = std::array::from_fn(|lane| counts[lane] + row[lane].count_ones() as usize);
    }
    counts
}

/// Writes to `reached` the bits of `open` that are 8-connected to the window's centre.
#[inline(always)]
fn flood_fill(open: &[MaskRow], reached: &mut [MaskRow], centre_col: usize) {
    let (middle, last) = (open.len() / 2, open.len() - 1);
    reached.fill([0; MAX_LANES]);
    reached[middle] = open[middle].map(|bits| bits & 1 << centre_col);
    loop {
        let mut grown = [0; MAX_LANES];
        for row in (middle..=last).chain((0..last).rev()) {
            let (above, here, below) =
                (reached[row.saturating_sub(1)], reached[row], reached[last.min(row + 1)]);
            reached[row] = std::array::from_fn(|lane| {
                let spread = |bits: u64| (bits | bits << 1 | bits >> 1) & open[row][lane];
                spread(spread(spread(above[lane] | here[lane] | below[lane])))
            });
            grown = std::array::from_fn(|lane| grown[lane] | (reached[row][lane] ^ here[lane]));
        }
        if grown == [0; MAX_LANES] {
            return;
        }
    }
}

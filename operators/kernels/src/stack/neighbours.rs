use fearless_simd::Simd;
use fearless_simd_macros::simd;

use super::Shp;
use super::block::{Block, Walk};
use super::lanes::MAX_LANES;
use super::likeness::Likeness;

/// One row of the windows of sixteen pixels, one bit for each neighbour from the left.
type MaskRow = [u64; MAX_LANES];

/// The SHPs of each cell of a block. The lists are padded to whole vectors.
pub(super) struct Neighbours {
    shp: Shp,
    test: Option<Likeness>,
    /// Whether a pixel that is alone is left out of its own window, so as to be judged by the rest.
    judges_alone: bool,
    /// The pixels to sum over, by sixteen cells and then by the window's row.
    masks: Vec<MaskRow>,
    /// The number of SHPs. It is 0 without data.
    pub counts: Vec<u16>,
    /// Which keep their own value: those with too few SHPs, and point targets.
    pub alone: Vec<bool>,
}

impl Neighbours {
    pub fn new(walk: &Walk) -> Self {
        let shp = *walk.shp;
        Self {
            shp,
            test: shp.alpha.map(|alpha| Likeness::new(shp.statistic, walk.dates.len(), alpha)),
            judges_alone: walk.scatterers.is_some(),
            masks: Vec::new(),
            counts: Vec::new(),
            alone: Vec::new(),
        }
    }

    /// The rows of the mask of `cell`: its SHPs or, if it is alone, all neighbours with data. Only a
    /// point target's holds point targets.
    #[inline(always)]
    pub fn mask(&self, cell: usize) -> impl Iterator<Item = u64> {
        (0..self.shp.window.rows).map(move |row| self.mask_row(cell, row))
    }

    /// One of those rows, and 0 beyond the window.
    #[inline(always)]
    pub fn mask_row(&self, cell: usize, row: usize) -> u64 {
        let rows = self.shp.window.rows;
        if row < rows { self.masks[cell / MAX_LANES * rows + row][cell % MAX_LANES] } else { 0 }
    }

    /// Copies the counts to their places in `plane`.
    pub fn write_counts(&self, block: &Block, plane: &mut [u16]) {
        block.places.iter().zip(&self.counts).for_each(|(&place, &count)| plane[place] = count);
    }
}

#[simd]
pub(super) fn find_neighbours<S: Simd>(simd: S, block: &Block, found: &mut Neighbours) {
    let Neighbours { shp, test, judges_alone, masks, counts, alone } = found;
    let (window, halo) = (shp.window, block.halo);
    if let Some(test) = test {
        test.load(simd, block);
    }
    masks.clear();
    counts.clear();
    alone.clear();
    let is_set = |rows: &[u128], (row, col): (usize, usize)| rows[row] >> col & 1 == 1;
    let whole_row = (1 << window.cols) - 1;
    let (mut present, mut alike) = (vec![[0; MAX_LANES]; window.rows], vec![u64::MAX; window.rows]);
    let (mut passed, mut reached) = (present.clone(), present.clone());
    for (first, corners) in (0..).step_by(MAX_LANES).zip(block.corners.chunks(MAX_LANES)) {
        present.fill([0; MAX_LANES]);
        passed.fill([0; MAX_LANES]);
        for (lane, &(top, left)) in corners.iter().enumerate() {
            if is_set(&block.has_data, block.centre(first + lane)) {
                if let Some(test) = test {
                    test.compare(simd, block, first + lane, &mut alike);
                }
                for (row, (has_data, alike)) in block.has_data[top..].iter().zip(&alike).enumerate()
                {
                    present[row][lane] = (has_data >> left) as u64 & whole_row;
                    passed[row][lane] = present[row][lane] & alike;
                }
            }
        }
        if shp.connected {
            flood(&passed, &mut reached, halo.cols);
            std::mem::swap(&mut passed, &mut reached);
        }
        let mut count = [0; MAX_LANES];
        for row in &passed {
            count = std::array::from_fn(|lane| count[lane] + row[lane].count_ones() as usize);
        }
        counts.extend(count.map(|count| count as u16));
        for (lane, &(top, left)) in corners.iter().enumerate() {
            let is_target = is_set(&block.targets, block.centre(first + lane));
            let is_alone = is_target || count[lane] < shp.min_count;
            for ((mask, present), targets) in
                passed.iter_mut().zip(&present).zip(&block.targets[top..])
            {
                let barred = if is_target { 0 } else { (targets >> left) as u64 };
                mask[lane] = if is_alone { present[lane] } else { mask[lane] } & !barred;
            }
            passed[halo.rows][lane] &= !(u64::from(is_alone && *judges_alone) << halo.cols);
            alone.push(is_alone);
        }
        masks.extend_from_slice(&passed);
    }
    alone.resize(counts.len(), true);
}

/// Leaves in `reached` the bits of `open` that are 8-connected to the window's centre.
#[inline(always)]
fn flood(open: &[MaskRow], reached: &mut [MaskRow], centre_col: usize) {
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

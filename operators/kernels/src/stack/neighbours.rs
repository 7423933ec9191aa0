use fearless_simd::Simd;
use fearless_simd_macros::simd;
use ndarray::Array2;
use swathflow_geometry::Rect;

use super::Shp;
use super::block::{Block, COLS};
use super::ks::KsTest;
use super::lanes::MAX_LANES;

/// One row of the windows of sixteen pixels, one bit for each neighbour from the left.
type MaskRow = [u64; MAX_LANES];

/// The SHPs of each pixel of a block.
pub(super) struct Neighbours {
    shp: Shp,
    test: Option<KsTest>,
    /// The pixels to sum over, by sixteen pixels and then by the window's row.
    masks: Vec<MaskRow>,
    /// The number of SHPs, by row and column. It is 0 without data.
    pub counts: Vec<u16>,
}

impl Neighbours {
    pub fn new(shp: &Shp, dates: usize) -> Self {
        let test = shp.alpha.map(|alpha| KsTest::new(dates, alpha));
        Self { shp: *shp, test, masks: Vec::new(), counts: Vec::new() }
    }

    /// The rows of the mask of the block's pixel `pixel`: its SHPs or, if they are too few, all
    /// neighbours with data.
    #[inline(always)]
    pub fn mask(&self, pixel: usize) -> impl Iterator<Item = u64> {
        let rows = self.shp.window.rows;
        self.masks[pixel / MAX_LANES * rows..][..rows].iter().map(move |row| row[pixel % MAX_LANES])
    }

    /// Copies the counts to their place in `counts`, which covers `core`.
    pub fn write_counts(&self, block: &Block, core: Rect, counts: &mut Array2<u16>) {
        let place = block.rect.relative_to(&core);
        for (row, line) in place.rows().zip(self.counts.chunks(COLS)) {
            place.cols().zip(line).for_each(|(col, &count)| counts[[row, col]] = count);
        }
    }
}

#[simd]
pub(super) fn find_neighbours<S: Simd>(simd: S, block: &Block, found: &mut Neighbours) {
    let Neighbours { shp, test, masks, counts } = found;
    let (window, halo) = (shp.window, block.halo);
    if let Some(test) = test {
        test.load(simd, block);
    }
    masks.clear();
    counts.clear();
    let mut present = vec![[0; MAX_LANES]; window.rows];
    let (mut passed, mut reached) = (present.clone(), present.clone());
    for top in 0..block.rect.shape().rows {
        for left in (block.margin..block.margin + COLS).step_by(MAX_LANES) {
            let centre = (top + halo.rows, left + halo.cols);
            let centres = block.has_data[centre.0] >> centre.1;
            let whole_row: MaskRow = std::array::from_fn(|lane| {
                ((centres >> lane) as u64 & 1) * ((1 << window.cols) - 1)
            });
            for (row, (present, passed)) in (top..).zip(present.iter_mut().zip(&mut passed)) {
                let has_data = block.has_data[row] >> left;
                *present = std::array::from_fn(|lane| (has_data >> lane) as u64 & whole_row[lane]);
                *passed = *present;
                if let Some(test) = test.as_ref().filter(|_| centres as u16 != 0) {
                    let alike = test.compare(simd, block, centre, row);
                    *passed = std::array::from_fn(|lane| passed[lane] & alike[lane]);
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
            for (passed, present) in passed.iter().zip(&present) {
                masks.push(std::array::from_fn(|lane| {
                    if count[lane] < shp.min_count { present[lane] } else { passed[lane] }
                }));
            }
        }
    }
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

use fearless_simd::{Simd, dispatch};
use fearless_simd_macros::simd;
use ndarray::ArrayView2;
use rustc_hash::FxHashMap;
use swathflow_geometry::Rect;

use super::{EdgeCounts, PixelRun, Region, Statistics};
use crate::InstructionSet;

/// The properties to measure beside a region's size, rows and band statistics.
#[derive(Clone, Copy, Debug, Default)]
pub struct RegionProperties {
    /// True to measure the perimeter and the moments.
    pub shape: bool,
    /// True to list the adjacent regions.
    pub neighbours: bool,
    /// True to keep the runs of pixels, for [`outline`](super::outline).
    pub outline: bool,
}

/// The parts of regions within one tile.
pub struct RegionAccumulator {
    simd: InstructionSet,
    core: Rect,
    /// The regions, in the order of their first pixels.
    pub regions: Vec<Region>,
    /// Each run of the core, with its region's index.
    runs: Vec<(PixelRun, u32)>,
}

impl RegionAccumulator {
    /// Finds the regions of `core` in `labels` (row, column), which cover `window`. For a shape or
    /// neighbours, that must be one pixel wider on each side that is not the image's edge. Label 0 is no
    /// data.
    ///
    /// # Panics
    ///
    /// Panics if `core` is not within `window`, or if the rows are not contiguous in memory.
    pub fn new(
        simd: InstructionSet,
        core: Rect,
        window: Rect,
        labels: ArrayView2<u32>,
        properties: RegionProperties,
    ) -> Self {
        let mut accumulator = Self { simd, core, regions: Vec::new(), runs: Vec::new() };
        let mut places = FxHashMap::default();
        let line = |row: usize| {
            let row = window.rows().contains(&row).then(|| labels.row(row - window.top))?;
            Some(row.to_slice().expect("rows are contiguous"))
        };
        let inner = core.relative_to(&window).cols();
        for row in core.rows() {
            let here = line(row).expect("the core lies in the window");
            let mut start = inner.start;
            let beside = [line(row.wrapping_sub(1)), line(row + 1)];
            for pixels in here[inner.clone()].chunk_by(u32::eq) {
                let (label, cols) = (pixels[0], start..start + pixels.len());
                start = cols.end;
                if label == 0 {
                    continue;
                }
                let place = *places.entry(label).or_insert_with(|| {
                    let rows = (row as u32, 0);
                    accumulator.regions.push(Region { label, rows, ..Region::default() });
                    accumulator.regions.len() as u32 - 1
                });
                let [left, right] = [cols.start, cols.end].map(|col| (window.left + col) as u32);
                let run = PixelRun { row: row as u32, start: left, end: right };
                accumulator.runs.push((run, place));
                let region = &mut accumulator.regions[place as usize];
                region.pixels += pixels.len() as u64;
                region.rows.1 = run.row + 1;
                if properties.outline {
                    region.runs.push(run);
                }
                if properties.shape {
                    add_moments(region, run);
                }
                if properties.shape || properties.neighbours {
                    for col in [cols.start.wrapping_sub(1), cols.end] {
                        add_edges(region, here.get(col).copied().unwrap_or(0), [0, 1], properties);
                    }
                    for line in beside {
                        match line {
                            Some(line) => line[cols.clone()].chunk_by(u32::eq).for_each(|other| {
                                add_edges(region, other[0], [other.len() as u64, 0], properties)
                            }),
                            None => add_edges(region, 0, [pixels.len() as u64, 0], properties),
                        }
                    }
                }
            }
        }
        accumulator
    }

    /// Adds a band of small integers over the core, less the pixels where `mask` is 0.
    pub fn add_integers<P: Copy + Into<i32>>(
        &mut self,
        band: ArrayView2<P>,
        mask: Option<ArrayView2<u8>>,
    ) {
        let mut totals = vec![(0, 0, 0, i32::MAX, i32::MIN); self.regions.len()];
        self.for_each_stretch(band, mask, |place, values| {
            let (mut count, mut sum, mut squares, mut min, mut max) = totals[place];
            for value in values.iter().map(|&value| value.into()) {
                (sum, squares) = (sum + i64::from(value), squares + i64::from(value).pow(2));
                (min, max) = (min.min(value), max.max(value));
            }
            count += values.len() as u64;
            totals[place] = (count, sum, squares, min, max);
        });
        for (region, (count, sum, squares, min, max)) in self.regions.iter_mut().zip(totals) {
            region.bands.push(Statistics::of_integers(count, sum, squares, min, max));
        }
    }

    /// Adds a band of floats over the core, less the values that are not finite and the pixels where
    /// `mask` is 0.
    pub fn add_floats<P: Copy + Into<f64>>(
        &mut self,
        band: ArrayView2<P>,
        mask: Option<ArrayView2<u8>>,
    ) {
        let totals = dispatch!(self.simd.level, simd => float_totals(simd, self, band, mask));
        for (region, statistics) in self.regions.iter_mut().zip(totals) {
            region.bands.push(statistics);
        }
    }

    /// Calls `visit(region's place, values)` for the unmasked stretches of each run.
    #[inline(always)]
    fn for_each_stretch<P>(
        &self,
        band: ArrayView2<P>,
        mask: Option<ArrayView2<u8>>,
        mut visit: impl FnMut(usize, &[P]),
    ) {
        for runs in self.runs.chunk_by(|one, other| one.0.row == other.0.row) {
            let row = runs[0].0.row as usize - self.core.top;
            let values = band.row(row).to_slice().expect("rows are contiguous");
            let mask =
                mask.as_ref().map(|mask| mask.row(row).to_slice().expect("rows are contiguous"));
            for &(run, place) in runs {
                let (mut start, end) =
                    (run.start as usize - self.core.left, run.end as usize - self.core.left);
                while start < end {
                    let stop = mask
                        .and_then(|mask| mask[start..end].iter().position(|&valid| valid == 0))
                        .map_or(end, |at| start + at);
                    visit(place as usize, &values[start..stop]);
                    start = stop + 1;
                }
            }
        }
    }
}

/// Sums a band for each region. Compiled for each instruction set, since an exact product needs fused
/// multiplication.
#[simd]
fn float_totals<S: Simd, P: Copy + Into<f64>>(
    _simd: S,
    accumulator: &RegionAccumulator,
    band: ArrayView2<P>,
    mask: Option<ArrayView2<u8>>,
) -> Vec<Statistics> {
    let mut totals = vec![Statistics::default(); accumulator.regions.len()];
    accumulator.for_each_stretch(
        band,
        mask,
        #[inline(always)]
        |place, values| {
            for &value in values {
                if value.into().is_finite() {
                    totals[place].add(value.into());
                }
            }
        },
    );
    totals
}

fn add_edges(region: &mut Region, other: u32, edges: EdgeCounts, properties: RegionProperties) {
    if other != region.label {
        if properties.shape {
            region.perimeter = [0, 1].map(|way| region.perimeter[way] + edges[way]);
        }
        if properties.neighbours && other != 0 {
            region.add_neighbour(other, edges);
        }
    }
}

fn add_moments(region: &mut Region, run: PixelRun) {
    let (row, start, end) = (u64::from(run.row), u64::from(run.start), u64::from(run.end));
    let squares_below = |n: u64| n * n.saturating_sub(1) / 2 * (2 * n).saturating_sub(1) / 3;
    let (count, cols) = (end - start, (start + end - 1) * (end - start) / 2);
    let sums = [
        row * count,
        cols,
        row * row * count,
        row * cols,
        squares_below(end) - squares_below(start),
    ];
    region.moments.iter_mut().zip(sums).for_each(|(total, sum)| *total += u128::from(sum));
}

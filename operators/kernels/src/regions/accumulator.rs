use fearless_simd::{Simd, dispatch};
use fearless_simd_macros::simd;
use ndarray::ArrayView2;
use rustc_hash::FxHashMap;
use swathflow_geometry::Rect;

use super::hull::extend_chain;
use super::{Distribution, PixelRun, Region, Simplification, Statistics};
use crate::{InstructionSet, select_columns};

/// The properties to measure beside a region's size, rows and band statistics.
#[derive(Clone, Copy, Debug, Default)]
pub struct RegionProperties {
    /// True to measure the perimeter and the moments.
    pub shape: bool,
    /// True to list the adjacent regions.
    pub neighbours: bool,
    /// True to keep the runs of pixels, for [`outline`](super::outline).
    pub outline: bool,
    /// True to find the convex hull.
    pub hull: bool,
    /// True to keep each band's values, for percentiles.
    pub percentiles: bool,
    /// True to measure each band's differences between adjacent pixels.
    pub texture: bool,
    /// The number of planes after the bands that hold classes, of which only the values are kept.
    pub classes: usize,
    /// The settings with which to choose the vertices of simplified outlines, if any.
    pub simplification: Option<Simplification>,
}

impl RegionProperties {
    /// Returns the pixels of labels that a tile needs on each side.
    pub fn halo(&self) -> usize {
        self.simplification.map_or(1, |_| Simplification::BLOCK)
    }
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
    /// neighbours, that must be one pixel wider on each side that is not the image's edge, and for a
    /// simplification a [block](Simplification::BLOCK) wider. Label 0 is no data.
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
        let (mut flags, mut edges_before) = (Vec::new(), vec![0; inner.len() + 1]);
        for row in core.rows().filter(|_| !inner.is_empty()) {
            let here = line(row).expect("the core lies in the window");
            let (own, mut start) = (&here[inner.clone()], inner.start);
            let beside = [line(row.wrapping_sub(1)), line(row + 1)];
            if properties.shape {
                count_edges(
                    own,
                    beside.map(|line| line.map(|line| &line[inner.clone()])),
                    &mut edges_before,
                );
            }
            let (left, right) = (&own[..own.len() - 1], &own[1..]);
            for last in select_columns(&mut flags, left.len(), |col| left[col] != right[col])
                .chain([left.len()])
            {
                let (label, cols) = (own[last], start..inner.start + last + 1);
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
                region.pixels += cols.len() as u64;
                region.rows.1 = run.row + 1;
                if properties.outline {
                    region.runs.push(run);
                }
                let sides = [cols.start.wrapping_sub(1), cols.end]
                    .map(|col| here.get(col).copied().unwrap_or(0));
                if properties.shape {
                    add_moments(region, run);
                    region.perimeter[0] +=
                        u64::from(edges_before[last + 1] - edges_before[cols.start - inner.start]);
                    region.perimeter[1] +=
                        u64::from(sides[0] != label) + u64::from(sides[1] != label);
                }
                if properties.neighbours {
                    let stretches = beside
                        .iter()
                        .flatten()
                        .flat_map(|line| line[cols.clone()].chunk_by(u32::eq));
                    let stretches = stretches.map(|other| (other[0], [other.len() as u64, 0]));
                    for (other, edges) in
                        sides.map(|other| (other, [0, 1])).into_iter().chain(stretches)
                    {
                        if other != label && other != 0 {
                            region.add_neighbour(other, edges);
                        }
                    }
                }
            }
        }
        if properties.hull {
            accumulator.add_hulls();
        }
        let simplified = properties.simplification.map(|it| it.vertices(labels, window, core));
        for vertex in simplified.into_iter().flatten() {
            let around = Rect::pixel(vertex[0] as usize, vertex[1] as usize);
            let (top, left) = (around.top.saturating_sub(1), around.left.saturating_sub(1));
            let around = Rect { top, left, ..around }.positions();
            for (row, col) in around.filter(|&(row, col)| core.contains(row, col)) {
                if let Some(&place) = places.get(&labels[[row - window.top, col - window.left]]) {
                    let vertices = &mut accumulator.regions[place as usize].details_mut().vertices;
                    vertices.extend((vertices.last() != Some(&vertex)).then_some(vertex));
                }
            }
        }
        accumulator
    }

    /// Finds each region's convex hull: its left side from the top down, and then its right from the bottom up.
    fn add_hulls(&mut self) {
        let mut hulls = Vec::from_iter(self.regions.iter().map(|_| Vec::with_capacity(24)));
        let mut last_rows = vec![u32::MAX; hulls.len()];
        for &(PixelRun { row, start, .. }, place) in &self.runs {
            if std::mem::replace(&mut last_rows[place as usize], row) != row {
                extend_chain(&mut hulls[place as usize], [row, start]);
                extend_chain(&mut hulls[place as usize], [row + 1, start]);
            }
        }
        last_rows.fill(u32::MAX);
        for &(PixelRun { row, end, .. }, place) in self.runs.iter().rev() {
            if std::mem::replace(&mut last_rows[place as usize], row) != row {
                extend_chain(&mut hulls[place as usize], [row + 1, end]);
                extend_chain(&mut hulls[place as usize], [row, end]);
            }
        }
        self.regions
            .iter_mut()
            .zip(hulls)
            .for_each(|(region, hull)| region.details_mut().hull = hull);
    }

    /// Adds the distribution of a band over the core, less the values that are not finite.
    pub fn add_distribution(&mut self, band: ArrayView2<f64>) {
        let room = |region: &Region| Vec::with_capacity(region.pixels as usize);
        let mut all = Vec::from_iter(self.regions.iter().map(room));
        self.for_each_stretch(band, None, |place, values| {
            all[place].extend(values.iter().filter(|value| value.is_finite()))
        });
        for (region, mut values) in self.regions.iter_mut().zip(all) {
            region.details_mut().distributions.push(Distribution::of(&mut values));
        }
    }

    /// Adds a band's absolute differences from each pixel to the one on its right and the one below, where
    /// both are finite and in one region. `band` and `labels` start at the core's corner, and have a further
    /// row and column unless the image ends.
    pub fn add_texture(&mut self, band: ArrayView2<f64>, labels: ArrayView2<u32>) {
        let mut totals = vec![Statistics::default(); self.regions.len()];
        for &(run, place) in &self.runs {
            let row = run.row as usize - self.core.top;
            for col in (run.start..run.end).map(|col| col as usize - self.core.left) {
                for next in [[row, col + 1], [row + 1, col]] {
                    let value = band.get(next).filter(|_| labels[next] == labels[[row, col]]);
                    let difference = value.map_or(f64::NAN, |value| value - band[[row, col]]);
                    if difference.is_finite() {
                        totals[place as usize].add(difference.abs());
                    }
                }
            }
        }
        for (region, statistics) in self.regions.iter_mut().zip(totals) {
            region.details_mut().textures.push(statistics);
        }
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

/// Counts, before each column of `own`, its pixels' edges with another label in the rows `beside`, or with the
/// image's end.
fn count_edges(own: &[u32], beside: [Option<&[u32]>; 2], edges_before: &mut [u32]) {
    let (absent, mut total) = (beside.iter().filter(|line| line.is_none()).count() as u32, 0);
    let [above, below] = beside.map(|line| line.unwrap_or(own));
    let edges = &mut edges_before[1..];
    for (edges, ((own, above), below)) in edges.iter_mut().zip(own.iter().zip(above).zip(below)) {
        *edges = absent + u32::from(own != above) + u32::from(own != below);
    }
    for edges in edges {
        total += *edges;
        *edges = total;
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

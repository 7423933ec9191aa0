//! Region merging within one block, and over all blocks of an image in memory.

use std::f32::consts::TAU;

use fearless_simd::dispatch;
use ndarray::{Array2, ArrayView1, ArrayView2, s};
use swathflow_geometry::{Rect, Shape};

use super::basins::Basins;
use super::cycle_offsets::solve_cycle_offsets;
use super::edges::Edges;
use super::filter::Filtered;
use super::image::{IfgSample, Unwrapped, min_component_size};
use super::merged_block::MergedBlock;
use super::plane::Direction;
use super::steps::StepDetector;
use super::summary::{BlockSummary, Pixel, RegionMap};
use super::traces::Traces;
use super::votes::{Borders, Regions, Rounds, TRUSTED_LEAD, Vote};
use crate::InstructionSet;
use crate::angle::nearest;
use crate::stack::is_data;

/// The size of the blocks that an image is merged in. It is part of the method, so results do not depend on how work is
/// split.
pub const BLOCK: Shape = Shape::square(512);

/// The pixels that a block needs on each side of itself.
pub const HALO: Shape = Shape::square(24);

/// The least quality of a trusted pixel. Noise seldom reaches it.
const TRUSTED_QUALITY: f32 = 0.2;
/// The least product of a trusted pixel's quality and its margin, in cycles, from taking another cycle.
/// Half a cycle from the filtered phase, that phase's own noise decides.
const LEAST_MARGIN: f32 = 0.04;
/// The cosine of a fringe of 2.65 radians a pixel. A steeper one may be the alias of one that is steeper still.
const ALIASED: f32 = -0.88;

/// The region-merging unwrapper. It keeps its workspace from one block or image to the next.
#[derive(Default)]
pub struct Merger {
    simd: InstructionSet,
    looks: Option<f32>,
    filtered: Filtered,
    edges: Edges,
    steps: StepDetector,
    basins: Basins,
    /// The last block whose window had no data. Others of its layout differ only in their place.
    blank: Option<(MergedBlock, BlockSummary)>,
}

/// Lists each block of an image of `size`, with its window: the block and its halo, clipped to the image.
fn blocks(size: Shape) -> impl Iterator<Item = (Rect, Rect)> {
    size.squares(BLOCK.rows).map(move |rect| (rect, rect.grow(HALO).clip(size)))
}

impl Merger {
    /// Creates an unwrapper. `looks` is the number of independent looks behind the coherence, if known; ground that is
    /// no more coherent than noise at those looks is not trusted.
    pub fn new(simd: InstructionSet, looks: Option<f32>) -> Self {
        Self { simd, looks, ..Self::default() }
    }

    /// Returns the largest workspace, in bytes, for the blocks of an image of `size`.
    pub fn bytes(size: Shape) -> usize {
        let window = Rect::whole(BLOCK).grow(HALO).grow(HALO).shape().within(size);
        (window.rows + 20) * (window.cols + 24) * 280
    }

    /// Unwraps a whole image, by (row, column). The bits equal those of merging its blocks separately.
    ///
    /// # Panics
    ///
    /// Panics if the rows of `input` are not contiguous.
    pub fn unwrap(&mut self, input: ArrayView2<IfgSample>) -> Unwrapped {
        let merge = |(rect, window): (Rect, Rect)| {
            self.merge_block(input.slice(s![window.rows(), window.cols()]), window, rect)
        };
        let (merged, summaries): (Vec<_>, _) = blocks(Shape::from(input.dim())).map(merge).unzip();
        let mut whole =
            Unwrapped { phase: Array2::zeros(input.dim()), components: Array2::zeros(input.dim()) };
        for (block, offsets) in merged.into_iter().zip(solve_cycle_offsets(summaries)) {
            let part = s![offsets.rect.rows(), offsets.rect.cols()];
            let unwrapped = block.apply_cycle_offsets(&offsets);
            whole.phase.slice_mut(part).assign(&unwrapped.phase);
            whole.components.slice_mut(part).assign(&unwrapped.components);
        }
        whole
    }

    /// Estimates how well each pixel's surroundings follow one fringe, from 0 to 1: a substitute for coherence.
    pub(super) fn consistency(&mut self, input: ArrayView2<IfgSample>) -> Array2<f32> {
        let mut all = Array2::zeros(input.dim());
        for (rect, window) in blocks(Shape::from(input.dim())) {
            dispatch!(self.simd.level, _ => self.filtered.compute(input.slice(s![window.rows(), window.cols()]), None));
            for (row, col) in rect.positions() {
                all[(row, col)] = self.filtered.consistency(row - window.top, col - window.left);
            }
        }
        all
    }

    /// Merges the regions of the block `rect`, and returns it with its summary for [`solve_cycle_offsets`].
    ///
    /// `input` holds the pixels of `window`, which is `rect` grown by [`HALO`] and clipped to the image.
    ///
    /// # Panics
    ///
    /// Panics if the rows of `input` are not contiguous, or if it does not fill `window`.
    pub fn merge_block(
        &mut self,
        input: ArrayView2<IfgSample>,
        window: Rect,
        rect: Rect,
    ) -> (MergedBlock, BlockSummary) {
        let has_data =
            |line: ArrayView1<IfgSample>| line.fold(false, |any, it| any | is_data(it.value));
        let is_blank = !input.rows().into_iter().any(has_data);
        let layout = |rect: Rect, window: Rect| (rect.relative_to(&window), window.shape());
        let is_alike =
            |(_, it): &&(_, BlockSummary)| layout(it.rect, it.map.window) == layout(rect, window);
        if let Some((mut block, mut summary)) =
            self.blank.as_ref().filter(|it| is_blank && is_alike(it)).cloned()
        {
            (block.rect, summary.rect, summary.map.window) = (rect, rect, window);
            return (block, summary);
        }
        let merged = dispatch!(self.simd.level, _ => self.merge_with_simd(input, window, rect));
        if is_blank {
            self.blank = Some(merged.clone());
        }
        merged
    }

    #[inline(always)]
    fn merge_with_simd(
        &mut self,
        input: ArrayView2<IfgSample>,
        window: Rect,
        rect: Rect,
    ) -> (MergedBlock, BlockSummary) {
        self.filtered.compute(input, self.looks);
        self.edges.compute(&self.filtered);
        let mut trace_points = self.steps.find(&self.filtered, &self.edges.cycles, window);
        let traces = Traces::follow(&trace_points);
        self.edges.cut(traces.strips().chain(traces.tips()), window);
        trace_points
            .retain(|point| rect.contains(point.place[0] as usize, point.place[1] as usize));
        trace_points.shrink_to_fit();
        let (regions, votes) = self.basins.find(&self.edges);
        let MergedBasins { basins, regions, trusted_votes, votes } =
            merge_basins(regions, votes, min_component_size(window.shape()));

        let (core, whole) = (rect.relative_to(&window), Rect::whole(window.shape()));
        let pixels = self.pixels(&basins, core);
        let mut sums = vec![(0, 0); regions];
        for same in pixels.chunk_by(|one, other| one.region() == other.region()) {
            let (count, cycles) = &mut sums[same[0].region() as usize];
            *count += same.iter().filter(|pixel| pixel.is_trusted()).count() as u64;
            *cycles += same
                .iter()
                .map(|pixel| i64::from(pixel.cycles() * i32::from(pixel.is_trusted())))
                .sum::<i64>();
        }
        let column =
            |left| Rect { left, right: left + 1, ..core }.intersect(&whole).unwrap_or_default();
        let row = |top| Rect { top, bottom: top + 1, ..core }.intersect(&whole).unwrap_or_default();
        let weighted = |axis: usize, line: Rect| {
            let weights = line.positions().map(|(row, col)| {
                self.edges.weights[axis].shifted(row, Direction::BOTH[axis], -1)[col]
            });
            self.pixels(&basins, line).into_iter().zip(weights).collect()
        };
        let summary = BlockSummary {
            image: 0,
            rect,
            regions: sums,
            trusted_votes,
            votes,
            first: [column(core.left), row(core.top)].map(|line| self.pixels(&basins, line)),
            beyond: [weighted(0, column(core.right)), weighted(1, row(core.bottom))],
            trace_points,
            map: RegionMap::new(window, |row, col| {
                let at = whole.index_of(row, col);
                let basin = basins[self.basins.labels[at] as usize];
                (basin.is_trusted() && !self.edges.is_cut[at]).then(|| basin.region())
            }),
        };
        let wrapped =
            Vec::from_iter(core.rows().map(|row| &self.filtered.wrapped.row(row)[core.cols()]))
                .concat();
        (MergedBlock { image: 0, rect, wrapped, pixels }, summary)
    }

    /// Unwraps `part` of the window within its regions: each pixel takes the cycle nearest the filtered phase.
    #[inline(always)]
    fn pixels(&self, basins: &[Pixel], part: Rect) -> Vec<Pixel> {
        let Self { filtered, basins: found, .. } = self;
        let mut pixels = Vec::with_capacity(part.area());
        for row in part.rows() {
            let (at, start) = (row * filtered.wrapped.shape.cols + part.left, pixels.len());
            pixels.extend(
                found.labels[at..][..part.shape().cols].iter().map(|&basin| basins[basin as usize]),
            );
            let [wrapped, smooth, quality] =
                [&filtered.wrapped, &filtered.smooth, &filtered.quality]
                    .map(|plane| &plane.row(row)[part.cols()]);
            let [right, down] =
                filtered.fringes.each_ref().map(|fringes| &fringes.re.row(row)[part.cols()]);
            let cols = part.shape().cols;
            let (cycles, is_cut) = (&found.cycles[at..][..cols], &self.edges.is_cut[at..][..cols]);
            for (col, pixel) in pixels[start..][..cols].iter_mut().enumerate() {
                let has_data = !wrapped[col].is_nan();
                let gap = smooth[col] - if has_data { wrapped[col] / TAU } else { 0.0 };
                let snap = nearest(gap);
                let is_clear = (0.5 - (gap - snap as f32).abs()) * quality[col] >= LEAST_MARGIN;
                let is_aliased = (right[col] < ALIASED) | (down[col] < ALIASED);
                let is_good = has_data & (quality[col] >= TRUSTED_QUALITY) & is_clear & !is_aliased;
                let is_trusted = pixel.is_trusted() & is_good & !is_cut[col];
                *pixel =
                    Pixel::new(pixel.cycles() + cycles[col] + snap, pixel.region(), is_trusted);
            }
        }
        pixels
    }
}

struct MergedBasins {
    /// Each basin's region, its cycle offset there, and whether it is trusted.
    basins: Vec<Pixel>,
    regions: usize,
    trusted_votes: Vec<Vote>,
    votes: Vec<Vote>,
}

/// Merges the basins of one window. The smaller a lead, the smaller the regions that may merge on it, since part of
/// their border lies outside the window. Regions that reach `large` pixels on trusted leads are trusted.
fn merge_basins(mut regions: Regions, votes: Vec<Vote>, large: u64) -> MergedBasins {
    let mut borders = Borders::new(&regions, votes);
    let stages = [(1.7, 0.7, 32 * large), (0.3, 0.12, 4 * large), (0.05, TRUSTED_LEAD, large)];
    for (first, least_lead, anchor_at) in stages {
        regions.anchor(anchor_at);
        regions.merge_over(&mut borders, Rounds { first, shrink: 0.4, least_lead, anchor_at });
    }
    let is_trusted: Vec<_> =
        (0..regions.len() as u32).map(|basin| regions.is_anchored(basin)).collect();
    let mut trusted_votes = borders.votes.clone();
    trusted_votes.retain(|vote| is_trusted[vote.from as usize] && is_trusted[vote.to as usize]);
    // Wide stretches of noise are left to `solve_cycle_offsets` too, or each block would put a step at its edge.
    let (first, anchor_at) = (TRUSTED_LEAD / 2.0, 16 * large);
    regions.merge_over(&mut borders, Rounds { first, shrink: 0.25, least_lead: 0.0, anchor_at });
    let (mut votes, (places, roots)) = (borders.votes, regions.number());
    for vote in trusted_votes.iter_mut().chain(&mut votes) {
        let lifted = regions.lift(*vote);
        let [from, to] = [lifted.from, lifted.to].map(|root| places[root as usize].0);
        *vote = Vote { from, to, ..lifted };
    }
    // These are held until the whole image is solved, and were allocated for all the basins' votes.
    votes.shrink_to_fit();
    trusted_votes.shrink_to_fit();
    let basin = |(&(region, offset), is_trusted)| Pixel::new(offset, region, is_trusted);
    let basins = places.iter().zip(is_trusted).map(basin).collect();
    MergedBasins { basins, regions: roots.len(), trusted_votes, votes }
}

#[test]
fn a_blank_block_is_merged_alike_after_another() {
    let blank = |coherence| IfgSample { value: num_complex::Complex32::ZERO, coherence };
    let mut merger = Merger::default();
    for (top, left, coherence) in
        [(512, 512, 0.5), (1024, 1536, f32::NAN), (0, 512, 0.0), (0, 1024, 1.0)]
    {
        let rect = Rect::at(top, left, BLOCK);
        let window = rect.grow(HALO);
        let input = Array2::from_elem(window.shape().dim(), blank(coherence));
        let [reused, fresh] = [&mut merger, &mut Merger::default()]
            .map(|merger| format!("{:?}", merger.merge_block(input.view(), window, rect)));
        assert!(reused == fresh, "at {rect}");
    }
}

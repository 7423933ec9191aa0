//! Unwraps one block as far as it can be by itself.

use std::f32::consts::TAU;

use fearless_simd::dispatch;
use ndarray::{Array2, ArrayView2, s};
use serde::{Deserialize, Serialize};
use swathflow_geometry::{Rect, Shape};

use super::basins::Basins;
use super::edges::Edges;
use super::filter::Filtered;
use super::jumps::distrust_jumps;
use super::plane::Step;
use super::ruptures::RegionMap;
use super::steps::Steps;
use super::swath::HALF_WIDTH;
use super::traces::{TracePoint, Traces};
use super::votes::{Regions, Rounds, Vote};
use super::{
    BLOCK, CycleOffsets, HALO, IfgSample, TRUSTED_LEAD, Unwrapped, least_component, raised,
    solve_cycle_offsets,
};
use crate::InstructionSet;
use crate::angle::nearest;

/// Noise seldom reaches this.
const TRUSTED_QUALITY: f32 = 0.2;
/// The least product of a trusted pixel's quality and its margin, in cycles, from taking another cycle.
/// Half a cycle from the filtered phase, that phase's own noise decides.
const LEAST_MARGIN: f32 = 0.04;
/// The cosine of a fringe of 2.65 radians a pixel. A steeper one may be the alias of one that is steeper still.
const ALIASED: f32 = -0.88;

/// A block whose regions are unwrapped, and wait for their [`CycleOffsets`].
#[derive(Clone, Debug)]
pub struct MergedBlock {
    /// The caller's number for the image, 0 unless the caller sets it.
    pub image: usize,
    /// Its pixels.
    pub rect: Rect,
    wrapped: Vec<f32>,
    pixels: Vec<Pixel>,
}

/// What the rest of the image needs to know of a block.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BlockSummary {
    /// The caller's number for the image, 0 unless the caller sets it.
    pub image: usize,
    /// The block's pixels.
    pub rect: Rect,
    /// For each region, its trusted pixels and the sum of their cycles.
    pub(super) regions: Vec<(u64, i64)>,
    /// Between the regions' trusted ground.
    pub(super) firm_votes: Vec<Vote>,
    /// Between all of their ground.
    pub(super) votes: Vec<Vote>,
    /// Its first column and its first row.
    pub(super) first: [Vec<Pixel>; 2],
    /// The next blocks' first column and row as this one has them, each pixel with its weight.
    pub(super) beyond: [Vec<(Pixel, f32)>; 2],
    /// The steps of the phase that may lie on a rupture.
    pub(super) trace_points: Vec<TracePoint>,
    /// Where its regions lie.
    pub(super) map: RegionMap,
}

/// From the top: 18 bits of cycles, 13 of region, and one for trust. No region is smaller than a
/// component, so a block has under 5,000.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Pixel(i32);

impl Pixel {
    #[inline(always)]
    fn new(cycles: i32, region: u32, is_trusted: bool) -> Self {
        Self(cycles << 14 | (region as i32) << 1 | i32::from(is_trusted))
    }

    /// What unwraps the input within the region.
    #[inline(always)]
    pub fn cycles(self) -> i32 {
        self.0 >> 14
    }

    #[inline(always)]
    pub fn region(self) -> u32 {
        (self.0 as u32 & 0x3fff) >> 1
    }

    #[inline(always)]
    pub fn is_trusted(self) -> bool {
        self.0 & 1 == 1
    }
}

/// Unwraps blocks or images, one after another in the same memory.
#[derive(Default)]
pub struct Merger {
    simd: InstructionSet,
    looks: Option<f32>,
    filtered: Filtered,
    edges: Edges,
    steps: Steps,
    basins: Basins,
}

/// Each block of an image of `size`, with its window.
fn blocks(size: Shape) -> impl Iterator<Item = (Rect, Rect)> {
    Rect::whole(size).cells(BLOCK.rows).positions().map(move |(row, col)| {
        let rect = Rect::at(row * BLOCK.rows, col * BLOCK.cols, BLOCK).clip(size);
        (rect, rect.grow(HALO).clip(size))
    })
}

impl Merger {
    /// For coherence from so many independent `looks`, if that is known.
    pub fn new(simd: InstructionSet, looks: Option<f32>) -> Self {
        Self { simd, looks, ..Self::default() }
    }

    /// The most memory that it takes for the blocks of an image of `size`.
    pub fn bytes(size: Shape) -> usize {
        let window = Rect::whole(BLOCK).grow(HALO).grow(HALO).shape().within(size);
        (window.rows + 20) * (window.cols + 24) * 280
    }

    /// A whole image.
    pub fn unwrap(&mut self, input: ArrayView2<IfgSample>) -> Unwrapped {
        let merge = |(rect, window): (Rect, Rect)| {
            self.merge_block(input.slice(s![window.rows(), window.cols()]), window, rect)
        };
        let (merged, outlines): (Vec<_>, _) =
            blocks(Shape::new(input.nrows(), input.ncols())).map(merge).unzip();
        let mut whole =
            Unwrapped { phase: Array2::zeros(input.dim()), components: Array2::zeros(input.dim()) };
        for (block, placement) in merged.into_iter().zip(solve_cycle_offsets(outlines)) {
            let (part, raised) = (
                s![placement.rect.rows(), placement.rect.cols()],
                block.apply_cycle_offsets(&placement),
            );
            whole.phase.slice_mut(part).assign(&raised.phase);
            whole.components.slice_mut(part).assign(&raised.components);
        }
        whole
    }

    /// How well each pixel's surroundings follow one fringe, from 0 to 1: a stand-in for coherence.
    pub(super) fn consistency(&mut self, input: ArrayView2<IfgSample>) -> Array2<f32> {
        let mut all = Array2::zeros(input.dim());
        for (rect, window) in blocks(Shape::new(input.nrows(), input.ncols())) {
            dispatch!(self.simd.level, _ => self.filtered.of(input.slice(s![window.rows(), window.cols()]), None));
            for (row, col) in rect.positions() {
                all[(row, col)] = self.filtered.consistency(row - window.top, col - window.left);
            }
        }
        all
    }

    /// Takes the pixels of `window`, which is the block `rect` with its [`HALO`].
    pub fn merge_block(
        &mut self,
        input: ArrayView2<IfgSample>,
        window: Rect,
        rect: Rect,
    ) -> (MergedBlock, BlockSummary) {
        dispatch!(self.simd.level, _ => self.merge_with_simd(input, window, rect))
    }

    #[inline(always)]
    fn merge_with_simd(
        &mut self,
        input: ArrayView2<IfgSample>,
        window: Rect,
        rect: Rect,
    ) -> (MergedBlock, BlockSummary) {
        self.filtered.of(input, self.looks);
        self.edges.of(&self.filtered);
        let mut trace_points = self.steps.find(&self.filtered, &self.edges.cycles, window);
        let traces = Traces::follow(&trace_points);
        self.edges.cut(traces.swaths().chain(traces.tips()), window);
        trace_points
            .retain(|point| rect.contains(point.place[0] as usize, point.place[1] as usize));
        trace_points.shrink_to_fit();
        let (regions, votes) = self.basins.find(&self.edges);
        let Merged { basins, regions, firm_votes, votes } =
            merge_basins(regions, votes, least_component(window.shape()));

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
            let weights = line
                .positions()
                .map(|(row, col)| self.edges.weights[axis].shifted(row, Step::BOTH[axis], -1)[col]);
            self.pixels(&basins, line).into_iter().zip(weights).collect()
        };
        let outline = BlockSummary {
            image: 0,
            rect,
            regions: sums,
            firm_votes,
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
        (MergedBlock { image: 0, rect, wrapped, pixels }, outline)
    }

    /// For `part` of the window: the input takes the cycle nearest the filtered phase.
    #[inline(always)]
    fn pixels(&self, basins: &[Pixel], part: Rect) -> Vec<Pixel> {
        let (Self { filtered, basins: found, .. }, mut pixels) =
            (self, Vec::with_capacity(part.area()));
        for row in part.rows() {
            let (at, start) = (row * filtered.wrapped.shape.cols + part.left, pixels.len());
            pixels.extend(
                found.labels[at..][..part.shape().cols].iter().map(|&basin| basins[basin as usize]),
            );
            let [wrapped, smooth, quality] =
                [&filtered.wrapped, &filtered.smooth, &filtered.quality]
                    .map(|plane| &plane.row(row)[part.cols()]);
            let [right, down] =
                filtered.turns.each_ref().map(|turns| &turns.re.row(row)[part.cols()]);
            let cols = part.shape().cols;
            let (cycles, is_cut) = (&found.cycles[at..][..cols], &self.edges.is_cut[at..][..cols]);
            for (col, pixel) in pixels[start..][..cols].iter_mut().enumerate() {
                let has_data = !wrapped[col].is_nan();
                let lacking = smooth[col] - if has_data { wrapped[col] / TAU } else { 0.0 };
                let snap = nearest(lacking);
                let is_clear = (0.5 - (lacking - snap as f32).abs()) * quality[col] >= LEAST_MARGIN;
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

struct Merged {
    /// Each basin's region, its rise there, and whether it is trusted ground.
    basins: Vec<Pixel>,
    regions: usize,
    firm_votes: Vec<Vote>,
    votes: Vec<Vote>,
}

/// The smaller a lead, the smaller the regions that may merge on it here, with part of their border unseen.
/// Those that reach `large` pixels on trusted leads are the trusted ground.
fn merge_basins(mut regions: Regions, mut votes: Vec<Vote>, large: u64) -> Merged {
    let stages = [(1.7, 0.7, 32 * large), (0.3, 0.12, 4 * large), (0.05, TRUSTED_LEAD, large)];
    for (first, least_lead, anchor_at) in stages {
        regions.anchor(anchor_at);
        regions.merge(&mut votes, Rounds { first, shrink: 0.4, least_lead, anchor_at });
    }
    let is_firm: Vec<_> =
        (0..regions.len() as u32).map(|basin| regions.is_anchored(basin)).collect();
    let mut firm_votes = votes.clone();
    firm_votes.retain(|vote| is_firm[vote.from as usize] && is_firm[vote.to as usize]);
    // Wide stretches of noise are left to `solve_cycle_offsets` too, or each block would put a step at its edge.
    regions.merge(
        &mut votes,
        Rounds { first: TRUSTED_LEAD / 2.0, shrink: 0.25, least_lead: 0.0, anchor_at: 16 * large },
    );
    let (places, roots) = regions.number();
    for vote in firm_votes.iter_mut().chain(&mut votes) {
        let lifted = regions.lift(*vote);
        *vote = Vote {
            from: places[lifted.from as usize].0,
            to: places[lifted.to as usize].0,
            ..lifted
        };
    }
    // These wait for the whole image, and have had room for all the basins' votes.
    votes.shrink_to_fit();
    firm_votes.shrink_to_fit();
    let basins = places
        .iter()
        .zip(is_firm)
        .map(|(&(region, rise), is_firm)| Pixel::new(rise, region, is_firm));
    Merged { basins: basins.collect(), regions: roots.len(), firm_votes, votes }
}

impl MergedBlock {
    /// The memory that each of its pixels takes.
    pub const PIXEL_BYTES: usize = size_of::<f32>() + size_of::<Pixel>();

    /// Raises each region to its place in the image.
    pub fn apply_cycle_offsets(self, placement: &CycleOffsets) -> Unwrapped {
        let (mut phase, dim) = (self.wrapped, (self.rect.shape().rows, self.rect.shape().cols));
        let components = self.pixels.into_iter().zip(&mut phase).map(|(pixel, phase)| {
            let (rise, component) = placement.regions[pixel.region() as usize];
            *phase = raised(*phase, rise + pixel.cycles());
            component * u32::from(pixel.is_trusted())
        });
        let mut components =
            Array2::from_shape_vec(dim, components.collect()).expect("sized to fit");
        for (row, col) in
            placement.swaths.iter().flat_map(|swath| swath.pixels(HALF_WIDTH, self.rect, 1))
        {
            components[(row - self.rect.top, col - self.rect.left)] = 0;
        }
        let phase = Array2::from_shape_vec(dim, phase).expect("sized to fit");
        distrust_jumps(&phase, &mut components);
        Unwrapped { phase, components }
    }
}

//! The selection of a block's points, by their phase.
//!
//! Amplitudes only narrow the search, since in multilooked images they are steady everywhere. A
//! candidate becomes a point when an arc to distributed ground or to another point is coherent, so
//! points spread out from a few seeds.

use ndarray::{Array2, s};
use swathflow_geometry::Rect;

use super::acquisitions::Acquisitions;
use super::arcs::ArcSolver;
use super::nearest::{NearestPixels, Pixel, Search};
use super::stack::{BlockStack, PixelStats};
use super::{MAX_ARC_LENGTH, Sample};
use crate::angle::STEP;
use crate::lanes::phasor;

/// The amplitude dispersion that a candidate must stay under, unless linking left it its own phase.
const MAX_DISPERSION: f32 = 0.4;

/// The steadiness that one of a point's arcs must reach.
pub(super) const POINT_COHERENCE: f32 = 0.62;

/// The gain from which a point replaces linked phases: the sum of its arcs' cosines on the dates
/// that linking lacks, over the root of their number. This is three deviations of noise.
pub(super) const MIN_GAIN: f32 = 2.1;

/// The minimum temporal coherence of distributed ground, which also needs half of its dates in one
/// group.
const DENSE_COHERENCE: f32 = 0.5;

/// The edge, in pixels, of the squares that each get one anchor.
const ANCHOR_SPACING: usize = 8;

/// The minimum length, in pixels, of an arc that confirms a point. Adjacent pixels share their
/// speckle, so they would agree even on water.
const MIN_DISTANCE: usize = 2;

/// The number of times that points spread to the candidates around them.
const ROUNDS: usize = 3;

/// A node of the network: a point, with the pixel's own phase, or an anchor, with its linked phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Node {
    pub is_point: bool,
    pub pixel: Pixel,
}

/// The nodes that are in use, numbered in order of first use, with their samples.
pub(super) struct NodeSeries {
    dates: usize,
    pub nodes: Vec<Node>,
    /// One more than each pixel's number as an anchor and as a point, or 0 if it has none.
    numbers: Array2<[u32; 2]>,
    pub samples: Vec<Sample>,
}

impl NodeSeries {
    pub fn new(stack: &BlockStack) -> Self {
        let numbers = Array2::from_elem(stack.dispersion.dim(), [0; 2]);
        Self { dates: stack.dates(), nodes: Vec::new(), numbers, samples: Vec::new() }
    }

    /// Returns the number of `node`, which is added if it is new.
    pub fn number(&mut self, node: Node, stack: &BlockStack, stats: &Array2<PixelStats>) -> u32 {
        let number = &mut self.numbers[node.pixel][usize::from(node.is_point)];
        if *number == 0 {
            let samples = &mut self.samples;
            match node.is_point {
                true => samples.extend(stack.own_series(node.pixel)),
                false => samples.extend(stack.linked_series(node.pixel, stats[node.pixel].group)),
            }
            self.nodes.push(node);
            *number = self.nodes.len() as u32;
        }
        *number - 1
    }

    /// Returns the samples of a node, by date.
    pub fn of(&self, number: u32) -> &[Sample] {
        &self.samples[number as usize * self.dates..][..self.dates]
    }
}

/// A block's anchors and pixel statistics, from which its points are chosen.
pub(super) struct Selection<'a> {
    pub stack: &'a BlockStack,
    pub stats: Array2<PixelStats>,
    /// The best pixel of each square of distributed ground.
    pub anchors: Vec<Pixel>,
    pub anchor_sites: NearestPixels,
}

impl<'a> Selection<'a> {
    pub fn new(stack: &'a BlockStack) -> Self {
        let stats = stack.stats();
        let shape = stack.rect.shape();
        let best_in = |square: Rect| {
            let dense = square.positions().filter(|&pixel| is_dense(stack, &stats, pixel));
            let merit = |stats: PixelStats| (stats.dates, stats.temporal_coherence.to_bits());
            dense.max_by_key(|&pixel| merit(stats[pixel]))
        };
        let anchors = Vec::from_iter(shape.squares(ANCHOR_SPACING).filter_map(best_in));
        let anchor_sites = NearestPixels::new(shape, anchors.iter().copied());
        Self { stack, stats, anchors, anchor_sites }
    }

    /// Tells whether `pixel` is on coherent distributed ground.
    pub fn is_dense(&self, pixel: Pixel) -> bool {
        is_dense(self.stack, &self.stats, pixel)
    }

    /// Returns up to `count` anchors for `pixel`: the distributed pixels that touch it, or else the nearest.
    pub fn anchors_for(&self, (row, col): Pixel, count: usize) -> Vec<Node> {
        let (above, left) = (row.wrapping_sub(1), col.wrapping_sub(1));
        let mut pixels = vec![(above, col), (row + 1, col), (row, left), (row, col + 1)];
        let whole = Rect::whole(self.stack.rect.shape());
        pixels.retain(|&(row, col)| whole.contains(row, col) && self.is_dense((row, col)));
        if pixels.is_empty() && !self.anchors.is_empty() {
            let search = Search { count, nearest: 1, furthest: MAX_ARC_LENGTH / 2 };
            pixels.extend(self.anchor_sites.around((row, col), search));
        }
        pixels.into_iter().take(count).map(|pixel| Node { is_point: false, pixel }).collect()
    }

    /// Tells whether the pixel's own phase could give it a series, or a fuller one than linking has.
    fn is_candidate(&self, pixel: Pixel) -> bool {
        let (stats, dispersion) = (&self.stats[pixel], self.stack.dispersion[pixel]);
        let lacking = self.stack.dates() - stats.dates;
        let is_served = self.is_dense(pixel)
            && (lacking as f32 <= MIN_GAIN * MIN_GAIN || 20 * lacking <= self.stack.dates());
        // Where all scatterers were replaced, some pixels keep their phase by chance, and would hide the break.
        let dates = self.stack.dates();
        let broken_off = stats.grouped_dates - stats.dates;
        let is_rebuilt =
            stats.groups <= 3 && 10 * broken_off > dates && 4 * stats.grouped_dates >= 3 * dates;
        !dispersion.is_nan()
            && (stats.keeps_own_phase || dispersion < MAX_DISPERSION && !is_served && !is_rebuilt)
    }

    /// Tells whether a candidate a little way off has the same phase on every date, but for a constant.
    fn has_coherent_neighbour(
        &self,
        (row, col): Pixel,
        is_candidate: &Array2<bool>,
        least: f32,
    ) -> bool {
        let own = self.stack.own.slice(s![.., row, col]);
        [(row + MIN_DISTANCE, col), (row, col + MIN_DISTANCE)].into_iter().any(|other| {
            is_candidate.get(other) == Some(&true) && {
                let theirs = self.stack.own.slice(s![.., other.0, other.1]);
                let steps = own.iter().zip(theirs).map(|(own, theirs)| own.wrapping_sub(*theirs));
                let rotations = steps.map(|steps| phasor(f32::from(steps) * STEP));
                let [re, im] =
                    rotations.fold([0.0; 2], |[re, im], [cos, sin]| [re + cos, im + sin]);
                (re * re + im * im).sqrt() >= least * own.len() as f32
            }
        })
    }

    /// Returns the points, row by row. `acquisitions` must have enough dates to confirm one.
    pub fn points(&self, acquisitions: &Acquisitions) -> Vec<Pixel> {
        let shape = self.stack.rect.shape();
        let least = acquisitions.min_point_coherence().max(POINT_COHERENCE);
        let is_candidate =
            Array2::from_shape_fn(self.stats.dim(), |pixel| self.is_candidate(pixel));
        let mut waiting =
            Vec::from_iter(Rect::whole(shape).positions().filter(|&pixel| is_candidate[pixel]));
        let is_seed = |&pixel: &Pixel| {
            self.stats[pixel].keeps_own_phase && self.stack.dispersion[pixel] < MAX_DISPERSION
                || self.has_coherent_neighbour(pixel, &is_candidate, least)
        };
        let mut trying = Vec::from_iter(waiting.iter().copied().filter(is_seed));
        let mut partners = NearestPixels::new(shape, trying.iter().copied());
        let mut series = NodeSeries::new(self.stack);
        let mut solver = ArcSolver::new(self.stack.simd, acquisitions);
        let mut is_point = Array2::from_elem(self.stats.dim(), false);
        let mut tried = Array2::from_elem(self.stats.dim(), [u32::MAX; 3]);
        let mut points = Vec::new();
        for round in 0..=ROUNDS {
            // Most seeds may be noise, so each gets more tries than a candidate among known points.
            let count = if round == 0 { 8 } else { 3 };
            let search = Search { count, nearest: MIN_DISTANCE, furthest: MAX_ARC_LENGTH };
            let mut arcs = Vec::new();
            for &pixel in &trying {
                let mut number = |node| series.number(node, self.stack, &self.stats);
                let others =
                    partners.around(pixel, search).map(|pixel| Node { is_point: true, pixel });
                let others = Vec::from_iter(others.map(&mut number));
                let new = others.iter().copied().filter(|other| !tried[pixel].contains(other));
                let is_first_try = tried[pixel] == [u32::MAX; 3];
                let anchors = if is_first_try { self.anchors_for(pixel, 1) } else { Vec::new() };
                let ends = Vec::from_iter(new.chain(anchors.into_iter().map(&mut number)));
                let candidate = Node { is_point: true, pixel };
                arcs.extend(ends.into_iter().map(|other| [number(candidate), other]));
                tried[pixel] =
                    std::array::from_fn(|at| others.get(at).copied().unwrap_or(u32::MAX - 1));
            }
            let known = points.len();
            let samples = |node| series.of(node);
            solver.unwrap(&arcs, samples, |[candidate, _], arc| {
                let pixel = series.nodes[candidate as usize].pixel;
                if arc.steadiness >= POINT_COHERENCE && !is_point[pixel] {
                    is_point[pixel] = true;
                    points.push(pixel);
                }
            });
            if round > 0 && points.len() == known {
                break;
            }
            waiting.retain(|&pixel| !is_point[pixel]);
            trying.clone_from(&waiting);
            partners = NearestPixels::new(shape, points.iter().copied());
        }
        points.sort_unstable();
        points
    }
}

fn is_dense(stack: &BlockStack, stats: &Array2<PixelStats>, pixel: Pixel) -> bool {
    let PixelStats { dates, temporal_coherence, .. } = stats[pixel];
    temporal_coherence >= DENSE_COHERENCE
        && 2 * dates >= stack.dates()
        && !stack.dispersion[pixel].is_nan()
}

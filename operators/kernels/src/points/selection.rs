//! Chooses a block's points, by their phase.
//!
//! Amplitudes only narrow the search: in multilooked images they are steady everywhere. A candidate becomes a
//! point when an arc to distributed ground or to another point is coherent, so points spread out from a few seeds.

use ndarray::{Array2, s};
use swathflow_geometry::{Rect, Shape};

use super::acquisitions::Acquisitions;
use super::arcs::ArcSolver;
use super::sites::{Pixel, Search, Sites};
use super::stack::{BlockStack, Ground};
use super::{LONGEST_ARC, Sample};
use crate::angle::STEP;
use crate::lanes::phasor;

/// A pixel whose amplitude varies more is no candidate, unless linking has left it its own phase.
const MAX_DISPERSION: f32 = 0.4;

/// A point has an arc of at least this coherence.
pub(super) const POINT_COHERENCE: f32 = 0.62;

/// A point replaces linked phases if its arcs' cosines, on the dates that those lack, add up to this times
/// the root of their number: three deviations of noise.
pub(super) const LEAST_GAIN: f32 = 2.1;

/// Distributed ground has this temporal coherence, and half of the dates in one group.
const DENSE_COHERENCE: f32 = 0.5;

/// Distributed ground has one anchor in each square of this edge.
const ANCHOR_SPACING: usize = 8;

/// Adjacent pixels share their speckle, so even water's would agree. Points are tried on further ones.
const APART: usize = 2;

/// How often points spread to the candidates around them.
const ROUNDS: usize = 3;

/// A pixel, and whether its own phase is meant or the linked one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Node {
    pub is_point: bool,
    pub pixel: Pixel,
}

/// The samples of the nodes that have been asked for.
pub(super) struct NodeSeries {
    dates: usize,
    pub nodes: Vec<Node>,
    /// For each pixel, one more than its number as an anchor and as a point, or 0.
    numbers: Array2<[u32; 2]>,
    pub samples: Vec<Sample>,
}

impl NodeSeries {
    pub fn new(stack: &BlockStack) -> Self {
        let numbers = Array2::from_elem(stack.dispersion.dim(), [0; 2]);
        Self { dates: stack.dates(), nodes: Vec::new(), numbers, samples: Vec::new() }
    }

    /// Returns the number of `node`, which is added if it is new.
    pub fn number(&mut self, node: Node, stack: &BlockStack, ground: &Array2<Ground>) -> u32 {
        let number = &mut self.numbers[node.pixel][usize::from(node.is_point)];
        if *number == 0 {
            match node.is_point {
                true => self.samples.extend(stack.own_series(node.pixel)),
                false => {
                    self.samples.extend(stack.linked_series(node.pixel, ground[node.pixel].group))
                }
            }
            self.nodes.push(node);
            *number = self.nodes.len() as u32;
        }
        *number - 1
    }

    pub fn of(&self, number: u32) -> &[Sample] {
        &self.samples[number as usize * self.dates..][..self.dates]
    }
}

pub(super) struct Selection<'a> {
    pub stack: &'a BlockStack,
    pub ground: Array2<Ground>,
    /// The best pixel of each square of distributed ground.
    pub anchors: Vec<Pixel>,
    pub anchor_sites: Sites,
}

impl<'a> Selection<'a> {
    pub fn new(stack: &'a BlockStack) -> Self {
        let (ground, shape) = (stack.ground(), stack.rect.shape());
        let best_in = |(row, col)| {
            let square = Rect::pixel(row, col).times(Shape::square(ANCHOR_SPACING)).clip(shape);
            let dense = square.positions().filter(|&pixel| is_dense(stack, &ground, pixel));
            dense.max_by_key(|&pixel| {
                (ground[pixel].dates, ground[pixel].temporal_coherence.to_bits())
            })
        };
        let anchors = Vec::from_iter(
            Rect::whole(shape).cells(ANCHOR_SPACING).positions().filter_map(best_in),
        );
        Self { stack, anchor_sites: Sites::new(shape, anchors.iter().copied()), anchors, ground }
    }

    pub fn is_dense(&self, pixel: Pixel) -> bool {
        is_dense(self.stack, &self.ground, pixel)
    }

    /// Returns up to `count` anchors for `pixel`: the distributed pixels that touch it, or else the nearest.
    pub fn anchors_for(&self, (row, col): Pixel, count: usize) -> Vec<Node> {
        let sides = [
            (row.wrapping_sub(1), col),
            (row + 1, col),
            (row, col.wrapping_sub(1)),
            (row, col + 1),
        ];
        let whole = Rect::whole(self.stack.rect.shape());
        let mut pixels = Vec::from_iter(
            sides.into_iter().filter(|&it| whole.contains(it.0, it.1) && self.is_dense(it)),
        );
        if pixels.is_empty() && !self.anchors.is_empty() {
            let search = Search { count, nearest: 1, furthest: LONGEST_ARC / 2 };
            pixels.extend(self.anchor_sites.around((row, col), search));
        }
        pixels.into_iter().take(count).map(|pixel| Node { is_point: false, pixel }).collect()
    }

    /// Tells whether the pixel's own phase could give it a series, or a fuller one than linking has.
    fn is_candidate(&self, pixel: Pixel) -> bool {
        let (ground, dispersion) = (&self.ground[pixel], self.stack.dispersion[pixel]);
        let lacking = self.stack.dates() - ground.dates;
        let is_served = self.is_dense(pixel)
            && (lacking as f32 <= LEAST_GAIN * LEAST_GAIN || 20 * lacking <= self.stack.dates());
        // Where all scatterers were replaced, some pixels keep their phase by chance, and would hide the break.
        let (dates, broken_off) = (self.stack.dates(), ground.grouped_dates - ground.dates);
        let is_rebuilt =
            ground.groups <= 3 && 10 * broken_off > dates && 4 * ground.grouped_dates >= 3 * dates;
        !dispersion.is_nan()
            && (ground.keeps_own_phase || dispersion < MAX_DISPERSION && !is_served && !is_rebuilt)
    }

    /// Tells whether a candidate a little way off has the same phase on every date, but for a constant.
    fn has_twin(&self, (row, col): Pixel, is_candidate: &Array2<bool>, least: f32) -> bool {
        let own = self.stack.own.slice(s![.., row, col]);
        [(row + APART, col), (row, col + APART)].into_iter().any(|other| {
            is_candidate.get(other) == Some(&true) && {
                let theirs = self.stack.own.slice(s![.., other.0, other.1]);
                let turns = own
                    .iter()
                    .zip(theirs)
                    .map(|(own, theirs)| phasor(f32::from(own.wrapping_sub(*theirs)) * STEP));
                let [re, im] = turns.fold([0.0; 2], |[re, im], [cos, sin]| [re + cos, im + sin]);
                (re * re + im * im).sqrt() >= least * own.len() as f32
            }
        })
    }

    /// Returns the points, row by row.
    pub fn points(&self, acquisitions: &Acquisitions) -> Vec<Pixel> {
        let (shape, least) =
            (self.stack.rect.shape(), acquisitions.least_to_vouch().max(POINT_COHERENCE));
        if least > 1.0 {
            return Vec::new();
        }
        let is_candidate =
            Array2::from_shape_fn(self.ground.dim(), |pixel| self.is_candidate(pixel));
        let mut waiting =
            Vec::from_iter(Rect::whole(shape).positions().filter(|&pixel| is_candidate[pixel]));
        let is_seed = |&pixel: &Pixel| {
            self.ground[pixel].keeps_own_phase && self.stack.dispersion[pixel] < MAX_DISPERSION
                || self.has_twin(pixel, &is_candidate, least)
        };
        let mut trying = Vec::from_iter(waiting.iter().copied().filter(is_seed));
        let mut partners = Sites::new(shape, trying.iter().copied());
        let (mut series, mut solver) =
            (NodeSeries::new(self.stack), ArcSolver::new(self.stack.simd, acquisitions));
        let mut is_point = Array2::from_elem(self.ground.dim(), false);
        let mut tried = Array2::from_elem(self.ground.dim(), [u32::MAX; 3]);
        let mut points = Vec::new();
        for round in 0..=ROUNDS {
            // Most seeds may be noise, so each gets more tries than a candidate among known points.
            let search = Search {
                count: if round == 0 { 8 } else { 3 },
                nearest: APART,
                furthest: LONGEST_ARC,
            };
            let mut arcs = Vec::new();
            for &pixel in &trying {
                let mut number = |node| series.number(node, self.stack, &self.ground);
                let others =
                    partners.around(pixel, search).map(|pixel| Node { is_point: true, pixel });
                let others = Vec::from_iter(others.map(&mut number));
                let new = others.iter().copied().filter(|other| !tried[pixel].contains(other));
                let anchors = if tried[pixel] == [u32::MAX; 3] {
                    self.anchors_for(pixel, 1)
                } else {
                    Vec::new()
                };
                let ends = Vec::from_iter(new.chain(anchors.into_iter().map(&mut number)));
                arcs.extend(
                    ends.into_iter().map(|other| [number(Node { is_point: true, pixel }), other]),
                );
                tried[pixel] =
                    std::array::from_fn(|at| others.get(at).copied().unwrap_or(u32::MAX - 1));
            }
            let known = points.len();
            solver.unwrap(
                &arcs,
                |ends| ends.map(|end| series.of(end)),
                |ends, arc| {
                    let pixel = series.nodes[ends[0] as usize].pixel;
                    if arc.steadiness >= POINT_COHERENCE
                        && !std::mem::replace(&mut is_point[pixel], true)
                    {
                        points.push(pixel);
                    }
                },
            );
            if round > 0 && points.len() == known {
                break;
            }
            waiting.retain(|&pixel| !is_point[pixel]);
            trying.clone_from(&waiting);
            partners = Sites::new(shape, points.iter().copied());
        }
        points.sort_unstable();
        points
    }
}

fn is_dense(stack: &BlockStack, ground: &Array2<Ground>, pixel: Pixel) -> bool {
    let Ground { dates, temporal_coherence, .. } = ground[pixel];
    temporal_coherence >= DENSE_COHERENCE
        && 2 * dates >= stack.dates()
        && !stack.dispersion[pixel].is_nan()
}

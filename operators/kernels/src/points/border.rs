//! Arcs across the borders of blocks, between a few nodes on each side.

use std::collections::BTreeMap;

use ndarray::ArrayView1;
use serde::{Deserialize, Serialize};
use swathflow_geometry::Rect;

use super::acquisitions::Acquisitions;
use super::arc_votes::{ArcVote, RegionCycles, contradicts_slopes, wrapped};
use super::arcs::{ArcSolver, UnwrappedArc};
use super::joins::BlockVotes;
use super::network::{BlockNetwork, weight_of};

use super::nearest::{Pixel, squared_distance};
use super::selection::Node;
use super::{BAD_DATE, MAX_ARC_LENGTH, Sample};
use crate::InstructionSet;
use crate::angle::{STEP, STEPS};
use crate::unwrap::votes::Vote;

/// The length, in pixels, of the stretches of a border that each get at most one node.
const SPACING: usize = 4;

/// The number of arcs from each such node to the other block's.
const ARCS: usize = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct BorderNode {
    /// The node's (row, column) in the image.
    pixel: Pixel,
    is_point: bool,
    reliability: f32,
    samples: Vec<Sample>,
    /// The node's region in each pair, with the slope of the unwrapped ground in radians a pixel.
    solutions: Vec<(RegionCycles, [f32; 2])>,
}

/// The nodes along one side of a block, which the adjacent block connects its own to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BorderNodes {
    nodes: Vec<BorderNode>,
}

/// The part of one block's network that is needed to join it to the others: the nodes along its
/// sides, and its votes on each pair.
#[derive(Serialize, Deserialize)]
pub struct PointBlockSummary {
    rect: Rect,
    /// The right, bottom, left and top side, each with its nodes' indices in the network.
    sides: [(BorderNodes, Vec<usize>); 4],
    pairs: Vec<(usize, usize)>,
    votes: Vec<BlockVotes>,
}

impl PointBlockSummary {
    /// Starts the summary of `network`, which [`BlockNetwork::solve_pair`] fills.
    pub fn new(network: &BlockNetwork) -> Self {
        let (rect, shape) = (network.rect, network.rect.shape());
        let bad_dates = |samples: ArrayView1<Sample>| {
            samples.iter().filter(|&&sample| sample == BAD_DATE).count()
        };
        let lacking = Vec::from_iter(network.samples.columns().into_iter().map(bad_dates));
        let side = |along_and_depth: &dyn Fn(Pixel) -> (usize, usize)| {
            let mut best = BTreeMap::new();
            for (number, node) in network.nodes.iter().enumerate() {
                let (along, depth) = along_and_depth(node.pixel);
                if depth < MAX_ARC_LENGTH && 2 * lacking[number] <= network.samples.nrows() {
                    // A bad date costs as much as a pixel of depth, so that a short arc cannot win
                    // by losing pairs.
                    let own = (depth + lacking[number], number);
                    let known = best.entry(along / SPACING).or_insert(own);
                    *known = own.min(*known);
                }
            }
            let numbers = Vec::from_iter(best.into_values().map(|(_, number)| number));
            let border_node = |&number: &usize| {
                let Node { pixel: (row, col), is_point } = network.nodes[number];
                let pixel = (rect.top + row, rect.left + col);
                let reliability = network.reliabilities[number];
                let samples = network.samples.column(number).to_vec();
                BorderNode { pixel, is_point, reliability, samples, solutions: Vec::new() }
            };
            (BorderNodes { nodes: numbers.iter().map(border_node).collect() }, numbers)
        };
        let sides = [
            side(&|(row, col)| (row, shape.cols - 1 - col)),
            side(&|(row, col)| (col, shape.rows - 1 - row)),
            side(&|(row, col)| (row, col)),
            side(&|(row, col)| (col, row)),
        ];
        Self { rect, sides, pairs: Vec::new(), votes: Vec::new() }
    }

    /// Returns the most bytes that a summary takes for so many `dates` and `pairs`.
    pub fn bytes(dates: usize, pairs: usize) -> usize {
        4 * super::BLOCK.rows / SPACING
            * (2 * dates + size_of::<(RegionCycles, [f32; 2])>() * pairs + 100)
            + 200 * pairs
    }

    pub(super) fn push(
        &mut self,
        pair: (usize, usize),
        components: Vec<u32>,
        within: Vec<Vote>,
        solution_of: impl Fn(usize) -> (RegionCycles, [f32; 2]),
    ) {
        for (border, numbers) in &mut self.sides {
            for (node, number) in border.nodes.iter_mut().zip(numbers) {
                node.solutions.push(solution_of(*number));
            }
        }
        self.pairs.push(pair);
        let beyond = Default::default();
        self.votes.push(BlockVotes { rect: self.rect, components, within, beyond });
    }

    /// Returns the nodes that face the block `other`, if that is the next to the left or above. For
    /// any other block there are none.
    pub fn border_facing(&self, other: Rect) -> BorderNodes {
        match ((other.top, other.right), (other.left, other.bottom)) {
            (corner, _) if corner == (self.rect.top, self.rect.left) => self.sides[2].0.clone(),
            (_, corner) if corner == (self.rect.left, self.rect.top) => self.sides[3].0.clone(),
            _ => BorderNodes::default(),
        }
    }

    /// Unwraps the arcs to the `borders` of the blocks to the right and below, and returns this
    /// block's votes on each pair.
    pub fn into_votes(
        mut self,
        simd: InstructionSet,
        acquisitions: &Acquisitions,
        borders: &[BorderNodes],
    ) -> Vec<BlockVotes> {
        let mut solver = ArcSolver::new(simd, acquisitions);
        for theirs in borders.iter().map(|border| &border.nodes).filter(|nodes| !nodes.is_empty()) {
            let axis = usize::from(theirs[0].pixel.0 >= self.rect.bottom);
            let mut arcs = Vec::new();
            for ours in &self.sides[axis].0.nodes {
                let distance = |other: &&BorderNode| squared_distance(ours.pixel, other.pixel);
                let is_near = |node: &&BorderNode| distance(node) <= MAX_ARC_LENGTH.pow(2);
                let mut near = Vec::from_iter(theirs.iter().filter(is_near));
                near.sort_by_key(distance);
                arcs.extend(near.into_iter().take(ARCS).map(|other| [ours, other]));
            }
            let samples: fn(&BorderNode) -> &[Sample] = |node| &node.samples;
            solver.unwrap(&arcs, samples, |ends, arc| {
                if arc.is_informative() {
                    let of_pairs = arc_votes(&self.pairs, ends, &arc);
                    for (votes, arc_vote) in self.votes.iter_mut().zip(of_pairs) {
                        for vote in arc_vote.into_iter().flat_map(ArcVote::votes) {
                            add_vote(vote, &mut votes.beyond[axis]);
                        }
                    }
                }
            });
        }
        self.votes
    }
}

/// Lists an arc's vote between the regions of its ends in each of `pairs`, or `None` where an end
/// has no region or no phase.
fn arc_votes(
    pairs: &[(usize, usize)],
    [ours, other]: [&BorderNode; 2],
    arc: &UnwrappedArc,
) -> impl Iterator<Item = Option<ArcVote>> {
    let is_between_anchors = !ours.is_point && !other.is_point;
    let dates = Vec::from_iter(arc.dates(is_between_anchors));
    let has_vote = arc.has_vote;
    let weight =
        weight_of(arc.coherence, [ours.pixel, other.pixel], ours.reliability * other.reliability);
    pairs.iter().enumerate().map(move |(pair, &(first, second))| {
        let ((from, from_cycles), our_slope) = ours.solutions[pair];
        let ((to, to_cycles), other_slope) = other.solutions[pair];
        let cycles = i32::from(dates[second].cycles.wrapping_sub(dates[first].cycles));
        let phase = |node: &BorderNode| wrapped(node.samples[first], node.samples[second]);
        let rise = (phase(other)? - phase(ours)? + STEPS * cycles) as f32 * STEP;
        let contradicts = is_between_anchors
            && contradicts_slopes([(ours.pixel, our_slope), (other.pixel, other_slope)], rise);
        let spanned = &dates[first + 1..=second];
        let jump = spanned.iter().fold(contradicts.into(), |most, date| date.jump.max(most));
        let [from, to] = [from, to].map(|region| u32::from(region).checked_sub(1));
        let vote = Vote { from: from?, to: to?, cycles: cycles + from_cycles - to_cycles, weight };
        Some(ArcVote { vote, jump, has_vote, is_between_anchors })
    })
}

/// Adds the weight of `vote` to an equal one in `votes`, or else appends it.
fn add_vote(vote: Vote, votes: &mut Vec<Vote>) {
    let key = |vote: &Vote| (vote.from, vote.to, vote.cycles);
    match votes.iter_mut().find(|known| key(known) == key(&vote)) {
        Some(known) => known.weight += vote.weight,
        None => votes.push(vote),
    }
}

//! Arcs across the borders of blocks, between a few nodes on each side.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use swathflow_geometry::Rect;

use super::acquisitions::Acquisitions;
use super::arcs::{ArcSolver, UnwrappedArc};
use super::ballot::{Ballot, defies_slopes};
use super::joins::BlockVotes;
use super::network::{BlockNetwork, weight_of};
use super::pair::{Place, wrapped};
use super::sites::{Pixel, squared_distance};
use super::{BAD_DATE, LONGEST_ARC, Sample};
use crate::InstructionSet;
use crate::angle::{STEP, STEPS};
use crate::unwrap::votes::Vote;

/// A rim has at most one node for each stretch of so many pixels.
const SPACING: usize = 4;

/// Each of them gets arcs to so many of the other rim's.
const ARCS: usize = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct RimNode {
    /// In the image.
    pixel: Pixel,
    is_point: bool,
    reliability: f32,
    samples: Vec<Sample>,
    /// For each pair, with the slope of the unwrapped ground.
    places: Vec<(Place, [f32; 2])>,
}

/// The nodes along one side of a block, as the next block needs them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rim {
    nodes: Vec<RimNode>,
}

/// What the rest of the image needs to know of one block's network.
pub struct PointBlockSummary {
    rect: Rect,
    /// The right, bottom, left and top side, each with its nodes' numbers in the network.
    sides: [(Rim, Vec<usize>); 4],
    pairs: Vec<(usize, usize)>,
    votes: Vec<BlockVotes>,
}

impl PointBlockSummary {
    /// Starts the summary of `network`, which [`BlockNetwork::solve_pair`] fills.
    pub fn new(network: &BlockNetwork) -> Self {
        let (rect, shape) = (network.rect, network.rect.shape());
        let good_dates =
            |node: usize| network.samples.column(node).iter().filter(|&&it| it != BAD_DATE).count();
        let lacking = Vec::from_iter(
            (0..network.nodes.len()).map(|node| network.samples.nrows() - good_dates(node)),
        );
        let side = |along_and_depth: &dyn Fn(Pixel) -> (usize, usize)| {
            let mut best = BTreeMap::new();
            for (number, node) in network.nodes.iter().enumerate() {
                let (along, depth) = along_and_depth(node.pixel);
                if depth < LONGEST_ARC && 2 * lacking[number] <= network.samples.nrows() {
                    // A date counts as much as a pixel, so that a short arc does not win by losing pairs.
                    let own = (depth + lacking[number], number);
                    best.entry(along / SPACING)
                        .and_modify(|known| *known = own.min(*known))
                        .or_insert(own);
                }
            }
            let numbers = Vec::from_iter(best.into_values().map(|(_, number)| number));
            let rim_node = |&number: &usize| RimNode {
                pixel: (
                    rect.top + network.nodes[number].pixel.0,
                    rect.left + network.nodes[number].pixel.1,
                ),
                is_point: network.nodes[number].is_point,
                reliability: network.reliabilities[number],
                samples: network.samples.column(number).to_vec(),
                places: Vec::new(),
            };
            (Rim { nodes: numbers.iter().map(rim_node).collect() }, numbers)
        };
        let sides = [
            side(&|(row, col)| (row, shape.cols - 1 - col)),
            side(&|(row, col)| (col, shape.rows - 1 - row)),
            side(&|(row, col)| (row, col)),
            side(&|(row, col)| (col, row)),
        ];
        Self { rect, sides, pairs: Vec::new(), votes: Vec::new() }
    }

    /// Returns the most memory that it takes for so many `dates` and `pairs`.
    pub fn bytes(dates: usize, pairs: usize) -> usize {
        4 * super::BLOCK.rows / SPACING * (2 * dates + size_of::<(Place, [f32; 2])>() * pairs + 100)
            + 200 * pairs
    }

    pub(super) fn push(
        &mut self,
        pair: (usize, usize),
        components: Vec<u32>,
        within: Vec<Vote>,
        place_of: impl Fn(usize) -> (Place, [f32; 2]),
    ) {
        for (rim, numbers) in &mut self.sides {
            rim.nodes
                .iter_mut()
                .zip(numbers)
                .for_each(|(node, number)| node.places.push(place_of(*number)));
        }
        self.pairs.push(pair);
        self.votes.push(BlockVotes {
            rect: self.rect,
            components,
            within,
            beyond: Default::default(),
        });
    }

    /// Returns the rim that faces `other`, if that block is the next on the left or above. Else it is empty.
    pub fn rim_for(&self, other: Rect) -> Rim {
        match ((other.top, other.right), (other.left, other.bottom)) {
            (corner, _) if corner == (self.rect.top, self.rect.left) => self.sides[2].0.clone(),
            (_, corner) if corner == (self.rect.left, self.rect.top) => self.sides[3].0.clone(),
            _ => Rim::default(),
        }
    }

    /// Unwraps the arcs to the `rims` that the next blocks gave it, and returns the block's votes on each pair.
    pub fn into_votes(
        mut self,
        simd: InstructionSet,
        acquisitions: &Acquisitions,
        rims: &[Rim],
    ) -> Vec<BlockVotes> {
        let mut solver = ArcSolver::new(simd, acquisitions);
        for theirs in rims.iter().map(|rim| &rim.nodes).filter(|nodes| !nodes.is_empty()) {
            let axis = usize::from(theirs[0].pixel.0 >= self.rect.bottom);
            let mut arcs = Vec::new();
            for ours in &self.sides[axis].0.nodes {
                let distance = |other: &&RimNode| squared_distance(ours.pixel, other.pixel);
                let mut near = Vec::from_iter(
                    theirs.iter().filter(|it| distance(it) <= LONGEST_ARC * LONGEST_ARC),
                );
                near.sort_by_key(distance);
                arcs.extend(near.into_iter().take(ARCS).map(|other| [ours, other]));
            }
            solver.unwrap(
                &arcs,
                |ends| ends.map(|end| &end.samples[..]),
                |&ends, arc| {
                    if arc.is_witness() {
                        for (votes, ballot) in
                            self.votes.iter_mut().zip(ballots(&self.pairs, ends, &arc))
                        {
                            ballot
                                .into_iter()
                                .flat_map(Ballot::votes)
                                .for_each(|vote| tally(vote, &mut votes.beyond[axis]));
                        }
                    }
                },
            );
        }
        self.votes
    }
}

/// Returns what an arc says of the regions of its ends in each of `pairs`, if both have one.
fn ballots(
    pairs: &[(usize, usize)],
    [ours, other]: [&RimNode; 2],
    arc: &UnwrappedArc,
) -> impl Iterator<Item = Option<Ballot>> {
    let is_between_anchors = !ours.is_point && !other.is_point;
    let (dates, has_vote) = (Vec::from_iter(arc.dates(is_between_anchors)), arc.has_vote);
    let weight =
        weight_of(arc.coherence, [ours.pixel, other.pixel], ours.reliability * other.reliability);
    pairs.iter().enumerate().map(move |(pair, &(first, second))| {
        let (((from, from_cycles), our_slope), ((to, to_cycles), other_slope)) =
            (ours.places[pair], other.places[pair]);
        let cycles = i32::from(dates[second].cycles.wrapping_sub(dates[first].cycles));
        let phase = |node: &RimNode| wrapped(node.samples[first], node.samples[second]);
        let rise = (phase(other)? - phase(ours)? + STEPS * cycles) as f32 * STEP;
        let defies = is_between_anchors
            && defies_slopes([(ours.pixel, our_slope), (other.pixel, other_slope)], rise);
        let jump =
            dates[first + 1..=second].iter().fold(defies.into(), |most, date| date.jump.max(most));
        let [from, to] = [from, to].map(|region| u32::from(region).checked_sub(1));
        let vote = Vote { from: from?, to: to?, cycles: cycles + from_cycles - to_cycles, weight };
        Some(Ballot { vote, jump, has_vote, is_between_anchors })
    })
}

/// Adds `vote` to the one that says the same, if there is one.
fn tally(vote: Vote, votes: &mut Vec<Vote>) {
    match votes
        .iter_mut()
        .find(|known| (known.from, known.to, known.cycles) == (vote.from, vote.to, vote.cycles))
    {
        Some(known) => known.weight += vote.weight,
        None => votes.push(vote),
    }
}

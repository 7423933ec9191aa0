//! Unwraps one pair over a block's network, in space.
//!
//! Most arcs close their loops, and join their nodes at once. Only around those that do not are the votes
//! counted border by border, the clearest lead first.

use bytemuck::{Pod, Zeroable};
use ndarray::ArrayView2;

use super::ballot::{Ballot, Closure, closures, defies_slopes, slope_at};
use super::network::{Arc, BlockNetwork};
use super::rim::PointBlockSummary;
use super::sites::squared_distance;
use super::{BAD_DATE, Sample};
use crate::angle::{STEP, STEPS, nearest};
use crate::unwrap::votes::{Regions, Rounds, Vote};

/// How regions of the network merge. The lightest arc alone has enough of a lead.
pub(super) const MERGING: Rounds =
    Rounds { first: f32::INFINITY, shrink: 0.3, least_lead: 0.002, anchor_at: u64::MAX };

/// Votes against a border's winner count so many times. Where arcs alias, a bare majority may be wrong.
pub(super) const DOUBT: f32 = 5.0;

/// The weight of a component among the nodes, which keeps two of them apart until all blocks have voted.
const COMPONENT: u64 = 1 << 32;

/// A point in one pair: its region of the block, and its phase as unwrapped within that. Elsewhere it is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct PointPhase(pub u32);

impl PointPhase {
    const PHASE_BITS: u32 = 20;
    const ZERO_PHASE: i32 = 1 << (Self::PHASE_BITS - 1);
    const MOST_REGIONS: usize = (1 << (32 - Self::PHASE_BITS)) - 1;

    /// Packs a `region` from 1, and a phase in 256ths of a cycle. One beyond 2,048 cycles is no data.
    fn new(region: u16, steps: i32) -> Self {
        let fits = region > 0 && steps.abs() < Self::ZERO_PHASE;
        Self(if fits {
            u32::from(region) << Self::PHASE_BITS | (steps + Self::ZERO_PHASE) as u32
        } else {
            0
        })
    }

    /// Returns the region, counted from 0, and the phase in 256ths of a cycle.
    pub(super) fn unpack(self) -> Option<(usize, i32)> {
        let steps = (self.0 % (1 << Self::PHASE_BITS)) as i32 - Self::ZERO_PHASE;
        ((self.0 >> Self::PHASE_BITS) as usize).checked_sub(1).map(|region| (region, steps))
    }
}

/// A node's region in one pair, from 1 or else 0, and the cycles that unwrap its phase there.
pub(super) type Place = (u16, i32);

/// Returns `first x conj(second)` as a phase in 256ths of a cycle, if both dates are good.
pub(super) fn wrapped(first: Sample, second: Sample) -> Option<i32> {
    (first | second < BAD_DATE).then(|| i32::from(first) - i32::from(second))
}

impl BlockNetwork {
    /// Unwraps the [points](Self::points) in the pair of dates `(first, second)`, and adds the pair to `summary`.
    ///
    /// `phase` and `components` are the block's part of the pair as it was unwrapped: `first x conj(second)`
    /// in radians, and 0 where that is not trusted.
    pub fn solve_pair(
        &self,
        (first, second): (usize, usize),
        phase: ArrayView2<f32>,
        components: ArrayView2<u32>,
        summary: &mut PointBlockSummary,
    ) -> Vec<PointPhase> {
        let (count, [firsts, seconds]) =
            (self.nodes.len(), [first, second].map(|date| self.samples.row(date)));
        let own = Vec::from_iter(
            firsts.iter().zip(seconds).map(|(&first, &second)| wrapped(first, second)),
        );
        let component_of = Vec::from_iter(self.nodes.iter().zip(&own).map(|(node, own)| {
            let is_anchor = !node.is_point && own.is_some() && !phase[node.pixel].is_nan();
            if is_anchor { components[node.pixel] } else { 0 }
        }));
        let mut present = component_of.clone();
        present.retain(|&component| component > 0);
        present.sort_unstable();
        present.dedup();

        // The members are the nodes, and then the components.
        let with_anchors = || {
            let mut regions =
                Regions::new([vec![1; count], vec![COMPONENT; present.len()]].concat());
            for (node, component) in component_of.iter().enumerate().filter(|it| *it.1 > 0) {
                let from = (count + present.partition_point(|other| other < component)) as u32;
                let lacking = phase[self.nodes[node].pixel] / STEP - own[node].unwrap_or(0) as f32;
                regions.join(Vote {
                    from,
                    to: node as u32,
                    cycles: nearest(lacking / STEPS as f32),
                    weight: 0.0,
                });
            }
            regions
        };
        let mut ballots = self.ballots_on((first, second), |[one, other]| {
            let is_settled = component_of[one] > 0 && component_of[one] == component_of[other];
            own[one].is_some() && own[other].is_some() && !is_settled
        });
        let slope = |node: usize| slope_at(phase, components, self.nodes[node].pixel);
        for ballot in ballots.iter_mut().filter(|ballot| ballot.is_between_anchors) {
            let ends @ [from, to] = [ballot.vote.from, ballot.vote.to].map(|end| end as usize);
            let rise = own[to].unwrap_or(0) - own[from].unwrap_or(0) + STEPS * ballot.vote.cycles;
            let defies = defies_slopes(
                ends.map(|end| (self.nodes[end].pixel, slope(end))),
                rise as f32 * STEP,
            );
            ballot.jump = ballot.jump.max(defies.into());
        }
        let closures = closures(with_anchors(), &ballots);
        let (mut regions, mut votes) = (with_anchors().strict(DOUBT), Vec::new());
        regions.anchor(COMPONENT);
        for &ballot in &ballots {
            let ends = [ballot.vote.from, ballot.vote.to].map(|end| end as usize);
            let [one, other] = ends.map(|end| self.nodes[end].pixel);
            let closures = ends.map(|end| closures[end]);
            // Adjacent pixels do not alias, and between anchors the arc is needed to contest the join.
            if closures.contains(&Closure::Aliased)
                && squared_distance(one, other) > 1
                && !(ballot.is_between_anchors && ballot.jump > 0)
            {
                continue;
            }
            let is_sure = ballot.has_vote && ballot.jump == 0 && closures == [Closure::Closed; 2];
            if !is_sure || regions.join(ballot.vote).is_none() {
                votes.extend(Ballot { vote: regions.lift(ballot.vote), ..ballot }.votes());
            }
        }
        regions.merge(&mut votes, MERGING);

        // A component outweighs all nodes, so it is its region's root, and keeps its cycles.
        let (mut labels, mut of_regions) = (vec![0; regions.len()], Vec::new());
        for root in 0..regions.len() as u32 {
            if regions.find(root).0 == root
                && regions.pixels(root) > 1
                && of_regions.len() < PointPhase::MOST_REGIONS
            {
                of_regions.push((root as usize).checked_sub(count).map_or(0, |at| present[at]));
                labels[root as usize] = of_regions.len() as u16;
            }
        }
        let places = Vec::from_iter(
            (0..count as u32)
                .map(|node| regions.find(node))
                .map(|(root, cycles)| (labels[root as usize], cycles)),
        );
        let labelled = votes.into_iter().filter_map(|vote| {
            let [from, to] =
                [vote.from, vote.to].map(|root| u32::from(labels[root as usize]).checked_sub(1));
            Some(Vote { from: from?, to: to?, ..vote })
        });
        // These wait for the whole image, and have had room for all the arcs.
        let mut labelled = Vec::from_iter(labelled);
        labelled.shrink_to_fit();
        summary.push((first, second), of_regions, labelled, |node| (places[node], slope(node)));

        let points = self.nodes.iter().zip(own).zip(places).filter(|((node, _), _)| node.is_point);
        let packed = |((_, own), (region, cycles)): ((_, Option<i32>), Place)| {
            own.map_or(PointPhase::default(), |own| PointPhase::new(region, own + STEPS * cycles))
        };
        let mut phases = Vec::from_iter(points.map(packed));
        phases.shrink_to_fit();
        phases
    }

    /// Returns the ballot of each arc whose ends are `wanted`, the heaviest first.
    fn ballots_on(
        &self,
        (first, second): (usize, usize),
        wanted: impl Fn([usize; 2]) -> bool,
    ) -> Vec<Ballot> {
        let mut jumps = vec![0; self.arcs.len()];
        for date in &self.jumps[first + 1..=second] {
            jumps.iter_mut().zip(date).for_each(|(most, &jump)| *most = jump.max(*most));
        }
        let ballot = |&Arc { ends: [from, to], weight, has_vote, place }: &Arc| {
            let place = place as usize;
            let cycles = self.cycles[second][place].wrapping_sub(self.cycles[first][place]).into();
            let is_between_anchors = self.are_anchors([from, to]);
            Ballot {
                vote: Vote { from, to, cycles, weight },
                jump: jumps[place],
                has_vote,
                is_between_anchors,
            }
        };
        self.arcs
            .iter()
            .filter(|arc| wanted(arc.ends.map(|end| end as usize)))
            .map(ballot)
            .collect()
    }
}

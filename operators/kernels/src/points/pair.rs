//! Spatial unwrapping of one pair over a block's network.
//!
//! Most arcs close their loops, and join their nodes at once. Only around the others are votes
//! counted between regions, which then merge in order of the clearest majority.

use ndarray::ArrayView2;

use super::arc_votes::{
    ArcVote, Closure, DISSENT_WEIGHT, MERGING, RegionCycles, closures, contradicts_slopes,
    slope_at, wrapped,
};
use super::border::PointBlockSummary;
use super::joins::PointPhase;
use super::nearest::squared_distance;
use super::network::{BlockNetwork, NetworkArc};

use crate::angle::{STEP, STEPS, nearest};
use crate::unwrap::votes::{Regions, Vote};

/// The size that a component is given among the nodes. Regions of that size do not merge, so two
/// components stay apart until all blocks have voted.
const COMPONENT: u64 = 1 << 32;

impl BlockNetwork {
    /// Unwraps the [points](Self::points) in the pair of dates `(first, second)`, and adds the pair
    /// to `summary`. Returns one value for each point.
    ///
    /// `phase` and `components` are the block's part of the spatially unwrapped pair. The phase is
    /// that of `first x conj(second)`, in radians, and component 0 marks where it is not trusted.
    pub fn solve_pair(
        &self,
        (first, second): (usize, usize),
        phase: ArrayView2<f32>,
        components: ArrayView2<u32>,
        summary: &mut PointBlockSummary,
    ) -> Vec<PointPhase> {
        let count = self.nodes.len();
        let [firsts, seconds] = [first, second].map(|date| self.samples.row(date));
        let own = firsts.iter().zip(seconds).map(|(&first, &second)| wrapped(first, second));
        let own = Vec::from_iter(own);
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
            let anchors = component_of.iter().enumerate().filter(|(_, component)| **component > 0);
            for (node, component) in anchors {
                let from = (count + present.partition_point(|other| other < component)) as u32;
                let lacking = phase[self.nodes[node].pixel] / STEP - own[node].unwrap_or(0) as f32;
                let cycles = nearest(lacking / STEPS as f32);
                regions.join(Vote { from, to: node as u32, cycles, weight: 0.0 });
            }
            regions
        };
        let mut arc_votes = self.arc_votes_on((first, second), |[one, other]| {
            let is_settled = component_of[one] > 0 && component_of[one] == component_of[other];
            own[one].is_some() && own[other].is_some() && !is_settled
        });
        let slope = |node: usize| slope_at(phase, components, self.nodes[node].pixel);
        for arc_vote in arc_votes.iter_mut().filter(|arc_vote| arc_vote.is_between_anchors) {
            let ends @ [from, to] = [arc_vote.vote.from, arc_vote.vote.to].map(|end| end as usize);
            let rise = own[to].unwrap_or(0) - own[from].unwrap_or(0) + STEPS * arc_vote.vote.cycles;
            let slopes = ends.map(|end| (self.nodes[end].pixel, slope(end)));
            arc_vote.jump =
                arc_vote.jump.max(contradicts_slopes(slopes, rise as f32 * STEP).into());
        }
        let closures = closures(with_anchors(), &arc_votes);
        let mut regions = with_anchors().strict(DISSENT_WEIGHT);
        let mut votes = Vec::new();
        regions.anchor(COMPONENT);
        for &arc_vote in &arc_votes {
            let ends = [arc_vote.vote.from, arc_vote.vote.to].map(|end| end as usize);
            let [one, other] = ends.map(|end| self.nodes[end].pixel);
            let closures = ends.map(|end| closures[end]);
            // Adjacent pixels do not alias, and between anchors the arc is needed to contest the join.
            if closures.contains(&Closure::Aliased)
                && squared_distance(one, other) > 1
                && !(arc_vote.is_between_anchors && arc_vote.jump > 0)
            {
                continue;
            }
            let is_sure =
                arc_vote.has_vote && arc_vote.jump == 0 && closures == [Closure::Closed; 2];
            if !is_sure || regions.join(arc_vote.vote).is_none() {
                votes.extend(ArcVote { vote: regions.lift(arc_vote.vote), ..arc_vote }.votes());
            }
        }
        regions.merge(&mut votes, MERGING);

        // A component outweighs all nodes, so it is its region's root, and keeps its cycles.
        let (mut labels, mut of_regions) = (vec![0; regions.len()], Vec::new());
        for root in 0..regions.len() as u32 {
            if regions.find(root).0 == root
                && regions.pixels(root) > 1
                && of_regions.len() < PointPhase::MAX_REGIONS
            {
                of_regions.push((root as usize).checked_sub(count).map_or(0, |at| present[at]));
                labels[root as usize] = of_regions.len() as u16;
            }
        }
        let roots = (0..count as u32).map(|node| regions.find(node));
        let solutions = Vec::from_iter(roots.map(|(root, cycles)| (labels[root as usize], cycles)));
        let labelled = votes.into_iter().filter_map(|vote| {
            let [from, to] =
                [vote.from, vote.to].map(|root| u32::from(labels[root as usize]).checked_sub(1));
            Some(Vote { from: from?, to: to?, ..vote })
        });
        // These are kept until the whole image is done, so the spare capacity is released.
        let mut labelled = Vec::from_iter(labelled);
        labelled.shrink_to_fit();
        summary.push((first, second), of_regions, labelled, |node| (solutions[node], slope(node)));

        let points =
            self.nodes.iter().zip(own).zip(solutions).filter(|((node, _), _)| node.is_point);
        let packed = |((_, own), (region, cycles)): ((_, Option<i32>), RegionCycles)| {
            own.map_or(PointPhase::default(), |own| PointPhase::new(region, own + STEPS * cycles))
        };
        let mut phases = Vec::from_iter(points.map(packed));
        phases.shrink_to_fit();
        phases
    }

    /// Returns the vote of each arc whose ends are `wanted`, the heaviest first.
    fn arc_votes_on(
        &self,
        (first, second): (usize, usize),
        wanted: impl Fn([usize; 2]) -> bool,
    ) -> Vec<ArcVote> {
        let mut jumps = vec![0; self.arcs.len()];
        for date in &self.jumps[first + 1..=second] {
            jumps.iter_mut().zip(date).for_each(|(most, &jump)| *most = jump.max(*most));
        }
        let arc_vote = |&NetworkArc { ends: [from, to], weight, has_vote, index }: &NetworkArc| {
            let index = index as usize;
            let cycles = self.cycles[second][index].wrapping_sub(self.cycles[first][index]).into();
            let is_between_anchors = self.are_anchors([from, to]);
            let vote = Vote { from, to, cycles, weight };
            ArcVote { vote, jump: jumps[index], has_vote, is_between_anchors }
        };
        let arcs = self.arcs.iter().filter(|arc| wanted(arc.ends.map(|end| end as usize)));
        arcs.map(arc_vote).collect()
    }
}

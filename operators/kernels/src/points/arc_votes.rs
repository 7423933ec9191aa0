//! The vote of an arc in one pair, and the checks that decide how far it is trusted.

use std::f32::consts::PI;

use ndarray::ArrayView2;

use super::nearest::Pixel;
use super::{BAD_DATE, Sample};
use crate::unwrap::votes::{Regions, Rounds, Vote};

/// The schedule on which regions of the network merge. Even the lightest arc alone is enough.
pub(super) const MERGING: Rounds =
    Rounds { first: f32::INFINITY, shrink: 0.3, least_lead: 0.002, anchor_at: u64::MAX };

/// The factor on the votes against a border's winner. Where arcs alias, a bare majority may be
/// wrong.
pub(super) const DISSENT_WEIGHT: f32 = 5.0;

/// The share of the arcs around a node that jump, from which its arcs may be aliased.
const JUMPING: f32 = 0.25;
/// The share of those arcs that must also fail to close their loops.
const MISCLOSED: f32 = 0.06;

/// The factor on both sides of a contested vote. About one such arc in six then prevents a join.
const CONTESTED: f32 = 1.25;

/// The spacing, in pixels, of the samples that give the slope of unwrapped ground. Up to three are
/// taken on each side.
const SLOPE_STEP: isize = 6;

/// A node's region in one pair, counted from 1 and 0 for none, with the cycles that unwrap its
/// phase within that region.
pub(super) type RegionCycles = (u16, i32);

/// Returns `first x conj(second)` as a phase in 256ths of a cycle, if both dates are good.
pub(super) fn wrapped(first: Sample, second: Sample) -> Option<i32> {
    (first | second < BAD_DATE).then(|| i32::from(first) - i32::from(second))
}

/// An arc's vote on the cycles between its nodes in one pair, with the signs that it may be wrong.
#[derive(Clone, Copy)]
pub(super) struct ArcVote {
    pub vote: Vote,
    /// The largest [`jump`](super::arcs::ArcDate::jump) within the pair.
    pub jump: u8,
    /// A flag for an arc that may join its nodes. Any other only counts against joins.
    pub has_vote: bool,
    pub is_between_anchors: bool,
}

impl ArcVote {
    /// Returns the weighted votes that the arc casts.
    ///
    /// A jump between two stretches of distributed ground may be a rupture of any number of cycles.
    /// There the arc is *contested*: it also votes for the next cycle, against itself.
    pub fn votes(self) -> impl Iterator<Item = Vote> {
        let Self { vote, jump, has_vote, is_between_anchors } = self;
        let is_contested = jump > 0 && is_between_anchors;
        let share = if is_contested { CONTESTED } else { f32::from(2 * jump).max(1.0).recip() };
        let vote = Vote { weight: share * vote.weight, ..vote };
        let own = (has_vote || is_contested).then_some(vote);
        own.into_iter().chain(is_contested.then_some(Vote { cycles: vote.cycles + 1, ..vote }))
    }
}

/// Returns the slope of `phase` down and across at `pixel`, in radians a pixel, within its component.
pub(super) fn slope_at(
    phase: ArrayView2<f32>,
    components: ArrayView2<u32>,
    pixel: Pixel,
) -> [f32; 2] {
    [(SLOPE_STEP, 0), (0, SLOPE_STEP)].map(|(rows, cols)| {
        let at = |steps: isize| {
            (pixel.0.wrapping_add_signed(steps * rows), pixel.1.wrapping_add_signed(steps * cols))
        };
        let is_known = |steps: &isize| {
            components[pixel] > 0 && components.get(at(*steps)) == Some(&components[pixel])
        };
        let [mut first, mut last] = [-1, 1]
            .map(|way| (1..=3).map(|steps| way * steps).take_while(is_known).last().unwrap_or(0));
        // Windows lean inland at a shore, which flattens the phase there.
        match (first, last) {
            (0, 2..) => first = 1,
            (..=-2, 0) => last = -1,
            _ => {}
        }
        let rise = phase[at(last)] - phase[at(first)];
        if first == last { 0.0 } else { rise / ((last - first) * SLOPE_STEP) as f32 }
    })
}

/// Tells whether the slopes at an arc's ends predict a phase that is over half a cycle from its
/// `rise`, in radians.
///
/// Only this reveals a smooth earthquake that puts nearly whole cycles across a river.
pub(super) fn contradicts_slopes(ends: [(Pixel, [f32; 2]); 2], rise: f32) -> bool {
    let [(from, one), (to, other)] = ends;
    let (rows, cols) = (to.0 as f32 - from.0 as f32, to.1 as f32 - from.1 as f32);
    (0.5 * ((one[0] + other[0]) * rows + (one[1] + other[1]) * cols) - rise).abs() > PI
}

/// The state of the loops through a node's arcs in one pair.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Closure {
    /// All of the arcs agree.
    Closed,
    /// One of the arcs disagrees with heavier ones.
    Suspect,
    /// So many arcs nearby jump and disagree that those which agree may all be a cycle short.
    Aliased,
}

/// Joins `regions` along a spanning forest of the best arcs, and judges each node by the arcs that
/// remain.
pub(super) fn closures(mut regions: Regions, arc_votes: &[ArcVote]) -> Vec<Closure> {
    for jump in 0..3 {
        for arc_vote in arc_votes.iter().filter(|arc| arc.has_vote && arc.jump == jump) {
            regions.join(arc_vote.vote);
        }
    }
    let mut closures = vec![Closure::Closed; regions.len()];
    // For each node: its arcs, those that jump, and those that disagree.
    let mut own = vec![[0; 3]; regions.len()];
    let add = |sum: [u32; 3], more: [u32; 3]| std::array::from_fn(|at| sum[at] + more[at]);
    for arc_vote in arc_votes {
        let lifted = regions.lift(arc_vote.vote);
        let disagrees = lifted.from == lifted.to && lifted.cycles != 0;
        for end in [arc_vote.vote.from, arc_vote.vote.to].map(|end| end as usize) {
            own[end] = add(own[end], [1, u32::from(arc_vote.jump > 0), u32::from(disagrees)]);
            if disagrees && arc_vote.has_vote {
                closures[end] = Closure::Suspect;
            }
        }
    }
    let mut around = own.clone();
    for ArcVote { vote, .. } in arc_votes {
        let [one, other] = [vote.from as usize, vote.to as usize];
        (around[one], around[other]) = (add(around[one], own[other]), add(around[other], own[one]));
    }
    for (closure, counts) in closures.iter_mut().zip(around) {
        let [arcs, jumping, misclosed] = counts.map(|count| count as f32);
        if jumping > JUMPING * arcs && misclosed > MISCLOSED * arcs {
            *closure = Closure::Aliased;
        }
    }
    closures
}

//! What an arc says of one pair, and how far that is believed.

use std::f32::consts::PI;

use ndarray::ArrayView2;

use super::sites::Pixel;
use crate::unwrap::votes::{Regions, Vote};

/// Fringes are too steep for a node's arcs if these shares of the arcs around it jump, and fail to close.
const JUMPING: f32 = 0.25;
const MISCLOSED: f32 = 0.06;

/// The weight of a contested vote, either way. About one such arc in six then stops a join.
const CONTESTED: f32 = 1.25;

/// The slope of unwrapped ground is measured between pixels so far apart, up to three times to each side.
const SLOPE_STEP: isize = 6;

#[derive(Clone, Copy)]
pub(super) struct Ballot {
    pub vote: Vote,
    /// The largest [`jump`](super::arcs::ArcDate::jump) within the pair.
    pub jump: u8,
    /// Without a vote, the arc can only speak against others.
    pub has_vote: bool,
    pub is_between_anchors: bool,
}

impl Ballot {
    /// Returns the votes to count.
    ///
    /// A jump between two stretches of distributed ground may be a rupture of any number of cycles, so there
    /// the arc contests its own vote.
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
        if first == last {
            0.0
        } else {
            (phase[at(last)] - phase[at(first)]) / ((last - first) * SLOPE_STEP) as f32
        }
    })
}

/// Tells whether the slopes at an arc's ends, carried across it, point to another cycle than its `rise` in radians.
/// A smooth earthquake that crosses a river shows only so, if it leaves about whole cycles in the water.
pub(super) fn defies_slopes(ends: [(Pixel, [f32; 2]); 2], rise: f32) -> bool {
    let [(from, one), (to, other)] = ends;
    let (rows, cols) = (to.0 as f32 - from.0 as f32, to.1 as f32 - from.1 as f32);
    (0.5 * ((one[0] + other[0]) * rows + (one[1] + other[1]) * cols) - rise).abs() > PI
}

/// How a node's arcs close their loops in one pair.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Closure {
    Closed,
    /// One of them disagrees with the heavier ones.
    Suspect,
    /// So many around it jump and disagree that those which agree may all be a cycle short.
    Aliased,
}

/// Joins `regions` along the heaviest arcs, and judges each member by the others.
pub(super) fn closures(mut regions: Regions, ballots: &[Ballot]) -> Vec<Closure> {
    for jump in 0..3 {
        ballots
            .iter()
            .filter(|it| it.has_vote && it.jump == jump)
            .for_each(|it| _ = regions.join(it.vote));
    }
    let mut closures = vec![Closure::Closed; regions.len()];
    // For each node: its arcs, those that jump, and those that disagree.
    let mut own = vec![[0; 3]; regions.len()];
    let add = |sum: [u32; 3], more: [u32; 3]| std::array::from_fn(|at| sum[at] + more[at]);
    for ballot in ballots {
        let lifted = regions.lift(ballot.vote);
        let disagrees = lifted.from == lifted.to && lifted.cycles != 0;
        for end in [ballot.vote.from, ballot.vote.to].map(|end| end as usize) {
            own[end] = add(own[end], [1, u32::from(ballot.jump > 0), u32::from(disagrees)]);
            if disagrees && ballot.has_vote {
                closures[end] = Closure::Suspect;
            }
        }
    }
    let mut around = own.clone();
    for [one, other] in ballots.iter().map(|it| [it.vote.from as usize, it.vote.to as usize]) {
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

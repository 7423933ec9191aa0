//! Resolves the votes of all blocks on one pair, and applies the outcome to that pair's pixels.

use std::collections::BTreeMap;
use std::f32::consts::TAU;

use bytemuck::{Pod, Zeroable};
use ndarray::{ArrayView1, ArrayView2, ArrayViewMut2, Zip};
use serde::{Deserialize, Serialize};
use swathflow_geometry::Rect;

use super::BLOCK;
use super::arc_votes::{DISSENT_WEIGHT, MERGING};
use super::network::Role;
use crate::angle::{STEP, STEPS};
use crate::unwrap::votes::{Regions, Vote};

/// The first component number for regions that hold only points. It is above all of unwrapping's.
const FIRST_OF_POINTS: u32 = 1 << 31;

/// A point's region within its block, and its phase as unwrapped within that region, for one pair.
/// The value is 0 without data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(transparent)]
pub struct PointPhase(pub u32);

impl PointPhase {
    const PHASE_BITS: u32 = 20;
    const ZERO_PHASE: i32 = 1 << (Self::PHASE_BITS - 1);
    pub(super) const MAX_REGIONS: usize = (1 << (32 - Self::PHASE_BITS)) - 1;

    /// Packs a `region`, counted from 1, and a phase in 256ths of a cycle. Region 0, and a phase
    /// beyond 2,048 cycles, are no data.
    pub(super) fn new(region: u16, steps: i32) -> Self {
        if region == 0 || steps.abs() >= Self::ZERO_PHASE {
            return Self(0);
        }
        Self(u32::from(region) << Self::PHASE_BITS | (steps + Self::ZERO_PHASE) as u32)
    }

    /// Returns the region, counted from 0, and the phase in 256ths of a cycle.
    fn unpack(self) -> Option<(usize, i32)> {
        let steps = (self.0 % (1 << Self::PHASE_BITS)) as i32 - Self::ZERO_PHASE;
        ((self.0 >> Self::PHASE_BITS) as usize).checked_sub(1).map(|region| (region, steps))
    }
}

/// One block's regions in one pair, and the votes between them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BlockVotes {
    pub(super) rect: Rect,
    /// The component of unwrapping that each region belongs to, or 0 for none.
    pub(super) components: Vec<u32>,
    /// The votes between the block's own regions.
    pub(super) within: Vec<Vote>,
    /// The votes toward the regions of the next block to the right, and of the next below.
    pub(super) beyond: [Vec<Vote>; 2],
}

/// A component, and the cycles that a phase needs added to belong to it.
type Target = (u32, i32);

/// The final component and cycle offset of each region and each component of unwrapping, in one
/// pair.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Joins {
    /// The components that join one with a lower number.
    components: BTreeMap<u32, Target>,
    /// The regions of all blocks, which are in row-major order.
    regions: Vec<Target>,
    /// The index of each block's first region.
    starts: Vec<u32>,
    blocks_across: usize,
}

impl Joins {
    /// Merges regions and components wherever their arcs agree. `blocks` must hold the votes of all
    /// the image's blocks on one pair, in any order.
    pub fn settle(mut blocks: Vec<BlockVotes>) -> Self {
        blocks.sort_by_key(|block| block.rect);
        let blocks_across = blocks.iter().take_while(|block| block.rect.top == 0).count();
        let (mut starts, mut of_regions) = (Vec::new(), Vec::<u32>::new());
        for block in &blocks {
            starts.push(of_regions.len() as u32);
            of_regions.extend(&block.components);
        }
        let mut regions = Regions::new(vec![1; of_regions.len()]).strict(DISSENT_WEIGHT);
        let mut members = BTreeMap::new();
        for (to, &component) in (0..).zip(&of_regions).filter(|(_, component)| **component > 0) {
            let from = *members.entry(component).or_insert(to);
            regions.join(Vote { from, to, cycles: 0, weight: 0.0 });
        }
        let mut votes = Vec::new();
        for (at, block) in blocks.iter().enumerate() {
            let [right, below] = &block.beyond;
            for (next, list) in [(at, &block.within), (at + 1, right), (at + blocks_across, below)]
            {
                for &vote in list {
                    let (from, to) = (starts[at] + vote.from, starts[next] + vote.to);
                    votes.push(regions.lift(Vote { from, to, ..vote }));
                }
            }
        }
        regions.merge(&mut votes, MERGING);

        // A set takes the number and the cycles of its largest component, which has the lowest number.
        let mut leaders = BTreeMap::new();
        for (&component, &member) in &members {
            let (root, rise) = regions.find(member);
            leaders.entry(root).or_insert((component, rise));
        }
        let mut target = |member: u32| {
            let (root, rise) = regions.find(member);
            let (component, level) =
                leaders.get(&root).copied().unwrap_or((FIRST_OF_POINTS + root, 0));
            (component, rise - level)
        };
        let moved = members.iter().map(|(&component, &member)| (component, target(member)));
        let components = moved.filter(|(component, target)| *component != target.0).collect();
        let regions = (0..of_regions.len() as u32).map(target).collect();
        Self { components, regions, starts, blocks_across }
    }

    /// Rewrites the pixels `rect` of an unwrapped pair, whose `phase` is in radians.
    ///
    /// Components are joined, points take their phase from the network, and rejected pixels become
    /// NaN in component 0. `roles` holds each pixel's [`Role`]. `points` may be `None` if no role
    /// is a point.
    pub fn apply(
        &self,
        rect: Rect,
        roles: ArrayView2<u8>,
        points: Option<ArrayView2<PointPhase>>,
        mut phase: ArrayViewMut2<f32>,
        mut components: ArrayViewMut2<u32>,
    ) {
        if !self.components.is_empty() {
            let mut last = (0, None);
            Zip::from(&mut phase).and(&mut components).for_each(|phase, component| {
                if last.0 != *component {
                    last = (*component, self.components.get(component));
                }
                if let Some(&(joined, cycles)) = last.1 {
                    (*phase, *component) = (*phase + TAU * cycles as f32, joined);
                }
            });
        }
        let has_others =
            |line: &ArrayView1<u8>| line.fold(0, |most, &role| role.max(most)) > Role::Dense as u8;
        for (row, roles) in roles.outer_iter().enumerate().filter(|(_, line)| has_others(line)) {
            for (col, _) in roles.iter().enumerate().filter(|(_, role)| **role > Role::Dense as u8)
            {
                let block = (rect.top + row) / BLOCK.rows * self.blocks_across
                    + (rect.left + col) / BLOCK.cols;
                let unpacked = points.and_then(|points| points[(row, col)].unpack());
                let placed = unpacked.and_then(|(region, steps)| {
                    let start = *self.starts.get(block)? as usize;
                    let (component, cycles) = self.regions.get(start + region)?;
                    Some(((steps + STEPS * cycles) as f32 * STEP, *component))
                });
                (phase[(row, col)], components[(row, col)]) = placed.unwrap_or((f32::NAN, 0));
            }
        }
    }
}

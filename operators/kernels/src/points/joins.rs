//! Settles the votes of all blocks on one pair, and applies the outcome to that pair's pixels.

use std::collections::BTreeMap;
use std::f32::consts::TAU;

use ndarray::{ArrayView2, ArrayViewMut2, Zip};
use serde::{Deserialize, Serialize};
use swathflow_geometry::Rect;

use super::BLOCK;
use super::network::Role;
use super::pair::{DOUBT, MERGING, PointPhase};
use crate::angle::{STEP, STEPS};
use crate::unwrap::votes::{Regions, Vote};

/// Sets of points alone are numbered from here, above all components of unwrapping.
const FIRST_OF_POINTS: u32 = 1 << 31;

/// One block's regions in one pair, and the votes between them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BlockVotes {
    pub(super) rect: Rect,
    /// For each region, its component of unwrapping, or 0 if it has none.
    pub(super) components: Vec<u32>,
    pub(super) within: Vec<Vote>,
    /// To the regions of the next block on the right, and below.
    pub(super) beyond: [Vec<Vote>; 2],
}

/// A component, and the cycles to add to belong to it.
type Target = (u32, i32);

/// Where the network puts the regions and components of one pair.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Joins {
    /// The components that join one with a lower number.
    components: BTreeMap<u32, Target>,
    /// The regions of all blocks, row by row, and where each block's start.
    regions: Vec<Target>,
    starts: Vec<u32>,
    blocks_across: usize,
}

impl Joins {
    /// Merges regions and components wherever their arcs agree. `blocks` has all of an image's, in any order.
    pub fn settle(mut blocks: Vec<BlockVotes>) -> Self {
        blocks.sort_by_key(|block| block.rect);
        let blocks_across = blocks.iter().take_while(|block| block.rect.top == 0).count();
        let (mut starts, mut of_regions) = (Vec::new(), Vec::<u32>::new());
        for block in &blocks {
            starts.push(of_regions.len() as u32);
            of_regions.extend(&block.components);
        }
        let mut regions = Regions::new(vec![1; of_regions.len()]).strict(DOUBT);
        let mut members = BTreeMap::new();
        for (to, &component) in (0..).zip(&of_regions).filter(|it| *it.1 > 0) {
            regions.join(Vote {
                from: *members.entry(component).or_insert(to),
                to,
                cycles: 0,
                weight: 0.0,
            });
        }
        let mut votes = Vec::new();
        for (at, block) in blocks.iter().enumerate() {
            let lists = [
                (at, &block.within),
                (at + 1, &block.beyond[0]),
                (at + blocks_across, &block.beyond[1]),
            ];
            for (next, list) in lists {
                votes.extend(list.iter().map(|vote| {
                    regions.lift(Vote {
                        from: starts[at] + vote.from,
                        to: starts[next] + vote.to,
                        ..*vote
                    })
                }));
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
        Self {
            components: moved.filter(|(component, target)| *component != target.0).collect(),
            regions: (0..of_regions.len() as u32).map(target).collect(),
            starts,
            blocks_across,
        }
    }

    /// Rewrites the pixels `rect` of an unwrapped pair: components are joined, points take their phase from the
    /// network, and rejected pixels become no data. `points` may be absent where `roles` has none.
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
        for (row, roles) in roles.outer_iter().enumerate() {
            for (col, _) in roles.iter().enumerate().filter(|it| *it.1 > Role::Dense as u8) {
                let block = (rect.top + row) / BLOCK.rows * self.blocks_across
                    + (rect.left + col) / BLOCK.cols;
                let placed = points.and_then(|points| points[(row, col)].unpack()).and_then(
                    |(region, steps)| {
                        let (component, cycles) =
                            self.regions.get(*self.starts.get(block)? as usize + region)?;
                        Some(((steps + STEPS * cycles) as f32 * STEP, *component))
                    },
                );
                (phase[(row, col)], components[(row, col)]) = placed.unwrap_or((f32::NAN, 0));
            }
        }
    }
}

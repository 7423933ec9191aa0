//! Keeps regions from joining across a rupture, once the traces of the whole image are known.
//!
//! A block cuts its regions along the traces that it sees. It cannot see a stretch of whole cycles whose ends
//! lie in other blocks, so its regions span the rupture there. Those regions are not trusted,
//! and the regions on its two sides do not vote on each other.

use std::collections::BTreeSet;

use swathflow_geometry::{Rect, Shape};

use super::strip::{HALF_WIDTH, Strip};
use super::summary::{BlockSummary, RegionMap, STRIDE};
use super::traces::Traces;
use super::votes::{Regions, Rounds, Vote};

/// The weight of overruled votes beside a rupture that shows it to continue unseen: a few edges of good ground.
const CONTRADICTION: f32 = 1.5;
/// A region is beside a rupture if it comes within this many pixels of it.
const BESIDE: usize = 12;

/// The regions and borders of an image that its ruptures cut.
#[derive(Default)]
pub(super) struct Cuts {
    /// The regions that have ground on both sides of a rupture, or none beside it.
    spanning: BTreeSet<u32>,
    /// The pairs of regions that meet across a rupture, the lower number first.
    facing: BTreeSet<(u32, u32)>,
    /// The strips of each block that it did not cut by itself.
    pub strips: Vec<Vec<Strip>>,
}

/// The blocks' maps, each with the number of its first region in the image.
type Maps<'a> = [(&'a RegionMap, u32)];

impl Cuts {
    /// Finds the cuts in an image of `size`. Each block's regions are numbered from its entry in `starts`, and `pixels`
    /// has their sizes.
    pub fn find(
        summaries: &[BlockSummary],
        starts: &[u32],
        size: Shape,
        pixels: &[u64],
        trusted_votes: &[Vote],
    ) -> Self {
        let maps = summaries.iter().map(|summary| &summary.map);
        let maps = Vec::from_iter(maps.zip(starts.iter().copied()));
        let points =
            Vec::from_iter(summaries.iter().flat_map(|summary| &summary.trace_points).copied());
        let mut traces = Traces::follow(&points);
        traces.continue_to_near_edges(size);
        loop {
            let mut cuts = Self { strips: vec![Vec::new(); maps.len()], ..Self::default() };
            if !traces.has_rupture() {
                return cuts;
            }
            traces.strips().for_each(|strip| cuts.add(strip, &maps));
            // The throw that a trace has gained must end somewhere. If good ground takes it, the trace goes on.
            let overruled = cuts.overruled_weights(pixels, trusted_votes);
            let goes_on = |points: &[(usize, usize)]| {
                let beside = regions_beside(points, &maps).into_iter();
                beside.map(|region| overruled[region as usize]).sum::<f32>() > CONTRADICTION
            };
            if !traces.continue_further(size, goes_on) {
                return cuts;
            }
        }
    }

    fn add(&mut self, strip: Strip, maps: &Maps) {
        let (mut covered, mut sides) = (BTreeSet::new(), [BTreeSet::new(), BTreeSet::new()]);
        for (&(map, start), strips) in maps.iter().zip(&mut self.strips) {
            let before = covered.len();
            for pixel in strip.pixels(BESIDE as f32, map.window, STRIDE) {
                let Some(region) = map.region_at(pixel) else { continue };
                // Narrower than a block's own cut, so that the regions beside that are left alone.
                if strip.covers(pixel, HALF_WIDTH - 0.5) {
                    covered.insert(start + region);
                } else if let Some(side) = strip.side(pixel) {
                    sides[side].insert(start + region);
                }
            }
            if covered.len() > before {
                strips.push(strip);
            }
        }
        // Beside the end of a rupture, a region reaches both sides without covering it.
        let [left, right] = &sides;
        let is_spanning = |region: &&u32| left.contains(region) == right.contains(region);
        self.spanning.extend(covered.iter().filter(is_spanning));
        for &one in left.difference(right) {
            self.facing
                .extend(right.difference(left).map(|&other| (one.min(other), one.max(other))));
        }
    }

    /// Tells whether `region` lies across a rupture, and so is not trusted.
    pub fn spans(&self, region: u32) -> bool {
        self.spanning.contains(&region)
    }

    /// Tells whether `vote` may have been cast across a rupture.
    pub fn crosses(&self, &Vote { from, to, .. }: &Vote) -> bool {
        self.spans(from) || self.spans(to) || self.facing.contains(&(from.min(to), from.max(to)))
    }

    /// Merges the regions without crossing a rupture, and returns the weight of each one's overruled votes.
    fn overruled_weights(&self, pixels: &[u64], trusted_votes: &[Vote]) -> Vec<f32> {
        let votes = || trusted_votes.iter().filter(|vote| !self.crosses(vote));
        let (mut regions, mut weights) = (Regions::new(pixels.to_vec()), vec![0.0; pixels.len()]);
        regions.merge(&mut votes().copied().collect(), Rounds::TO_THE_END);
        for vote in votes().filter(|&&vote| regions.lift(vote).cycles != 0) {
            weights[vote.from as usize] += 0.5 * vote.weight;
            weights[vote.to as usize] += 0.5 * vote.weight;
        }
        // A jump that leaves a rupture through a spanning region shows only beyond it.
        for vote in trusted_votes {
            for (own, other) in [(vote.from, vote.to), (vote.to, vote.from)] {
                if self.spans(own) && !self.spans(other) {
                    weights[own as usize] =
                        f32::max(weights[own as usize], weights[other as usize]);
                }
            }
        }
        weights
    }
}

/// Lists the regions near any of `points`, which are rows and columns.
fn regions_beside(points: &[(usize, usize)], maps: &Maps) -> BTreeSet<u32> {
    let mut regions = BTreeSet::new();
    for &(map, start) in maps {
        let boxes =
            points.iter().map(|&(row, col)| Rect::pixel(row, col).grow(Shape::square(BESIDE)));
        for near in boxes.filter_map(|near| near.intersect(&map.window)) {
            let found = near.positions().step_by(STRIDE).filter_map(|pixel| map.region_at(pixel));
            regions.extend(found.map(|region| start + region));
        }
    }
    regions
}

//! Merges the regions of all blocks of an image, which gives each region its cycle offset and component.

use std::mem::take;

use serde::{Deserialize, Serialize};
use swathflow_geometry::{Rect, Shape};

use super::image::{component_numbers, min_component_size};
use super::ruptures::Cuts;
use super::strip::Strip;
use super::summary::BlockSummary;
use super::votes::{Regions, Rounds, TRUSTED_LEAD, Vote};

/// A region of fewer pixels needs [`PATCH_LEAD`] to join a component. Noise and steep ground leave many small regions,
/// so some have a lead by chance.
const PATCH: u64 = 4096;
const PATCH_LEAD: f32 = 0.3;

/// The cycle offset and the connected component of each region of one block, consistent across the whole image.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CycleOffsets {
    /// The [`BlockSummary::image`] of the block.
    pub image: usize,
    /// The block's pixels.
    pub rect: Rect,
    /// Each region's offset in cycles, and its component.
    pub(super) regions: Vec<(i32, u32)>,
    /// The strips along ruptures that show only in the whole image.
    pub(super) strips: Vec<Strip>,
}

/// Solves for the cycle offsets of all blocks of one image, and returns them in the blocks' row-major order.
///
/// The `summaries` may come in any order. Regions whose trusted pixels join them by a clear lead form one component;
/// the rest are joined by the best guess. The cycles that are added average about 0 over the trusted pixels.
///
/// # Panics
///
/// May panic unless there is exactly one summary for each block of the image.
pub fn solve_cycle_offsets(mut summaries: Vec<BlockSummary>) -> Vec<CycleOffsets> {
    summaries.sort_by_key(|summary| summary.rect);
    let mut starts = vec![0];
    for summary in &summaries {
        starts.push(starts[starts.len() - 1] + summary.regions.len() as u32);
    }
    let (mut trusted_votes, mut votes) = image_votes(&mut summaries, &starts);
    let sums = || summaries.iter().flat_map(|summary| &summary.regions);
    let last = summaries.last().map_or(Rect::default(), |summary| summary.rect);
    let size = Shape::new(last.bottom, last.right);
    let pixels = Vec::from_iter(sums().map(|&(pixels, _)| pixels));
    let cuts = Cuts::find(&summaries, &starts, size, &pixels, &trusted_votes);
    trusted_votes.retain(|vote| !cuts.crosses(vote));
    votes.iter_mut().filter(|vote| cuts.crosses(vote)).for_each(|vote| vote.weight *= Vote::GUESS);
    let mut regions = Regions::new(pixels);

    regions.merge(&mut trusted_votes, Rounds { least_lead: PATCH_LEAD, ..Rounds::TO_THE_END });
    let mut between_wide = trusted_votes.clone();
    between_wide.retain(|vote| regions.pixels(vote.from).min(regions.pixels(vote.to)) >= PATCH);
    regions.merge(&mut between_wide, Rounds { least_lead: TRUSTED_LEAD, ..Rounds::TO_THE_END });
    let (pieces, roots) = regions.number();
    let sizes = Vec::from_iter(roots.iter().map(|&root| regions.pixels(root)));
    let trusted =
        roots.iter().zip(&sizes).map(|(&root, &size)| if cuts.spans(root) { 0 } else { size });
    let components = component_numbers(&Vec::from_iter(trusted), min_component_size(size));
    regions.merge(&mut trusted_votes, Rounds { least_lead: TRUSTED_LEAD, ..Rounds::TO_THE_END });
    regions.merge(&mut votes, Rounds::TO_THE_END);

    let region_offsets =
        Vec::from_iter((0..regions.len() as u32).map(|region| regions.find(region).1));
    let cycles = sums()
        .zip(&region_offsets)
        .map(|(&(pixels, cycles), &offset)| cycles + pixels as i64 * i64::from(offset));
    let level =
        (cycles.sum::<i64>() as f64 / sizes.iter().sum::<u64>().max(1) as f64).round() as i32;
    let placed = |region: u32| {
        (region_offsets[region as usize] - level, components[pieces[region as usize].0 as usize])
    };
    let of_block = |((summary, span), strips): ((&BlockSummary, &[u32]), _)| CycleOffsets {
        image: summary.image,
        rect: summary.rect,
        regions: (span[0]..span[1]).map(placed).collect(),
        strips,
    };
    summaries.iter().zip(starts.windows(2)).zip(cuts.strips).map(of_block).collect()
}

/// Returns the trusted votes and all votes, with each block's regions numbered from its entry in `starts`. Adjacent
/// blocks vote through the pixels that both have unwrapped.
fn image_votes(summaries: &mut [BlockSummary], starts: &[u32]) -> (Vec<Vote>, Vec<Vote>) {
    let across = summaries.iter().take_while(|summary| summary.rect.top == 0).count();
    let (mut trusted_votes, mut votes) = (Vec::new(), Vec::new());
    for at in 0..summaries.len() {
        let in_image =
            |vote: Vote| Vote { from: starts[at] + vote.from, to: starts[at] + vote.to, ..vote };
        trusted_votes.extend(take(&mut summaries[at].trusted_votes).into_iter().map(in_image));
        votes.extend(take(&mut summaries[at].votes).into_iter().map(in_image));
        for (axis, next) in [at + 1, at + across].into_iter().enumerate() {
            let beyond = take(&mut summaries[at].beyond[axis]);
            for (along, (ours, weight)) in beyond.into_iter().enumerate() {
                let theirs = summaries[next].first[axis][along];
                let (from, to) = (starts[at] + ours.region(), starts[next] + theirs.region());
                let vote = Vote { from, to, cycles: ours.cycles() - theirs.cycles(), weight };
                vote.add_to(&mut votes);
                if ours.is_trusted() && theirs.is_trusted() {
                    vote.add_to(&mut trusted_votes);
                }
            }
        }
    }
    (trusted_votes, votes)
}

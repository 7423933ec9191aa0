//! Merges the regions of all blocks of an image.

use serde::{Deserialize, Serialize};
use swathflow_geometry::{Rect, Shape};

use super::ruptures::Cuts;
use super::swath::Swath;
use super::votes::{Regions, Rounds, Vote};
use super::{BlockSummary, TRUSTED_LEAD, component_numbers, least_component};

/// A piece of fewer pixels needs [`PATCH_LEAD`] to join a component. Noise and steep ground leave many such pieces, so some lead by chance.
const PATCH: u64 = 4096;
const PATCH_LEAD: f32 = 0.3;

/// Where the regions of one block lie in the whole image's phase.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CycleOffsets {
    /// The [`BlockSummary::image`] of its block.
    pub image: usize,
    /// The block's pixels.
    pub rect: Rect,
    /// Each region's rise in cycles, and its component.
    pub(super) regions: Vec<(i32, u32)>,
    /// The ground along ruptures that only the whole image shows.
    pub(super) swaths: Vec<Swath>,
}

/// A placement for each of an image's `outlines`, row by row. They may come in any order.
///
/// Regions that trusted ground joins, by a clear lead, are one component. The rest are joined by the best
/// guess. Over the trusted pixels, the cycles that are added average about 0.
pub fn solve_cycle_offsets(mut outlines: Vec<BlockSummary>) -> Vec<CycleOffsets> {
    outlines.sort_by_key(|outline| outline.rect);
    let mut starts = vec![0];
    for outline in &outlines {
        starts.push(starts[starts.len() - 1] + outline.regions.len() as u32);
    }
    let (mut firm_votes, mut votes) = image_votes(&mut outlines, &starts);
    let sums = || outlines.iter().flat_map(|outline| &outline.regions);
    let last = outlines.last().map_or(Rect::default(), |outline| outline.rect);
    let size = Shape::new(last.bottom, last.right);
    let pixels = Vec::from_iter(sums().map(|&(pixels, _)| pixels));
    let cuts = Cuts::find(&outlines, &starts, size, &pixels, &firm_votes);
    firm_votes.retain(|vote| !cuts.crosses(vote));
    votes.iter_mut().filter(|vote| cuts.crosses(vote)).for_each(|vote| vote.weight *= Vote::GUESS);
    let mut regions = Regions::new(pixels);

    regions.merge(&mut firm_votes, Rounds { least_lead: PATCH_LEAD, ..Rounds::TO_THE_END });
    let mut between_wide = firm_votes.clone();
    between_wide.retain(|vote| regions.pixels(vote.from).min(regions.pixels(vote.to)) >= PATCH);
    regions.merge(&mut between_wide, Rounds { least_lead: TRUSTED_LEAD, ..Rounds::TO_THE_END });
    let (pieces, roots) = regions.number();
    let sizes = Vec::from_iter(roots.iter().map(|&root| regions.pixels(root)));
    let trusted =
        roots.iter().zip(&sizes).map(|(&root, &size)| if cuts.spans(root) { 0 } else { size });
    let components = component_numbers(&Vec::from_iter(trusted), least_component(size));
    regions.merge(&mut firm_votes, Rounds { least_lead: TRUSTED_LEAD, ..Rounds::TO_THE_END });
    regions.merge(&mut votes, Rounds::TO_THE_END);

    let rises = Vec::from_iter((0..regions.len() as u32).map(|region| regions.find(region).1));
    let cycles = sums()
        .zip(&rises)
        .map(|(&(pixels, cycles), &rise)| cycles + pixels as i64 * i64::from(rise));
    let level =
        (cycles.sum::<i64>() as f64 / sizes.iter().sum::<u64>().max(1) as f64).round() as i32;
    let placed = |region: u32| {
        (rises[region as usize] - level, components[pieces[region as usize].0 as usize])
    };
    let placement = |((outline, span), swaths): ((&BlockSummary, &[u32]), _)| CycleOffsets {
        image: outline.image,
        rect: outline.rect,
        regions: (span[0]..span[1]).map(placed).collect(),
        swaths,
    };
    outlines.iter().zip(starts.windows(2)).zip(cuts.swaths).map(placement).collect()
}

/// The firm votes and all votes, with each block's regions numbered from its place in `starts`. Two
/// blocks vote through the pixels that both have unwrapped.
fn image_votes(outlines: &mut [BlockSummary], starts: &[u32]) -> (Vec<Vote>, Vec<Vote>) {
    let across = outlines.iter().take_while(|outline| outline.rect.top == 0).count();
    let (mut firm_votes, mut votes) = (Vec::new(), Vec::new());
    for at in 0..outlines.len() {
        let in_image =
            |vote: Vote| Vote { from: starts[at] + vote.from, to: starts[at] + vote.to, ..vote };
        firm_votes.extend(std::mem::take(&mut outlines[at].firm_votes).into_iter().map(in_image));
        votes.extend(std::mem::take(&mut outlines[at].votes).into_iter().map(in_image));
        for (axis, next) in [at + 1, at + across].into_iter().enumerate() {
            for (along, (ours, weight)) in
                std::mem::take(&mut outlines[at].beyond[axis]).into_iter().enumerate()
            {
                let theirs = outlines[next].first[axis][along];
                let vote = Vote {
                    from: starts[at] + ours.region(),
                    to: starts[next] + theirs.region(),
                    cycles: ours.cycles() - theirs.cycles(),
                    weight,
                };
                vote.add_to(&mut votes);
                if ours.is_trusted() && theirs.is_trusted() {
                    vote.add_to(&mut firm_votes);
                }
            }
        }
    }
    (firm_votes, votes)
}

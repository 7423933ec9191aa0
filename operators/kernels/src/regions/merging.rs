use std::cmp::Reverse;
use std::collections::BinaryHeap;

use serde::{Deserialize, Serialize};

use super::Region;

/// What merging needs to know of a region.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Mergeable {
    label: u32,
    pixels: u64,
    rows: (u32, u32),
    colour: Box<[f32]>,
    /// Only for a region that is too small.
    neighbours: Vec<u32>,
}

impl Mergeable {
    /// From a whole region with its neighbours, whose bands are its colour.
    pub fn new(region: &Region, min_size: u64) -> Self {
        let neighbours = region
            .neighbours
            .iter()
            .filter(|_| region.pixels < min_size)
            .map(|(label, _)| *label)
            .collect();
        let colour =
            region.bands.iter().map(|band| band.mean().unwrap_or_default() as f32).collect();
        Self { label: region.label, pixels: region.pixels, rows: region.rows, colour, neighbours }
    }
}

/// New labels for a segmentation in which small regions have joined others.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Merges {
    /// In order, the labels that are gone, and for each the old label of what it is now part of.
    gone: Vec<u32>,
    into: Vec<u32>,
    /// The most rows that a region now spans.
    pub largest_extent: usize,
}

impl Merges {
    /// Smallest first, joins each region under `min_size` to the neighbour nearest in mean colour, until
    /// only islands are left that small. `regions` have the labels from 1 to their number.
    pub fn find(mut regions: Vec<Mergeable>, min_size: u64) -> Self {
        regions.push(Mergeable::default());
        regions.sort_unstable_by_key(|region| region.label);
        let mut joined: Vec<_> = (0..regions.len() as u32).collect();
        let resolve = |joined: &[u32], mut label: u32| {
            while joined[label as usize] != label {
                label = joined[label as usize];
            }
            label
        };
        let too_small = |region: &Mergeable| {
            (region.pixels < min_size).then_some(Reverse((region.pixels, region.label)))
        };
        let mut queue: BinaryHeap<_> = regions.iter().filter_map(too_small).collect();
        while let Some(Reverse((pixels, label))) = queue.pop() {
            let small = &regions[label as usize];
            let distance = |other: u32| {
                let gaps = small
                    .colour
                    .iter()
                    .zip(&regions[other as usize].colour)
                    .map(|(ours, theirs)| (ours - theirs).powi(2));
                (gaps.sum::<f32>().to_bits(), other)
            };
            let others = small
                .neighbours
                .iter()
                .map(|&other| resolve(&joined, other))
                .filter(|&other| other != label);
            // One that has grown since it was queued has a later entry.
            let Some((_, into)) = others.map(distance).min().filter(|_| small.pixels == pixels)
            else {
                continue;
            };
            let (small, large) =
                (std::mem::take(&mut regions[label as usize]), &mut regions[into as usize]);
            joined[label as usize] = into;
            large.pixels += small.pixels;
            large.rows = (large.rows.0.min(small.rows.0), large.rows.1.max(small.rows.1));
            let share = small.pixels as f32 / large.pixels as f32;
            large
                .colour
                .iter_mut()
                .zip(&small.colour)
                .for_each(|(mean, added)| *mean += (added - *mean) * share);
            if let Some(entry) = too_small(large) {
                large.neighbours.extend(small.neighbours);
                queue.push(entry);
            }
        }
        let gone: Vec<_> =
            (0..joined.len() as u32).filter(|&label| joined[label as usize] != label).collect();
        let largest_extent = regions
            .iter()
            .map(|region| (region.rows.1 - region.rows.0) as usize)
            .max()
            .unwrap_or(0);
        Self {
            into: gone.iter().map(|&label| resolve(&joined, label)).collect(),
            gone,
            largest_extent,
        }
    }

    /// How many regions have joined others.
    pub fn count(&self) -> usize {
        self.gone.len()
    }

    /// The new label for `label`. The new ones keep their order, and have no gaps.
    pub fn relabel(&self, label: u32) -> u32 {
        let kept = self.gone.binary_search(&label).map_or(label, |at| self.into[at]);
        kept - self.gone.partition_point(|&gone| gone < kept) as u32
    }
}

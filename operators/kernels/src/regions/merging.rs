use std::cmp::Reverse;
use std::collections::BinaryHeap;

use ndarray::{Array2, ArrayView2};
use serde::{Deserialize, Serialize};

use super::Region;

/// The size, mean colour and neighbours of a region, from which [`Merges`] are found.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RegionSummary {
    label: u32,
    pixels: u64,
    rows: (u32, u32),
    colour: Box<[f32]>,
    /// The adjacent labels, kept only for a region that is too small.
    neighbours: Vec<u32>,
}

impl RegionSummary {
    /// Summarises a whole region, measured with its neighbours, whose bands are its colour.
    pub fn new(region: &Region, min_size: u64) -> Self {
        let neighbours = region.neighbours.iter().filter(|_| region.pixels < min_size);
        let neighbours = neighbours.map(|(label, _)| *label).collect();
        let colour =
            region.bands.iter().map(|band| band.mean().unwrap_or_default() as f32).collect();
        Self { label: region.label, pixels: region.pixels, rows: region.rows, colour, neighbours }
    }
}

/// New labels for a segmentation in which small regions have joined others.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Merges {
    /// The labels that were merged away, in order.
    removed: Vec<u32>,
    /// The old label of the region that each removed label is now part of.
    into: Vec<u32>,
    /// The most rows that a region now spans.
    pub largest_extent: usize,
}

impl Merges {
    /// Merges each region under `min_size` pixels, smallest first, into the neighbour nearest in mean
    /// colour, until only islands are left that small.
    ///
    /// # Panics
    ///
    /// Panics unless `regions` have the labels from 1 to their number.
    pub fn find(mut regions: Vec<RegionSummary>, min_size: u64) -> Self {
        regions.push(RegionSummary::default());
        regions.sort_unstable_by_key(|region| region.label);
        let mut joined: Vec<_> = (0..regions.len() as u32).collect();
        let resolve = |joined: &[u32], mut label: u32| {
            while joined[label as usize] != label {
                label = joined[label as usize];
            }
            label
        };
        let too_small = |region: &RegionSummary| {
            (region.pixels < min_size).then_some(Reverse((region.pixels, region.label)))
        };
        let mut queue: BinaryHeap<_> = regions.iter().filter_map(too_small).collect();
        while let Some(Reverse((pixels, label))) = queue.pop() {
            let small = &regions[label as usize];
            let distance = |other: u32| {
                let colours = small.colour.iter().zip(&regions[other as usize].colour);
                let gaps = colours.map(|(ours, theirs)| (ours - theirs).powi(2));
                (gaps.sum::<f32>().to_bits(), other)
            };
            let others = small.neighbours.iter().map(|&other| resolve(&joined, other));
            let nearest = others.filter(|&other| other != label).map(distance).min();
            // One that has grown since it was queued has a later entry.
            let Some((_, into)) = nearest.filter(|_| small.pixels == pixels) else {
                continue;
            };
            let small = std::mem::take(&mut regions[label as usize]);
            let large = &mut regions[into as usize];
            joined[label as usize] = into;
            large.pixels += small.pixels;
            large.rows = (large.rows.0.min(small.rows.0), large.rows.1.max(small.rows.1));
            let share = small.pixels as f32 / large.pixels as f32;
            for (mean, added) in large.colour.iter_mut().zip(&small.colour) {
                *mean += (added - *mean) * share;
            }
            if let Some(entry) = too_small(large) {
                large.neighbours.extend(small.neighbours);
                queue.push(entry);
            }
        }
        let removed: Vec<_> =
            (0..joined.len() as u32).filter(|&label| joined[label as usize] != label).collect();
        let extents = regions.iter().map(|region| region.rows.1 - region.rows.0);
        let largest_extent = extents.max().unwrap_or(0) as usize;
        let into = removed.iter().map(|&label| resolve(&joined, label)).collect();
        Self { removed, into, largest_extent }
    }

    /// Returns the number of regions that have joined others.
    pub fn count(&self) -> usize {
        self.removed.len()
    }

    /// Returns `labels` after the merges. The new labels keep their order, have no gaps, and 0 stays 0.
    pub fn relabel(&self, labels: ArrayView2<u32>) -> Array2<u32> {
        let (mut old, mut new) = (0, 0);
        labels.mapv(|label| {
            // Labels come in runs, so most need no search.
            if label != old {
                let kept = self.removed.binary_search(&label).map_or(label, |at| self.into[at]);
                old = label;
                new = kept - self.removed.partition_point(|&removed| removed < kept) as u32;
            }
            new
        })
    }
}

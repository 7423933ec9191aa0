use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use swathflow_tiles::{ImageTime, Status, Tile, bail};
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::vec::Map;

use super::home_of;
use swathflow_tiles::fold;

/// How well two segmentations agree, over the pixels that have a label in both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Agreement {
    /// Those pixels.
    pub pixels: u64,
    /// For the labels and then for the reference: the pixels that lie in the segment of the other one
    /// that their own segment overlaps most.
    matched: [u64; 2],
}

impl Agreement {
    /// The memory that a pair of overlapping segments takes.
    pub const BYTES_PER_OVERLAP: usize = 64;

    /// The share of pixels that lie in their segment's best match in the reference.
    pub fn precision(&self) -> f64 {
        self.matched[0] as f64 / self.pixels as f64
    }

    /// The share of pixels that lie in their reference segment's best match.
    pub fn recall(&self) -> f64 {
        self.matched[1] as f64 / self.pixels as f64
    }

    /// The harmonic mean of the two.
    pub fn f_measure(&self) -> f64 {
        2.0 / (self.precision().recip() + self.recall().recip())
    }
}

/// The paper's measure of a segmentation against a reference.
pub trait ScoreLabels<'scope, T: ImageTime> {
    /// From (labels, reference) over the same pixels, their agreement, on worker 0, once the whole image
    /// has come. Workers hold the overlaps of their segments, and fail beyond `max_overlaps` each.
    ///
    /// ```
    /// use ndarray::array;
    /// use swathflow_slic::regions::ScoreLabels;
    /// use swathflow_tiles::timely::dataflow::operators::ToStream;
    /// use swathflow_tiles::{Tile, run_locally};
    ///
    /// let scores = run_locally(1, |scope, status| {
    ///     let (labels, reference) = (Tile::whole(array![[[1, 2, 3, 3]]]), Tile::whole(array![[[5, 5, 6, 6]]]));
    ///     [(labels, reference)].to_stream(scope).score_labels(100, status)
    /// })?;
    /// assert_eq!((scores[0].precision(), scores[0].recall()), (1.0, 0.75));
    /// # Ok::<(), swathflow_tiles::Error>(())
    /// ```
    fn score_labels(self, max_overlaps: usize, status: &Status) -> StreamVec<'scope, T, Agreement>;
}

/// Whether it is seen from the reference, the segment there, the other one, and their common pixels.
type Overlap = (bool, u32, u32, u32);

impl<'scope, T: ImageTime> ScoreLabels<'scope, T> for StreamVec<'scope, T, (Tile<u32>, Tile<u32>)> {
    fn score_labels(self, max_overlaps: usize, status: &Status) -> StreamVec<'scope, T, Agreement> {
        let peers = self.scope().peers();
        let errors = status.clone();
        let overlaps_in = |(labels, reference): (Tile<u32>, Tile<u32>)| {
            if labels.rect() != reference.rect() {
                bail!("labels of {} came with a reference of {}", labels.rect(), reference.rect());
            }
            let mut overlaps = FxHashMap::<_, u32>::default();
            for (ours, mut theirs) in labels.lines().zip(reference.lines()) {
                for run in ours.chunk_by(u32::eq) {
                    let under = theirs.split_off(..run.len()).expect("the rows are of one length");
                    for both in under.chunk_by(u32::eq).filter(|both| run[0] > 0 && both[0] > 0) {
                        *overlaps.entry((run[0], both[0])).or_default() += both.len() as u32;
                    }
                }
            }
            Ok(overlaps)
        };
        let both_ways = |((ours, theirs), pixels)| {
            [(false, ours, theirs, pixels), (true, theirs, ours, pixels)]
        };
        let overlaps = self.flat_map(move |tiles| {
            errors.accept(overlaps_in(tiles)).into_iter().flatten().flat_map(both_ways)
        });
        let to_home = Exchange::new(move |overlap: &Overlap| home_of(overlap.1, peers) as u64);
        let shares = fold(overlaps, to_home, Vec::new(), status, move |all, overlap| {
            all.push(overlap);
            if all.len() > 2 * max_overlaps {
                bail!(
                    "over {} pairs of segments overlap, too many for the memory budget; raise --memory",
                    max_overlaps * peers
                );
            }
            Ok(())
        });
        fold(
            shares.map(agreement),
            Exchange::new(|_| 0),
            Agreement::default(),
            status,
            |total, share: Agreement| {
                *total = Agreement {
                    pixels: total.pixels + share.pixels,
                    matched: [0, 1].map(|side| total.matched[side] + share.matched[side]),
                };
                Ok(())
            },
        )
    }
}

fn agreement(mut overlaps: Vec<Overlap>) -> Agreement {
    overlaps.sort_unstable();
    let pixels =
        |overlaps: &[Overlap]| overlaps.iter().map(|overlap| u64::from(overlap.3)).sum::<u64>();
    let mut share = Agreement::default();
    for segment in overlaps.chunk_by(|one, other| (one.0, one.1) == (other.0, other.1)) {
        let from_reference = segment[0].0;
        share.matched[usize::from(from_reference)] +=
            segment.chunk_by(|one, other| one.2 == other.2).map(pixels).max().unwrap_or(0);
        share.pixels += if from_reference { 0 } else { pixels(segment) };
    }
    share
}

use serde::{Deserialize, Serialize};
use swathflow_kernels::regions::count_overlaps;
use swathflow_tiles::fold;
use swathflow_tiles::prelude::*;
use timely::dataflow::channels::pact::Exchange;

use super::{BoundaryRecall, worker_of};

/// The agreement of a segmentation with a reference, by the largest overlap of each segment, over the
/// pixels that have a label in both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OverlapScore {
    /// The number of pixels that have a label in both.
    pub pixels: u64,
    /// The pixels in each segment's largest overlap, summed over the labels' segments and over the
    /// reference's.
    matched: [u64; 2],
    /// The pixels of each overlap or of the rest of its segment, whichever are fewer, summed.
    leaked: u64,
    /// The reference's boundary pixels that the labels find, and all of them.
    boundaries: [u64; 2],
}

impl OverlapScore {
    /// The bytes that a pair of overlapping segments takes.
    pub const BYTES_PER_OVERLAP: usize = 64;

    /// Returns the share of pixels that lie in their segment's best match in the reference.
    pub fn precision(&self) -> f64 {
        self.matched[0] as f64 / self.pixels as f64
    }

    /// Returns the share of pixels that lie in their reference segment's best match.
    pub fn recall(&self) -> f64 {
        self.matched[1] as f64 / self.pixels as f64
    }

    /// Returns the harmonic mean of precision and recall.
    pub fn f_measure(&self) -> f64 {
        2.0 / (self.precision().recip() + self.recall().recip())
    }

    /// Returns the accuracy of the best classification of whole segments, which is the precision.
    pub fn achievable_accuracy(&self) -> f64 {
        self.precision()
    }

    /// Returns Neubert and Protzel's undersegmentation error, from 0 to 1.
    pub fn undersegmentation_error(&self) -> f64 {
        self.leaked as f64 / self.pixels as f64
    }

    /// Returns the share of the reference's boundary pixels that the labels find, or 1 if it has none.
    pub fn boundary_recall(&self) -> f64 {
        let [found, all] = self.boundaries;
        if all == 0 { 1.0 } else { found as f64 / all as f64 }
    }

    fn add(&mut self, other: Self) {
        self.pixels += other.pixels;
        self.matched = [0, 1].map(|side| self.matched[side] + other.matched[side]);
        self.leaked += other.leaked;
        self.boundaries = [0, 1].map(|at| self.boundaries[at] + other.boundaries[at]);
    }
}

type Scores<'scope, T> = StreamVec<'scope, T, OverlapScore>;

/// The operator that scores a segmentation against a reference, by its overlaps and its boundaries.
pub trait ScoreLabels<'scope, T: ImageTime> {
    /// Scores each (core, labels, reference), whose tiles cover the same pixels: the core, and the halo that
    /// `recall` needs. The score comes on worker 0, once the whole image has come.
    ///
    /// Workers hold the overlaps of their segments, and fail beyond
    /// `max_overlaps` each.
    ///
    /// ```
    /// use ndarray::array;
    /// use swathflow_slic::prelude::*;
    ///
    /// let scores = run_locally(1, |scope, status| {
    ///     let (labels, reference) = (Tile::whole(array![[[1, 2, 3, 3]]]), Tile::whole(array![[[5, 5, 6, 6]]]));
    ///     let recall = swathflow_slic::regions::BoundaryRecall { distance: 0, counts_outlines: false };
    ///     [(labels.rect(), labels, reference)].to_stream(scope).score_labels(recall, 100, status)
    /// })?;
    /// assert_eq!((scores[0].precision(), scores[0].recall()), (1.0, 0.75));
    /// assert_eq!((scores[0].boundary_recall(), scores[0].undersegmentation_error()), (1.0, 0.0));
    /// # Ok::<(), Error>(())
    /// ```
    fn score_labels(
        self,
        recall: BoundaryRecall,
        max_overlaps: usize,
        status: &Status,
    ) -> Scores<'scope, T>;
}

/// One overlap: whether it is seen from the reference, the segment on that side, the other segment, and
/// their common pixels.
type Overlap = (bool, u32, u32, u32);

impl<'scope, T: ImageTime> ScoreLabels<'scope, T>
    for StreamVec<'scope, T, (Rect, Tile<u32>, Tile<u32>)>
{
    fn score_labels(
        self,
        recall: BoundaryRecall,
        max_overlaps: usize,
        status: &Status,
    ) -> Scores<'scope, T> {
        let peers = self.scope().peers();
        let counted = self.work("CountOverlaps", status, move |(core, labels, reference)| {
            let window = labels.rect();
            let cores = labels.crop(core).zip(reference.crop(core));
            let Some((ours, theirs)) = cores.filter(|_| window == reference.rect()) else {
                bail!("labels of {window} came with a reference of {}", reference.rect());
            };
            let (labels, reference) = (labels.plane_view(0), reference.plane_view(0));
            let boundaries = recall.count(labels, reference, core.relative_to(&window));
            Ok((boundaries, count_overlaps(ours.plane_view(0), theirs.plane_view(0))))
        });
        let both_ways = |((ours, theirs), pixels)| {
            [(false, ours, theirs, pixels), (true, theirs, ours, pixels)]
        };
        let (of_boundaries, overlaps) = counted.fork(move |(boundaries, overlaps)| {
            let share = OverlapScore { boundaries, ..OverlapScore::default() };
            (Some(share), overlaps.into_iter().flat_map(both_ways))
        });
        let by_label = Exchange::new(move |overlap: &Overlap| worker_of(overlap.1, peers) as u64);
        let shares = fold(overlaps, by_label, Vec::new(), status, move |all, overlap| {
            all.push(overlap);
            if all.len() > 2 * max_overlaps {
                let most = max_overlaps * peers;
                bail!("over {most} pairs of segments overlap, too many for the memory budget");
            }
            Ok(())
        });
        let to_first = Exchange::new(|_| 0);
        let shares = shares.map(score).concat(of_boundaries);
        let total = fold(shares, to_first, OverlapScore::default(), status, |total, share| {
            total.add(share);
            Ok(())
        });
        total.flat_map(|total| (total.pixels > 0).then_some(total))
    }
}

/// Scores the segments whose overlaps one worker has.
fn score(mut overlaps: Vec<Overlap>) -> OverlapScore {
    overlaps.sort_unstable();
    let pixels =
        |overlaps: &[Overlap]| overlaps.iter().map(|overlap| u64::from(overlap.3)).sum::<u64>();
    let mut share = OverlapScore::default();
    for segment in overlaps.chunk_by(|one, other| (one.0, one.1) == (other.0, other.1)) {
        let from_reference = segment[0].0;
        share.matched[usize::from(from_reference)] +=
            segment.chunk_by(|one, other| one.2 == other.2).map(pixels).max().unwrap_or(0);
        if !from_reference {
            let (size, parts) = (pixels(segment), segment.chunk_by(|one, other| one.2 == other.2));
            share.pixels += size;
            share.leaked += parts.map(pixels).map(|inside| inside.min(size - inside)).sum::<u64>();
        }
    }
    share
}

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use swathflow_kernels::regions::count_labels;
use swathflow_tiles::fold;
use swathflow_tiles::prelude::*;
use timely::dataflow::channels::pact::Exchange;

use super::worker_of;

/// The name of the [`Status`] total that counts the labels in a census.
pub const LABELS_COUNTED: &str = "labels counted";

/// For each label in one worker's tiles, its number of pixels in the whole image and the worker where its parts meet.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LabelCounts(FxHashMap<u32, (u64, u32)>);

impl LabelCounts {
    /// The most bytes that a label takes, while the tables grow.
    pub const BYTES_PER_LABEL: usize = 100;

    /// Returns the number of pixels with `label`, if it is counted here.
    pub fn pixels(&self, label: u32) -> Option<u64> {
        self.0.get(&label).map(|(pixels, _)| *pixels)
    }

    /// Returns the same one of the workers that have `label` in their tiles, on all of them.
    pub(super) fn home(&self, label: u32) -> Option<usize> {
        self.0.get(&label).map(|(_, home)| *home as usize)
    }
}

/// A label and a worker that has it in its tiles.
type Sighting = (u32, u32);

/// The operator that counts each label's pixels, so that regions which are not connected can be
/// measured.
pub trait TakeCensus<'scope, T: ImageTime> {
    /// Counts the pixels of each label above 0, in all planes. Once the whole image has come, each worker gets the counts of
    /// the labels in its own tiles of `grid`. It holds no tile. A worker that would have more than
    /// `max_labels` fails.
    ///
    /// ```
    /// use swathflow_slic::prelude::*;
    ///
    /// let shares = run_locally(1, |scope, status| {
    ///     let grid = Grid::new(Shape::new(2, 3), Shape::square(2));
    ///     [Tile::whole(ndarray::array![[[7, 0, 7], [7, 2, 2]]])].to_stream(scope).take_census(&grid, 100, status)
    /// })?;
    /// assert_eq!([7, 2, 0].map(|label| shares[0].pixels(label)), [Some(3), Some(2), None]);
    /// # Ok::<(), Error>(())
    /// ```
    fn take_census(self, grid: &Grid, max_labels: usize, status: &Status) -> Shares<'scope, T>;
}

type Shares<'scope, T> = StreamVec<'scope, T, LabelCounts>;

impl<'scope, T: ImageTime> TakeCensus<'scope, T> for StreamVec<'scope, T, Tile<u32>> {
    fn take_census(self, grid: &Grid, max_labels: usize, status: &Status) -> Shares<'scope, T> {
        let (grid, peers) = (grid.clone(), self.scope().peers());
        let check = move |labels: usize| {
            if labels > max_labels {
                bail!("over {} labels are too many for the memory budget", max_labels * peers);
            }
            Ok(())
        };
        let counts = self.flat_map(move |labels| {
            let part = |id| Some((grid.owner(id, peers) as u32, labels.crop(grid.rect(id))?));
            let parts = grid.overlapping(labels.rect()).filter_map(part);
            Vec::from_iter(parts.flat_map(|(owner, part)| {
                let planes = 0..part.planes();
                let counts = planes.flat_map(move |plane| count_labels(part.plane_view(plane)));
                counts.map(move |(label, pixels)| ((label, owner), pixels))
            }))
        });
        let by_label =
            Exchange::new(move |((label, _), _): &(Sighting, u64)| worker_of(*label, peers) as u64);
        let sums =
            fold(counts, by_label, FxHashMap::default(), status, move |sums, (seen, pixels)| {
                *sums.entry(seen).or_default() += pixels;
                check(sums.len())
            });
        let totals = status.clone();
        let answers = sums.flat_map(move |sums| answers(sums, &totals));
        let to_owner = Exchange::new(|((_, owner), _): &(Sighting, _)| u64::from(*owner));
        fold(
            answers,
            to_owner,
            LabelCounts::default(),
            status,
            move |share, ((label, _), count)| {
                share.0.insert(label, count);
                check(share.0.len())
            },
        )
    }
}

/// Gives each sighting its label's pixels, and the worker that has most of them.
fn answers(sums: FxHashMap<Sighting, u64>, status: &Status) -> Vec<(Sighting, (u64, u32))> {
    let mut all = Vec::from_iter(sums.into_iter().map(|(seen, pixels)| (seen, (pixels, seen.1))));
    all.sort_unstable_by_key(|&((label, _), count)| (label, count));
    let mut labels = 0;
    for same in all.chunk_by_mut(|one, other| one.0.0 == other.0.0) {
        let pixels = same.iter().map(|(_, (pixels, _))| pixels).sum();
        let (_, (_, home)) = same[same.len() - 1];
        same.iter_mut().for_each(|(_, count)| *count = (pixels, home));
        labels += 1;
    }
    status.count(LABELS_COUNTED, labels);
    all
}

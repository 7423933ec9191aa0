use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use swathflow_kernels::regions::count_labels;
use swathflow_tiles::fold;
use swathflow_tiles::prelude::*;
use timely::dataflow::channels::pact::Exchange;

use super::worker_of;

/// The number of pixels of each label that is routed to one worker.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LabelCounts(FxHashMap<u32, u64>);

impl LabelCounts {
    /// The most bytes that a label takes, while the table grows.
    pub const BYTES_PER_LABEL: usize = 60;

    /// Returns the number of pixels with `label`, if it is counted here.
    pub fn pixels(&self, label: u32) -> Option<u64> {
        self.0.get(&label).copied()
    }
}

/// The operator that counts each label's pixels, so that regions which are not connected can be
/// measured.
pub trait TakeCensus<'scope, T: ImageTime> {
    /// Counts the pixels of each label above 0 on that label's worker, and gives each worker's share
    /// once the whole image has come. It holds no tile. A worker that would have more than `max_labels`
    /// fails.
    ///
    /// ```
    /// use swathflow_slic::prelude::*;
    ///
    /// let shares = run_locally(1, |scope, status| {
    ///     [Tile::whole(ndarray::array![[[7, 0, 7], [7, 2, 2]]])].to_stream(scope).take_census(100, status)
    /// })?;
    /// assert_eq!([7, 2, 0].map(|label| shares[0].pixels(label)), [Some(3), Some(2), None]);
    /// # Ok::<(), Error>(())
    /// ```
    fn take_census(self, max_labels: usize, status: &Status) -> StreamVec<'scope, T, LabelCounts>;
}

impl<'scope, T: ImageTime> TakeCensus<'scope, T> for StreamVec<'scope, T, Tile<u32>> {
    fn take_census(self, max_labels: usize, status: &Status) -> StreamVec<'scope, T, LabelCounts> {
        let peers = self.scope().peers();
        let counts = self.flat_map(|labels| count_labels(labels.plane_view(0)));
        let by_label =
            Exchange::new(move |(label, _): &(u32, u64)| worker_of(*label, peers) as u64);
        fold(counts, by_label, LabelCounts::default(), status, move |share, (label, pixels)| {
            *share.0.entry(label).or_default() += pixels;
            if share.0.len() > max_labels {
                bail!("over {} labels are too many for the memory budget", max_labels * peers);
            }
            Ok(())
        })
    }
}

use rustc_hash::FxHashMap;
use swathflow_tiles::{ImageTime, Status, Tile, bail};
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::vec::Map;

use super::home_of;
use swathflow_tiles::fold;

/// The number of pixels of each label, for the labels of one or more workers.
#[derive(Clone, Debug, Default)]
pub struct LabelCounts(FxHashMap<u32, u64>);

impl LabelCounts {
    /// The most memory that a label takes, while the table grows.
    pub const BYTES_PER_LABEL: usize = 60;

    /// The number of pixels with `label`, if it is known here.
    pub fn pixels(&self, label: u32) -> Option<u64> {
        self.0.get(&label).copied()
    }
}

/// The first pass over labels that may not be connected.
pub trait TakeCensus<'scope, T: ImageTime> {
    /// Each worker's share of the count, once the whole image has come. A worker that would have more
    /// than `max_labels` fails.
    ///
    /// ```
    /// use swathflow_slic::regions::TakeCensus;
    /// use swathflow_tiles::timely::dataflow::operators::ToStream;
    /// use swathflow_tiles::{Tile, run_locally};
    ///
    /// let shares = run_locally(1, |scope, status| {
    ///     [Tile::whole(ndarray::array![[[7, 0, 7], [7, 2, 2]]])].to_stream(scope).take_census(100, status)
    /// })?;
    /// assert_eq!([7, 2, 0].map(|label| shares[0].pixels(label)), [Some(3), Some(2), None]);
    /// # Ok::<(), swathflow_tiles::Error>(())
    /// ```
    fn take_census(self, max_labels: usize, status: &Status) -> StreamVec<'scope, T, LabelCounts>;
}

impl<'scope, T: ImageTime> TakeCensus<'scope, T> for StreamVec<'scope, T, Tile<u32>> {
    fn take_census(self, max_labels: usize, status: &Status) -> StreamVec<'scope, T, LabelCounts> {
        let peers = self.scope().peers();
        let counts = self.flat_map(|labels| {
            let mut counts = FxHashMap::<u32, u64>::default();
            for run in
                labels.lines().flat_map(|line| line.chunk_by(u32::eq)).filter(|run| run[0] != 0)
            {
                *counts.entry(run[0]).or_default() += run.len() as u64;
            }
            counts
        });
        let to_home = Exchange::new(move |(label, _): &(u32, u64)| home_of(*label, peers) as u64);
        fold(counts, to_home, LabelCounts::default(), status, move |census, (label, pixels)| {
            *census.0.entry(label).or_default() += pixels;
            if census.0.len() > max_labels {
                bail!(
                    "there are over {} labels, too many for the memory budget; raise --memory",
                    max_labels * peers
                );
            }
            Ok(())
        })
    }
}

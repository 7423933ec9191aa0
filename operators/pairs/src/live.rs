use differential_dataflow::lattice::Lattice;
use differential_dataflow::{ExchangeData, Hashable, VecCollection};
use timely::progress::Timestamp;

use crate::{Acquisition, Network};

/// An incrementally maintained network of pairs, for stacks whose acquisitions come and go.
pub trait PairNetwork<'scope, T: Timestamp + Lattice, K, D> {
    /// Maps a collection of (stack, item) to one of (stack, (earlier, later)), with the pairs that `network` allows.
    ///
    /// Items must sort in order of time, and `describe` returns each one's day and baseline. A change adds and retracts
    /// only the pairs that it affects, once its timestamp is complete.
    ///
    /// Each stack is routed to one worker, which holds its items and pairs. A change costs one pass over those.
    ///
    /// # Examples
    ///
    /// ```
    /// use std::sync::mpsc::channel;
    /// use differential_dataflow::input::Input;
    /// use swathflow_pairs::prelude::*;
    ///
    /// let (sender, changes) = channel();
    /// timely::execute_directly(move |worker| {
    ///     let mut days = worker.dataflow::<u64, _, _>(|scope| {
    ///         let (input, days) = scope.new_collection_from([((), 0), ((), 24)]);
    ///         let network = Network { nearest: Some(1), ..Network::default() };
    ///         days.pair_network(network, |&day| Acquisition { day, baseline: None })
    ///             .inspect(move |&(((), pair), time, change)| sender.send((time, pair, change)).unwrap());
    ///         input
    ///     });
    ///     days.advance_to(1);
    ///     days.insert(((), 12));
    /// });
    /// let mut changes = Vec::from_iter(changes);
    /// changes.sort();
    /// assert_eq!(changes, [(0, (0, 24), 1), (1, (0, 12), 1), (1, (0, 24), -1), (1, (12, 24), 1)]);
    /// ```
    fn pair_network(
        self,
        network: Network,
        describe: impl Fn(&D) -> Acquisition + 'static,
    ) -> VecCollection<'scope, T, (K, (D, D))>;
}

impl<'scope, T, K, D> PairNetwork<'scope, T, K, D> for VecCollection<'scope, T, (K, D)>
where
    T: Timestamp + Lattice + Ord,
    K: ExchangeData + Hashable,
    D: ExchangeData,
{
    fn pair_network(
        self,
        network: Network,
        describe: impl Fn(&D) -> Acquisition + 'static,
    ) -> VecCollection<'scope, T, (K, (D, D))> {
        self.reduce(move |_, items, pairs| {
            let present =
                Vec::from_iter(items.iter().filter(|(_, count)| *count > 0).map(|&(item, _)| item));
            let table = network.table(&Vec::from_iter(present.iter().map(|item| describe(item))));
            let pair = |&(one, other): &(usize, usize)| {
                ((present[one].clone(), present[other].clone()), 1)
            };
            pairs.extend(table.pairs().iter().map(pair));
        })
    }
}

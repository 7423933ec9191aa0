use std::collections::{BTreeMap, HashMap};

use timely::ExchangeData;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator;
use timely::dataflow::operators::vec::Broadcast;
use timely::order::TotalOrder;
use timely::progress::Timestamp;

use crate::with_table::{TableRows, with_table};
use crate::{Indexed, Pair};

/// Pair selection by a cartesian product and a filter.
pub trait CartesianPairs<'scope, T: Timestamp, V> {
    /// Produces the pairs of [`select_pairs`](crate::SelectPairs::select_pairs), by forming all N² pairs and keeping
    /// those in `table`.
    ///
    /// Every item is broadcast to every worker, and held until the frontier passes its timestamp. Pairs wait for the
    /// whole table.
    ///
    /// # Examples
    ///
    /// ```
    /// use swathflow_pairs::prelude::*;
    /// use timely::dataflow::operators::capture::{Capture, Extract};
    ///
    /// let sums = timely::example(|scope| {
    ///     let items = (0..4).map(|index| Indexed { index, part: 0, value: 10 * index });
    ///     (items.to_stream(scope).cartesian_pairs([(0, 1), (2, 3)].to_stream(scope)))
    ///         .map(|(first, second)| first.value + second.value)
    ///         .capture()
    /// });
    /// assert_eq!(sums.extract()[0].1, [10, 50]);
    /// ```
    fn cartesian_pairs(self, table: TableRows<'scope, T>) -> StreamVec<'scope, T, Pair<V>>;
}

impl<'scope, T, V> CartesianPairs<'scope, T, V> for StreamVec<'scope, T, Indexed<V>>
where
    T: Timestamp + TotalOrder,
    V: ExchangeData + Clone,
{
    fn cartesian_pairs(self, table: TableRows<'scope, T>) -> StreamVec<'scope, T, Pair<V>> {
        let (index, peers) = (self.scope().index(), self.scope().peers());
        let all = self.broadcast().unary_frontier(Pipeline, "Cartesian", |_, _| {
            let mut times = BTreeMap::<T, HashMap<usize, Vec<Indexed<V>>>>::new();
            move |(input, frontier), output| {
                input.for_each(|time, items| {
                    let Some(least) = time.least() else { return };
                    let (parts, mut session) =
                        (times.entry(least.clone()).or_default(), output.session(&time));
                    for item in items.drain(..) {
                        let earlier = parts.entry(item.part).or_default();
                        let pairs =
                            earlier.iter().flat_map(|other| [(other, &item), (&item, other)]);
                        let pairs = pairs.chain([(&item, &item)]);
                        let ours = pairs.filter(|(_, second)| second.index % peers == index);
                        session
                            .give_iterator(ours.map(|(one, other)| (one.clone(), other.clone())));
                        earlier.push(item);
                    }
                });
                times.retain(|time, _| frontier.less_equal(time));
            }
        });
        with_table(all, table, |pair: Pair<V>, table| {
            Vec::from_iter(table.contains(pair.0.index, pair.1.index).then_some(pair))
        })
    }
}

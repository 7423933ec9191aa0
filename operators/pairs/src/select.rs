use std::collections::{BTreeMap, BTreeSet, HashMap};

use timely::ExchangeData;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::Operator;
use timely::order::TotalOrder;
use timely::progress::Timestamp;

use crate::with_table::{TableRows, with_table};
use crate::{Indexed, Pair};

/// Pair selection by a broadcast table and a join.
pub trait SelectPairs<'scope, T: Timestamp, V> {
    /// Pairs the items named by each (first, second) in `table`, once for each part that both have.
    ///
    /// The table may come from any workers, and applies to the items of its own timestamp. Each part of an item must
    /// come at most once.
    ///
    /// Items wait for the whole table, but not for all items. Each is sent once to every worker that needs it, and is
    /// freed there with its last pair or, if a partner never comes, when the frontier passes.
    ///
    /// # Examples
    ///
    /// ```
    /// use swathflow_pairs::prelude::*;
    /// use timely::dataflow::operators::capture::{Capture, Extract};
    ///
    /// let words = timely::example(|scope| {
    ///     let items = "abcd".char_indices().map(|(index, value)| Indexed { index, part: 0, value });
    ///     (items.to_stream(scope).select_pairs([(0, 1), (0, 3), (2, 3)].to_stream(scope)))
    ///         .map(|(first, second)| format!("{}{}", first.value, second.value))
    ///         .capture()
    /// });
    /// assert_eq!(words.extract()[0].1, ["ab", "ad", "cd"]);
    /// ```
    fn select_pairs(self, table: TableRows<'scope, T>) -> StreamVec<'scope, T, Pair<V>>;
}

/// An item on its way to a worker, with the pairs that it is in there.
type Routed<V> = (usize, Indexed<V>, Vec<(usize, usize)>);

impl<'scope, T, V> SelectPairs<'scope, T, V> for StreamVec<'scope, T, Indexed<V>>
where
    T: Timestamp + TotalOrder,
    V: ExchangeData + Clone,
{
    fn select_pairs(self, table: TableRows<'scope, T>) -> StreamVec<'scope, T, Pair<V>> {
        let peers = self.scope().peers();
        let routed = with_table(self, table, move |item: Indexed<V>, table| {
            let mut by_worker = BTreeMap::<usize, Vec<_>>::new();
            for pair in table.involving(item.index) {
                by_worker.entry(table.owner(pair.1, item.part, peers)).or_default().push(pair);
            }
            by_worker.into_iter().map(|(worker, pairs)| (worker, item.clone(), pairs)).collect()
        });
        join(routed)
    }
}

/// Sends each item to its worker, which emits each pair as soon as it has both items.
fn join<T: Timestamp + TotalOrder, V: ExchangeData + Clone>(
    routed: StreamVec<'_, T, Routed<V>>,
) -> StreamVec<'_, T, Pair<V>> {
    let to_worker = Exchange::new(|routed: &Routed<V>| routed.0 as u64);
    routed.unary_frontier(to_worker, "JoinPairs", |_, _| {
        // For each time, by index and part: an item, and how many of its pairs are still to make.
        let mut times = BTreeMap::<T, HashMap<(usize, usize), (Indexed<V>, usize)>>::new();
        move |(input, frontier), output| {
            input.for_each(|time, records| {
                let Some(least) = time.least() else { return };
                let (held, mut session) =
                    (times.entry(least.clone()).or_default(), output.session(&time));
                for (_, item, pairs) in records.drain(..) {
                    let part = item.part;
                    held.insert((item.index, part), (item, pairs.len()));
                    for (first, second) in pairs {
                        let both = held.get(&(first, part)).zip(held.get(&(second, part)));
                        let Some((one, other)) = both else { continue };
                        session.give((one.0.clone(), other.0.clone()));
                        for index in BTreeSet::from([first, second]) {
                            let (_, left) = held.get_mut(&(index, part)).expect("found above");
                            *left -= 1;
                            if *left == 0 {
                                held.remove(&(index, part));
                            }
                        }
                    }
                }
            });
            times.retain(|time, _| frontier.less_equal(time));
        }
    })
}

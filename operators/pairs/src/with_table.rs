//! Makes the table of pairs available to every worker.

use std::collections::BTreeMap;
use std::sync::Arc;

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::vec::Broadcast;
use timely::dataflow::operators::{Capability, Operator};
use timely::order::TotalOrder;
use timely::progress::Timestamp;

use crate::PairTable;

/// A stream of the (first, second) indices of the wanted pairs.
pub(crate) type TableRows<'scope, T> = StreamVec<'scope, T, (usize, usize)>;

/// Collects and sorts each timestamp's table on worker 0, and broadcasts it. A process's workers share one copy.
fn broadcast_table<T: Timestamp + TotalOrder>(
    table: TableRows<'_, T>,
) -> StreamVec<'_, T, Arc<PairTable>> {
    let whole = table.unary_frontier(Exchange::new(|_| 0), "SortTable", |_, _| {
        let mut rows = BTreeMap::<T, (Capability<T>, Vec<(usize, usize)>)>::new();
        move |(input, frontier), output| {
            input.for_each(|time, pairs| {
                if let Some(time) = time.retain_least(0) {
                    rows.entry(time.time().clone()).or_insert((time, Vec::new())).1.append(pairs);
                }
            });
            while let Some(complete) =
                rows.first_entry().filter(|first| !frontier.less_equal(first.key()))
            {
                let (time, pairs) = complete.remove();
                output.session(&time).give(Arc::new(PairTable::from_iter(pairs)));
            }
        }
    });
    whole.broadcast()
}

/// Maps each record with the table of its time once that is complete.
pub(crate) fn with_table<'scope, T: Timestamp + TotalOrder, D: 'static, R: 'static>(
    records: StreamVec<'scope, T, D>,
    table: TableRows<'scope, T>,
    logic: impl Fn(D, &PairTable) -> Vec<R> + 'static,
) -> StreamVec<'scope, T, R> {
    records.binary_frontier(broadcast_table(table), Pipeline, Pipeline, "WithTable", |_, _| {
        let mut tables = BTreeMap::<T, Arc<PairTable>>::new();
        let mut waiting = Vec::<(Capability<T>, Vec<D>)>::new();
        move |(records, record_frontier), (table, table_frontier), output| {
            table.for_each(|time, whole| tables.extend(time.least().cloned().zip(whole.pop())));
            records.for_each(|time, batch| {
                waiting.extend(time.retain_least(0).map(|time| (time, std::mem::take(batch))))
            });
            let is_settled =
                |time: &T| tables.contains_key(time) || !table_frontier.less_equal(time);
            for (time, batch) in waiting.extract_if(.., |(time, _)| is_settled(time.time())) {
                if let Some(table) = tables.get(time.time()) {
                    let mapped = batch.into_iter().flat_map(|record| logic(record, table));
                    output.session(&time).give_iterator(mapped);
                }
            }
            tables.retain(|time, _| record_frontier.less_equal(time));
        }
    })
}

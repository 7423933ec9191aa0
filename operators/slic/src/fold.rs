use std::collections::BTreeMap;

use swathflow_tiles::{ImageTime, Result, Status};
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::ParallelizationContract;
use timely::dataflow::operators::Operator;

/// Folds each image's records on the worker that `pact` sends them to, and gives the result when the
/// image is complete. A worker that gets no record gives nothing.
pub(crate) fn fold<'scope, T: ImageTime, D: 'static, S: Clone + 'static>(
    records: StreamVec<'scope, T, D>,
    pact: impl ParallelizationContract<T, Vec<D>>,
    empty: S,
    status: &Status,
    add: impl Fn(&mut S, D) -> Result<()> + 'static,
) -> StreamVec<'scope, T, S> {
    let status = status.clone();
    records.unary_frontier(pact, "Fold", move |_, _| {
        let mut images = BTreeMap::new();
        move |(input, frontier), output| {
            input.for_each(|time, records| {
                let Some(time) = time.retain_least(0) else { return };
                let (_, state) =
                    images.entry(time.time().clone()).or_insert_with(|| (time, empty.clone()));
                status.accept(records.drain(..).try_for_each(|record| add(state, record)));
            });
            while let Some(complete) =
                images.first_entry().filter(|image| !frontier.less_equal(image.key()))
            {
                let (time, state) = complete.remove();
                output.session(&time).give(state);
            }
        }
    })
}

use std::collections::BTreeMap;

use timely::ExchangeData;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::{Exchange, ParallelizationContract};
use timely::dataflow::operators::Operator;

use crate::{ImageTime, Result, Status};

/// Folds each image's records into a clone of `empty`, on the worker that `pact` routes them to: timely's
/// `Pipeline` leaves them where they are, and its `Exchange` sends them by a key.
///
/// Each worker holds one state for each open image, and emits it once the frontier has passed the image's timestamp. A
/// worker that gets no record emits nothing. An error from `add` goes to `status`.
///
/// # Examples
///
/// ```
/// use swathflow_tiles::fold;
/// use swathflow_tiles::prelude::*;
/// use timely::dataflow::channels::pact::Pipeline;
///
/// let sums = run_locally(2, |scope, status| {
///     fold((1..=4).to_stream(scope), Pipeline, 0, status, |sum, value| Ok(*sum += value))
/// })?;
/// assert_eq!(sums, [10, 10]);
/// # Ok::<(), Error>(())
/// ```
pub fn fold<'scope, T: ImageTime, D: 'static, S: Clone + 'static>(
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

/// Collects all of each image's records on worker 0, in no fixed order, once the image is complete.
///
/// ```
/// use swathflow_tiles::collect_records;
/// use swathflow_tiles::prelude::*;
///
/// let all = run_locally(3, |scope, status| collect_records([1u8].to_stream(scope), status))?;
/// assert_eq!(all, [[1, 1, 1]]);
/// # Ok::<(), Error>(())
/// ```
pub fn collect_records<'scope, T: ImageTime, D: ExchangeData + Clone>(
    records: StreamVec<'scope, T, D>,
    status: &Status,
) -> StreamVec<'scope, T, Vec<D>> {
    fold(records, Exchange::new(|_| 0), Vec::new(), status, |all, record| {
        all.push(record);
        Ok(())
    })
}

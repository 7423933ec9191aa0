use std::collections::BTreeMap;
use std::rc::Rc;

use swathflow_tiles::prelude::*;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator;

/// Holds each image's records on their worker until that has the image's one summary, and pairs them with it.
/// An image without a summary has failed, and its records are dropped.
pub(crate) fn with_summary<'scope, T: ImageTime, D: 'static, S: 'static>(
    records: StreamVec<'scope, T, D>,
    summaries: StreamVec<'scope, T, Rc<S>>,
) -> StreamVec<'scope, T, (Rc<S>, D)> {
    records.binary_frontier(summaries, Pipeline, Pipeline, "WithSummary", |_, _| {
        let (mut known, mut waiting) = (BTreeMap::new(), Vec::new());
        move |(records, records_frontier), (summaries, summaries_frontier), output| {
            summaries.for_each(|time, batch| known.extend(time.least().cloned().zip(batch.pop())));
            records.for_each(|time, batch| {
                waiting.extend(time.retain_least(0).map(|time| (time, std::mem::take(batch))));
            });
            waiting.retain_mut(|(time, batch)| {
                let Some(summary) = known.get(time.time()) else {
                    return summaries_frontier.less_equal(time.time());
                };
                let paired = batch.drain(..).map(|record| (Rc::clone(summary), record));
                output.session(time).give_iterator(paired);
                false
            });
            known.retain(|image, _| records_frontier.less_equal(image));
        }
    })
}

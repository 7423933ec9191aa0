use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator;
use timely::progress::Timestamp;

use crate::{Result, Status, TIME_IN, catch_panic};

/// The time after which the operator yields its worker, at the end of a record.
const TIME_SLICE: Duration = Duration::from_millis(1);

/// A `map` for costly work that can fail.
pub trait Work<'scope, T: Timestamp, D> {
    /// Maps each record with `logic`, and yields between records so that the worker's messages and other operators keep
    /// moving.
    ///
    /// Records stay on their worker, and are queued until they are processed. An error or a panic goes to `status`, after
    /// which records are dropped. The time spent is added to the status under `name`.
    ///
    /// # Examples
    ///
    /// ```
    /// use swathflow_tiles::prelude::*;
    ///
    /// let outcome = run_locally(1, |scope, status| {
    ///     ["1", "two"].to_stream(scope).work("Parse", status, |text| text.parse::<u8>().context(|| text))
    /// });
    /// assert_eq!(outcome.unwrap_err().to_string(), "two: invalid digit found in string");
    /// ```
    fn work<R: 'static>(
        self,
        name: &str,
        status: &Status,
        logic: impl FnMut(D) -> Result<R> + 'static,
    ) -> StreamVec<'scope, T, R>;
}

impl<'scope, T: Timestamp, D: 'static> Work<'scope, T, D> for StreamVec<'scope, T, D> {
    fn work<R: 'static>(
        self,
        name: &str,
        status: &Status,
        mut logic: impl FnMut(D) -> Result<R> + 'static,
    ) -> StreamVec<'scope, T, R> {
        let (scope, status) = (self.scope(), status.clone());
        let name_in_errors = format!("the operator {name}");
        let total = format!("{TIME_IN}{name}");
        self.unary(Pipeline, name, move |_, info| {
            let activator = scope.activator_for(info.address);
            let mut queue = VecDeque::new();
            let mut logic = move |record| catch_panic(&name_in_errors, || logic(record))?;
            move |input, output| {
                input.for_each(|time, records| {
                    let time = Rc::new(time.retain_stamp(0));
                    queue.extend(records.drain(..).map(|record| (Rc::clone(&time), record)));
                });
                let started = Instant::now();
                while let Some((time, record)) = queue.pop_front() {
                    if status.has_failed() {
                        queue.clear();
                    } else if let Some(result) = status.accept(logic(record)) {
                        output.session(&*time).give(result);
                    }
                    if started.elapsed() > TIME_SLICE && !queue.is_empty() {
                        activator.activate();
                        break;
                    }
                }
                status.count(&total, started.elapsed().as_nanos() as u64);
            }
        })
    }
}

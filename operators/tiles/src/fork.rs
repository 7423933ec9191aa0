use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::generic::OutputBuilder;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::progress::Timestamp;
use timely::progress::operate::FrontierInterest;

/// Splitting one stream into two, without cloning its records.
pub trait Fork<'scope, T: Timestamp, D> {
    /// Turns each record into any number of records on each of two streams: typically a tile's state, which stays, and
    /// messages about it, which travel.
    ///
    /// Records stay on their worker, and none is held.
    ///
    /// # Examples
    ///
    /// ```
    /// use swathflow_tiles::prelude::*;
    ///
    /// let letters = run_locally(1, |scope, _| {
    ///     let (_words, letters) = ["ab", "c"].to_stream(scope).fork(|word| (Some(word), word.chars()));
    ///     letters
    /// });
    /// assert_eq!(letters, Ok(vec!['a', 'b', 'c']));
    /// ```
    fn fork<A, B>(
        self,
        logic: impl FnMut(D) -> (A, B) + 'static,
    ) -> (StreamVec<'scope, T, A::Item>, StreamVec<'scope, T, B::Item>)
    where
        A: IntoIterator<Item: 'static>,
        B: IntoIterator<Item: 'static>;
}

impl<'scope, T: Timestamp, D: 'static> Fork<'scope, T, D> for StreamVec<'scope, T, D> {
    fn fork<A, B>(
        self,
        mut logic: impl FnMut(D) -> (A, B) + 'static,
    ) -> (StreamVec<'scope, T, A::Item>, StreamVec<'scope, T, B::Item>)
    where
        A: IntoIterator<Item: 'static>,
        B: IntoIterator<Item: 'static>,
    {
        let mut builder = OperatorBuilder::new("Fork".to_owned(), self.scope());
        let mut input = builder.new_input(self, Pipeline);
        builder.set_notify_for(0, FrontierInterest::Never);
        let ((first, firsts), (second, seconds)) = (builder.new_output(), builder.new_output());
        let (mut first, mut second) = (OutputBuilder::from(first), OutputBuilder::from(second));
        builder.build(|_| {
            move |_| {
                let (mut first, mut second) = (first.activate(), second.activate());
                input.for_each(|time, records| {
                    let (mut first, mut second) = (first.session(&time), second.session(&time));
                    for (ones, others) in records.drain(..).map(&mut logic) {
                        first.give_iterator(ones.into_iter());
                        second.give_iterator(others.into_iter());
                    }
                });
            }
        });
        (firsts, seconds)
    }
}

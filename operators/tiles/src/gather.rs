use std::collections::BTreeMap;

use timely::ExchangeData;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::Operator;

use crate::{Error, ImageTime, Result, Status};

/// What one worker collects for one image, and passes on piece by piece as it becomes complete.
pub trait Gathering: 'static {
    /// What the worker had itself.
    type Local: 'static;
    /// What workers send each other.
    type Message: ExchangeData;
    /// What is passed on.
    type Output: 'static;

    /// Takes a local record, and adds to `ready` whatever that completes.
    fn keep(&mut self, local: Self::Local, ready: &mut Vec<Self::Output>) -> Result<()>;

    /// Takes a message, and adds to `ready` whatever that completes.
    fn receive(&mut self, message: Self::Message, ready: &mut Vec<Self::Output>) -> Result<()>;

    /// Describes something that is still waiting, if anything is.
    fn waiting(&self) -> Option<String>;
}

/// The operator behind every exchange between tiles. Each of `messages` goes to the worker that it
/// is paired with, and there joins `locals` in a [`Gathering`] that `begin` makes for each image.
///
/// Nothing that waits holds a capability: it goes on under that of the record that completes it. So
/// an image with a tile missing ends in an error in `status`, and not in a dataflow that never ends.
pub fn gather<'scope, T: ImageTime, G: Gathering>(
    name: &str,
    locals: StreamVec<'scope, T, G::Local>,
    messages: StreamVec<'scope, T, (usize, G::Message)>,
    status: &Status,
    begin: impl Fn() -> G + 'static,
) -> StreamVec<'scope, T, G::Output> {
    let status = status.clone();
    let to_worker = Exchange::new(|(worker, _): &(usize, G::Message)| *worker as u64);
    locals.binary_frontier(messages, Pipeline, to_worker, name, move |_, _| {
        let (mut images, mut ready) = (BTreeMap::<T, G>::new(), Vec::new());
        move |(locals, local_frontier), (messages, message_frontier), output| {
            locals.for_each(|time, records| {
                let Some(image) = time.least() else { return };
                let gathering = images.entry(image.clone()).or_insert_with(&begin);
                status.accept(
                    records.drain(..).try_for_each(|local| gathering.keep(local, &mut ready)),
                );
                output.session(&time).give_iterator(ready.drain(..));
            });
            messages.for_each(|time, records| {
                let Some(image) = time.least() else { return };
                let gathering = images.entry(image.clone()).or_insert_with(&begin);
                status.accept(
                    records
                        .drain(..)
                        .try_for_each(|(_, message)| gathering.receive(message, &mut ready)),
                );
                output.session(&time).give_iterator(ready.drain(..));
            });
            images.retain(|image, gathering| {
                let open = local_frontier.less_equal(image) || message_frontier.less_equal(image);
                if let Some(what) = (!open).then(|| gathering.waiting()).flatten() {
                    status.fail(Error::failed(format!(
                        "the image at time {image:?} ended with {what} incomplete"
                    )));
                }
                open
            });
        }
    })
}

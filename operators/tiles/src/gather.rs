use std::collections::BTreeMap;

use timely::ExchangeData;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::Operator;

use crate::{Error, ImageTime, Result, Status};

/// The state that one worker keeps for one image in [`gather`]. It emits each output as soon as that is complete.
pub trait Gathering: 'static {
    /// A record that stays on its worker.
    type Local: 'static;
    /// A record that is sent between workers.
    type Message: ExchangeData;
    /// A completed result.
    type Output: 'static;

    /// Takes a local record, and adds to `ready` whatever that completes.
    ///
    /// # Errors
    ///
    /// Fails if the record is invalid. [`gather`] records the error in its status.
    fn keep(&mut self, local: Self::Local, ready: &mut Vec<Self::Output>) -> Result<()>;

    /// Takes a message, and adds to `ready` whatever that completes.
    ///
    /// # Errors
    ///
    /// Fails if the message is invalid. [`gather`] records the error in its status.
    fn receive(&mut self, message: Self::Message, ready: &mut Vec<Self::Output>) -> Result<()>;

    /// Describes an output that is still incomplete, if there is one, for the error at the end of the image.
    fn waiting(&self) -> Option<String>;
}

/// Joins local records with messages from other workers. Every exchange between tiles is built on it.
///
/// Each `(worker, message)` goes to that worker, where it meets `locals` in a [`Gathering`] that `begin` creates for
/// each image. The state is freed when the frontier passes the image's timestamp.
///
/// Waiting state holds no capability: an output is emitted under that of the record that completes it. So an image with
/// a missing tile ends in an error in `status`, and not in a dataflow that never ends.
///
/// # Examples
///
/// ```
/// use swathflow_tiles::prelude::*;
/// use swathflow_tiles::{Gathering, gather};
///
/// /// Adds a worker's own number to the one that it is sent.
/// struct Sum(Option<usize>);
///
/// impl Gathering for Sum {
///     type Local = usize;
///     type Message = usize;
///     type Output = usize;
///
///     fn keep(&mut self, number: usize, ready: &mut Vec<usize>) -> Result<()> {
///         match self.0.take() {
///             Some(first) => ready.push(first + number),
///             None => self.0 = Some(number),
///         }
///         Ok(())
///     }
///
///     fn receive(&mut self, number: usize, ready: &mut Vec<usize>) -> Result<()> {
///         self.keep(number, ready)
///     }
///
///     fn waiting(&self) -> Option<String> {
///         self.0.map(|_| "a sum".to_owned())
///     }
/// }
///
/// let mut sums = run_locally(3, |scope, status| {
///     let own = scope.index();
///     let to_next = [((own + 1) % 3, 10 * own)].to_stream(scope);
///     gather("Sum", [own].to_stream(scope), to_next, status, || Sum(None))
/// })?;
/// sums.sort();
/// assert_eq!(sums, [1, 12, 20]);
/// # Ok::<(), Error>(())
/// ```
pub fn gather<'scope, T: ImageTime, G: Gathering>(
    name: &str,
    locals: StreamVec<'scope, T, G::Local>,
    messages: StreamVec<'scope, T, (usize, G::Message)>,
    status: &Status,
    begin: impl Fn() -> G + 'static,
) -> StreamVec<'scope, T, G::Output> {
    let (status, operator) = (status.clone(), name.to_owned());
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
                        "{operator}: the image at time {image:?} ended with {what} incomplete"
                    )));
                }
                open
            });
        }
    })
}

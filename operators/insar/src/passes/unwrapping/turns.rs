//! Flow control within one worker, which has one block or image in work at a time.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use swathflow_tiles::prelude::*;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator;
use timely::scheduling::Activator;

/// The queues in which one worker's blocks wait for their turn. Clones share them.
#[derive(Clone, Default)]
pub struct Turns(Rc<State>);

#[derive(Default)]
struct State {
    is_taken: Cell<bool>,
    /// The length of each queue, and its operator. Later queues go first.
    queues: RefCell<Vec<(usize, Activator)>>,
}

impl Turns {
    /// Passes on one of `records` whenever the last turn has [ended](Self::end), and no queue that was made
    /// later has a record. After an error it drops them.
    pub fn queue<'scope, D: 'static>(
        &self,
        records: StreamVec<'scope, u64, D>,
        status: &Status,
    ) -> StreamVec<'scope, u64, D> {
        let (scope, state, status) = (records.scope(), Rc::clone(&self.0), status.clone());
        records.unary(Pipeline, "Turn", move |_, info| {
            let waker = scope.worker().sync_activator_for(info.address.to_vec());
            // A turn that has failed never ends. The worker may have finished by then.
            status.on_failure(move || waker.activate().unwrap_or_default());
            let place = state.queues.borrow().len();
            state.queues.borrow_mut().push((0, scope.activator_for(info.address)));
            let mut queue = VecDeque::new();
            move |input, output| {
                input.for_each(|time, records| {
                    let time = Rc::new(time.retain_stamp(0));
                    queue.extend(records.drain(..).map(|record| (Rc::clone(&time), record)));
                });
                if status.has_failed() {
                    queue.clear();
                }
                let mut queues = state.queues.borrow_mut();
                let is_first = queues[place + 1..].iter().all(|(length, _)| *length == 0);
                if is_first
                    && !state.is_taken.get()
                    && let Some((time, record)) = queue.pop_front()
                {
                    state.is_taken.set(true);
                    output.session(&*time).give(record);
                }
                queues[place].0 = queue.len();
            }
        })
    }

    /// Ends the present turn.
    pub fn end(&self) {
        self.0.is_taken.set(false);
        self.0.queues.borrow().iter().for_each(|(_, operator)| operator.activate());
    }
}

/// Writes the layers of each rectangle of `results` to `sink`, and calls `stored` once it has all of them.
/// The next result must wait for that.
pub fn store<'scope>(
    results: StreamVec<'scope, u64, (Rect, Layers)>,
    sink: &dyn Sink,
    status: &Status,
    stored: impl Fn() + Clone + 'static,
) -> StreamVec<'scope, u64, ()> {
    let (layer_count, owed) = (sink.layer_count(), Rc::new(Cell::new(0)));
    let (pixels, at_once) = (Rc::clone(&owed), stored.clone());
    let layers = results.map(move |(rect, layers)| {
        pixels.set(rect.area() * layer_count);
        (layer_count == 0).then(&at_once);
        layers
    });
    let blocks = sink.write(layers, &sink.blocks(), status).filter(move |_| layer_count > 0);
    discard(blocks.inspect(move |block| {
        owed.update(|pixels| pixels - block.rect.area());
        (owed.get() == 0).then(&stored);
    }))
}

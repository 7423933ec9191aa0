use std::collections::HashMap;

use bincode::{DefaultOptions, Options};
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
use serde_bytes::ByteBuf;
use timely::ExchangeData;
use timely::dataflow::StreamVec;

use crate::{Fork, Gathering, Grid, ImageTime, Result, Status, TileId, gather};

/// One round of messages between adjacent tiles.
pub trait ShareWithNeighbours<'scope, T: ImageTime, S> {
    /// Sends `message_for(state, neighbour)` from each tile to each of the up to eight tiles around it. Emits each
    /// (tile, state) with the messages that it received, ordered by the sender's number.
    ///
    /// States must be on their tile's owner, and stay there. Each is held only until its own neighbours' messages have
    /// come, so a chain of rounds runs down the image as a wavefront.
    ///
    /// # Examples
    ///
    /// ```
    /// use swathflow_tiles::prelude::*;
    ///
    /// let grid = Grid::new(Shape::new(1, 3), Shape::new(1, 1));
    /// let mut received = run_locally(2, move |scope, status| {
    ///     let states = grid.owned_by(scope.index(), scope.peers()).map(|id| (id, 10 * id));
    ///     states.to_stream(scope).share_with_neighbours(&grid, status, |state, _| *state)
    /// })?;
    /// received.sort();
    /// assert_eq!(received, [(0, 0, vec![10]), (1, 10, vec![0, 20]), (2, 20, vec![10])]);
    /// # Ok::<(), Error>(())
    /// ```
    fn share_with_neighbours<M: ExchangeData>(
        self,
        grid: &Grid,
        status: &Status,
        message_for: impl Fn(&S, TileId) -> M + 'static,
    ) -> StreamVec<'scope, T, (TileId, S, Vec<M>)>;
}

impl<'scope, T: ImageTime, S: 'static> ShareWithNeighbours<'scope, T, S>
    for StreamVec<'scope, T, (TileId, S)>
{
    fn share_with_neighbours<M: ExchangeData>(
        self,
        grid: &Grid,
        status: &Status,
        message_for: impl Fn(&S, TileId) -> M + 'static,
    ) -> StreamVec<'scope, T, (TileId, S, Vec<M>)> {
        let peers = self.scope().peers();
        let (senders, grid) = (grid.clone(), grid.clone());
        let totals = status.clone();
        let (states, messages) = self.fork(move |(id, state)| {
            let message = |to| (senders.owner(to, peers), (to, id, message_for(&state, to)));
            let messages: Vec<_> = senders.neighbours(id).map(message).collect();
            totals.count_message(&messages);
            (
                Some((id, state)),
                messages.into_iter().map(|(worker, message)| (worker, Packed(message))),
            )
        });
        gather("ShareWithNeighbours", states, messages, status, move || Inboxes {
            grid: grid.clone(),
            open: HashMap::new(),
        })
    }
}

/// A message whose integers take only the bytes that they need, if it leaves its process. Most are small.
struct Packed<M>(M);

impl<M: Serialize> Serialize for Packed<M> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes = DefaultOptions::new().serialize(&self.0).map_err(ser::Error::custom)?;
        serializer.serialize_bytes(&bytes)
    }
}

impl<'de, M: DeserializeOwned> Deserialize<'de> for Packed<M> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = ByteBuf::deserialize(deserializer)?;
        DefaultOptions::new().deserialize(&bytes).map(Self).map_err(de::Error::custom)
    }
}

struct Inbox<S, M> {
    state: Option<S>,
    messages: Vec<(TileId, M)>,
    expected: usize,
}

struct Inboxes<S, M> {
    grid: Grid,
    open: HashMap<TileId, Inbox<S, M>>,
}

impl<S, M> Inboxes<S, M> {
    fn update(
        &mut self,
        id: TileId,
        ready: &mut Vec<(TileId, S, Vec<M>)>,
        change: impl FnOnce(&mut Inbox<S, M>),
    ) {
        let empty = || Inbox {
            state: None,
            messages: Vec::new(),
            expected: self.grid.neighbours(id).count(),
        };
        let inbox = self.open.entry(id).or_insert_with(empty);
        change(inbox);
        if let Some(state) = inbox.state.take_if(|_| inbox.messages.len() == inbox.expected) {
            inbox.messages.sort_by_key(|(from, _)| *from);
            ready.push((id, state, inbox.messages.drain(..).map(|(_, message)| message).collect()));
            self.open.remove(&id);
        }
    }
}

impl<S: 'static, M: ExchangeData> Gathering for Inboxes<S, M> {
    type Local = (TileId, S);
    type Message = Packed<(TileId, TileId, M)>;
    type Output = (TileId, S, Vec<M>);

    fn keep(&mut self, (id, state): Self::Local, ready: &mut Vec<Self::Output>) -> Result<()> {
        self.update(id, ready, |inbox| inbox.state = Some(state));
        Ok(())
    }

    fn receive(
        &mut self,
        Packed((to, from, message)): Self::Message,
        ready: &mut Vec<Self::Output>,
    ) -> Result<()> {
        self.update(to, ready, |inbox| inbox.messages.push((from, message)));
        Ok(())
    }

    fn waiting(&self) -> Option<String> {
        self.open.keys().min().map(|&id| format!("the surroundings of {}", self.grid.rect(id)))
    }
}

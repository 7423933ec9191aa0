use std::collections::{BTreeMap, BTreeSet};

use swathflow_tiles::TileId;
use swathflow_tiles::prelude::*;
use timely::ExchangeData;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::generic::OutputBuilder;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::operators::{Enter, Leave, Operator};

/// The operator that schedules any work on tiles as the two colours of a checkerboard.
pub trait InTwoPhases<'scope, T: ImageTime, D> {
    /// Runs `even` on each tile whose row and column add up to an even number. It returns a result,
    /// and messages for some of the four odd tiles beside it. Then `odd` runs on each other tile,
    /// with its messages in the order of their senders.
    ///
    /// Tiles must be on their owners, and stay there. In a nested scope, time is the image and the
    /// tile's number. An odd tile is held until the frontier of the messages has passed its last
    /// neighbour, so it waits neither for later tiles nor for the whole image.
    ///
    /// ```
    /// use swathflow_slic::prelude::*;
    ///
    /// let grid = Grid::new(Shape::new(1, 3), Shape::new(1, 1));
    /// let mut words = run_locally(2, move |scope, status| {
    ///     let tiles = grid.owned_by(scope.index(), scope.peers()).map(|id| (id, ["a", "b", "c"][id]));
    ///     tiles.to_stream(scope).in_two_phases(
    ///         &grid,
    ///         status,
    ///         |_, letter| Ok((letter.to_owned(), vec![(1, letter.to_uppercase())])),
    ///         |_, letter, messages| Ok(messages.join(letter)),
    ///     )
    /// })?;
    /// words.sort();
    /// assert_eq!(words, ["AbC", "a", "c"]);
    /// # Ok::<(), Error>(())
    /// ```
    fn in_two_phases<M: ExchangeData, R: 'static>(
        self,
        grid: &Grid,
        status: &Status,
        even: impl FnMut(TileId, D) -> Result<(R, Vec<(TileId, M)>)> + 'static,
        odd: impl FnMut(TileId, D, Vec<M>) -> Result<R> + 'static,
    ) -> StreamVec<'scope, T, R>;
}

/// An image and a tile, ordered by the image first.
type TileTime<T> = (T, TileId);

fn is_even(grid: &Grid, id: TileId) -> bool {
    let (row, col) = grid.position(id);
    (row + col).is_multiple_of(2)
}

impl<'scope, T: ImageTime, D: 'static> InTwoPhases<'scope, T, D>
    for StreamVec<'scope, T, (TileId, D)>
{
    fn in_two_phases<M: ExchangeData, R: 'static>(
        self,
        grid: &Grid,
        status: &Status,
        mut even: impl FnMut(TileId, D) -> Result<(R, Vec<(TileId, M)>)> + 'static,
        mut odd: impl FnMut(TileId, D, Vec<M>) -> Result<R> + 'static,
    ) -> StreamVec<'scope, T, R> {
        let outer = self.scope();
        let (colours, totals) = (grid.clone(), status.clone());
        let (evens, odds) = self.fork(move |tile| {
            if is_even(&colours, tile.0) { (Some(tile), None) } else { (None, Some(tile)) }
        });
        outer.scoped::<TileTime<T>, _, _>("TwoPhases", |inner| {
            let (finished, messages) = at_own_times(evens.enter(inner), grid, status)
                .work("EvenTile", status, move |(id, tile)| Ok((id, even(id, tile)?)))
                .fork(move |(from, (result, messages))| {
                    totals.count_message(&messages);
                    let sent = messages.into_iter().map(move |(to, message)| (to, from, message));
                    (Some(result), sent)
                });
            after_neighbours(odds.enter(inner), messages, grid)
                .work("OddTile", status, move |(id, tile, messages)| odd(id, tile, messages))
                .concat(finished)
                .leave(outer)
        })
    }
}

/// Moves each even tile to the time of its number.
///
/// An image enters at one time, so the input's frontier says nothing of its tiles. But a worker knows
/// which it owns. So the output is not connected to the input, and follows the first one still to come.
fn at_own_times<'scope, T: ImageTime, D: 'static>(
    tiles: StreamVec<'scope, TileTime<T>, (TileId, D)>,
    grid: &Grid,
    status: &Status,
) -> StreamVec<'scope, TileTime<T>, (TileId, D)> {
    let (scope, status) = (tiles.scope(), status.clone());
    let own: BTreeSet<_> =
        grid.owned_by(scope.index(), scope.peers()).filter(|&id| is_even(grid, id)).collect();
    let mut builder = OperatorBuilder::new("AtOwnTimes".to_owned(), scope);
    let (output, timed) = builder.new_output();
    let mut output = OutputBuilder::from(output);
    let mut input = builder.new_input_connection(tiles, Pipeline, []);
    builder.build(|mut capabilities| {
        let mut held = capabilities.pop();
        let mut to_come = BTreeMap::<T, BTreeSet<TileId>>::new();
        move |frontiers| {
            let mut output = output.activate();
            input.for_each(|time, tiles| {
                let (Some((image, _)), Some(held)) = (time.least(), &held) else { return };
                for (id, tile) in tiles.drain(..) {
                    if to_come.entry(image.clone()).or_insert_with(|| own.clone()).remove(&id) {
                        output.session(&held.delayed(&(image.clone(), id))).give((id, tile));
                    } else {
                        let message = format!("tile {id} came twice, or not to its owner");
                        status.fail(Error::failed(message));
                    }
                }
            });
            let current = frontiers[0].frontier().first().map(|(image, _)| image.clone());
            let is_past = |image: &T| current.as_ref().is_none_or(|current| image < current);
            while let Some(past) = to_come.first_entry().filter(|past| is_past(past.key())) {
                if let Some(id) = past.remove().first() {
                    status.fail(Error::failed(format!("an image ended without its tile {id}")));
                }
            }
            held = held.take().zip(current).map(|(held, image)| {
                let next =
                    to_come.get(&image).unwrap_or(&own).first().copied().unwrap_or(TileId::MAX);
                held.delayed(&(image, next))
            });
        }
    });
    timed
}

/// Holds each odd tile until no more messages can come from the tiles beside it.
fn after_neighbours<'scope, T: ImageTime, D: 'static, M: ExchangeData>(
    tiles: StreamVec<'scope, TileTime<T>, (TileId, D)>,
    messages: StreamVec<'scope, TileTime<T>, (TileId, TileId, M)>,
    grid: &Grid,
) -> StreamVec<'scope, TileTime<T>, (TileId, D, Vec<M>)> {
    let peers = tiles.scope().peers();
    let (owners, grid) = (grid.clone(), grid.clone());
    let to_owner =
        Exchange::new(move |(to, ..): &(TileId, TileId, M)| owners.owner(*to, peers) as u64);
    tiles.binary_frontier(messages, Pipeline, to_owner, "AfterNeighbours", move |_, _| {
        let mut inboxes = BTreeMap::<TileTime<T>, BTreeMap<TileId, M>>::new();
        // By the time of each tile's last even neighbour.
        let mut waiting = BTreeMap::new();
        move |(tiles, _), (messages, frontier), output| {
            tiles.for_each(|time, tiles| {
                let Some((image, _)) = time.least() else { return };
                for (id, tile) in tiles.drain(..) {
                    let senders = grid.neighbours(id).filter(|&other| is_even(&grid, other));
                    let last = senders.max().unwrap_or(0);
                    let due = time.delayed(&(image.clone(), last), 0);
                    waiting.insert((due.time().clone(), id), (due, tile));
                }
            });
            messages.for_each(|time, messages| {
                let Some((image, _)) = time.least() else { return };
                for (to, from, message) in messages.drain(..) {
                    inboxes.entry((image.clone(), to)).or_default().insert(from, message);
                }
            });
            while let Some(next) =
                waiting.first_entry().filter(|next| !frontier.less_equal(&next.key().0))
            {
                let (((image, _), id), (due, tile)) = next.remove_entry();
                let messages = inboxes.remove(&(image, id)).unwrap_or_default();
                output.session(&due).give((id, tile, messages.into_values().collect()));
            }
        }
    })
}

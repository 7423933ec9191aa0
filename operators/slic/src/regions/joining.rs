//! The joining of regions from their parts in several tiles.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use swathflow_tiles::prelude::*;
use swathflow_tiles::{Gathering, TileId, gather};

use super::{LabelCounts, Region, RegionSettings, worker_of};

/// The test by which a worker knows that it has all of a region.
#[derive(Clone, Debug)]
pub enum Completion {
    /// Each label is one 4-connected region, so it is whole when no part leads into a tile that has not
    /// been heard from. Memory follows the image's width.
    Connected,
    /// Labels may be scattered, so a region is whole when it has as many pixels as
    /// [`take_census`](super::TakeCensus::take_census) counted. The shares must include this worker's.
    Counted(Arc<Vec<LabelCounts>>),
}

/// The part of a region in some tiles.
#[derive(Serialize, Deserialize)]
pub(super) struct Part {
    pub region: Region,
    pub tiles: Vec<TileId>,
    /// The other tiles that it goes on into.
    pub leads_to: Vec<TileId>,
}

impl Completion {
    pub(super) fn is_whole(&self, part: &Part) -> bool {
        match self {
            Self::Connected => part.leads_to.is_empty(),
            Self::Counted(shares) => {
                shares.iter().find_map(|share| share.pixels(part.region.label))
                    == Some(part.region.pixels)
            }
        }
    }

    /// Returns the worker on which a counted label's parts meet.
    fn home(&self, label: u32) -> Option<usize> {
        let Self::Counted(shares) = self else { return None };
        shares.iter().find_map(|share| share.home(label))
    }
}

type Parts<'scope, T> = StreamVec<'scope, T, Vec<Part>>;

/// Joins `parts` into whole regions: first within each band of the grid, and then those that leave their band.
pub(super) fn join_parts<'scope, T: ImageTime>(
    parts: Parts<'scope, T>,
    &RegionSettings { ref grid, ref completion, max_values, .. }: &RegionSettings,
    status: &Status,
) -> Parts<'scope, T> {
    let peers = parts.scope().peers();
    let join = |parts: Parts<'scope, T>, is_first: bool| {
        let joining =
            Joining { grid: grid.clone(), completion: completion.clone(), peers, is_first };
        let router = joining.clone();
        let (nothing, messages) = parts.fork(move |parts| {
            let mut by_worker = BTreeMap::<_, Vec<_>>::new();
            parts
                .into_iter()
                .for_each(|part| by_worker.entry(router.worker(&part)).or_default().push(part));
            (None, by_worker)
        });
        gather("JoinParts", nothing, messages, status, move || OpenParts {
            joining: joining.clone(),
            parts: FxHashMap::default(),
            room: max_values,
        })
    };
    let completion = completion.clone();
    let (whole, leaving) = join(parts, true).fork(move |parts| {
        let (whole, leaving) = parts.into_iter().partition(|part| completion.is_whole(part));
        (Some(whole), Some(leaving))
    });
    whole.concat(join(leaving, false))
}

/// One of the two rounds of [`join_parts`].
#[derive(Clone)]
struct Joining {
    grid: Grid,
    completion: Completion,
    peers: usize,
    is_first: bool,
}

impl Joining {
    fn worker(&self, part: &Part) -> usize {
        let label = part.region.label;
        if !self.is_first {
            // The owner of any tile, so that a process gets work in proportion to its band.
            return self.grid.owner(worker_of(label, self.grid.ids().len()), self.peers);
        }
        let team = self.grid.team(part.tiles[0], self.peers);
        self.completion.home(label).unwrap_or_else(|| team.start + worker_of(label, team.len()))
    }

    /// Tells whether this round has nothing more to add to `part`.
    fn is_done(&self, part: &Part) -> bool {
        if !self.is_first || matches!(self.completion, Completion::Counted(_)) {
            return self.completion.is_whole(part);
        }
        let team = self.grid.team(part.tiles[0], self.peers);
        part.leads_to.iter().all(|&other| self.grid.team(other, self.peers) != team)
    }
}

struct OpenParts {
    joining: Joining,
    parts: FxHashMap<u32, Part>,
    /// The number of further values that the parts may hold for percentiles.
    room: usize,
}

impl Gathering for OpenParts {
    type Local = Infallible;
    type Message = Vec<Part>;
    type Output = Vec<Part>;

    fn keep(&mut self, local: Infallible, _: &mut Vec<Vec<Part>>) -> Result<()> {
        match local {}
    }

    fn receive(&mut self, parts: Vec<Part>, ready: &mut Vec<Vec<Part>>) -> Result<()> {
        let mut done = Vec::new();
        for mut part in parts {
            if let Some(mut open) = self.parts.remove(&part.region.label) {
                self.room += open.region.values_held();
                open.region.merge(part.region);
                open.leads_to.retain(|other| !part.tiles.contains(other));
                part.leads_to.retain(|other| !open.tiles.contains(other));
                open.leads_to.extend(part.leads_to);
                open.tiles.extend(part.tiles);
                part = open;
            }
            if self.joining.is_done(&part) {
                done.push(part);
            } else {
                let Some(room) = self.room.checked_sub(part.region.values_held()) else {
                    bail!(
                        "segments as large as {} have too many different values for percentiles within the memory budget",
                        part.region.label
                    );
                };
                self.room = room;
                self.parts.insert(part.region.label, part);
            }
        }
        ready.extend((!done.is_empty()).then_some(done));
        Ok(())
    }

    fn waiting(&self) -> Option<String> {
        self.parts.keys().min().map(|label| format!("label {label}"))
    }
}

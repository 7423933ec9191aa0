use fearless_simd::{Simd, dispatch};
use fearless_simd_macros::simd;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use swathflow_geometry::{Rect, Shape};

use super::Cell;
use super::cell_table::{Centres, colour_gap};
use super::fragments::{Fragments, NO_DATA_FRAGMENT, pixel_at};
use super::pieces::{Joined, Pieces, RimFragments, centres_seen};
use super::segments::{SegmentKey, Segments};

/// The number of rounds of merging. Orphans that are left after them become segments themselves.
pub const MERGE_ROUNDS: usize = 10;

/// The most cells between an orphan's centre and that of the segment that it joins.
pub const MERGE_REACH: usize = 2;

const REACH_EDGE: usize = 2 * MERGE_REACH + 1;
const OUT_OF_REACH: usize = REACH_EDGE * REACH_EDGE;
const NO_COST: u32 = u32::MAX;
/// Markers that stand in place of a segment's slot.
const ORPHAN: u32 = 1 << 30;
const NO_SEGMENT: u32 = ORPHAN + 1;

/// The best segment that one tile has found for an orphan on its rim.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct MergeCandidate {
    piece: u64,
    cost: u32,
}

impl MergeCandidate {
    /// Tells whether the orphan may reach into `window`. A piece spans at most three cells.
    pub fn concerns(&self, window: Rect, step: usize) -> bool {
        let (row, col) = pixel_at(self.piece);
        window.grow(Shape::square(3 * step)).contains(row, col)
    }
}

/// The state of one tile while connectivity is enforced: round by round, each orphan joins the adjacent
/// segment that is nearest in colour.
///
/// A round is [`propose`](Self::propose), then [`merge`](Self::merge) with the neighbours' candidates.
pub struct OrphanMerger {
    /// The tile's runs. The fields below replace the fragments' list and contacts.
    fragments: Fragments,
    slots: Slots,
    states: Vec<State>,
    /// The fragments still without a segment, each with the first pixel of its piece.
    orphans: Vec<(u32, u64)>,
    /// The orphans on the rim, by the first pixel of their piece.
    shared: FxHashMap<u64, u32>,
    /// Fragments that touch, of which at least one is an orphan.
    contacts: Vec<[u32; 2]>,
    occupied: Vec<Cell>,
}

#[derive(Clone, Copy)]
struct State {
    centre: u32,
    segment: u32,
    /// Colour distance, then the segment's place within reach: the least wins, in every tile alike.
    cost: u32,
}

/// A numbering of the centres that a tile can meet, with the cost of merging each into each within its
/// reach.
struct Slots {
    cells: Rect,
    /// The place within reach, by the difference between two slots plus `bias`.
    places: Vec<u8>,
    bias: u32,
    costs: Vec<[u32; OUT_OF_REACH + 1]>,
}

impl Slots {
    #[inline(always)]
    fn new(seen: Rect, centres: &Centres) -> Self {
        // Rows are long enough that a difference of slots tells the difference of cells.
        let mut cells = seen.grow(Shape::square(MERGE_REACH));
        cells.right = cells.right.max(cells.left + 2 * (MERGE_REACH + 3) + 1);
        let pitch = cells.shape().cols;
        let mut places = vec![OUT_OF_REACH as u8; REACH_EDGE * pitch + 1];
        for place in 0..OUT_OF_REACH {
            places[place / REACH_EDGE * pitch + place % REACH_EDGE] = place as u8;
        }
        let mut costs = vec![[NO_COST; OUT_OF_REACH + 1]; cells.area()];
        for cell in seen.positions() {
            let Some(own) = centres.centre(cell) else { continue };
            let costs = &mut costs[cells.index_of(cell.0, cell.1)];
            for (place, cost) in costs[..OUT_OF_REACH].iter_mut().enumerate() {
                let row = (cell.0 + place / REACH_EDGE).wrapping_sub(MERGE_REACH);
                let col = (cell.1 + place % REACH_EDGE).wrapping_sub(MERGE_REACH);
                if let Some(other) = centres.centre((row, col)) {
                    *cost = colour_gap(own, other) << 5 | place as u32;
                }
            }
        }
        Self { cells, places, bias: (MERGE_REACH * (pitch + 1)) as u32, costs }
    }

    #[inline(always)]
    fn cost(&self, centre: u32, segment: u32) -> u32 {
        let difference = (segment + self.bias).wrapping_sub(centre) as usize;
        self.costs[centre as usize][self.places[difference.min(self.places.len() - 1)] as usize]
    }

    fn winner(&self, state: State) -> u32 {
        let place = state.cost as usize % 32;
        state.centre + (place / REACH_EDGE * self.cells.shape().cols + place % REACH_EDGE) as u32
            - self.bias
    }

    fn cell(&self, slot: usize) -> Cell {
        let pitch = self.cells.shape().cols;
        (self.cells.top + slot / pitch, self.cells.left + slot % pitch)
    }
}

impl OrphanMerger {
    /// Creates the state of one tile of a whole image. Its window reaches one pixel into the tiles below
    /// and to the right, and `centres` reach [`MERGE_REACH`] beyond those that the window sees.
    pub fn with_neighbours(pieces: Pieces, neighbours: &[RimFragments], centres: &Centres) -> Self {
        let joined = pieces.join(neighbours);
        dispatch!(pieces.fragments.simd.level, simd => begin(simd, pieces.fragments, joined, centres))
    }

    /// Creates the state of a tile that merges its orphans by itself. Pixels of the window outside the
    /// tile belong to finished segments, which keep whatever is connected to them and no other piece.
    pub fn isolated(fragments: Fragments, centres: &Centres) -> Self {
        let tile = fragments.tile;
        let own_cells = tile.cells(fragments.step);
        let mut anchored = Vec::new();
        fragments.for_each_on_rim(|fragment, row, col, length| {
            if fragment != NO_DATA_FRAGMENT
                && !(tile.contains(row, col) && tile.contains(row, col + length - 1))
            {
                anchored.push(fragment);
            }
        });
        let pieces = Pieces::new(fragments);
        let Joined { mut kept, occupied, .. } = pieces.join(&[]);
        let fragments = pieces.fragments;
        kept.retain(|&at| {
            let (row, col) = fragments.list[at as usize].centre();
            own_cells.contains(row, col)
        });
        kept.extend(anchored);
        let joined = Joined { kept, shared: Vec::new(), occupied };
        dispatch!(fragments.simd.level, simd => begin(simd, fragments, joined, centres))
    }

    /// Finds each orphan's best segment here, and returns those that other tiles may need.
    pub fn propose(&mut self) -> Vec<MergeCandidate> {
        let (states, slots) = (&mut self.states[..], &self.slots);
        for &[one, other] in &self.contacts {
            let (first, second) = (states[one as usize], states[other as usize]);
            states[one as usize].cost = first.cost.min(slots.cost(first.centre, second.segment));
            states[other as usize].cost = second.cost.min(slots.cost(second.centre, first.segment));
        }
        let candidate = |(&piece, &at)| MergeCandidate { piece, cost: states[at as usize].cost };
        self.shared.iter().map(candidate).filter(|candidate| candidate.cost != NO_COST).collect()
    }

    /// Merges each orphan into the best segment found for it, here or among `candidates`.
    pub fn merge(&mut self, candidates: impl IntoIterator<Item = MergeCandidate>) {
        let (states, slots) = (&mut self.states[..], &self.slots);
        for candidate in candidates {
            if let Some(&at) = self.shared.get(&candidate.piece) {
                states[at as usize].cost = states[at as usize].cost.min(candidate.cost);
            }
        }
        shrink_to(&mut self.orphans, |&(at, _)| {
            let state = &mut states[at as usize];
            if state.cost != NO_COST {
                state.segment = slots.winner(*state);
            }
            state.cost == NO_COST
        });
        self.shared.retain(|_, at| states[*at as usize].segment == ORPHAN);
        shrink_to(&mut self.contacts, |&pair| has_orphan(states, pair));
    }

    /// Returns the tile's segments. Each unmerged orphan is one of its own.
    pub fn finish(self) -> Segments {
        let Self { fragments, slots, states, orphans, occupied, .. } = self;
        let Fragments { step, tile, .. } = fragments;
        let mut keys = Vec::new();
        let mut of_slot = vec![0; slots.cells.area()];
        let mut of_fragment = vec![0; states.len()];
        for (number, state) in of_fragment.iter_mut().zip(&states) {
            if let Some(of_slot) = of_slot.get_mut(state.segment as usize) {
                if *of_slot == 0 {
                    let cell = slots.cell(state.segment as usize);
                    keys.push(SegmentKey { cell, orphan: None });
                    *of_slot = keys.len() as u32;
                }
                *number = *of_slot;
            }
        }
        let mut owned: Vec<_> =
            occupied.into_iter().map(|cell| SegmentKey { cell, orphan: None }).collect();
        for (at, first) in orphans {
            let (row, col) = pixel_at(first);
            let key = SegmentKey { cell: (row / step, col / step), orphan: Some((row, col)) };
            keys.push(key);
            owned.push(key);
            of_fragment[at as usize] = keys.len() as u32;
        }
        owned.retain(|key| tile.cells(step).contains(key.cell.0, key.cell.1));
        owned.sort_unstable();
        Segments { fragments, of_fragment, keys, owned }
    }
}

#[simd]
fn begin<S: Simd>(
    _simd: S,
    mut fragments: Fragments,
    joined: Joined,
    centres: &Centres,
) -> OrphanMerger {
    let mut list = std::mem::take(&mut fragments.list);
    let mut contacts = std::mem::take(&mut fragments.contacts);
    let slots = Slots::new(centres_seen(fragments.window, fragments.step), centres);
    let of_run = &mut fragments.of_run[..];
    let state = |centre| State { centre, segment: ORPHAN, cost: NO_COST };
    let mut states = vec![State { segment: NO_SEGMENT, ..state(0) }];
    states.extend(
        list[1..]
            .iter()
            .map(|part| state(slots.cells.index_of(part.centre().0, part.centre().1) as u32)),
    );
    for at in joined.kept {
        states[at as usize].segment = states[at as usize].centre;
    }
    // Fragments that are connected only outside the window are one piece, and must act as one.
    let mut shared = FxHashMap::default();
    let mut representatives: Vec<_> = (0..list.len() as u32).collect();
    for (at, first) in joined.shared {
        list[at as usize].first = first;
        representatives[at as usize] = *shared.entry(first).or_insert(at);
        if representatives[at as usize] != at {
            states[at as usize].segment = NO_SEGMENT;
        }
    }
    of_run.iter_mut().for_each(|at| *at = representatives[*at as usize]);
    let mut orphans: Vec<_> = (0..).zip(list.iter().map(|part| part.first)).collect();
    shrink_to(&mut orphans, |&(at, _)| states[at as usize].segment == ORPHAN);
    contacts.iter_mut().for_each(|pair| *pair = pair.map(|run| of_run[run as usize]));
    let first = contacts.len();
    contacts.extend(of_run.windows(2).map(|pair| [pair[0], pair[1]]));
    for run in std::mem::take(&mut fragments.runs.walled) {
        contacts[first + run as usize - 1] = [NO_DATA_FRAGMENT; 2];
    }
    shrink_to(&mut contacts, |&pair| has_orphan(&states, pair));
    OrphanMerger { fragments, slots, states, orphans, shared, contacts, occupied: joined.occupied }
}

#[inline(always)]
fn has_orphan(states: &[State], [one, other]: [u32; 2]) -> bool {
    (states[one as usize].segment == ORPHAN) | (states[other as usize].segment == ORPHAN)
}

/// Keeps some `items`, and gives the others' memory back, since tiles wait long between rounds.
#[inline(always)]
fn shrink_to<T: Copy>(items: &mut Vec<T>, mut keep: impl FnMut(&T) -> bool) {
    crate::keep_where(
        items,
        #[inline(always)]
        |item| keep(item),
    );
    items.shrink_to_fit();
}

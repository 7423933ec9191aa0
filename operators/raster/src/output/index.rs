//! The leading process's table of where each block lies. It hears of every shard, and sees no pixel.

use serde::{Deserialize, Serialize};
use swathflow_tiles::TileId;

use crate::prelude::*;
use crate::tiff::Span;

/// A file's number, one of its blocks, that block's CRC-32, and where it lies.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Entry(pub usize, pub TileId, pub u32, pub Span);

/// The news of one shard. Its entries are sorted by file.
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// Asks for room in the staged files, in whole pages of this size. The answer has the offset of each block that
    /// is not there already.
    Reserve { page: u64, entries: Vec<Entry> },
    /// Tells of blocks that lie in the object `shard`.
    Record { shard: String, entries: Vec<Entry> },
}

/// The number of a block's shard if that holds its bytes, its CRC-32, and where it lies.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Place(pub u32, pub u32, pub Span);

/// The places of all blocks of one file.
#[derive(Serialize, Deserialize)]
pub(super) struct Layout {
    pub file: usize,
    /// The end of the room that was granted in the staged file.
    pub end: u64,
    /// The place of each block, or `None` if any is missing.
    pub places: Option<Vec<Place>>,
    /// The paths within the hidden folder of the shards that hold the bytes.
    pub shards: BTreeMap<u32, String>,
}

#[derive(Default)]
pub(super) struct Index {
    ends: Vec<u64>,
    places: Vec<Vec<Option<Place>>>,
    shards: Vec<String>,
}

impl Index {
    /// Adds a file of so many `blocks`, whose first bytes are kept as `room` for its header.
    pub fn add_file(&mut self, blocks: usize, room: u64) {
        self.ends.push(room);
        self.places.push(vec![None; blocks]);
    }

    pub fn answer(&mut self, request: Request) -> Vec<Option<u64>> {
        match request {
            Request::Reserve { page, entries } => self.reserve(page, &entries),
            Request::Record { shard, entries } => {
                for Entry(file, block, checksum, span) in entries {
                    self.places[file][block] =
                        Some(Place(self.shards.len() as u32, checksum, span));
                }
                self.shards.push(shard);
                Vec::new()
            }
        }
    }

    fn reserve(&mut self, page: u64, entries: &[Entry]) -> Vec<Option<u64>> {
        let mut offsets = Vec::new();
        for entries in entries.chunk_by(|one, other| one.0 == other.0) {
            let file = entries[0].0;
            let mut end = self.ends[file].next_multiple_of(page);
            for &Entry(_, block, checksum, Span(_, length)) in entries {
                let place = &mut self.places[file][block];
                // Another device may give other bits, and then all that is made again must be the new one's.
                let is_new =
                    place.is_none_or(|Place(_, old, span)| (old, span.1) != (checksum, length));
                offsets.push(is_new.then_some(end));
                if is_new {
                    *place = Some(Place(0, checksum, Span(end, length)));
                    end += length;
                }
            }
            self.ends[file] = end.next_multiple_of(page);
        }
        offsets
    }

    pub fn has(&self, file: usize, block: TileId) -> bool {
        self.places[file][block].is_some()
    }

    /// Returns the length of the blocks of `file`.
    pub fn bytes(&self, file: usize) -> u64 {
        self.places[file].iter().flatten().map(|Place(.., span)| span.1).sum()
    }

    pub fn layout(&self, file: usize) -> Layout {
        let places: Option<Vec<_>> = self.places[file].iter().copied().collect();
        let used = BTreeSet::from_iter(places.iter().flatten().map(|place| place.0));
        let named = |number: u32| Some((number, self.shards.get(number as usize)?.clone()));
        let shards = used.into_iter().filter_map(named).collect();
        Layout { file, end: self.ends[file], places, shards }
    }
}

#[test]
fn no_two_shards_share_a_page_and_a_repeated_block_takes_no_room() {
    let mut index = Index::default();
    index.add_file(3, 10);
    let mut reserve = |page, blocks: &[(usize, u32)]| {
        let entry = |&(block, checksum): &_| Entry(0, block, checksum, Span(0, 30));
        index.answer(Request::Reserve { page, entries: blocks.iter().map(entry).collect() })
    };
    assert_eq!(reserve(100, &[(2, 7), (0, 7)]), [Some(100), Some(130)]);
    assert_eq!(reserve(1, &[(0, 7), (1, 7), (2, 8)]), [None, Some(200), Some(230)]);
    let offsets = index.layout(0).places.unwrap().into_iter().map(|Place(.., span)| span.0);
    assert_eq!(Vec::from_iter(offsets), [130, 200, 230]);
}

//! The record of which blocks are safely on disk: one JSON value a line.

use std::fs::File;
use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use swathflow_tiles::TileId;

use super::tiff::Span;
use crate::prelude::*;

const FORMAT: u32 = 2;

/// The first line. Each later one is a list of entries.
#[derive(PartialEq, Serialize, Deserialize)]
struct Heading {
    format: u32,
    fingerprint: String,
}

/// A layer, one of its blocks, that block's [`checksum`], and where it lies.
pub(super) type Entry = (usize, TileId, u64, Span);

/// Returns the first eight bytes of the BLAKE3 hash of `bytes`.
pub(super) fn checksum(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(*blake3::hash(bytes).as_bytes().first_chunk().expect("a hash has 32 bytes"))
}

pub(super) struct Journal(File);

impl Journal {
    /// Reads the entries that an earlier run of the same work recorded. A line that a crash cut
    /// short ends it.
    pub fn read(path: &Path, fingerprint: &str) -> Vec<Entry> {
        let text = std::fs::read_to_string(path).unwrap_or_default();
        let mut lines = text.lines();
        let heading = lines.next().and_then(|line| serde_json::from_str(line).ok());
        if heading != Some(Heading { format: FORMAT, fingerprint: fingerprint.to_owned() }) {
            return Vec::new();
        }
        lines.map_while(|line| serde_json::from_str::<Vec<Entry>>(line).ok()).flatten().collect()
    }

    /// Starts the journal again with `entries`.
    pub fn start(path: &Path, fingerprint: &str, entries: &[Entry]) -> io::Result<Self> {
        let mut journal = Self(File::create(path)?);
        journal.write(&Heading { format: FORMAT, fingerprint: fingerprint.to_owned() })?;
        journal.record(entries).map(|()| journal)
    }

    /// Appends `entries`, whose blocks must have been synced first.
    pub fn record(&mut self, entries: &[Entry]) -> io::Result<()> {
        self.write(&entries)?;
        self.0.sync_data()
    }

    fn write(&mut self, line: &impl Serialize) -> io::Result<()> {
        self.0.write_all((serde_json::to_string(line)? + "\n").as_bytes())
    }
}

//! Records that any worker stores in sorted parts, and that one writer reads back in order of label.
//!
//! A part is one scratch file with a section for each output. A section is a list of records, each of which
//! is its label and its length in 32 bits, and then its bytes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Scratch;
use crate::prelude::*;

const HEAD: usize = 8;

/// The bytes of a section that are read at once. They shrink when many sections are open.
const CHUNK: Range<usize> = 8 << 10..1 << 20;
const ALL_CHUNKS: usize = 8 << 20;

/// The records of one output that a worker has not stored yet.
#[derive(Default)]
pub(super) struct Records {
    bytes: Vec<u8>,
    places: Vec<(u32, Range<usize>)>,
}

impl Records {
    /// Adds the record of `label`, which `write` appends to the bytes that it is given.
    pub fn add(&mut self, label: u32, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        write(&mut self.bytes);
        self.places.push((label, start..self.bytes.len()));
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len() + self.places.len() * size_of::<(u32, Range<usize>)>()
    }
}

/// The place of one output's records in a part.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Section {
    part: String,
    bytes: Range<u64>,
    first_label: u32,
}

/// Empties `outputs` into the part `name`. Returns the number and the section of each that had records.
pub(super) fn store_part(
    scratch: &Scratch,
    name: &str,
    outputs: &mut [Records],
) -> Result<Vec<(usize, Section)>> {
    let mut part = Vec::with_capacity(outputs.iter().map(Records::bytes).sum());
    let mut sections = Vec::new();
    for (output, Records { bytes, places }) in outputs.iter_mut().enumerate() {
        places.sort_unstable_by_key(|(label, _)| *label);
        let Some(&(first_label, _)) = places.first() else { continue };
        let start = part.len() as u64;
        for (label, place) in places.drain(..) {
            let length = u32::try_from(place.len())
                .context(|| format!("segment {label} takes over 4 GiB"))?;
            part.extend([label, length].map(u32::to_le_bytes).as_flattened());
            part.extend_from_slice(&bytes[place]);
        }
        bytes.clear();
        let bytes = start..part.len() as u64;
        sections.push((output, Section { part: name.to_owned(), bytes, first_label }));
    }
    if !sections.is_empty() {
        scratch.put(name, part)?;
    }
    Ok(sections)
}

/// Calls `write` with the bytes of each record of `sections`, in order of label.
///
/// Labels count from 1. While they follow one another, records are written as their sections come. After a gap, the
/// rest waits for the last section. It stops once `status` has failed.
pub(super) fn merge(
    scratch: &Scratch,
    sections: impl IntoIterator<Item = Section>,
    status: &Status,
    mut write: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let (mut cursors, mut next_labels) = (Vec::new(), BinaryHeap::new());
    let (mut last, mut open) = (0, 0);
    for section in sections.into_iter().map(Some).chain([None]) {
        let is_end = section.is_none();
        if let Some(section) = section {
            next_labels.push(Reverse((section.first_label, cursors.len())));
            cursors.push(Cursor { section, chunk: Vec::new(), at: 0 });
        }
        while let Some(&Reverse((label, index))) = next_labels.peek() {
            if !is_end && u64::from(label) > last + 1 {
                break;
            }
            status.check()?;
            next_labels.pop();
            let cursor = &mut cursors[index];
            open += usize::from(cursor.chunk.is_empty());
            let chunk = (ALL_CHUNKS / open).clamp(CHUNK.start, CHUNK.end);
            write(cursor.take(scratch, chunk)?)?;
            last = u64::from(label);
            match cursor.next_label(scratch, chunk)? {
                Some(label) => next_labels.push(Reverse((label, index))),
                None => (cursor.chunk, open) = (Vec::new(), open - 1),
            }
        }
    }
    Ok(())
}

/// A reader of one section, whose `bytes` are those that it has not fetched yet.
struct Cursor {
    section: Section,
    chunk: Vec<u8>,
    at: usize,
}

impl Cursor {
    fn next_label(&mut self, scratch: &Scratch, chunk: usize) -> Result<Option<u32>> {
        let is_done = self.at == self.chunk.len() && self.section.bytes.is_empty();
        (!is_done).then(|| Ok(self.head(scratch, chunk)?[0])).transpose()
    }

    fn take(&mut self, scratch: &Scratch, chunk: usize) -> Result<&[u8]> {
        let length = HEAD + self.head(scratch, chunk)?[1] as usize;
        self.fetch(scratch, length, chunk)?;
        self.at += length;
        Ok(&self.chunk[self.at - length + HEAD..self.at])
    }

    fn head(&mut self, scratch: &Scratch, chunk: usize) -> Result<[u32; 2]> {
        self.fetch(scratch, HEAD, chunk)?;
        let (words, _) = self.chunk[self.at..].as_chunks();
        Ok([words[0], words[1]].map(u32::from_le_bytes))
    }

    /// Reads on from the present record, unless `length` bytes of it are at hand.
    fn fetch(&mut self, scratch: &Scratch, length: usize, chunk: usize) -> Result<()> {
        let left = self.chunk.len() - self.at;
        if left < length {
            let Section { part, bytes, .. } = &mut self.section;
            let start = bytes.start - left as u64;
            bytes.start = bytes.end.min(start + length.max(chunk) as u64);
            let wanted = start..bytes.start;
            self.chunk =
                scratch.get_ranges(part, std::slice::from_ref(&wanted))?.pop().unwrap_or_default();
            self.at = 0;
            if self.chunk.len() < length {
                bail!("the hidden file {part} is damaged");
            }
        }
        Ok(())
    }
}

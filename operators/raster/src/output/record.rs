//! The form of what is kept for a later attempt: a heading with a checksum, and a line of JSON.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;

#[derive(PartialEq, Serialize, Deserialize)]
struct Heading {
    format: u32,
    checksum: u32,
}

impl Heading {
    fn of(line: &[u8]) -> Self {
        Self { format: FORMAT, checksum: crc32fast::hash(line) }
    }
}

pub(super) fn encode(contents: &impl Serialize) -> Vec<u8> {
    let line = serde_json::to_vec(contents).expect("a record is plain data");
    let heading = serde_json::to_vec(&Heading::of(&line)).expect("a heading is plain data");
    [&heading[..], b"\n", &line, b"\n"].concat()
}

/// Returns the contents of a record and the bytes that follow it, unless it is damaged or of another format.
pub(super) fn decode<V: DeserializeOwned>(bytes: &[u8]) -> Option<(V, &[u8])> {
    let mut lines = bytes.splitn(3, |&byte| byte == b'\n');
    let (heading, line, rest) = (lines.next()?, lines.next()?, lines.next()?);
    let is_sound = serde_json::from_slice::<Heading>(heading).ok()? == Heading::of(line);
    Some((serde_json::from_slice(line).ok().filter(|_| is_sound)?, rest))
}

#[test]
fn a_record_that_is_cut_or_has_any_bit_changed_is_none() {
    let record = encode(&[12, 345]);
    assert_eq!(decode(&[&record[..], b"more\n"].concat()), Some(([12, 345], &b"more\n"[..])));
    for at in 0..record.len() {
        assert_eq!(decode::<[u32; 2]>(&record[..at]), None);
        for bit in 0..8 {
            let mut damaged = record.clone();
            damaged[at] ^= 1 << bit;
            assert_eq!(decode::<[u32; 2]>(&damaged), None);
        }
    }
}

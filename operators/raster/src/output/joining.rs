//! The reading of one file's blocks, in order, from the shards on an object store.

use std::fs::File;
use std::ops::Range;

use super::index::Place;
use super::tasks::each_in_threads;
use super::workspace::Workspace;
use crate::prelude::*;
use crate::tiff::read_at;

/// The bytes of blocks that are fetched at a time.
const BATCH: u64 = 4 << 20;
/// The shards that are read at once, since each may hold little of one file.
const REQUESTS: usize = 8;

/// Gives `write` the bytes at each of `places`, whose `shards` are known by number.
pub(super) fn read_blocks(
    workspace: &Workspace,
    shards: &BTreeMap<u32, String>,
    mut places: &[Place],
    status: &Status,
    mut write: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    while !places.is_empty() {
        let mut bytes = 0;
        let is_last = |Place(.., span): &Place| {
            bytes += span.1;
            bytes >= BATCH
        };
        let batch;
        (batch, places) =
            places.split_at(places.iter().position(is_last).map_or(places.len(), |at| at + 1));
        let fetch = |(shard, ranges): (u32, Vec<Range<u64>>)| {
            let parts = read_ranges(workspace, &shards[&shard], &ranges)?;
            Ok(Vec::from_iter(ranges.iter().map(|range| (shard, range.start)).zip(parts)))
        };
        let parts = each_in_threads(REQUESTS, status, ranges_by_shard(batch), fetch)?;
        let parts = BTreeMap::from_iter(parts.into_iter().flatten());
        for &Place(shard, checksum, span) in batch {
            let ((_, start), part) =
                parts.range(..=(shard, span.0)).next_back().expect("it was fetched");
            let block = part.get((span.0 - start) as usize..(span.end() - start) as usize);
            let Some(block) = block.filter(|block| crc32fast::hash(block) == checksum) else {
                bail!(
                    "{}: a stored block is damaged; give the command again",
                    workspace.cannot_write()
                );
            };
            write(block)?;
        }
    }
    Ok(())
}

/// Merges the `places` that follow each other in a shard.
fn ranges_by_shard(places: &[Place]) -> Vec<(u32, Vec<Range<u64>>)> {
    let mut places = places.to_vec();
    places.sort_by_key(|Place(shard, _, span)| (*shard, span.0));
    let merged = |places: &[Place]| {
        let runs = places.chunk_by(|one, other| one.2.end() == other.2.0);
        (places[0].0, runs.map(|run| run[0].2.0..run[run.len() - 1].2.end()).collect())
    };
    places.chunk_by(|one, other| one.0 == other.0).map(merged).collect()
}

fn read_ranges(workspace: &Workspace, shard: &str, ranges: &[Range<u64>]) -> Result<Vec<Vec<u8>>> {
    let Some(copy) = workspace.copy_of(shard)? else {
        return vsi::store::get_ranges(&workspace.folder.with_file_name(shard), ranges);
    };
    let read = |file| ranges.iter().map(|range| read_at(&file, range.clone())).collect();
    File::open(&copy).and_then(read).context(|| format!("cannot read {}", copy.display()))
}

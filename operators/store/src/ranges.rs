//! Reads byte ranges of one object in few requests, side by side.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::OnceLock;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{GetOptions, ObjectStore};

use crate::bucket::{Bucket, Metadata, SIDE_BY_SIDE, path_of};
use crate::fault::{Fault, Refusal, Result};
use crate::runtime::block_on;

/// The longest gap between two ranges that is fetched to save a request.
const LONGEST_GAP: u64 = 8 << 10;
/// The most bytes in one request, which is also the most that a fault costs.
const LONGEST_REQUEST: u64 = 2 << 20;

/// A buffer, and the offset in the object from which it is filled.
pub(crate) type Part<'a> = (u64, &'a mut [u8]);

/// Returns the requests that cover `ranges`.
fn requests_for(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, merged| {
        let is_near = next.start <= merged.end + LONGEST_GAP;
        if is_near {
            merged.end = merged.end.max(next.end);
        }
        is_near
    });
    let split = |Range { start, end }: Range<u64>| {
        let length = (end - start).div_ceil((end - start).div_ceil(LONGEST_REQUEST));
        (start..end).step_by(length as usize).map(move |at| at..end.min(at + length))
    };
    ranges.into_iter().flat_map(split).collect()
}

/// Copies to `part` what it shares with `bytes`, which lie at `offset` in the object.
pub(crate) fn copy_overlap(offset: u64, bytes: &[u8], (start, part): &mut Part) {
    let from = offset.max(*start);
    let to = (offset + bytes.len() as u64).min(*start + part.len() as u64);
    if from < to {
        let length = (to - from) as usize;
        part[(from - *start) as usize..][..length]
            .copy_from_slice(&bytes[(from - offset) as usize..][..length]);
    }
}

impl Bucket {
    /// Reads `ranges` of the object `key` as it is now, all from one version.
    ///
    /// # Errors
    ///
    /// Fails if there is no such object, if a range passes its end, if it changes meanwhile, or if a request
    /// is refused or times out.
    pub fn get_ranges(&self, key: &str, ranges: &[Range<u64>]) -> Result<Vec<Vec<u8>>> {
        let buffer = |range: &Range<u64>| vec![0; range.end.saturating_sub(range.start) as usize];
        let mut buffers = Vec::from_iter(ranges.iter().map(buffer));
        let parts = ranges.iter().zip(&mut buffers).map(|(range, it)| (range.start, &mut it[..]));
        self.fetch(&path_of(key)?, None, &OnceLock::new(), parts.collect())?;
        Ok(buffers)
    }

    /// Fills `parts` from the object at `path`, whose `length` may be known. The first answer's length
    /// and ETag go into `served`, and every later one must match them.
    pub(crate) fn fetch(
        &self,
        path: &Path,
        length: Option<u64>,
        served: &OnceLock<(u64, Option<String>)>,
        parts: Vec<Part>,
    ) -> Result<()> {
        let ranges = parts.iter().map(|(start, part)| *start..start + part.len() as u64);
        let requests = requests_for(ranges.collect());
        let too_short = || match length {
            Some(_) => Fault::Changed,
            None => Fault::permanent("it is shorter than it should be"),
        };
        let parts = &RefCell::new(parts);
        let fetch = async |range: Range<u64>| {
            let range = &range;
            self.call(|s3| async move {
                // Some stores answer a range that is the whole object as if none was given.
                let is_whole = range.start == 0 && Some(range.end) == length;
                let options = GetOptions::new().with_range((!is_whole).then(|| range.clone()));
                let answer = match s3.get_opts(path, options).await {
                    Err(error) if Refusal::status_of(&error) == Some(416) => Err(too_short())?,
                    Err(error) if Refusal::is_absence(&error) && length.is_some() => {
                        Err(Fault::Changed)?
                    }
                    answer => answer?,
                };
                let Metadata { bytes, tag, .. } = answer.meta.clone().into();
                let version = (bytes, tag);
                if length.is_some_and(|it| it != bytes)
                    || *served.get_or_init(|| version.clone()) != version
                {
                    return Err(Fault::Changed.into());
                }
                if bytes < range.end {
                    return Err(too_short().into());
                }
                let mut body = answer.into_stream();
                let mut offset = range.start;
                while let Some(piece) = body.try_next().await? {
                    parts
                        .borrow_mut()
                        .iter_mut()
                        .for_each(|part| copy_overlap(offset, &piece, part));
                    offset += piece.len() as u64;
                }
                if offset == range.end { Ok(()) } else { Err(Fault::no_answer().into()) }
            })
            .await
        };
        block_on(stream::iter(requests).map(Ok).try_for_each_concurrent(SIDE_BY_SIDE, fetch))
    }
}

#[test]
fn near_ranges_share_a_request_and_long_ones_are_split() {
    const MIB: u64 = 1 << 20;
    assert_eq!(
        requests_for(vec![
            MIB..4 * MIB,
            5000..6000,
            0..100,
            90_000..90_000,
            5100..5200,
            20_000..20_001
        ]),
        [0..6000, 20_000..20_001, MIB..5 * MIB / 2, 5 * MIB / 2..4 * MIB]
    );
}

//! Fetches together the rows of a raw raster that GDAL is about to read one by one.
//!
//! GDAL tells a file system nothing of the window that it reads. But the caller knows the number of rows, and
//! the first two reads give their length and spacing, so no byte beyond the window is fetched.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use swathflow_store::{Fault, Reader};

/// The most bytes that a thread holds ahead of its reads.
const MOST_BYTES: usize = 2 << 20;

struct Window {
    rows: usize,
    cols: usize,
    run: Option<Run>,
}

/// Reads of one file that are equally long and evenly spaced.
struct Run {
    path: PathBuf,
    length: usize,
    last_offset: u64,
    stride: Option<u64>,
    count: usize,
    /// The rows that come next.
    ahead: VecDeque<Vec<u8>>,
}

thread_local! {
    static WINDOW: RefCell<Option<Window>> = const { RefCell::new(None) };
}

/// Runs `read`, which reads a window of `rows` by `cols` pixels on this thread.
pub(crate) fn reading_window<T>(rows: usize, cols: usize, read: impl FnOnce() -> T) -> T {
    let outer = WINDOW.replace(Some(Window { rows, cols, run: None }));
    let outcome = read();
    WINDOW.set(outer);
    outcome
}

/// Fills `bytes` from `offset` of the file at `path`, which `reader` has open.
pub(crate) fn read_row(
    reader: &mut Reader,
    path: &Path,
    offset: u64,
    bytes: &mut [u8],
) -> Result<(), Fault> {
    WINDOW.with_borrow_mut(|window| {
        let length = bytes.len();
        let Some(window) = window.as_mut().filter(|window| length >= window.cols.max(1)) else {
            return reader.read_at(offset, bytes);
        };
        let continues = |run: &&mut Run| {
            (run.path == path && run.length == length && run.count < window.rows)
                && offset >= run.last_offset + length as u64
                && run.stride.is_none_or(|stride| offset == run.last_offset + stride)
        };
        let Some(run) = window.run.as_mut().filter(continues) else {
            let path = path.to_owned();
            let ahead = VecDeque::new();
            window.run =
                Some(Run { path, length, last_offset: offset, stride: None, count: 1, ahead });
            return reader.read_at(offset, bytes);
        };
        let stride = *run.stride.insert(offset - run.last_offset);
        if run.ahead.is_empty() {
            let later = (offset..=reader.length() - length as u64).step_by(stride as usize);
            let most = (window.rows - run.count).min(MOST_BYTES.div_ceil(length));
            let mut rows = Vec::from_iter(later.take(most).map(|at| (at, vec![0; length])));
            reader.read_each(rows.iter_mut().map(|(at, row)| (*at, &mut row[..])).collect())?;
            run.ahead = rows.into_iter().map(|(_, row)| row).collect();
        }
        run.last_offset = offset;
        run.count += 1;
        let Some(row) = run.ahead.pop_front() else { return reader.read_at(offset, bytes) };
        bytes.copy_from_slice(&row);
        Ok(())
    })
}

use std::sync::{Arc, Mutex, MutexGuard};

/// The running count of one image's segments, at the end of each row of tiles so far. Clones share it.
///
/// Labels depend on the pixels near them, and on this number for all that lies above. So with the counts
/// of a run that stopped, another can begin at [`first_row`](Self::first_row), on a
/// [`Grid::from_row`](swathflow_tiles::Grid::from_row), and give the rest of the same labels.
#[derive(Clone, Debug, Default)]
pub struct SegmentCounts(Arc<Mutex<Vec<u64>>>);

impl From<Vec<u64>> for SegmentCounts {
    fn from(counts: Vec<u64>) -> Self {
        Self(Arc::new(counts.into()))
    }
}

impl SegmentCounts {
    /// Returns a copy, to keep for a later run.
    pub fn to_vec(&self) -> Vec<u64> {
        self.lock().clone()
    }

    /// Returns the row of pixels to begin at, so that labels are right from the row `wanted` on. The
    /// labels above that are not. They come in tiles of `height` rows, after
    /// [`rounds`](crate::Strategy::rounds) of messages.
    pub fn first_row(&self, wanted: usize, height: usize, rounds: usize) -> usize {
        // A segment may belong to the tile above, and each round carries the false edge one tile down.
        let exact_from = (wanted / height).saturating_sub(1).min(self.lock().len());
        // The count is taken up at the end of a row. An even row keeps the checkerboard's colours.
        exact_from.saturating_sub(rounds.max(1)) / 2 * 2 * height
    }

    /// Returns the count up to the end of `row`: the one that is known already, or else `counted`.
    pub(crate) fn settle(&self, row: usize, counted: u64) -> u64 {
        let mut counts = self.lock();
        if counts.len() == row {
            counts.push(counted);
        }
        counts.get(row).copied().unwrap_or(counted)
    }

    fn lock(&self) -> MutexGuard<'_, Vec<u64>> {
        self.0.lock().expect("no worker panicked")
    }
}

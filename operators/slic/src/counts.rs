use std::sync::{Arc, Mutex, MutexGuard};

/// For each row of tiles of one image so far, the number of segments up to its end. Clones share it.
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
    /// A copy, to keep for a later run.
    pub fn to_vec(&self) -> Vec<u64> {
        self.lock().clone()
    }

    /// The row of pixels to begin at, so that labels are right from `wanted` on. Those above it are not.
    /// The labels come in tiles of `height`, after so many [`rounds`](crate::needs) of messages.
    pub fn first_row(&self, wanted: usize, height: usize, rounds: usize) -> usize {
        // A segment may belong to the tile above, and each round carries the false edge one tile down.
        let exact_from = (wanted / height).saturating_sub(1).min(self.lock().len());
        // The count is taken up at the end of a row. An even row keeps the checkerboard's colours.
        exact_from.saturating_sub(rounds.max(1)) / 2 * 2 * height
    }

    /// The count up to the end of `row`: what is known already, or else `counted`.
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

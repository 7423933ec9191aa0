use swathflow_kernels::unwrap::IfgSample;
use swathflow_tiles::ndarray::Zip;
use swathflow_tiles::prelude::*;

use super::blocks::{UnwrapPhase, UnwrappedTile, Unwrapping};
use crate::interfere::InterferogramTile;
use crate::layers::{pair_index, pair_of};

/// Unwrapping of all the pairs that [`interfere`](crate::Interfere::interfere) gives under one timestamp.
pub trait UnwrapPairs<'scope, T: ImageTime> {
    /// Unwraps each pair as [`unwrap_phase`](UnwrapPhase::unwrap_phase) does, and gives its tiles with its dates.
    ///
    /// The tiles may have any shapes. Each block of all pairs goes to one worker, and waits there until
    /// its pair is complete. [`refer_to_pixel`](crate::ReferToPixel::refer_to_pixel) takes the results,
    /// and has an example.
    fn unwrap_pairs(
        self,
        settings: Unwrapping,
        status: &Status,
    ) -> StreamVec<'scope, T, ((usize, usize), UnwrappedTile)>;
}

impl<'scope, T: ImageTime> UnwrapPairs<'scope, T> for StreamVec<'scope, T, InterferogramTile> {
    fn unwrap_pairs(
        self,
        settings: Unwrapping,
        status: &Status,
    ) -> StreamVec<'scope, T, ((usize, usize), UnwrappedTile)> {
        self.map(|tile| {
            let samples =
                Zip::from(tile.interferogram.view()).and(tile.coherence.view()).map_collect(
                    |&value, &coherence| IfgSample { value, coherence: coherence.max(0.0) },
                );
            (pair_index(tile.pair), Tile::new(tile.coherence.rect(), samples))
        })
        .regroup(&settings.blocks(), Unwrapping::HALO, status)
        .unwrap_phase(settings, status)
        .map(|tile| (pair_of(tile.image), tile))
    }
}

//! The input pixels that a rectangle of an operator's output depends on, for a flow-control `Window`.

use swathflow_kernels::slic::MERGE_ROUNDS;
use swathflow_tiles::{Grid, Rect, Shape};

const CONNECTIVITY_ROUNDS: usize = 2 + MERGE_ROUNDS;

fn after_rounds(grid: &Grid, rect: Rect, rounds: usize) -> Rect {
    grid.cover(grid.cover(rect).grow(grid.tile().times(Shape::square(rounds))))
}

/// Returns the pixels that numbering `rect` waits for: all of the next row of tiles, since labels count row by row.
fn numbered(grid: &Grid, rect: Rect) -> Rect {
    Rect { right: grid.size().cols, ..after_rounds(grid, rect, 1) }
}

/// Returns the number of rounds of messages between strips in [`SlicSeamless`](crate::SlicSeamless).
pub fn seamless_rounds(iterations: usize) -> usize {
    iterations + CONNECTIVITY_ROUNDS
}

/// Returns the pixels that [`cluster`](crate::SlicSeamless::cluster) needs for `rect`.
pub fn cluster(strips: &Grid, iterations: usize, rect: Rect) -> Rect {
    after_rounds(strips, rect, iterations)
}

/// Returns the clustered pixels that [`EnforceConnectivity`](crate::EnforceConnectivity) needs for `rect`.
pub fn connect(strips: &Grid, rect: Rect) -> Rect {
    after_rounds(strips, numbered(strips, rect), CONNECTIVITY_ROUNDS)
}

/// Returns the pixels that a strategy which is bound to `tiles` needs for `rect`, given its
/// [`rounds`](crate::Strategy::rounds) of messages.
pub fn tile_bound(tiles: &Grid, rounds: usize, rect: Rect) -> Rect {
    after_rounds(tiles, numbered(tiles, rect), rounds)
}

//! Borders between zones, which segments may not cross, as two bits of each pixel.

use ndarray::{Array2, ArrayView2};
use swathflow_geometry::Rect;

/// The bit of a pixel whose neighbour to the left lies in another zone.
pub const WALL_LEFT: u8 = 0x10;

/// The bit of a pixel whose neighbour above lies in another zone.
pub const WALL_ABOVE: u8 = 0x20;

/// Both bits.
pub const WALLS: u8 = WALL_LEFT | WALL_ABOVE;

/// Finds the walls of `core` in `zones` (row, column). Those cover `window`, which has one more pixel above and
/// to the left, except at the image's edge. Zone 0 is a zone like any other.
///
/// # Panics
///
/// Panics if `core` is not within `window`.
pub fn find_walls(core: Rect, window: Rect, zones: ArrayView2<u32>) -> Array2<u8> {
    let inner = core.relative_to(&window);
    Array2::from_shape_fn(core.shape().dim(), |(row, col)| {
        let (row, col) = (inner.top + row, inner.left + col);
        let differs = |other: (usize, usize)| u8::from(zones[other] != zones[(row, col)]);
        differs((row, col.saturating_sub(1))) * WALL_LEFT
            + differs((row.saturating_sub(1), col)) * WALL_ABOVE
    })
}

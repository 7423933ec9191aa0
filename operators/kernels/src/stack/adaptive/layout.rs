//! The sizes of pilots, patches and regions. Pilots and patches lie on grids that are fixed on the
//! image, so no result depends on the tiling.

use swathflow_geometry::Shape;

/// The edge of a pilot, in pixels.
pub const PILOT: usize = 3;

/// The edge of a patch, in pixels.
pub const PATCH: usize = 2 * PILOT;

/// The half-width, in pixels, of the square that fills up a window with too few pixels.
pub const NEAR_RADIUS: usize = 2;
pub const NEAR_AREA: usize = (2 * NEAR_RADIUS + 1).pow(2);

/// The number of SHPs under which a window is filled up, unless `min_count` is lower still.
pub const MIN_SHPS: usize = 12;

/// Returns how far a patch's region reaches beyond the patch, in pixels.
pub fn margin(window: Shape) -> Shape {
    let along = |edge: usize| ((edge / 2).saturating_sub(1) / PILOT * PILOT).max(PATCH);
    Shape::new(along(window.rows), along(window.cols))
}

/// Returns the size of a patch's region, in pilots.
pub fn region(window: Shape) -> Shape {
    let Shape { rows, cols } = margin(window);
    Shape::new((PATCH + 2 * rows) / PILOT, (PATCH + 2 * cols) / PILOT)
}

/// Returns how far from a pixel the samples that decide its window can lie, in pixels.
pub fn halo(window: Shape) -> Shape {
    let Shape { rows, cols } = margin(window);
    Shape::new(rows + PATCH - 1, cols + PATCH - 1)
}

/// Returns the bits of one `row` of `window` that are within `reach` of its centre.
#[inline(always)]
pub fn around_centre(window: Shape, reach: usize, row: usize) -> u64 {
    let across = reach.min(window.cols / 2);
    let bits = ((1 << (2 * across + 1)) - 1) << (window.cols / 2 - across);
    if row.abs_diff(window.rows / 2) <= reach { bits } else { 0 }
}

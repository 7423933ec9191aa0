//! Adaptive windows: each pixel keeps the part of the largest window that moves as it does.
//!
//! Amplitudes cannot show motion, so this is judged on pilots: a few interferograms, short and long,
//! multilooked over 3x3 pixels. Each patch of 6x6 pixels looks at the pilots that its windows cover.
//! Significant [`fringes`] and [`turbulence`] narrow its windows to an ellipse, and significant [`edges`] cut
//! off the pilots that disagree with a pixel's own. Pilots and patches are fixed on the image.

pub(super) mod edges;
pub(super) mod fringes;
pub(super) mod pairs;
pub(super) mod pilots;
pub(super) mod turbulence;

use fearless_simd::Simd;
use fearless_simd_macros::simd;
use swathflow_geometry::{Rect, Shape};

use self::edges::Edges;
use self::fringes::{Ellipse, Gradients};
use self::pairs::PilotPairs;
use self::pilots::{PILOT, Pilots, Source};
use self::turbulence::Turbulence;
use super::cells::Cells;
use super::ministacks::Ministack;
use super::scatterers::Scatterers;
use super::{Padded, Shp};

/// The edge of a patch, in pixels.
pub(super) const PATCH: usize = 2 * PILOT;

/// How far a pixel's nearest neighbours reach. They make up for a window that is left with too few pixels.
pub(super) const NEAR: usize = 2;
pub(super) const NEAR_AREA: usize = (2 * NEAR + 1).pow(2);

/// A window that is left with fewer SHPs than this, and than the least count, gets the nearest neighbours.
pub(super) const LEAST_SHPS: usize = 12;

/// Returns how far a patch's region, the pilots that it looks at, reaches beyond it, in pixels.
pub(super) fn margin(window: Shape) -> Shape {
    let along = |edge: usize| ((edge / 2).saturating_sub(1) / PILOT * PILOT).max(PATCH);
    Shape::new(along(window.rows), along(window.cols))
}

/// Returns the pilots down and across a patch's region.
pub(super) fn region(window: Shape) -> Shape {
    let Shape { rows, cols } = margin(window);
    Shape::new((PATCH + 2 * rows) / PILOT, (PATCH + 2 * cols) / PILOT)
}

/// Returns how far the pixels that a window is chosen from reach.
pub(super) fn halo(window: Shape) -> Shape {
    let Shape { rows, cols } = margin(window);
    Shape::new(rows + PATCH - 1, cols + PATCH - 1)
}

/// Returns the memory that choosing takes for `ministack`: bytes, and bytes for each pixel of the input.
pub(super) fn workspace_bytes(shp: &Shp, ministack: &Ministack) -> (usize, usize) {
    let pairs = PilotPairs::new(ministack);
    let for_pilot = 8 * pairs.pairs.len() + 16 * pairs.pools.len().next_multiple_of(16) + 1;
    // Pilots go on beyond the image's edge, and rows are padded.
    let for_pixel = (3 * for_pilot).div_ceil(2 * PILOT * PILOT);
    (4 * for_pilot * (region(shp.window).area() + 64), for_pixel)
}

/// Returns the bits of one `row` of `window` that are within `reach` of its centre.
#[inline(always)]
pub(super) fn around_centre(window: Shape, reach: usize, row: usize) -> u64 {
    let across = reach.min(window.cols / 2);
    let bits = ((1 << (2 * across + 1)) - 1) << (window.cols / 2 - across);
    if row.abs_diff(window.rows / 2) <= reach { bits } else { 0 }
}

/// Chooses each cell's window for `ministack`, of which `scatterers` has the survey. The result is by
/// cell and then by the window's row, with one bit for each pixel from the left.
#[simd]
pub(super) fn choose_windows<S: Simd>(
    simd: S,
    stack: &Padded,
    shp: &Shp,
    cells: &Cells,
    ministack: &Ministack,
    scatterers: &Scatterers,
) -> Vec<u64> {
    let (window, pairs) = (shp.window, PilotPairs::new(ministack));
    let mut windows = vec![u64::MAX; cells.centres.len() * window.rows];
    if window.area() <= NEAR_AREA || windows.is_empty() {
        return windows;
    }
    let source = Source { stack: stack.reborrow(), scatterers, pairs: &pairs };
    let patches = cells.rect.times(cells.stride).cells(PATCH);
    let pilots = Pilots::new(simd, &source, patches, window);
    let gradients = Gradients::new(simd, &pilots, &pairs);
    let (mut edges, mut ellipse) = (Edges::new(&pairs, window), vec![0; window.rows]);
    let (mut turbulence, mut members) =
        (Turbulence::new(&pairs, region(window).area()), Vec::new());
    for (row, col) in patches.positions() {
        let patch = Rect::pixel(row, col).times(Shape::square(PATCH));
        members.clear();
        members.extend(cells.within(patch).filter(|&it| scatterers.has_data_at(cells.centres[it])));
        if members.is_empty() {
            continue;
        }
        let region = pilots.region(patch);
        let fringes = gradients.fringes(simd, &source, &pilots, region);
        let middle = (
            (patch.top + PILOT).min(stack.rect.bottom - 1),
            (patch.left + PILOT).min(stack.rect.right - 1),
        );
        let has_edges = edges.detect(simd, &pilots, region, scatterers.pixels_per_look(middle));
        let gradients = [fringes, turbulence.measure(simd, &pilots, region, &edges)];
        if gradients == [None; 2] && !has_edges {
            continue;
        }
        Ellipse::new(gradients.into_iter().flatten()).draw(window, &mut ellipse);
        if has_edges {
            edges.load_own_pilots(simd, &source, patch);
        }
        for &cell in &members {
            let rows = &mut windows[cell * window.rows..][..window.rows];
            rows.copy_from_slice(&ellipse);
            if has_edges {
                let (row, col) = cells.centres[cell];
                edges.cut(simd, (row - patch.top, col - patch.left), rows);
                keep_nearest(window, &ellipse, rows);
            }
        }
    }
    windows
}

/// Gives a cut window the pixels of its own pilot back or, if it is small, its nearest neighbours.
#[inline(always)]
fn keep_nearest(window: Shape, ellipse: &[u64], rows: &mut [u64]) {
    let area: u32 = rows.iter().map(|row| row.count_ones()).sum();
    let reach = if (area as usize) < NEAR_AREA { NEAR } else { PILOT / 2 };
    for (row, (bits, ellipse)) in rows.iter_mut().zip(ellipse).enumerate() {
        *bits |= ellipse & around_centre(window, reach, row);
    }
}

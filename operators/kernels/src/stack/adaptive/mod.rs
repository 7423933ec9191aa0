//! Adaptive windows: each pixel keeps the part of the largest window that moves as it does.
//!
//! Amplitudes cannot show motion, so the choice is made on *pilots*: a few interferograms, short
//! and long, multilooked over 3x3 pixels. Each *patch* of 6x6 pixels tests its *region*, the pilots
//! that its windows cover. Significant [`fringes`] and [`turbulence`] narrow the patch's windows to
//! an ellipse, and significant [`edges`] cut off the pilots that disagree with a pixel's own.

pub(super) mod edges;
pub(super) mod fringes;
pub(super) mod layout;
pub(super) mod pairs;
pub(super) mod pilots;
pub(super) mod turbulence;

use fearless_simd::Simd;
use fearless_simd_macros::simd;
use swathflow_geometry::{Rect, Shape};

use self::edges::Edges;
use self::fringes::{Ellipse, Gradients};
use self::layout::{NEAR_AREA, NEAR_RADIUS, PATCH, PILOT, around_centre, region};
use self::pairs::PilotPairs;
use self::pilots::{PilotInput, Pilots};
use self::turbulence::Turbulence;
use super::cells::Cells;
use super::ministacks::Ministack;
use super::scatterers::Scatterers;
use super::{Padded, Shp};

/// Returns the memory that [`choose_windows`] needs, as (fixed bytes, bytes for each input pixel).
pub(super) fn workspace_bytes(shp: &Shp, ministack: &Ministack) -> (usize, usize) {
    let pairs = PilotPairs::new(ministack);
    let for_pilot = 8 * pairs.pairs.len() + 16 * pairs.pools.len().next_multiple_of(16) + 1;
    // Pilots go on beyond the image's edge, and rows are padded.
    let for_pixel = (3 * for_pilot).div_ceil(2 * PILOT * PILOT);
    (4 * for_pilot * (region(shp.window).area() + 64), for_pixel)
}

/// Chooses the mask of each cell's window for `ministack`, by cell and then by the window's row.
/// `scatterers` must hold that ministack's statistics.
#[simd]
pub(super) fn choose_windows<S: Simd>(
    simd: S,
    stack: &Padded,
    shp: &Shp,
    cells: &Cells,
    ministack: &Ministack,
    scatterers: &Scatterers,
) -> Vec<u64> {
    let window = shp.window;
    let pairs = PilotPairs::new(ministack);
    let mut windows = vec![u64::MAX; cells.centres.len() * window.rows];
    if window.area() <= NEAR_AREA || windows.is_empty() {
        return windows;
    }
    let source = PilotInput { stack: stack.reborrow(), scatterers, pairs: &pairs };
    let patches = cells.rect.times(cells.stride).cells(PATCH);
    let pilots = Pilots::new(simd, &source, patches, window);
    let gradients = Gradients::new(simd, &pilots, &pairs);
    let mut edges = Edges::new(&pairs, window);
    let mut ellipse = vec![0; window.rows];
    let mut turbulence = Turbulence::new(&pairs, region(window).area());
    let mut members = Vec::new();
    for (row, col) in patches.positions() {
        let patch = Rect::pixel(row, col).times(Shape::square(PATCH));
        members.clear();
        members.extend(
            cells.within(patch).filter(|&cell| scatterers.has_data_at(cells.centres[cell])),
        );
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

/// Restores the 3x3 pixels around the centre of a cut window or, if few pixels are left, those
/// within [`NEAR_RADIUS`].
#[inline(always)]
fn keep_nearest(window: Shape, ellipse: &[u64], rows: &mut [u64]) {
    let area: u32 = rows.iter().map(|row| row.count_ones()).sum();
    let reach = if (area as usize) < NEAR_AREA { NEAR_RADIUS } else { PILOT / 2 };
    for (row, (bits, ellipse)) in rows.iter_mut().zip(ellipse).enumerate() {
        *bits |= ellipse & around_centre(window, reach, row);
    }
}

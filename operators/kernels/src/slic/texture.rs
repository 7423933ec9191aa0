//! The adjustment of the image's metric to each cell.
//!
//! No one compactness suits both a sea and its shore, or both land and the clouds over it. So the image's follows
//! its typical cell, and cells with more texture raise it.

use super::Metric;
use super::metric::MAX_SPAN;

/// A cell is judged on a lattice of this many rows and columns.
const LATTICE: usize = 4;
const POINTS: usize = LATTICE * LATTICE;

/// A cell's compactness is at most this many times its grain, unless the image's is more.
const GRAIN_FACTOR: f64 = 2.5;

/// A cell holds a sharp edge if its colours span this many times its compactness.
const SHARP_EDGE: f64 = 4.0;

/// The verdict on one cell.
pub(super) struct Texture {
    /// The multiple of the compactness that its pixels get.
    pub stiffness: i32,
    /// The median level of each band, if it holds a sharp edge. A seed at the mean colour would suit neither side,
    /// and be lost to the cloud.
    pub seed: Option<Vec<Option<u16>>>,
}

impl Texture {
    const PLAIN: Self = Self { stiffness: 1, seed: None };

    /// Judges a cell. `level(band, row, col)` gives the levels that exist, counted from its corner.
    ///
    /// Its *grain* is the RMS difference in colour from each point to the next pixel on the diagonal. That is what
    /// shatters segments. The largest quarter of those are left out, since an edge may pass between them.
    #[inline]
    pub fn of(metric: &Metric, level: impl Fn(usize, usize, usize) -> Option<u16>) -> Self {
        if !metric.adapts {
            return Self::PLAIN;
        }
        let line = |at: usize| (2 * at + 1) * (metric.step() - 1) / (2 * LATTICE);
        let points: [_; POINTS] =
            std::array::from_fn(|at| (line(at / LATTICE), line(at % LATTICE)));
        let levels = |band| points.map(|(row, col)| level(band, row, col));
        let (mut squares, mut pairs, mut spread) = ([0; POINTS], 0u32, 0);
        for band in 0..metric.bands() {
            let (mut least, mut most) = (u16::MAX, 0);
            for (at, &(row, col)) in points.iter().enumerate() {
                let Some(own) = level(band, row, col) else { continue };
                (least, most) = (least.min(own), most.max(own));
                if let Some(next) = level(band, row + 1, col + 1) {
                    squares[at] += u32::from(own.abs_diff(next)).pow(2);
                    pairs |= 1 << at;
                }
            }
            spread += u32::from(most.saturating_sub(least)).pow(2);
        }
        squares.sort_unstable();
        let left_out = pairs.count_ones() / 4;
        let sum: u32 = squares[..POINTS - left_out as usize].iter().sum();
        let grain = (f64::from(sum) / f64::from((pairs.count_ones() - left_out).max(1))).sqrt();
        let span = metric.span();
        let stiffness = ((GRAIN_FACTOR * grain).min(MAX_SPAN) as i32 / span).max(1);
        let has_edge = f64::from(spread).sqrt() > SHARP_EDGE * f64::from(stiffness * span);
        let medians = (0..metric.bands()).map(|band| median(&mut levels(band)));
        Self { stiffness, seed: has_edge.then(|| medians.collect()) }
    }
}

/// Returns the lower median of the `values` that exist.
fn median<V: Ord + Copy>(values: &mut [Option<V>]) -> Option<V> {
    let known = values.iter().flatten().count();
    *values.select_nth_unstable(values.len() - 1 - known / 2).1
}

//! Enhanced spectral diversity (Prats-Iraola et al., 2012): the azimuth offsets of dates, from the ground that two
//! bursts see at different Doppler frequencies.

use std::f64::consts::TAU;

use ndarray::{ArrayView2, s};
use num_complex::{Complex32, Complex64};
use serde::{Deserialize, Serialize};
use swathflow_geometry::Shape;

/// The pixels that are averaged before two bursts' interferograms are compared.
const LOOKS: Shape = Shape::new(8, 16);
/// A seam whose phase has a larger standard error than this, in radians, would add more than it removes.
const LARGEST_ERROR: f64 = 0.15;
/// The fewest cells whose scatter tells that error.
const FEWEST_CELLS: usize = 24;
/// The standard error of a date that could not be measured, in lines.
const UNMEASURED_ERROR: f64 = 0.01;

/// The phase by which a pair of dates jumps at one seam, as it is summed over patches.
#[derive(Default)]
pub struct SeamPhase {
    /// Each cell's double difference, and the Doppler separation there in cycles a line.
    cells: Vec<(Complex64, f64)>,
}

/// The lines by which the image of a pair's later date lies later than that of its first, at one seam.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PairOffset {
    lines: f64,
    error: f64,
    /// The offset that would give one whole cycle.
    ambiguity: f64,
}

impl SeamPhase {
    /// Adds one patch, which the `first` and the `later` date each show in the earlier and in the later burst.
    ///
    /// The earlier burst's Doppler is higher by `separation`, in cycles a line. 0 is no data.
    ///
    /// # Panics
    ///
    /// Panics if the four differ in shape, or if their rows are not contiguous.
    pub fn add(
        &mut self,
        first: [ArrayView2<Complex32>; 2],
        later: [ArrayView2<Complex32>; 2],
        separation: f64,
    ) {
        let cells = Shape::from(first[0].dim()).over(LOOKS);
        for (row, col) in swathflow_geometry::Rect::whole(cells).positions() {
            let cell = s![
                row * LOOKS.rows..(row + 1) * LOOKS.rows,
                col * LOOKS.cols..(col + 1) * LOOKS.cols
            ];
            let both =
                [0, 1].map(|burst| coherence(first[burst].slice(cell), later[burst].slice(cell)));
            if let [Some(earlier), Some(later)] = both {
                self.cells.push((earlier * later.conj(), separation));
            }
        }
    }

    /// Returns the offset that explains the jump, unless the seam is too small or too noisy to tell.
    pub fn offset(&self) -> Option<PairOffset> {
        let sum: Complex64 = self.cells.iter().map(|cell| cell.0).sum();
        let turned = || {
            self.cells
                .iter()
                .map(|&(cell, separation)| (cell * sum.conj() / sum.norm(), separation))
        };
        let error = turned().map(|(cell, _)| cell.im * cell.im).sum::<f64>().sqrt() / sum.norm();
        let ambiguity =
            sum.norm() / turned().map(|(cell, separation)| cell.re * separation).sum::<f64>();
        (self.cells.len() >= FEWEST_CELLS && error < LARGEST_ERROR).then(|| PairOffset {
            lines: sum.arg() / TAU * ambiguity,
            error: error.max(1e-4) / TAU * ambiguity,
            ambiguity,
        })
    }
}

/// Returns the complex coherence of one cell, if all its pixels have data.
fn coherence(first: ArrayView2<Complex32>, later: ArrayView2<Complex32>) -> Option<Complex64> {
    // One sum for each column, so that the loop vectorises in a fixed order.
    let (mut sums, mut has_gap) = ([[0.0_f32; LOOKS.cols]; 4], false);
    for (first, later) in first.rows().into_iter().zip(later.rows()) {
        let [first, later] =
            [first, later].map(|row| &row.to_slice().expect("rows are contiguous")[..LOOKS.cols]);
        for col in 0..LOOKS.cols {
            let (product, powers) =
                (first[col] * later[col].conj(), [first[col].norm_sqr(), later[col].norm_sqr()]);
            has_gap |= (powers[0] == 0.0) | (powers[1] == 0.0);
            sums.iter_mut()
                .zip([product.re, product.im, powers[0], powers[1]])
                .for_each(|(sum, more)| sum[col] += more);
        }
    }
    let [re, im, first, later] = sums.map(|sums| f64::from(sums.iter().sum::<f32>()));
    (!has_gap).then(|| Complex64::new(re, im) / (first * later).sqrt())
}

/// The lines by which one date's image lies later than its annotation says, relative to the first date.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AzimuthOffset {
    /// The offset.
    pub lines: f64,
    /// Its standard error from the dates that it was compared with.
    pub error: f64,
}

impl AzimuthOffset {
    /// Estimates a date's offset from its `pairs`: for each earlier date, its offset if that is known, and what each
    /// seam says. No later date has a part in it, so a new date changes no other.
    ///
    /// Of three or more seams the median counts, since the ionosphere or a fault may shift a few. Dates of unknown
    /// offset count only if there is no other.
    pub fn from_pairs(mut pairs: Vec<(Option<Self>, Vec<PairOffset>)>) -> Option<Self> {
        if pairs.iter().any(|(earlier, _)| earlier.is_some()) {
            pairs.retain(|(earlier, _)| earlier.is_some());
        }
        let of_pair = |(earlier, seams): (Option<Self>, Vec<PairOffset>)| {
            let of_seam = |seam: &PairOffset| {
                let lines = seam.lines + earlier.unwrap_or_default().lines;
                Self {
                    lines: lines - seam.ambiguity * (lines / seam.ambiguity).round(),
                    error: seam.error,
                }
            };
            let mut seams = Vec::from_iter(seams.iter().map(of_seam));
            let mut pair = Self::mean(&seams)?;
            if seams.len() >= 3 {
                seams.sort_by(|one, other| one.lines.total_cmp(&other.lines));
                let mut half = pair.weight() / 2.0;
                let is_past_half = |seam: &&Self| {
                    half -= seam.weight();
                    half <= 0.0
                };
                pair.lines = seams.iter().find(is_past_half)?.lines;
            }
            Some(Self {
                error: pair.error.hypot(earlier.map_or(UNMEASURED_ERROR, |_| 0.0)),
                ..pair
            })
        };
        Self::mean(&Vec::from_iter(pairs.into_iter().filter_map(of_pair)))
    }

    /// Returns the weighted mean of `offsets`, if there are any.
    pub fn mean(offsets: &[Self]) -> Option<Self> {
        let total: f64 = offsets.iter().map(|it| it.weight()).sum();
        let lines = offsets.iter().map(|it| it.weight() * it.lines).sum::<f64>() / total;
        (!offsets.is_empty()).then(|| Self { lines, error: total.sqrt().recip() })
    }

    fn weight(self) -> f64 {
        self.error.powi(-2)
    }
}

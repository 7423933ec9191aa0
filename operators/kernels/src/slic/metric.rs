use fearless_simd::dispatch;
use ndarray::{Array3, ArrayView2, ArrayView3};
use serde::{Deserialize, Serialize};

use crate::InstructionSet;

/// The level that marks a pixel without data, in the first band.
pub const NO_DATA: u16 = u16::MAX;

/// Distances must stay under 2^27, to share 32 bits with an index. Colour may take this much of it,
/// and position, within `MAX_SPAN`, the rest.
const COLOUR_BUDGET: f64 = 110e6;
const MAX_SPAN: f64 = 1024.0;

/// Sixteen levels of this size can be added in 16 bits.
const MAX_LEVEL: f64 = 4095.0;

/// The levels cover this many times the usual range of values. Only what lies beyond is clipped.
pub(super) const HEADROOM: f64 = 4.0;

/// The quantisation of colours and positions to integer levels, between which SLIC's distance is
/// Euclidean.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metric {
    step: usize,
    compactness: f64,
    /// Levels for each unit of weighted colour.
    gain: f64,
    /// The value in each band that gets the middle level.
    middles: Vec<f64>,
    weights: Vec<f64>,
}

impl Metric {
    /// Creates the metric for bands whose usual values, times their `weights`, lie within `range / 2` of
    /// those of their `middles`.
    pub(super) fn new(
        step: usize,
        compactness: f64,
        middles: Vec<f64>,
        weights: Vec<f64>,
        range: f64,
    ) -> Self {
        let levels = top_level(middles.len()) + 1.0;
        let gain = (levels / (HEADROOM * range)).min(MAX_SPAN / compactness).min(f64::MAX);
        Self { step, compactness, gain, middles, weights }
    }

    /// Returns the edge of a cell, in pixels.
    pub fn step(&self) -> usize {
        self.step
    }

    /// Returns the difference in colour that counts as much as one step of distance. It is in the
    /// input's units or, if the bands are standardised, in standard deviations.
    pub fn compactness(&self) -> f64 {
        self.compactness
    }

    /// Returns the number of bands.
    pub fn bands(&self) -> usize {
        self.middles.len()
    }

    /// Converts a distance in levels to the units of [`compactness`](Self::compactness).
    pub fn distance_of(&self, levels: f64) -> f64 {
        levels / self.gain
    }

    /// Returns the edge of a cell, in levels.
    pub(super) fn span(&self) -> i32 {
        (self.compactness * self.gain).round().max(1.0) as i32
    }

    /// Returns the level of the position `offset` pixels into a cell.
    pub(super) fn position(&self, offset: usize) -> i32 {
        ((2 * offset + 1) * self.span() as usize / (2 * self.step)) as i32
    }

    /// Quantises `pixels` (band, row, column) to levels. A pixel is [`NO_DATA`] where `mask` is 0 or any
    /// band is not finite.
    ///
    /// # Panics
    ///
    /// Panics if the metric was made for another number of bands.
    pub fn quantise<P: Copy + Into<f64>>(
        &self,
        simd: InstructionSet,
        pixels: ArrayView3<P>,
        mask: Option<ArrayView2<u8>>,
    ) -> Array3<u16> {
        let (bands, rows, cols) = pixels.dim();
        assert_eq!(bands, self.bands(), "the metric was made for another number of bands");
        let pixels = pixels.as_standard_layout();
        let values = pixels.as_slice().expect("standard layout");
        let mask = mask.as_ref().map(|mask| mask.as_standard_layout());
        let mask = mask.as_ref().map(|mask| mask.as_slice().expect("standard layout"));
        let mut levels = vec![0; values.len()];
        dispatch!(simd.level, _ => self.quantise_planes(values, mask, &mut levels));
        Array3::from_shape_vec((bands, rows, cols), levels).expect("one level for each value")
    }

    #[inline(always)]
    fn quantise_planes<P: Copy + Into<f64>>(
        &self,
        values: &[P],
        mask: Option<&[u8]>,
        levels: &mut [u16],
    ) {
        // Adding 2^52 leaves the rounded value in the low bits, and vectorises where `as` does not.
        const ROUND: f64 = (1u64 << 52) as f64;
        let area = values.len() / self.bands();
        let top = top_level(self.bands());
        let middle_level = (top / 2.0).ceil();
        for (band, &middle) in self.middles.iter().enumerate() {
            let gain = self.gain * self.weights[band];
            let values = &values[band * area..][..area];
            for (level, &value) in levels[band * area..][..area].iter_mut().zip(values) {
                let exact = (value.into() - middle) * gain + middle_level;
                let exact = if exact > 0.0 { exact } else { 0.0 };
                let exact = if exact < top { exact } else { top };
                *level = (exact + ROUND).to_bits() as u16;
            }
        }
        for band in values.chunks(area.max(1)) {
            for (level, &value) in levels.iter_mut().zip(band) {
                *level |= if value.into().is_finite() { 0 } else { NO_DATA };
            }
        }
        for (level, &valid) in levels.iter_mut().zip(mask.unwrap_or_default()) {
            *level |= if valid == 0 { NO_DATA } else { 0 };
        }
    }
}

fn top_level(bands: usize) -> f64 {
    (COLOUR_BUDGET / bands as f64).sqrt().floor().min(MAX_LEVEL)
}

/// Returns the stride of the rows that an iteration visits. Only the last assignment visits them all.
pub(super) fn row_stride(step: usize) -> usize {
    if step >= 12 { 3 } else { 1 }
}

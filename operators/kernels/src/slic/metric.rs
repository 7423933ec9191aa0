use fearless_simd::dispatch;
use ndarray::{Array2, Array3, ArrayView2, ArrayView3, Axis};
use serde::{Deserialize, Serialize};

use crate::InstructionSet;
use crate::walls::WALLS;

/// The level that marks a pixel without data, in the first band.
pub const NO_DATA: u16 = u16::MAX;

/// The level of a band that a pixel or a centre lacks, while it has others.
pub const MISSING: u16 = 0x4000;

/// The bits of the first band's level that hold a pixel's [`WALLS`].
pub(super) const WALL_BITS: u16 = (WALLS as u16) << 8;

/// Distances must stay under 2^27, to share 32 bits with an index. Colour may take this much of it,
/// and position, within `MAX_SPAN`, the rest.
const COLOUR_BUDGET: f64 = 110e6;
pub(super) const MAX_SPAN: f64 = 1024.0;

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
    /// True if each cell follows its own [texture](super::texture).
    pub(super) adapts: bool,
    hue_weight: f64,
}

impl Metric {
    /// Creates the metric for bands whose usual values, times their `weights`, lie within `range / 2` of
    /// those of their `middles`.
    pub(super) fn new(
        step: usize,
        (compactness, adapts): (f64, bool),
        middles: Vec<f64>,
        weights: Vec<f64>,
        range: f64,
    ) -> Self {
        let levels = top_level(middles.len()) + 1.0;
        let gain = (levels / (HEADROOM * range)).min(MAX_SPAN / compactness).min(f64::MAX);
        Self { step, compactness, gain, middles, weights, adapts, hue_weight: 1.0 }
    }

    pub(super) fn with_hue_weight(self, hue_weight: f64) -> Self {
        Self { hue_weight, ..self }
    }

    /// Returns the factor on each pixel's difference from grey, which is 1 except in a photograph.
    pub fn hue_weight(&self) -> f64 {
        self.hue_weight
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

    /// Quantises `pixels` (band, row, column) to levels. A value that is not finite is [`MISSING`]. A pixel is
    /// [`NO_DATA`] where all its bands are, or where `mask` is 0.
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
        if self.hue_weight == 1.0 {
            dispatch!(simd.level, _ => self.quantise_planes(values, mask, &mut levels));
        } else {
            dispatch!(simd.level, _ => self.quantise_photograph(values, mask, &mut levels));
        }
        Array3::from_shape_vec((bands, rows, cols), levels).expect("one level for each value")
    }

    #[inline(always)]
    fn quantise_photograph<P: Copy + Into<f64>>(
        &self,
        values: &[P],
        mask: Option<&[u8]>,
        levels: &mut [u16],
    ) {
        const CHUNK: usize = 256;
        let area = values.len() / 3;
        let (mut stretched, mut quantised) = ([0.0; 3 * CHUNK], [0; 3 * CHUNK]);
        for start in (0..area).step_by(CHUNK) {
            let count = CHUNK.min(area - start);
            let [red, green, blue] = [0, 1, 2].map(|band| &values[band * area + start..][..count]);
            for at in 0..count {
                let pixel = [red[at].into(), green[at].into(), blue[at].into()];
                [stretched[at], stretched[count + at], stretched[2 * count + at]] =
                    stretch_hue(pixel, self.hue_weight);
            }
            let (mask, quantised) = (mask.map(|mask| &mask[start..]), &mut quantised[..3 * count]);
            self.quantise_planes(
                &stretched[..3 * count],
                mask.map(|mask| &mask[..count]),
                quantised,
            );
            for (band, plane) in quantised.chunks(count).enumerate() {
                levels[band * area + start..][..count].copy_from_slice(plane);
            }
        }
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
                let is_finite = value.into().is_finite();
                *level = if is_finite { (exact + ROUND).to_bits() as u16 } else { MISSING };
            }
        }
        let (first, others) = levels.split_at_mut(area);
        if first.iter().fold(0, |all, level| all | level) & MISSING != 0 {
            let mut lacks_all = first.to_vec();
            for band in others.chunks(area) {
                lacks_all.iter_mut().zip(band).for_each(|(all, level)| *all &= level);
            }
            for (level, all) in first.iter_mut().zip(lacks_all) {
                *level |= if all & MISSING == 0 { 0 } else { NO_DATA };
            }
        }
        for (level, &valid) in levels.iter_mut().zip(mask.unwrap_or_default()) {
            *level |= if valid == 0 { NO_DATA } else { 0 };
        }
    }
}

/// Adds `walls` (row, column), of which only the bits [`WALLS`] count, to quantised `levels`. Connectivity then
/// keeps every segment on one side of them.
///
/// # Panics
///
/// Panics if the shapes differ.
pub fn add_walls(levels: &mut Array3<u16>, walls: ArrayView2<u8>) {
    let mut first = levels.index_axis_mut(Axis(0), 0);
    first.zip_mut_with(&walls, |level, walls| *level |= u16::from(walls & WALLS) << 8);
}

/// Converts `levels` (band, row, column) to floats, with NaN for what is missing, and returns their walls.
pub fn split_levels(levels: ArrayView3<u16>) -> (Array3<f32>, Array2<u8>) {
    let walls = levels.index_axis(Axis(0), 0).mapv(|level| ((level & WALL_BITS) >> 8) as u8);
    let value =
        |level: u16| if level & MISSING == 0 { (level & !WALL_BITS).into() } else { f32::NAN };
    (levels.mapv(value), walls)
}

/// Multiplies a pixel's difference from grey by `weight`. One that lacks a band stays as it is.
#[inline(always)]
pub(super) fn stretch_hue(pixel: [f64; 3], weight: f64) -> [f64; 3] {
    let grey = (pixel[0] + pixel[1] + pixel[2]) * (1.0 / 3.0);
    pixel.map(|value| if grey.is_finite() { grey + weight * (value - grey) } else { value })
}

fn top_level(bands: usize) -> f64 {
    (COLOUR_BUDGET / bands as f64).sqrt().floor().min(MAX_LEVEL)
}

/// Returns the stride of the rows that an iteration visits. Only the last assignment visits them all.
pub(super) fn row_stride(step: usize) -> usize {
    if step >= 12 { 3 } else { 1 }
}

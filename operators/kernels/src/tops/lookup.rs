//! The place in a burst of each pixel of one block of a map.

use ndarray::{Array2, ArrayView2};
use num_complex::Complex32;
use swathflow_geometry::Rect;

use super::cubic::{HeightRange, Volume};
use super::resample::{RawSample, resample};
use super::taps::{LINES, SAMPLES, STEPS};
use super::{Echo, Place, RadarBurst, Taps};
use crate::InstructionSet;

/// The geometry of one block of a map in one burst.
///
/// Only the terrain is rough, so the orbit is solved at 64 points and the rest is interpolated.
pub struct BlockLookup<'a> {
    /// The lines and samples of the burst that the block needs.
    pub window: Rect,
    pub(super) burst: &'a RadarBurst,
    pub(super) heights: ArrayView2<'a, f32>,
    pub(super) height_range: HeightRange,
    /// The line and the sample of a pixel's first tap, in steps from the window's corner.
    pub(super) first_tap: [Volume; 2],
    /// The cycles that reramp and flatten a pixel.
    pub(super) rotation: Volume,
}

impl<'a> BlockLookup<'a> {
    /// Creates the lookup of a block with these `heights`, whose [nodes](super::Patch::nodes) are at `places`.
    ///
    /// Returns `None` if the burst has no data for the block. A height of NaN is unknown.
    ///
    /// # Panics
    ///
    /// Panics if `heights` is not contiguous, or unless there are sixteen places.
    pub fn new(
        burst: &'a RadarBurst,
        places: &[Place],
        heights: ArrayView2<'a, f32>,
    ) -> Option<Self> {
        let height_range = HeightRange::of(heights)?;
        let echoes = height_range.at_nodes(|node, height| burst.locate(places[node], height));
        let reach = |of: fn(&Echo) -> f64, taps: usize| {
            let all = || echoes.iter().flatten().map(of);
            let (low, high) =
                (all().fold(f64::INFINITY, f64::min), all().fold(f64::NEG_INFINITY, f64::max));
            // An edge may bulge between its nodes.
            let margin = (taps / 2 + 2) as f64 + (high - low) / 200.0;
            [low - margin, high + margin].map(|edge| edge as usize)
        };
        let ([top, bottom], [left, right]) =
            (reach(|it| it.line, LINES), reach(|it| it.sample, SAMPLES));
        let window = Rect { top, left, bottom, right }.intersect(&burst.valid_bounds())?;
        let steps = |at: f64, start: usize, taps: usize| {
            (at - (start + taps / 2 - 1) as f64) * STEPS as f64
        };
        let first_tap = [
            Volume::new(&echoes, |echo| steps(echo.line, window.top, LINES)),
            Volume::new(&echoes, |echo| steps(echo.sample, window.left, SAMPLES)),
        ];
        let whole_cycles = burst.rotation(echoes[0][0]).round();
        let rotation = Volume::new(&echoes, |echo| burst.rotation(*echo) - whole_cycles);
        Some(Self { window, burst, heights, height_range, first_tap, rotation })
    }

    /// Deramps `samples`, which are the burst's [`window`](Self::window), and interpolates, reramps and flattens
    /// them at each pixel. A pixel is 0 unless its whole kernel has data.
    ///
    /// # Panics
    ///
    /// Panics if `samples` has another shape, or if its rows are not contiguous.
    pub fn resample(
        &self,
        simd: InstructionSet,
        taps: &Taps,
        samples: ArrayView2<RawSample>,
    ) -> Array2<Complex32> {
        assert_eq!(samples.dim(), self.window.shape().dim(), "the samples are not the window's");
        resample(simd, self, taps, samples)
    }
}

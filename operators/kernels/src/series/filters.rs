//! The steps after the inversion that look at the pixels around each pixel.

use ndarray::Array3;
use swathflow_geometry::{Rect, Shape};

use super::{AtmosphereFilter, CycleSlipTest, HeightFilter, Motion, SmoothingBias};
use crate::InstructionSet;

/// The spatial filters of a time series. Each is left out if it is `None`.
#[derive(Clone, Debug, Default)]
pub struct SeriesFilters {
    /// Drops lone pixels that have slipped a cycle.
    pub slips: Option<CycleSlipTest>,
    /// Keeps the atmosphere out of the DEM error.
    pub heights: Option<HeightFilter>,
    /// Widens the standard error where averaging over windows has smoothed the motion.
    pub smoothing: Option<SmoothingBias>,
    /// Removes what is smooth in space and not in time.
    pub atmosphere: Option<AtmosphereFilter>,
}

/// The values of the [`SeriesFilters`] at the reference pixel, which all other pixels are relative to.
#[derive(Clone, Debug, Default)]
pub struct ReferenceLevels {
    delay: Array3<f32>,
    roughness: Vec<f32>,
    smooth_height: f32,
}

impl SeriesFilters {
    /// Returns the pixels that the filters need on each side of a tile.
    pub fn halo(&self) -> Shape {
        let slips = self.slips.map(|_| CycleSlipTest::HALO).unwrap_or_default();
        let heights = self.heights.as_ref().map(|_| HeightFilter::HALO).unwrap_or_default();
        let smoothing = self.smoothing.as_ref().map(SmoothingBias::halo).unwrap_or_default();
        let atmosphere = self.atmosphere.as_ref().map(AtmosphereFilter::halo).unwrap_or_default();
        Shape::new(
            slips.rows + heights.rows + smoothing.rows.max(atmosphere.rows),
            slips.cols + heights.cols + smoothing.cols.max(atmosphere.cols),
        )
    }

    /// Measures the filters at the reference, which is the pixel `core` of `motion`.
    pub fn at_reference(
        &self,
        simd: InstructionSet,
        mut motion: Motion,
        core: Rect,
        is_point: bool,
    ) -> ReferenceLevels {
        self.slips.iter().for_each(|slips| motion.drop_slips(simd, slips));
        let smooth = |_| HeightFilter::smooth(motion.dem_error()[0], core)[(0, 0)];
        let smooth_height = self.heights.as_ref().map_or(0.0, smooth);
        self.restore_heights(&mut motion, smooth_height);
        let delay = self.atmosphere.as_ref().map(|filter| filter.delay(motion.dates(), core));
        let smoothing = self.smoothing.filter(|_| !is_point);
        let roughness = motion
            .estimates()
            .filter_map(|it| Some(smoothing?.roughness(it, core)[(0, 0)]))
            .collect();
        ReferenceLevels { delay: delay.unwrap_or_default(), roughness, smooth_height }
    }

    /// Filters the pixels `core` of `motion`, which must have the [`halo`](Self::halo) around them.
    pub fn apply(
        &self,
        simd: InstructionSet,
        mut motion: Motion,
        core: Rect,
        reference: &ReferenceLevels,
    ) -> Motion {
        self.slips.iter().for_each(|slips| motion.drop_slips(simd, slips));
        self.restore_heights(&mut motion, reference.smooth_height);
        let mut own = motion.crop(core);
        if let Some(bias) = &self.smoothing {
            for (at, estimate) in motion.estimates().enumerate() {
                let at_reference = reference.roughness.get(at).copied().unwrap_or_default();
                own.widen_std(at, &bias.roughness(estimate, core), at_reference);
            }
        }
        if let Some(filter) = &self.atmosphere {
            own.subtract(&(filter.delay(motion.dates(), core) - &reference.delay));
        }
        own
    }

    fn restore_heights(&self, motion: &mut Motion, at_reference: f32) {
        if let Some(filter) = &self.heights {
            let spurious = HeightFilter::spurious(motion.dem_error(), at_reference);
            motion.restore_heights(filter, &spurious);
        }
    }
}

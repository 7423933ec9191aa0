//! The results that spatial filters still change, packed into one array that can travel as a tile.

use std::ops::Range;

use ndarray::{Array2, Array3, ArrayView2, ArrayView3, Axis, Zip, concatenate, s};
use swathflow_geometry::Rect;

use super::{CycleSlipTest, HeightFilter, LosGeometry, Outcome, Series, TimeFunction};
use crate::InstructionSet;

/// The set of planes in a [`Motion`].
#[derive(Clone, Debug)]
pub struct MotionLayout {
    /// The number of dates.
    pub dates: usize,
    /// The function whose estimates it has.
    pub function: TimeFunction,
    /// True if there are planes for the DEM error and its scale.
    pub dem_error: bool,
    /// True if there is a plane for the cosine of the incidence, which a vertical velocity needs.
    pub vertical: bool,
}

impl MotionLayout {
    /// Returns the planes of [`Design::fit`](super::Design::fit).
    pub fn estimates(&self) -> Range<usize> {
        Motion::VELOCITY
            ..Motion::VELOCITY + 2 * (self.function.width() + usize::from(self.dem_error))
    }

    /// Returns the planes of the series.
    pub fn series(&self) -> Range<usize> {
        self.estimates().end..self.estimates().end + self.dates
    }

    /// Returns each pixel's [`Outcome`] and its line of sight, from all `planes`.
    pub fn unpack(&self, planes: ArrayView3<f32>) -> (Array2<u8>, LosGeometry) {
        let plane = |at| planes.index_axis(Axis(0), at);
        let up = self.vertical.then(|| plane(self.series().end).to_owned());
        let height_scale = self.dem_error.then(|| plane(planes.len_of(Axis(0)) - 1).to_owned());
        (plane(Motion::OUTCOME).mapv(|outcome| outcome as u8), LosGeometry { up, height_scale })
    }
}

/// The outcome, estimates and time series of a rectangle of pixels, by (plane, row, column). NaN is no data.
///
/// The planes after the dates are the cosine of the incidence angle and the DEM error's scale, as far as the
/// [`MotionLayout`] has them.
#[derive(Clone, Debug)]
pub struct Motion {
    planes: Array3<f32>,
    layout: MotionLayout,
}

impl Motion {
    const OUTCOME: usize = 0;
    /// The plane that is 1 at point scatterers, whose phase is their own and not a mean over a window.
    const IS_POINT: usize = 1;
    const VELOCITY: usize = 2;

    /// Packs `series`. The planes that `sight` lacks are 1. `is_point` tells which (row, column) are point scatterers.
    ///
    /// # Panics
    ///
    /// Panics if the planes differ in shape.
    pub fn new(
        series: &Series,
        layout: MotionLayout,
        sight: LosGeometry,
        is_point: impl Fn((usize, usize)) -> bool,
    ) -> Self {
        let outcomes = series.outcomes.mapv(f32::from);
        let points = Array2::from_shape_fn(outcomes.dim(), |pixel| f32::from(is_point(pixel)));
        let or_ones = |plane: Option<_>| plane.unwrap_or_else(|| Array2::ones(outcomes.dim()));
        let up = layout.vertical.then(|| or_ones(sight.up));
        let height_scale = layout.dem_error.then(|| or_ones(sight.height_scale));
        let first = [&outcomes, &points, &series.velocity, &series.velocity_std];
        let planes = first.into_iter().chain(&up).chain(&height_scale);
        let mut all = Vec::from_iter(planes.map(|plane| plane.view().insert_axis(Axis(0))));
        all.splice(first.len()..first.len(), [series.terms.view(), series.dates.view()]);
        Self::from_planes(concatenate(Axis(0), &all).expect("they have one shape"), layout)
    }

    /// Wraps the array that [`into_planes`](Self::into_planes) returned, or any rectangle of it.
    pub fn from_planes(planes: Array3<f32>, layout: MotionLayout) -> Self {
        Self { planes, layout }
    }

    /// Returns all planes.
    pub fn into_planes(self) -> Array3<f32> {
        self.planes
    }

    /// Copies the pixels `part`.
    pub fn crop(&self, part: Rect) -> Self {
        Self::from_planes(
            self.planes.slice(s![.., part.rows(), part.cols()]).to_owned(),
            self.layout.clone(),
        )
    }

    /// Lists the function's estimates, from the velocity on.
    pub fn estimates(&self) -> impl Iterator<Item = ArrayView2<'_, f32>> {
        (0..self.layout.function.width())
            .map(|at| self.planes.index_axis(Axis(0), Self::VELOCITY + 2 * at))
    }

    /// Returns the fitted DEM error and its standard error, before its scale is applied.
    ///
    /// # Panics
    ///
    /// Panics if the layout has no DEM error.
    pub fn dem_error(&self) -> [ArrayView2<'_, f32>; 2] {
        assert!(self.layout.dem_error, "no error of the DEM was fitted");
        [2, 1].map(|back| self.planes.index_axis(Axis(0), self.layout.estimates().end - back))
    }

    /// Returns the series, by (date, row, column).
    pub fn dates(&self) -> ArrayView3<'_, f32> {
        self.planes.slice(s![self.layout.series(), .., ..])
    }

    /// Blanks isolated pixels that have slipped a cycle. Point scatterers may move by themselves, and are kept.
    pub fn drop_slips(&mut self, simd: InstructionSet, slips: &CycleSlipTest) {
        let slipped = slips.find(simd, self.dates());
        for ((row, col), _) in slipped.indexed_iter().filter(|(_, slipped)| **slipped) {
            if self.planes[(Self::IS_POINT, row, col)] == 0.0 {
                self.planes[(Self::OUTCOME, row, col)] = f32::from(Outcome::Slipped as u8);
                self.planes.slice_mut(s![Self::VELOCITY.., row, col]).fill(f32::NAN);
            }
        }
    }

    /// Adds the [`roughness`](super::SmoothingBias::roughness) of one of the [`estimates`](Self::estimates) to its
    /// standard error, in quadrature. That of a cycle's sine goes to the amplitude's.
    ///
    /// A pixel's own counts twice, since a step that a window has smeared leaves half as much roughness as error, and
    /// not at all at point scatterers. The reference's counts once, since it is chosen away from steps.
    pub fn widen_std(&mut self, estimate: usize, roughness: &Array2<f32>, at_reference: f32) {
        let is_sine = self.layout.function.cycles().iter().any(|cycle| cycle.0 + 1 == estimate);
        let plane = Self::VELOCITY + 2 * (estimate - usize::from(is_sine)) + 1;
        let (points, std) =
            self.planes.multi_slice_mut((s![Self::IS_POINT, .., ..], s![plane, .., ..]));
        Zip::from(std).and(points).and(roughness).for_each(|std, is_point, &own| {
            let own = if *is_point == 0.0 { own } else { 0.0 };
            *std = (*std * *std + 4.0 * own * own + at_reference * at_reference).sqrt();
        });
    }

    /// Subtracts the [`spurious`](HeightFilter::spurious) metres from the DEM error, and adds their effect back to the
    /// series and the estimates.
    pub fn restore_heights(&mut self, filter: &HeightFilter, spurious: &Array2<f32>) {
        let dates = self.layout.series().zip(filter.per_date.iter().copied());
        let fitted = self
            .layout
            .estimates()
            .step_by(2)
            .zip(filter.per_estimate.iter().copied().chain([-1.0]));
        for (plane, factor) in dates.chain(fitted) {
            self.planes.index_axis_mut(Axis(0), plane).scaled_add(factor, spurious);
        }
    }

    /// Subtracts `delay`, by (date, row, column), from the series.
    pub fn subtract(&mut self, delay: &Array3<f32>) {
        let mut dates = self.planes.slice_mut(s![self.layout.series(), .., ..]);
        dates -= delay;
    }
}

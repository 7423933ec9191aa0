//! The results that spatial filters still change, packed into one array that can travel as a tile.

use ndarray::{Array2, Array3, ArrayView2, ArrayView3, Axis, Zip, concatenate, s};
use swathflow_geometry::Rect;

use super::{CycleSlipTest, HeightFilter, Outcome, Series};
use crate::InstructionSet;

/// The set of planes in a [`Motion`].
#[derive(Clone, Copy, Debug)]
pub struct MotionLayout {
    /// The number of dates.
    pub dates: usize,
    /// True if there are planes for the DEM error and its scale.
    pub dem_error: bool,
    /// True if there is a plane for the cosine of the incidence, which a vertical velocity needs.
    pub vertical: bool,
}

/// The outcome, velocity and time series of a rectangle of pixels, by (plane, row, column). NaN is no data.
///
/// The planes after the dates are the DEM error, the cosine of the incidence angle and the DEM error's scale, as far as
/// the [`MotionLayout`] has them.
#[derive(Clone, Debug)]
pub struct Motion {
    planes: Array3<f32>,
    layout: MotionLayout,
}

impl Motion {
    const OUTCOME: usize = 0;
    /// The plane that is 1 at point scatterers, whose phase is their own and not a mean over a window.
    const IS_POINT: usize = 1;
    /// The plane of the velocity.
    pub const VELOCITY: usize = 2;
    /// The plane of the velocity's standard error.
    pub const VELOCITY_STD: usize = 3;
    /// The plane of the first date.
    pub const FIRST_DATE: usize = 4;

    /// Packs `series`. `up` is the cosine of the incidence angle, and `height_scale` the factor from the fitted DEM
    /// error to metres; both default to 1. `is_point` tells which (row, column) are point scatterers.
    ///
    /// # Panics
    ///
    /// Panics if the planes differ in shape.
    pub fn new(
        series: &Series,
        layout: MotionLayout,
        [up, height_scale]: [Option<Array2<f32>>; 2],
        is_point: impl Fn((usize, usize)) -> bool,
    ) -> Self {
        let outcomes = series.outcomes.mapv(f32::from);
        let points = Array2::from_shape_fn(outcomes.dim(), |pixel| f32::from(is_point(pixel)));
        let or_ones = |plane: Option<_>| plane.unwrap_or_else(|| Array2::ones(outcomes.dim()));
        let up = layout.vertical.then(|| or_ones(up));
        let height_scale = layout.dem_error.then(|| or_ones(height_scale));
        let first = [&outcomes, &points, &series.velocity, &series.velocity_std];
        let last = layout.dem_error.then_some(&series.dem_error).into_iter();
        let last = last.chain(&up).chain(&height_scale);
        let planes = first.into_iter().chain(last);
        let mut all = Vec::from_iter(planes.map(|plane| plane.view().insert_axis(Axis(0))));
        all.insert(Self::FIRST_DATE, series.dates.view());
        Self::from_planes(concatenate(Axis(0), &all).expect("they have one shape"), layout)
    }

    /// Wraps the array that [`into_planes`](Self::into_planes) returned, or any rectangle of it.
    pub fn from_planes(planes: Array3<f32>, layout: MotionLayout) -> Self {
        Self { planes, layout }
    }

    /// Computes the DEM error in metres and then the vertical velocity, as far as `layout` has them, from all `planes`.
    pub fn derived(planes: ArrayView3<f32>, layout: MotionLayout) -> Vec<Array2<f32>> {
        let (plane, first) = (|at| planes.index_axis(Axis(0), at), Self::FIRST_DATE + layout.dates);
        let (up, scale) = (first + usize::from(layout.dem_error), planes.len_of(Axis(0)) - 1);
        let heights = layout.dem_error.then(|| &plane(first) * &plane(scale));
        let vertical = layout.vertical.then(|| &plane(Self::VELOCITY) / &plane(up));
        heights.into_iter().chain(vertical).collect()
    }

    fn after_dates(&self) -> usize {
        Self::FIRST_DATE + self.layout.dates
    }

    /// Returns all planes.
    pub fn into_planes(self) -> Array3<f32> {
        self.planes
    }

    /// Returns each pixel's [`Outcome`] and the number of dates in its series, from the `planes` of a stack of `dates`.
    pub fn counts(planes: ArrayView3<f32>, dates: usize) -> (Array2<u8>, Array2<u16>) {
        let series = planes.slice(s![Self::FIRST_DATE..Self::FIRST_DATE + dates, .., ..]);
        let used = series.fold_axis(Axis(0), 0, |count, value| count + u16::from(!value.is_nan()));
        (planes.index_axis(Axis(0), Self::OUTCOME).mapv(|outcome| outcome as u8), used)
    }

    /// Copies the pixels `part`.
    pub fn crop(&self, part: Rect) -> Self {
        Self { planes: self.planes.slice(s![.., part.rows(), part.cols()]).to_owned(), ..*self }
    }

    /// Returns the velocity.
    pub fn velocity(&self) -> ArrayView2<'_, f32> {
        self.planes.index_axis(Axis(0), Self::VELOCITY)
    }

    /// Returns the velocity's standard error.
    pub fn velocity_std(&self) -> ArrayView2<'_, f32> {
        self.planes.index_axis(Axis(0), Self::VELOCITY_STD)
    }

    /// Returns the fitted DEM error, before its scale is applied.
    ///
    /// # Panics
    ///
    /// Panics if the layout has no DEM error.
    pub fn dem_error(&self) -> ArrayView2<'_, f32> {
        assert!(self.layout.dem_error, "no error of the DEM was fitted");
        self.planes.index_axis(Axis(0), self.after_dates())
    }

    /// Returns the series, by (date, row, column).
    pub fn dates(&self) -> ArrayView3<'_, f32> {
        self.planes.slice(s![Self::FIRST_DATE..self.after_dates(), .., ..])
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

    /// Adds the [`roughness`](super::SmoothingBias::roughness) of the velocity to its standard error, in quadrature.
    ///
    /// A pixel's own counts twice, since a step that a window has smeared leaves half as much roughness as error, and
    /// not at all at point scatterers. The reference's counts once, since it is chosen away from steps.
    pub fn widen_std(&mut self, roughness: &Array2<f32>, at_reference: f32) {
        let planes = (s![Self::IS_POINT, .., ..], s![Self::VELOCITY_STD, .., ..]);
        let (points, std) = self.planes.multi_slice_mut(planes);
        Zip::from(std).and(points).and(roughness).for_each(|std, is_point, &own| {
            let own = if *is_point == 0.0 { own } else { 0.0 };
            *std = (*std * *std + 4.0 * own * own + at_reference * at_reference).sqrt();
        });
    }

    /// Subtracts the [`spurious`](HeightFilter::spurious) metres from the DEM error, and adds their effect back to the
    /// series and the velocity.
    pub fn restore_heights(&mut self, filter: &HeightFilter, spurious: &Array2<f32>) {
        let dates = (Self::FIRST_DATE..).zip(filter.per_date.iter().copied());
        let fitted = [(Self::VELOCITY, filter.per_year), (self.after_dates(), -1.0)];
        for (plane, factor) in dates.chain(fitted) {
            self.planes.index_axis_mut(Axis(0), plane).scaled_add(factor, spurious);
        }
    }

    /// Subtracts `delay`, by (date, row, column), from the series.
    pub fn subtract(&mut self, delay: &Array3<f32>) {
        let end = self.after_dates();
        let mut dates = self.planes.slice_mut(s![Self::FIRST_DATE..end, .., ..]);
        dates -= delay;
    }
}

//! One date's smooth delay on a coarse grid, and its value at each pixel.

use ndarray::{Array2, Array3, ArrayView3, Axis};
use swathflow_geometry::Rect;

use super::lon_lat_grid::Corners;
use super::{LonLatGrid, SolidEarthTide};
use crate::InstructionSet;
use crate::look_angles::{incidence, swap_heading_and_azimuth, unit_vector};
use crate::series::{Inversion, Network};
use crate::tops::Place;

#[derive(Clone, Debug)]
enum Planes {
    /// The delay at each of these rising heights.
    Heights(Vec<f64>),
    /// The ground's displacement to the east, to the north and up.
    Displacement,
}

/// One date's delay along the line of sight, in metres. NaN is no data.
#[derive(Clone, Debug)]
pub struct DelayCube {
    grid: LonLatGrid,
    planes: Planes,
    /// The values by (plane, node).
    values: Vec<f32>,
}

/// The pixels at which delays are wanted, by (row, column).
pub struct GroundPoints {
    /// The longitude and latitude.
    pub places: Array2<Place>,
    /// The height in metres. Only delays that vary with it need it.
    pub heights: Option<Array2<f64>>,
    /// The east, north and up parts of the unit vector from the ground to the sensor, which tides need.
    pub look: Option<Array2<[f64; 3]>>,
}

impl GroundPoints {
    /// Returns the [look vectors](Self::look) of a radar that flies `heading` degrees clockwise from north, where `up`
    /// is the cosine of the incidence.
    pub fn look_from(up: &Array2<f64>, heading: f64, looks_left: bool) -> Array2<[f64; 3]> {
        let azimuth = swap_heading_and_azimuth(heading, looks_left);
        up.mapv(|up| unit_vector(incidence(up), azimuth))
    }
}

impl DelayCube {
    /// Creates the cube with `metres` by (height, row, column), unless they do not fit `grid` and the rising `heights`.
    pub fn new(grid: LonLatGrid, heights: Vec<f64>, metres: ArrayView3<f32>) -> Option<Self> {
        let fits = metres.dim() == (heights.len(), grid.shape().rows, grid.shape().cols)
            && heights.is_sorted_by(|low, high| low < high)
            && !heights.is_empty();
        let values = metres.iter().copied().collect();
        fits.then_some(Self { grid, planes: Planes::Heights(heights), values })
    }

    /// Creates the delay that has `metres` at the nodes of `grid`, at any height.
    pub(super) fn flat(grid: LonLatGrid, metres: impl IntoIterator<Item = f32>) -> Self {
        Self { grid, planes: Planes::Heights(vec![0.0]), values: metres.into_iter().collect() }
    }

    /// Creates the delay that `tide` causes on `grid`.
    pub fn of_tide(grid: LonLatGrid, tide: &SolidEarthTide) -> Self {
        let each = Vec::from_iter(grid.nodes().map(|place| tide.at(place)));
        let values = (0..3).flat_map(|axis| each.iter().map(move |parts| parts[axis] as f32));
        Self { grid, planes: Planes::Displacement, values: values.collect() }
    }

    /// Solves the delays of the pairs of `network` for those of its dates, by least squares.
    ///
    /// `metres` has each pair's later delay less its earlier, by (pair, row, column) of `grid`.
    pub fn of_pairs(grid: LonLatGrid, network: Network, metres: &Array3<f32>) -> Vec<Self> {
        let inversion = Inversion { robust: false, ..Inversion::new(network) };
        let (simd, all) = (InstructionSet::default(), Rect::whole(grid.shape()));
        let dates = inversion.invert(simd, all, metres.view(), None).dates;
        dates.axis_iter(Axis(0)).map(|date| Self::flat(grid, date.iter().copied())).collect()
    }

    /// Returns the delay at the height nearest sea level, for all heights. It then needs none.
    pub fn at_sea_level(self) -> Self {
        let Planes::Heights(levels) = &self.planes else { return self };
        let lowest = (0..levels.len())
            .min_by(|&one, &other| levels[one].abs().total_cmp(&levels[other].abs()));
        let plane = self.values.chunks(self.grid.shape().area()).nth(lowest.unwrap_or(0));
        Self::flat(self.grid, plane.into_iter().flatten().copied())
    }

    /// Returns the bytes that it holds.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.values[..])
    }

    /// Tells whether the delay needs the pixels' [look vectors](GroundPoints::look).
    pub fn needs_look(&self) -> bool {
        matches!(self.planes, Planes::Displacement)
    }

    /// Interpolates each of `cubes` in turn at `points`. A pixel that lacks what a cube needs gets NaN.
    pub fn sample(cubes: &[Self], points: &GroundPoints) -> impl Iterator<Item = Array2<f64>> {
        // The dates mostly share one grid.
        let mut located: Option<(LonLatGrid, Array2<Option<Corners>>)> = None;
        cubes.iter().map(move |cube| {
            located.take_if(|(grid, _)| *grid != cube.grid);
            let locate = || (cube.grid, points.places.mapv(|place| cube.grid.corners(place)));
            let (_, corners) = located.get_or_insert_with(locate);
            Array2::from_shape_fn(corners.dim(), |pixel| {
                let delay = corners[pixel].as_ref().and_then(|it| cube.at(it, points, pixel));
                delay.unwrap_or(f64::NAN)
            })
        })
    }

    #[inline]
    fn at(&self, corners: &Corners, points: &GroundPoints, pixel: (usize, usize)) -> Option<f64> {
        let plane = |plane| self.interpolate(plane, corners);
        Some(match &self.planes {
            Planes::Displacement => {
                let [east, north, up] = points.look.as_ref()?[pixel];
                -(east * plane(0) + north * plane(1) + up * plane(2))
            }
            Planes::Heights(levels) if levels.len() == 1 => plane(0),
            Planes::Heights(levels) => {
                let height = points.heights.as_ref()?[pixel];
                let above = levels.partition_point(|&it| it <= height).clamp(1, levels.len() - 1);
                let share = (height - levels[above - 1]) / (levels[above] - levels[above - 1]);
                (1.0 - share) * plane(above - 1) + share * plane(above)
            }
        })
    }

    /// Interpolates one plane among those of `corners` that have data.
    #[inline]
    fn interpolate(&self, plane: usize, corners: &Corners) -> f64 {
        let values = &self.values[plane * self.grid.shape().area()..];
        let (mut sum, mut total) = (0.0, 0.0);
        for &(node, weight) in corners {
            let (value, weight) = (f64::from(values[node as usize]), f64::from(weight));
            if !value.is_nan() {
                sum += weight * value;
                total += weight;
            }
        }
        sum / total
    }
}

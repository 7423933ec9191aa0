//! A coarse grid in degrees, on which smooth delays are kept.

use ndarray::{Array2, ArrayView2};
use swathflow_geometry::{Rect, Shape};

use crate::sampling::wrapped;
use crate::tops::Place;

/// The steps along each side of a grid that covers a scene. Over 1000 km, they follow a tide to 0.01 mm.
const STEPS: usize = 48;
/// The least of those steps, in degrees.
const LEAST_STEP: f64 = 0.01;

/// The four nodes around a place, each by its number row by row and with its bilinear weight.
pub(super) type Corners = [(u32, f32); 4];

/// Nodes at even steps of longitude and latitude.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LonLatGrid {
    centre: Place,
    /// The degrees from one row to the next, and from one column to the next.
    steps: [f64; 2],
    shape: Shape,
}

impl LonLatGrid {
    /// Creates a grid that holds the box with this `centre`, which spans `degrees` of latitude and of longitude.
    pub fn covering(centre: Place, degrees: [f64; 2]) -> Self {
        let steps = degrees.map(|span| (span / STEPS as f64).max(LEAST_STEP));
        let [rows, cols] = [0, 1].map(|axis| (degrees[axis] / steps[axis]).ceil() as usize + 3);
        Self { centre, steps, shape: Shape::new(rows, cols) }
    }

    /// Creates the grid with these evenly spaced rows and columns, if there are two of each.
    pub fn from_axes(latitudes: &[f64], longitudes: &[f64]) -> Option<Self> {
        let (&[top, .., bottom], &[left, .., right]) = (latitudes, longitudes) else { return None };
        let shape = Shape::new(latitudes.len(), longitudes.len());
        let width = (right - left).rem_euclid(360.0);
        Some(Self {
            centre: Place { longitude: left + width / 2.0, latitude: (top + bottom) / 2.0 },
            steps: [(bottom - top) / (shape.rows - 1) as f64, width / (shape.cols - 1) as f64],
            shape,
        })
    }

    /// Returns the number of rows and columns.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    fn middle(&self) -> [f64; 2] {
        [self.shape.rows, self.shape.cols].map(|count| (count - 1) as f64 / 2.0)
    }

    /// Lists the nodes, row by row.
    pub fn nodes(&self) -> impl Iterator<Item = Place> {
        let [middle_row, middle_col] = self.middle();
        Rect::whole(self.shape).positions().map(move |(row, col)| Place {
            longitude: self.centre.longitude + (col as f64 - middle_col) * self.steps[1],
            latitude: self.centre.latitude + (row as f64 - middle_row) * self.steps[0],
        })
    }

    /// Finds the nodes around `place`, unless it is unknown or over a step outside.
    pub(super) fn corners(&self, place: Place) -> Option<Corners> {
        let from_centre = [
            place.latitude - self.centre.latitude,
            wrapped(place.longitude - self.centre.longitude),
        ];
        let along = |axis: usize| {
            let (middle, steps) = (self.middle()[axis], from_centre[axis] / self.steps[axis]);
            let at = (middle + steps).clamp(0.0, 2.0 * middle);
            let first = at.floor().min(2.0 * middle - 1.0);
            (steps.abs() <= middle + 1.0).then_some((first as u32, (at - first) as f32))
        };
        let ((row, down), (col, across)) = along(0).zip(along(1))?;
        let cols = self.shape.cols as u32;
        let first = row * cols + col;
        Some([
            (first, (1.0 - down) * (1.0 - across)),
            (first + 1, (1.0 - down) * across),
            (first + cols, down * (1.0 - across)),
            (first + cols + 1, down * across),
        ])
    }

    /// Averages `values`, which lie on a `finer` grid, around each node. So the gaps in them shrink by a step.
    pub fn average(&self, finer: &Self, values: ArrayView2<f32>) -> Array2<f32> {
        let mut sums = vec![[0.0_f64; 2]; self.shape.area()];
        for (place, &value) in finer.nodes().zip(&values).filter(|(_, value)| value.is_finite()) {
            for (node, weight) in self.corners(place).into_iter().flatten() {
                sums[node as usize][0] += f64::from(weight * value);
                sums[node as usize][1] += f64::from(weight);
            }
        }
        Array2::from_shape_fn(self.shape.dim(), |(row, col)| {
            let [sum, weight] = sums[row * self.shape.cols + col];
            (sum / weight) as f32
        })
    }
}

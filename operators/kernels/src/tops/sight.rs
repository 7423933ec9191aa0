//! What the radar sees of the ground: the line of sight, and layover and shadow.

use ndarray::{Array2, ArrayView2};
use swathflow_geometry::Shape;

use super::cubic::{HeightRange, Volume, evaluate, scaled};
use super::{Ephemeris, Patch, Place};

/// The ground on either side that can overlay or shade a cell, in metres. That suits 2500 m of relief.
const REACH: f64 = 4300.0;
const SHADOW: u8 = 1;
const LAYOVER: u8 = 2;

/// Returns the east and the north part of the unit vector from the ground to the satellite, and the range in metres,
/// for a patch with these `heights` whose [nodes](Patch::nodes) are at `places`. NaN is unknown.
///
/// # Panics
///
/// Panics if `heights` is not contiguous, or unless there are sixteen places.
pub fn line_of_sight(
    orbit: &Ephemeris,
    places: &[Place],
    heights: ArrayView2<f32>,
) -> [Array2<f32>; 3] {
    let Some(range) = HeightRange::of(heights) else { return [(); 3].map(|()| heights.to_owned()) };
    let exact = range.at_nodes(|node, height| {
        let (seen, [east, north, _]) = (orbit.sight(places[node].at(height)), places[node].axes());
        [seen.look.dot(east) / seen.range, seen.look.dot(north) / seen.range, seen.range]
    });
    let (rows, cols) = heights.dim();
    let across = ndarray::Array1::from_shape_fn(cols, |col| scaled(col, cols) as f32);
    [0, 1, 2].map(|part| {
        let (volume, mut values) = (Volume::new(&exact, |all| all[part]), heights.to_owned());
        for (row, mut values) in values.rows_mut().into_iter().enumerate() {
            let along = volume.roughly_along(scaled(row, rows));
            values.zip_mut_with(&across, |value, &x| {
                *value = evaluate(&along, x, (*value - range.middle) / range.half)
            });
        }
        values
    })
}

/// The direction in which the radar looks across one upright patch.
pub struct LookDirection {
    /// A patch around that one whose rows run away from the radar, with all the ground that can hide its cells.
    pub profiles: Patch,
    /// The row and the column in `profiles` of the first cell, and their steps by row and by column.
    in_profiles: [[f64; 2]; 3],
    shape: Shape,
    /// The metres from one cell of a profile to the next.
    spacing: f64,
    cos_incidence: f64,
}

impl LookDirection {
    /// Finds the direction across `patch`, whose [nodes](Patch::nodes) are at `places`.
    ///
    /// # Panics
    ///
    /// Panics unless there are sixteen places.
    pub fn new(orbit: &Ephemeris, patch: &Patch, places: &[Place]) -> Self {
        let (Shape { rows, cols }, centre) = (patch.shape, places[5].at(0.0));
        // The inner nodes are half the patch apart.
        let cell = [(9, rows), (6, cols)]
            .map(|(node, count)| (places[node].at(0.0) - centre) * (2.0 / count as f64));
        let (look, up) = (orbit.sight(centre).look.unit(), places[5].up());
        let away = (up * look.dot(up) - look).unit();
        let (axes, spacing) = ([up.cross(away), away], cell[0].norm().min(cell[1].norm()));
        let steps = cell.map(|step| axes.map(|axis| step.dot(axis) / spacing));
        let ends = [0, 1].map(|axis| {
            let sides = [steps[0][axis] * rows as f64, steps[1][axis] * cols as f64];
            let margin = 1.0 + [0.0, REACH / spacing][axis];
            [
                sides[0].min(0.0) + sides[1].min(0.0) - margin,
                sides[0].max(0.0) + sides[1].max(0.0) + margin,
            ]
        });
        let determinant = steps[0][0] * steps[1][1] - steps[0][1] * steps[1][0];
        let on_map = |[row, col]: [f64; 2]| {
            let own =
                [steps[1][1] * row - steps[1][0] * col, steps[0][0] * col - steps[0][1] * row];
            [0, 1].map(|axis| {
                (own[0] * patch.steps[0][axis] + own[1] * patch.steps[1][axis]) / determinant
            })
        };
        let (start, [tall, wide]) =
            (ends.map(|it| it[0]), ends.map(|[low, high]| (high - low).ceil() as usize));
        let profiles = Patch {
            corner: [0, 1].map(|axis| patch.corner[axis] + on_map(start)[axis]),
            steps: [[1.0, 0.0], [0.0, 1.0]].map(on_map),
            shape: Shape::new(tall, wide),
        };
        let first = [0, 1].map(|axis| (steps[0][axis] + steps[1][axis]) / 2.0 - start[axis]);
        Self {
            profiles,
            in_profiles: [first, steps[0], steps[1]],
            shape: patch.shape,
            spacing,
            cos_incidence: look.dot(up),
        }
    }

    /// Marks each cell of the patch from the `heights` of its [`profiles`](Self::profiles): 0 is seen, 1 in shadow,
    /// 2 in layover and 3 both.
    ///
    /// A cell is in layover if ground before it is farther or ground behind it is nearer, since all that shares its
    /// pixels. It is in shadow if ground before it rises above its ray.
    pub fn layover_and_shadow(&self, heights: ArrayView2<f32>) -> Array2<u8> {
        let (cos, sin) =
            (self.cos_incidence as f32, (1.0 - self.cos_incidence.powi(2)).sqrt() as f32);
        let mut classes = Array2::<u8>::zeros(heights.dim());
        for (heights, mut classes) in heights.rows().into_iter().zip(classes.rows_mut()) {
            let cells = || {
                heights
                    .iter()
                    .enumerate()
                    .map(|(at, height)| (at, at as f32 * self.spacing as f32, height))
            };
            let (mut farthest, mut highest, mut nearest) = (f32::MIN, f32::MIN, f32::MAX);
            for (at, along, height) in cells() {
                let (range, elevation) = (along * sin - height * cos, along * cos + height * sin);
                classes[at] =
                    LAYOVER * u8::from(range < farthest) + SHADOW * u8::from(elevation < highest);
                farthest = if range > farthest { range } else { farthest };
                highest = if elevation > highest { elevation } else { highest };
            }
            for (at, along, height) in cells().rev() {
                let range = along * sin - height * cos;
                classes[at] |= LAYOVER * u8::from(range > nearest);
                nearest = if range < nearest { range } else { nearest };
            }
        }
        let [first, down, across] = self.in_profiles;
        Array2::from_shape_fn(self.shape.dim(), |(row, col)| {
            let at = |axis: usize| {
                (first[axis] + row as f64 * down[axis] + col as f64 * across[axis]) as usize
            };
            classes[(at(0), at(1))]
        })
    }
}

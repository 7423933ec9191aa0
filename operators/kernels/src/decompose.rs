//! East and up motion from the line-of-sight velocities of two tracks, assuming none to the north.
//!
//! Arrays are indexed by (row, column), and NaN is no data.

use ndarray::{Array2, ArrayView2, Zip};
use swathflow_geometry::Rect;

use crate::look_angles::{swap_heading_and_azimuth, unit_vector};

/// The least [`separation`] that two tracks need. Under it, noise grows more than fivefold.
pub const MIN_SEPARATION: f64 = 0.2;

/// One track's velocity and viewing geometry, on the grid that it shares with the other.
#[derive(Clone, Debug)]
pub struct LosVelocity {
    /// The velocity, positive toward the sensor.
    pub velocity: Array2<f64>,
    /// The standard error of the velocity, in the same unit.
    pub std: Array2<f64>,
    /// The east component of the unit vector from the ground to the sensor.
    pub east: Array2<f64>,
    /// The up component of that vector, which is the cosine of the incidence.
    pub up: Array2<f64>,
}

/// Returns the east and up components of the unit vector from the ground to the sensor.
///
/// Both angles are in degrees. `heading` is the direction of flight, clockwise from north.
pub fn line_of_sight(incidence: f64, heading: f64, looks_left: bool) -> [f64; 2] {
    let [east, _, up] = unit_vector(incidence, swap_heading_and_azimuth(heading, looks_left));
    [east, up]
}

/// Returns the determinant of the two lines of sight at each pixel. It is about the sine of the angle between
/// them, seen from the south.
pub fn separation([first, second]: &[LosVelocity; 2]) -> Array2<f64> {
    &first.east * &second.up - &second.east * &first.up
}

/// Averages each of two `velocities`, which lie at `rect`, over those of `pixels` where both have data.
///
/// Also returns the first of those pixels. Returns `None` if there is none.
pub fn reference_velocities(
    velocities: [ArrayView2<f64>; 2],
    rect: Rect,
    pixels: &[(usize, usize)],
) -> Option<([f64; 2], (usize, usize))> {
    let at = |track: usize, (row, col): (usize, usize)| {
        velocities[track][(row - rect.top, col - rect.left)]
    };
    let shared =
        Vec::from_iter(pixels.iter().filter(|&&pixel| (at(0, pixel) + at(1, pixel)).is_finite()));
    let mean =
        |track| shared.iter().map(|&&pixel| at(track, pixel)).sum::<f64>() / shared.len() as f64;
    shared.first().map(|&&first| ([0, 1].map(mean), first))
}

/// Solves each pixel's two velocities, less those at the `reference`, for east and up.
///
/// Returns the velocity to the east, its standard error, the velocity upward, and its standard error. The
/// tracks' errors are taken to be independent. A pixel with under half of [`MIN_SEPARATION`] gets no data.
pub fn decompose(tracks: &[LosVelocity; 2], reference: [f64; 2]) -> [Array2<f64>; 4] {
    let determinant = separation(tracks)
        .mapv_into(|value| if value.abs() < MIN_SEPARATION / 2.0 { f64::NAN } else { value });
    let [first, second] = tracks;
    let velocities = [&first.velocity - reference[0], &second.velocity - reference[1]];
    // Applies one row of the inverse of the 2 x 2 matrix of the lines of sight.
    let combine = |cofactors: [&Array2<f64>; 2]| {
        let weights = cofactors.map(|cofactor| cofactor / &determinant);
        let std = Zip::from(&(&weights[0] * &first.std))
            .and(&(&weights[1] * &second.std))
            .map_collect(|first, second| first.hypot(*second));
        (&weights[0] * &velocities[0] + &weights[1] * &velocities[1], std)
    };
    let (east, east_std) = combine([&second.up, &-&first.up]);
    let (up, up_std) = combine([&-&second.east, &first.east]);
    [east, east_std, up, up_std]
}

//! A satellite's path, and the zero-Doppler geometry between it and the ground.

use super::{Place, Vector};
use crate::linear::solve;

const TERMS: usize = 8;
/// The state vectors that are fitted. Ten seconds apart, they follow a polynomial of degree 7 to 0.02 mm.
const FITTED: usize = 16;
/// The unit of the polynomial's time, in seconds.
const TIME_SCALE: f64 = 64.0;

/// A satellite's Earth-fixed position and velocity at one time.
pub type State = [Vector; 2];

/// A satellite's Earth-fixed path for about a minute either side of one time.
///
/// The velocity has a polynomial of its own. In an orbit that the satellite has downlinked, it differs from the
/// positions' derivative by a centimetre a second, and ESA's processor goes by the stated one.
#[derive(Clone, Debug)]
pub struct Ephemeris {
    centre: f64,
    terms: [State; TERMS],
}

/// The closest approach of a satellite to a point, at which the echo has no Doppler shift.
#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    /// The time.
    pub time: f64,
    /// The vector from the point to the satellite.
    pub look: Vector,
    /// The length of that vector.
    pub range: f64,
    /// The second derivative of the range by time.
    pub range_acceleration: f64,
}

impl Ephemeris {
    /// Fits the `states`, each with its time, that are nearest to the time `centre`.
    ///
    /// Returns `None` if there are fewer than eight. Their times must differ.
    pub fn fit(states: &[(f64, State)], centre: f64) -> Option<Self> {
        let mut near = states.to_vec();
        near.sort_by(|one, other| (one.0 - centre).abs().total_cmp(&(other.0 - centre).abs()));
        near.truncate(FITTED);
        let centre = near
            .get(TERMS - 1)
            .map(|_| near.iter().map(|it| it.0).sum::<f64>() / near.len() as f64)?;
        let power = |time: f64, degree: usize| ((time - centre) / TIME_SCALE).powi(degree as i32);
        let normal = std::array::from_fn(|row| {
            std::array::from_fn(|col| near.iter().map(|it| power(it.0, row + col)).sum())
        });
        let mut fitted = Self { centre, terms: Default::default() };
        // The normal equations lose digits, which a second fit of the residuals regains.
        for part in [0, 1, 0, 1] {
            let residual =
                |(time, state): &(f64, State)| (*time, state[part] - fitted.state(*time)[part]);
            let residuals = Vec::from_iter(near.iter().map(residual));
            for axis in 0..3 {
                let moment =
                    |degree| residuals.iter().map(|it| it.1.0[axis] * power(it.0, degree)).sum();
                let change = solve::<TERMS>(normal, std::array::from_fn(moment));
                fitted
                    .terms
                    .iter_mut()
                    .zip(change)
                    .for_each(|(term, more)| term[part].0[axis] += more);
            }
        }
        Some(fitted)
    }

    /// Returns the position, the velocity and the acceleration at `time`.
    pub fn state(&self, time: f64) -> [Vector; 3] {
        let scaled = (time - self.centre) / TIME_SCALE;
        let step = |[position, velocity, slope]: [Vector; 3], term: &State| {
            [position * scaled + term[0], velocity * scaled + term[1], slope * scaled + velocity]
        };
        let [position, velocity, slope] = self.terms.iter().rev().fold(Default::default(), step);
        [position, velocity, slope * TIME_SCALE.recip()]
    }

    /// Finds the closest approach to `point`, by Newton's steps.
    pub fn sight(&self, point: Vector) -> Sighting {
        let mut time = self.centre;
        for _ in 0..8 {
            let [position, velocity, acceleration] = self.state(time);
            let look = position - point;
            let step = look.dot(velocity) / (velocity.dot(velocity) + look.dot(acceleration));
            time -= step;
            // The error after a step is under its square.
            if step.abs() < 1e-4 {
                break;
            }
        }
        let [position, velocity, acceleration] = self.state(time);
        let (look, range) = (position - point, (position - point).norm());
        let range_acceleration = (velocity.dot(velocity) + look.dot(acceleration)) / range;
        Sighting { time, look, range, range_acceleration }
    }

    /// Finds the place to the right of the track whose point at `height` is closest at `time`, at this `range`.
    pub fn ground(&self, time: f64, range: f64, height: f64) -> Place {
        let [position, velocity, _] = self.state(time);
        let right = velocity.cross(position).unit();
        let down = velocity.cross(right).unit();
        let (mut look_angle, mut found) = (0.6_f64, position.geodetic());
        for _ in 0..8 {
            let (sin, cos) = look_angle.sin_cos();
            found = (position + (down * cos + right * sin) * range).geodetic();
            look_angle -=
                (found.1 - height) / (range * (right * cos - down * sin).dot(found.0.up()));
        }
        found.0
    }

    /// Returns the perpendicular baseline at `point`, positive if this path lies above the line of sight of `reference`.
    pub fn baseline_from(&self, reference: &Self, point: Vector) -> f64 {
        let seen = reference.sight(point);
        let above = seen.look.cross(reference.state(seen.time)[1]).unit();
        (self.sight(point).look - seen.look).dot(above) * above.dot(point).signum()
    }

    /// Returns the time at which the satellite crosses the equator northward, if that is within a minute of the
    /// fit's middle.
    pub fn ascending_node(&self) -> Option<f64> {
        let [before, after] =
            [-60.0, 60.0].map(|seconds| self.state(self.centre + seconds)[0].0[2]);
        let newton = |time: f64, _| time - self.state(time)[0].0[2] / self.state(time)[1].0[2];
        (before < 0.0 && after >= 0.0).then(|| (0..4).fold(self.centre, newton))
    }
}

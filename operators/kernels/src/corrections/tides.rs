//! Solid Earth tides, by the IERS Conventions (2010), section 7.1.1. The permanent tide is included.

use super::sky::{Epoch, phase};
use crate::tops::{Place, Vector};

const EQUATORIAL_RADIUS: f64 = 6_378_136.6;
/// The masses of the Sun and the Moon, over the Earth's.
const MASSES: [f64; 2] = [332_946.048_2, 0.012_300_037_1];

/// The mean longitudes of the Moon, the Sun, the Moon's perigee, the negative of its node and the perihelion: in degrees
/// in 2000, and their gain in a century.
const DOODSON_ANGLES: [[f64; 2]; 5] = [
    [218.316_645_63, 481_267.881_94],
    [280.466_45, 36_000.769_748_9],
    [83.353_243_12, 4_069.013_635_25],
    [234.955_444_99, 1_934.136_261_97],
    [282.937_340_98, 1.719_457_67],
];

/// A wave's multiples of the lunar time and those angles, and its correction in millimetres: radial in phase and out of
/// phase, and transverse likewise.
type Wave = ([i8; 6], [f64; 4]);

/// Table 7.3a.
const DIURNAL: [Wave; 11] = [
    ([1, -2, 0, 1, 0, 0], [-0.08, 0.0, -0.01, 0.01]),
    ([1, -1, 0, 0, -1, 0], [-0.10, 0.0, 0.0, 0.0]),
    ([1, -1, 0, 0, 0, 0], [-0.51, 0.0, -0.02, 0.03]),
    ([1, 0, 0, 1, 0, 0], [0.06, 0.0, 0.0, 0.0]),
    ([1, 1, -3, 0, 0, 1], [-0.06, 0.0, 0.0, 0.0]),
    ([1, 1, -2, 0, 0, 0], [-1.23, -0.07, 0.06, 0.01]),
    ([1, 1, 0, 0, -1, 0], [-0.22, 0.01, 0.01, 0.0]),
    ([1, 1, 0, 0, 0, 0], [12.00, -0.78, -0.67, -0.03]),
    ([1, 1, 0, 0, 1, 0], [1.73, -0.12, -0.10, 0.0]),
    ([1, 1, 1, 0, 0, -1], [-0.50, -0.01, 0.03, 0.0]),
    ([1, 1, 2, 0, 0, 0], [-0.11, 0.01, 0.01, 0.0]),
];

/// Table 7.3b.
const LONG_PERIOD: [Wave; 5] = [
    ([0, 0, 0, 0, 1, 0], [0.47, 0.16, 0.23, 0.07]),
    ([0, 0, 2, 0, 0, 0], [-0.20, -0.11, -0.12, -0.05]),
    ([0, 1, 0, -1, 0, 0], [-0.11, -0.09, -0.08, -0.04]),
    ([0, 2, 0, 0, 0, 0], [-0.13, -0.15, -0.11, -0.07]),
    ([0, 2, 0, 0, 1, 0], [-0.05, -0.06, -0.05, -0.03]),
];

/// The tide of the solid Earth at one moment.
///
/// ```
/// use swathflow_kernels::corrections::SolidEarthTide;
/// use swathflow_kernels::tops::Place;
///
/// // The ground under the total eclipse of 8 April 2024 rose by over 30 cm.
/// let [_, _, up] = SolidEarthTide::new(1_712_600_240.0).at(Place { longitude: -104.1, latitude: 25.3 });
/// assert!((0.30..0.36).contains(&up));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct SolidEarthTide {
    /// The Earth-fixed positions of the Sun and the Moon.
    bodies: [Vector; 2],
    /// Doodson's six arguments, in degrees.
    arguments: [f64; 6],
}

impl SolidEarthTide {
    /// Creates the tide at `seconds` of UTC after the start of 1970.
    pub fn new(seconds: f64) -> Self {
        let epoch = Epoch::new(seconds);
        let [moon, sun, perigee, node, perihelion] = DOODSON_ANGLES.map(|it| epoch.angle(it));
        let arguments = [epoch.sidereal + 180.0 - moon, moon, sun, perigee, node, perihelion];
        Self { bodies: [epoch.sun(), epoch.moon()], arguments }
    }

    /// Returns the displacement of the ground at `place` to the east, to the north and up, in metres.
    pub fn at(&self, place: Place) -> [f64; 3] {
        let latitude = place.at(0.0).unit().0[2].asin();
        let geocentric = Place { latitude: latitude.to_degrees(), ..place }.axes();
        let mut local = self.frequency_dependence(place.longitude.to_radians(), latitude);
        for (body, mass) in self.bodies.into_iter().zip(MASSES) {
            let [east, north, up] = geocentric.map(|axis| axis.dot(body.unit()));
            let parallax = EQUATORIAL_RADIUS / body.norm();
            let toward = Vector([east, north, up]);
            let response = in_phase(toward, parallax, latitude) + small_terms(toward, latitude);
            local = local + response * (mass * EQUATORIAL_RADIUS * parallax.powi(3));
        }
        let [east, north, up] = [0, 1, 2].map(|axis| geocentric[axis] * local.0[axis]);
        place.axes().map(|axis| axis.dot(east + north + up))
    }

    /// Returns the second step of the Conventions, in metres: equations 7.12 and 7.13.
    fn frequency_dependence(&self, longitude: f64, latitude: f64) -> Vector {
        let (sine, (sin_twice, cos_twice)) = (latitude.sin(), (2.0 * latitude).sin_cos());
        let mut sum = Vector::default();
        for (multiples, [up, up_late, level, level_late]) in DIURNAL {
            let (sin, cos) = (phase(&multiples, &self.arguments) + longitude).sin_cos();
            let east = (level * cos - level_late * sin) * sine;
            let north = (level * sin + level_late * cos) * cos_twice;
            sum = sum + Vector([east, north, (up * sin + up_late * cos) * sin_twice]);
        }
        for (multiples, [up, up_late, level, level_late]) in LONG_PERIOD {
            let (sin, cos) = phase(&multiples, &self.arguments).sin_cos();
            let north = (level * cos + level_late * sin) * sin_twice;
            sum = sum + Vector([0.0, north, (up * cos + up_late * sin) * legendre(sine)]);
        }
        sum * 1e-3
    }
}

/// Returns Legendre's polynomial of degree 2.
fn legendre(cosine: f64) -> f64 {
    1.5 * cosine * cosine - 0.5
}

/// Returns the response of degrees 2 and 3 to a body in the direction `toward`: equations 7.5 and 7.6.
fn in_phase(Vector([east, north, up]): Vector, parallax: f64, latitude: f64) -> Vector {
    let love = 0.6078 - 0.0006 * legendre(latitude.sin());
    let shida = 0.0847 + 0.0002 * legendre(latitude.sin());
    let radial = love * legendre(up) + parallax * 0.292 * (2.5 * up.powi(3) - 1.5 * up);
    let transverse = 3.0 * shida * up + parallax * 0.015 * (7.5 * up * up - 1.5);
    Vector([transverse * east, transverse * north, radial])
}

/// Returns what the Earth's ellipticity and the mantle's lag add to that response: equations 7.8 to 7.11.
fn small_terms(Vector([east, north, up]): Vector, latitude: f64) -> Vector {
    let ((sine, cosine), (sin_twice, cos_twice)) = (latitude.sin_cos(), (2.0 * latitude).sin_cos());
    // The body's direction along the Earth's axis, and in the equator toward the meridian and to the west of it.
    let [polar, meridian, west] = [up * sine + north * cosine, up * cosine - north * sine, -east];
    let (sin_daily, cos_daily) = (2.0 * polar * west, 2.0 * polar * meridian);
    let (sin_half, cos_half) = (2.0 * meridian * west, meridian * meridian - west * west);
    let lag = Vector([
        sine * cos_daily + cosine * cos_half,
        cos_twice * sin_daily - 0.5 * sin_twice * sin_half,
        0.0,
    ]);
    let radial_lag = 0.0025 * sin_twice * sin_daily + 0.0022 * cosine * cosine * sin_half;
    let daily = Vector([cos_twice * sin_daily, -sine * cos_daily, 0.0]) * 0.0012;
    let half_daily = Vector([sine * sin_half, cos_half, 0.0]) * (-0.0024 * cosine);
    lag * (1.5 * 0.0007)
        + Vector([0.0, 0.0, 0.75 * radial_lag])
        + (daily + half_daily) * (1.5 * sine)
}

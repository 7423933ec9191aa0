//! The positions of the Sun and the Moon, to a few minutes of arc.
//!
//! The series are those of Montenbruck and Gill (2000), *Satellite Orbits*, section 3.3.2, for the equinox of the date.

use crate::tops::Vector;

/// Noon on 1 January 2000, in seconds since 1970.
const J2000: f64 = 946_728_000.0;
/// Terrestrial Time less UTC, in seconds. Ten leap seconds would change a tide by 0.02 mm.
const TT_LESS_UTC: f64 = 69.184;
const OBLIQUITY: f64 = 23.439_291_11;
const ARCSECOND: f64 = 1.0 / 3600.0;

/// An amplitude, and the multiples of the Moon's anomaly, the Sun's anomaly, the Moon's distance from its node and its
/// elongation that make the argument.
type LunarTerm = (f64, [i8; 4]);

/// Sines, in seconds of arc.
const LUNAR_LONGITUDE: [LunarTerm; 14] = [
    (22640.0, [1, 0, 0, 0]),
    (769.0, [2, 0, 0, 0]),
    (-4586.0, [1, 0, 0, -2]),
    (2370.0, [0, 0, 0, 2]),
    (-668.0, [0, 1, 0, 0]),
    (-412.0, [0, 0, 2, 0]),
    (-212.0, [2, 0, 0, -2]),
    (-206.0, [1, 1, 0, -2]),
    (192.0, [1, 0, 0, 2]),
    (-165.0, [0, 1, 0, -2]),
    (148.0, [1, -1, 0, 0]),
    (-125.0, [0, 0, 0, 1]),
    (-110.0, [1, 1, 0, 0]),
    (-55.0, [0, 0, 2, -2]),
];
/// Sines that shift the argument of the latitude's main term, in seconds of arc.
const LUNAR_NODE: [LunarTerm; 2] = [(412.0, [0, 0, 2, 0]), (541.0, [0, 1, 0, 0])];
/// Sines beside that main term, in seconds of arc.
const LUNAR_LATITUDE: [LunarTerm; 7] = [
    (-526.0, [0, 0, 1, -2]),
    (44.0, [1, 0, 1, -2]),
    (-31.0, [-1, 0, 1, -2]),
    (-25.0, [-2, 0, 1, 0]),
    (-23.0, [0, 1, 1, -2]),
    (21.0, [-1, 0, 1, 0]),
    (11.0, [0, -1, 1, -2]),
];
/// Cosines, in kilometres.
const LUNAR_DISTANCE: [LunarTerm; 9] = [
    (385_000.0, [0, 0, 0, 0]),
    (-20905.0, [1, 0, 0, 0]),
    (-3699.0, [-1, 0, 0, 2]),
    (-2956.0, [0, 0, 0, 2]),
    (-570.0, [2, 0, 0, 0]),
    (246.0, [2, 0, 0, -2]),
    (-205.0, [0, 1, 0, -2]),
    (-171.0, [1, 0, 0, 2]),
    (-152.0, [1, 1, 0, -2]),
];

/// One moment, in the measures that astronomical series take.
#[derive(Clone, Copy)]
pub(super) struct Epoch {
    /// The Julian centuries of Terrestrial Time since 2000.
    centuries: f64,
    /// Greenwich mean sidereal time, in degrees.
    pub sidereal: f64,
}

impl Epoch {
    /// Creates the epoch that is `seconds` of UTC after the start of 1970.
    pub fn new(seconds: f64) -> Self {
        let days = (seconds - J2000) / 86_400.0;
        Self {
            centuries: (days + TT_LESS_UTC / 86_400.0) / 36_525.0,
            sidereal: 280.460_618_375 + 360.985_647_366_286 * days,
        }
    }

    /// Returns the angle that has its first value in 2000, and gains its second in each century.
    pub fn angle(self, [start, rate]: [f64; 2]) -> f64 {
        start + rate * self.centuries
    }

    /// Returns the Sun's Earth-fixed position, in metres.
    pub fn sun(self) -> Vector {
        let anomaly = self.angle([357.5256, 35_999.049]);
        let [once, twice] = [1.0, 2.0].map(|times| (times * anomaly).to_radians());
        let centre = (6892.0 * once.sin() + 72.0 * twice.sin()) * ARCSECOND;
        let distance = (149.619 - 2.499 * once.cos() - 0.021 * twice.cos()) * 1e9;
        self.earth_fixed(self.angle([282.94, 1.7195]) + anomaly + centre, 0.0) * distance
    }

    /// Returns the Moon's Earth-fixed position, in metres.
    pub fn moon(self) -> Vector {
        let arguments = [
            [134.962_92, 477_198.867_53],
            [357.525_43, 35_999.049_44],
            [93.272_83, 483_202.018_73],
            [297.850_27, 445_267.111_35],
        ]
        .map(|argument| self.angle(argument));
        let sum = |terms: &[LunarTerm], wave: fn(f64) -> f64| {
            let term = |(size, multiples): &LunarTerm| size * wave(phase(multiples, &arguments));
            terms.iter().map(term).sum::<f64>()
        };
        let lead = sum(&LUNAR_LONGITUDE, f64::sin) * ARCSECOND;
        let from_node = arguments[2] + lead + sum(&LUNAR_NODE, f64::sin) * ARCSECOND;
        let latitude = 18520.0 * from_node.to_radians().sin() + sum(&LUNAR_LATITUDE, f64::sin);
        let longitude = self.angle([218.316_17, 481_267.880_88]) + lead;
        self.earth_fixed(longitude, latitude * ARCSECOND)
            * (1000.0 * sum(&LUNAR_DISTANCE, f64::cos))
    }

    /// Returns the unit vector toward this ecliptic longitude and latitude, in degrees.
    fn earth_fixed(self, longitude: f64, latitude: f64) -> Vector {
        let turned = |[x, y]: [f64; 2], degrees: f64| {
            let (sin, cos) = degrees.to_radians().sin_cos();
            [x * cos - y * sin, x * sin + y * cos]
        };
        let [level, z] = turned([1.0, 0.0], latitude);
        let [x, y] = turned([level, 0.0], longitude);
        let [y, z] = turned([y, z], OBLIQUITY);
        let [x, y] = turned([x, y], -self.sidereal);
        Vector([x, y, z])
    }
}

/// Returns the sum of `multiples` of the angles `degrees`, in radians.
pub(super) fn phase(multiples: &[i8], degrees: &[f64]) -> f64 {
    let each = multiples.iter().zip(degrees).map(|(&times, angle)| f64::from(times) * angle);
    each.sum::<f64>().to_radians()
}

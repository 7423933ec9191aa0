//! Points on the WGS 84 ellipsoid, and Earth-fixed vectors.

use std::ops::{Add, Mul, Sub};

const SEMI_MAJOR_AXIS: f64 = 6_378_137.0;
const ECCENTRICITY_SQUARED: f64 = 6.694_379_990_141_316e-3;

/// A position or a direction in the Earth-fixed frame, in metres.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Vector(pub [f64; 3]);

impl Vector {
    /// Returns the scalar product.
    pub fn dot(self, other: Self) -> f64 {
        self.0[0] * other.0[0] + self.0[1] * other.0[1] + self.0[2] * other.0[2]
    }

    /// Returns the vector product.
    pub fn cross(self, other: Self) -> Self {
        let part =
            |one: usize, next: usize| self.0[one] * other.0[next] - self.0[next] * other.0[one];
        Self([part(1, 2), part(2, 0), part(0, 1)])
    }

    /// Returns the length.
    pub fn norm(self) -> f64 {
        self.dot(self).sqrt()
    }

    /// Returns the vector of length 1 in this direction.
    pub fn unit(self) -> Self {
        self * self.norm().recip()
    }

    /// Returns the place below this position, and the height above it.
    pub fn geodetic(self) -> (Place, f64) {
        let ([x, y, z], mut latitude, mut radius) = (self.0, 0.0_f64, SEMI_MAJOR_AXIS);
        let from_axis = x.hypot(y);
        // Each round gains over two digits.
        for _ in 0..7 {
            latitude = (z + ECCENTRICITY_SQUARED * radius * latitude.sin()).atan2(from_axis);
            radius = prime_vertical(latitude.sin());
        }
        let height =
            from_axis * latitude.cos() + z * latitude.sin() - SEMI_MAJOR_AXIS.powi(2) / radius;
        (Place { longitude: y.atan2(x).to_degrees(), latitude: latitude.to_degrees() }, height)
    }
}

impl Add for Vector {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self([0, 1, 2].map(|axis| self.0[axis] + other.0[axis]))
    }
}

impl Sub for Vector {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + other * -1.0
    }
}

impl Mul<f64> for Vector {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self(self.0.map(|part| part * factor))
    }
}

/// Returns the radius of curvature from east to west, where the latitude has this `sine`.
fn prime_vertical(sine: f64) -> f64 {
    SEMI_MAJOR_AXIS / (1.0 - ECCENTRICITY_SQUARED * sine * sine).sqrt()
}

/// A place on WGS 84.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    /// Degrees east.
    pub longitude: f64,
    /// Degrees north.
    pub latitude: f64,
}

impl Place {
    /// Returns the unit vector that points up.
    pub fn up(self) -> Vector {
        let [(east_sin, east_cos), (sin, cos)] =
            [self.longitude, self.latitude].map(|degrees| degrees.to_radians().sin_cos());
        Vector([cos * east_cos, cos * east_sin, sin])
    }

    /// Returns the unit vectors that point east, north and up.
    pub fn axes(self) -> [Vector; 3] {
        let (sin, cos) = self.longitude.to_radians().sin_cos();
        let (east, up) = (Vector([-sin, cos, 0.0]), self.up());
        [east, up.cross(east), up]
    }

    /// Returns the position at `height` above this place.
    pub fn at(self, height: f64) -> Vector {
        let up = self.up();
        let radius = prime_vertical(up.0[2]);
        up * (radius + height) - Vector([0.0, 0.0, ECCENTRICITY_SQUARED * radius * up.0[2]])
    }
}

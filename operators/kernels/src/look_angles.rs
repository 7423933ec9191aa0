//! The line of sight as angles and as a vector. All angles are in degrees.
//!
//! The incidence is the angle from the vertical. The azimuth is that of the direction from the ground to the sensor,
//! anticlockwise from north, as in ISCE2 and MintPy. The heading is the direction of flight, clockwise from north.

/// Returns the east, north and up components of the unit vector from the ground to the sensor.
pub fn unit_vector(incidence: f64, azimuth: f64) -> [f64; 3] {
    let (horizontal, up) = incidence.to_radians().sin_cos();
    let (west, north) = azimuth.to_radians().sin_cos();
    [-horizontal * west, horizontal * north, up]
}

/// Returns the incidence of a line of sight whose unit vector has the component `up`.
pub fn incidence(up: f64) -> f64 {
    up.acos().to_degrees()
}

/// Returns the azimuth of a line of sight whose unit vector has these components.
pub fn azimuth(east: f64, north: f64) -> f64 {
    (-east).atan2(north).to_degrees()
}

/// Converts a heading to the azimuth, or an azimuth to the heading, from -180 to 180.
///
/// # Examples
///
/// ```
/// use swathflow_kernels::look_angles::swap_heading_and_azimuth;
///
/// assert_eq!(swap_heading_and_azimuth(-12.0, false), 102.0);
/// assert_eq!(swap_heading_and_azimuth(-102.0, false), -168.0);
/// ```
pub fn swap_heading_and_azimuth(angle: f64, looks_left: bool) -> f64 {
    crate::sampling::wrapped(if looks_left { -90.0 } else { 90.0 } - angle)
}

//! The viewing geometry: slant ranges over a spherical Earth, and path delays as phase.

use ndarray::{Array2, ArrayView2, ArrayViewMut3, Zip};
use serde::{Deserialize, Serialize};

const EARTH_RADIUS: f64 = 6_371_000.0;

/// The line of sight at each pixel of a window, by (row, column). An absent plane counts as 1.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LosGeometry {
    /// The cosine of the incidence, which turns line-of-sight velocity into vertical velocity.
    pub up: Option<Array2<f32>>,
    /// The [`Orbit::height_scale`], which turns the fitted DEM error into the pixel's own.
    pub height_scale: Option<Array2<f32>>,
}

impl LosGeometry {
    /// Turns the line-of-sight `velocity` into the vertical one, if it has the incidence.
    pub fn vertical(&self, velocity: ArrayView2<f32>) -> Option<Array2<f32>> {
        self.up.as_ref().map(|up| &velocity / up)
    }

    /// Turns a fitted DEM error and its standard error, as two `planes`, into each pixel's own metres.
    pub fn scale_heights(&self, mut planes: ArrayViewMut3<f32>) {
        self.height_scale.iter().for_each(|scale| planes *= scale);
    }
}

/// A circular orbit, from the slant range and the incidence in the middle of a scene.
#[derive(Clone, Copy, Debug)]
pub struct Orbit {
    /// The slant range times the sine of the incidence there, in metres. A perpendicular baseline over
    /// this is the apparent motion for one metre of DEM error.
    pub range_times_sine: f64,
    radius: f64,
}

impl Orbit {
    /// Creates the orbit that sees the ground at `range` metres, where `up` is the cosine of the incidence.
    pub fn new(range: f64, up: f64) -> Self {
        let radius =
            (EARTH_RADIUS.powi(2) + range * range + 2.0 * EARTH_RADIUS * range * up).sqrt();
        Self { range_times_sine: range * (1.0 - up * up).sqrt(), radius }
    }

    /// Returns the slant range in metres where `up` is the cosine of the incidence, if `wavelength` is Sentinel-1's.
    pub fn sentinel_1_range(wavelength: f64, up: f64) -> Option<f64> {
        const WAVELENGTH: f64 = 0.055_465_76;
        /// The altitude is within 3% of this everywhere.
        const ALTITUDE: f64 = 707_000.0;
        ((wavelength / WAVELENGTH - 1.0).abs() < 1e-4)
            .then(|| slant_range(EARTH_RADIUS + ALTITUDE, up))
    }

    /// Returns the Earth's radius, and the orbit's altitude above that, in metres.
    pub fn earth_radius_and_altitude(&self) -> [f64; 2] {
        [EARTH_RADIUS, self.radius - EARTH_RADIUS]
    }

    /// Converts the spacing of level ground, down and across, to that along the orbit and in slant range.
    pub fn radar_spacing(&self, [down, across]: [f64; 2], up: f64) -> [f64; 2] {
        [down * self.radius / EARTH_RADIUS, across * (1.0 - up * up).sqrt()]
    }

    /// Returns the slant range in metres where `up` is the cosine of the incidence.
    pub fn range(&self, up: f64) -> f64 {
        slant_range(self.radius, up)
    }

    /// Returns each pixel's slant range in metres, from the cosine of its incidence.
    pub fn ranges(&self, up: &Array2<f64>) -> Array2<f64> {
        up.mapv(|up| self.range(up))
    }

    /// Returns each pixel's range times the sine of its incidence, over that in the middle of the scene.
    ///
    /// `up` is the cosine of the incidence. Without `ranges` in metres, they follow from the orbit.
    pub fn height_scale(&self, up: &Array2<f64>, ranges: Option<Array2<f64>>) -> Array2<f32> {
        let ranges = ranges.unwrap_or_else(|| self.ranges(up));
        Zip::from(&ranges).and(up).map_collect(|range, up| {
            (range * (1.0 - up * up).sqrt() / self.range_times_sine) as f32
        })
    }
}

fn slant_range(orbit_radius: f64, up: f64) -> f64 {
    (orbit_radius.powi(2) - EARTH_RADIUS.powi(2) * (1.0 - up * up)).sqrt() - EARTH_RADIUS * up
}

/// Converts each date's path delay in metres to radians, less the delay of the first date.
///
/// Zenith delays need `up`, the cosine of the incidence, which maps them to the line of sight.
///
/// # Errors
///
/// Returns the first error among `delays`.
pub fn delay_phases<E>(
    delays: impl Iterator<Item = Result<Array2<f64>, E>>,
    radians_per_metre: f64,
    up: Option<Array2<f64>>,
) -> Result<Vec<Array2<f32>>, E> {
    let factors = up.map(|up| radians_per_metre / up);
    let mut shared = None;
    let mut to_phase = |delay: Array2<f64>| {
        // Metres of delay that all dates share would take the digits of the millimetres.
        let shared =
            shared.get_or_insert_with(|| delay.mapv(|it| if it.is_nan() { 0.0 } else { it }));
        let own = delay - &*shared;
        let phase = match &factors {
            Some(factors) => own * factors,
            None => own * radians_per_metre,
        };
        phase.mapv(|radians| radians as f32)
    };
    delays.map(|delay| delay.map(&mut to_phase)).collect()
}

//! A delay that a processor has tabulated in radar coordinates.

use ndarray::Array2;

use super::{DelayCube, LonLatGrid};
use crate::sampling::Interpolation;
use crate::tops::{Ephemeris, Place};

/// About the speed of a low satellite's footprint, in metres a second.
const GROUND_SPEED: f64 = 7000.0;

/// One burst's delay by zero-Doppler time and slant range.
pub struct TimingTable {
    /// The satellite's path.
    pub orbit: Ephemeris,
    /// The times of the first and the last row, as the orbit counts them.
    pub times: [f64; 2],
    /// The ranges of the first and the last column, in metres.
    pub ranges: [f64; 2],
    /// The delay in metres, by (row, column).
    pub metres: Array2<f64>,
}

impl TimingTable {
    /// Returns about how many metres `place` lies outside the table, and the nearest delay.
    fn nearest(&self, place: Place) -> (f64, f64) {
        let seen = self.orbit.sight(place.at(0.0));
        let along = |value: f64, [first, last]: [f64; 2], count: usize| {
            let within = value.max(first).min(last);
            (value - within, 0.5 + (within - first) / (last - first) * (count - 1) as f64)
        };
        let (late, row) = along(seen.time, self.times, self.metres.nrows());
        let (far, col) = along(seen.range, self.ranges, self.metres.ncols());
        (far.hypot(late * GROUND_SPEED), Interpolation::Bilinear.pick(&self.metres, [row, col]))
    }

    /// Puts the `tables` of one date's bursts on `grid`. Each node, at sea level, takes the nearest.
    pub fn on_ground(tables: &[Self], grid: LonLatGrid) -> DelayCube {
        let delay = |place| {
            let each = tables.iter().map(|table| table.nearest(place));
            each.min_by(|one, other| one.0.total_cmp(&other.0)).map_or(f32::NAN, |it| it.1 as f32)
        };
        DelayCube::flat(grid, grid.nodes().map(delay))
    }
}

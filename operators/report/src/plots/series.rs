//! The series at some places, in one chart.

use maud::html;
use swathflow_tiles::Result;

use super::frame::{MILLIMETRES, TimeChart, WIDTH, at, legend, page, shown};

/// The most curves that their colours can tell apart.
pub const MOST_CURVES: usize = colorous::CATEGORY10.len();

const HEIGHT: f32 = 460.0;
const LEGEND_WIDTH: f32 = 210.0;

/// The series at one place.
pub struct Curve<'a> {
    /// The entry in the legend.
    pub name: &'a str,
    /// The days since 1970 and the displacement of each date, with NaN for no data.
    pub samples: Vec<(f64, f64)>,
}

/// Plots up to [`MOST_CURVES`] of `curves`, which are in metres or else in radians.
///
/// # Errors
///
/// Fails if the picture cannot be drawn.
pub fn series(curves: &[Curve], is_in_metres: bool) -> Result<Vec<u8>> {
    let (factor, title) = match is_in_metres {
        true => (MILLIMETRES, "displacement toward the sensor, mm"),
        false => (1.0, "phase, positive away from the sensor, rad"),
    };
    let samples = curves.iter().flat_map(|curve| &curve.samples);
    let chart = TimeChart::around(samples, factor, [WIDTH - LEGEND_WIDTH, HEIGHT - 30.0]);
    let colours = colorous::CATEGORY10.map(|colour| format!("#{colour:x}"));
    let contents = html! {
        (chart.frame(title))
        @for (number, (curve, colour)) in curves.iter().zip(&colours).enumerate() {
            (chart.line(&curve.samples, colour))
            (legend(WIDTH - LEGEND_WIDTH - 15.0, 20.0 * (number + 1) as f32, colour, &shown(curve.name)))
        }
    };
    page(HEIGHT, at(8.0, 16.0, contents))
}

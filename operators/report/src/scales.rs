//! Colour scales, and the bars and legends that explain them.

use maud::{Markup, html};
use ndarray::Array2;
use swathflow_tiles::Result;

use crate::axes::ticks;
use crate::band::Thumbnail;
use crate::picture::{Colour, NO_DATA, colour, inline};

/// The colour behind a map, which shows where it has no data.
pub const GREY: &str = "#c9ccd1";
const INK: &str = "#1c2330";

const CLASS_COLOURS: [Colour; 7] = [
    [76, 149, 108, 255],
    [209, 73, 91, 255],
    [237, 174, 73, 255],
    [48, 99, 142, 255],
    [134, 187, 216, 255],
    [125, 80, 160, 255],
    [28, 35, 48, 255],
];

/// The way that a layer's values become colours.
#[derive(Clone, Debug)]
pub enum Scale {
    /// Motion, about 0. Ground that moves away from the sensor is red.
    Motion,
    /// Other values about 0.
    Signed,
    /// From 0 to this value.
    UpTo(f32),
    /// From 0 to this percentile of the values.
    ToPercentile(usize),
    /// The days of a cycle that has so many.
    DaysOf(f32),
    /// Dates, by their index among these labels.
    Dates(Vec<String>),
    /// The names of the classes 1, 2 and so on.
    Classes(Vec<&'static str>),
}

/// A [`Scale`] that is fitted to one picture.
pub struct Colours<'a> {
    scale: &'a Scale,
    range: (f32, f32),
    /// Whether some values lie below the range, and whether some lie above.
    overflows: [bool; 2],
    is_toward: bool,
    /// What the key calls the pixels without a value.
    pub grey: &'static str,
}

fn css([red, green, blue, _]: Colour) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}

/// Rounds a limit up to two digits, of which the second is 0 or 5 if the first is over 2.
fn rounded(limit: f32) -> f32 {
    let limit = limit.max(1e-3);
    let power = 10f32.powf(limit.log10().floor());
    let step = power * if limit < 3.0 * power { 0.1 } else { 0.5 };
    (limit / step - 1e-3).ceil() * step
}

impl<'a> Colours<'a> {
    /// Fits `scale` to `picture`. `is_toward` says that positive motion is toward the sensor.
    pub fn new(scale: &'a Scale, picture: &Thumbnail, is_toward: bool) -> Self {
        let range @ (low, high) = match scale {
            Scale::Motion | Scale::Signed => {
                let limit = rounded(picture.robust_limit());
                (-limit, limit)
            }
            Scale::UpTo(top) => (0.0, top.max(1e-3)),
            Scale::ToPercentile(percent) => {
                (0.0, rounded(picture.quantiles([10 * percent]).map_or(1.0, |[top]| top)))
            }
            Scale::DaysOf(days) => (1.0, 1.0 + days),
            Scale::Dates(labels) => (0.0, labels.len().max(2) as f32 - 1.0),
            Scale::Classes(names) => (0.5, names.len() as f32 + 0.5),
        };
        let values = || picture.values.iter();
        let overflows = [values().any(|&it| it < low), values().any(|&it| it > high)];
        Self { scale, range, overflows, is_toward, grey: "no data" }
    }

    /// Returns a function from a value to its colour.
    pub fn painter(&self) -> impl Fn(f32) -> Colour + use<> {
        let (low, high) = self.range;
        let at = |position: f64| match self.scale {
            Scale::Motion if !self.is_toward => colour(colorous::RED_YELLOW_BLUE, 1.0 - position),
            Scale::Motion => colour(colorous::RED_YELLOW_BLUE, position),
            Scale::Signed => colour(colorous::PURPLE_GREEN, position),
            Scale::UpTo(_) | Scale::ToPercentile(_) => colour(colorous::VIRIDIS, position),
            Scale::DaysOf(_) => colour(colorous::RAINBOW, position),
            Scale::Dates(_) => colour(colorous::TURBO, position),
            Scale::Classes(names) => {
                CLASS_COLOURS[(position * names.len() as f64) as usize % CLASS_COLOURS.len()]
            }
        };
        let table: [Colour; 255] = std::array::from_fn(|step| at((step as f64 + 0.5) / 255.0));
        move |value| match value.is_nan() {
            true => NO_DATA,
            false => table[((255.0 * (value - low) / (high - low)) as usize).min(254)],
        }
    }

    /// Draws the key under a map of this `width`, from the height `top` down, and returns it with its own height.
    pub fn key(&self, unit: &str, width: f32, top: f32) -> Result<(Markup, f32)> {
        let paint = self.painter();
        let swatch = |x: f32, y: f32, fill: &str, name: &str| {
            html! {
                rect x=(x) y=(y) width="14" height="14" fill=(fill) {}
                text x=(x + 19.0) y=(y + 12.0) { (name) }
            }
        };
        if let Scale::Classes(names) = self.scale {
            let classes = (1u8..).zip(names).map(|(class, name)| (css(paint(class.into())), *name));
            let legend = html! {
                @for (at, (fill, name)) in classes.chain([(GREY.to_owned(), self.grey)]).enumerate() {
                    (swatch(20.0 + (at % 3) as f32 * (width - 20.0) / 3.0, top + (at / 3) as f32 * 20.0, &fill, name))
                }
            };
            return Ok((legend, (names.len() + 1).div_ceil(3) as f32 * 20.0 + 4.0));
        }
        let ((low, high), left, length) = (self.range, 50.0, width - 170.0);
        let x = |value: f32| left + length * (value - low) / (high - low);
        let bar = Array2::from_shape_fn((1, 255), |(_, at)| {
            paint(low + (high - low) * (at as f32 + 0.5) / 255.0)
        });
        let labels = match self.scale {
            Scale::Dates(all) => Vec::from_iter(
                [0, all.len() / 2, all.len() - 1].map(|at| (at as f32, all[at].clone())),
            ),
            _ => {
                let is_inner = |(value, _): &(f32, String)| {
                    (x(*value) - left).min(left + length - x(*value)) > 38.0
                };
                let ends = [low, high].map(|end| {
                    (end, crate::axes::label(if high > 100.0 { end.round() } else { end }))
                });
                ticks(self.range).into_iter().filter(is_inner).chain(ends).collect()
            }
        };
        let (positive, negative) =
            if self.is_toward { ("toward", "away from") } else { ("away from", "toward") };
        let key = html! {
            image x=(left) y=(top) width=(length) height="14" preserveAspectRatio="none" href=(inline(bar.view())?) {}
            @for ((end, tip), _) in [(low, -12), (high, 12)].into_iter().zip(self.overflows).filter(|it| it.1) {
                path d=(format!("M{} {top}l{tip} 7l{} 7z", x(end), -tip)) fill=(css(paint(end))) {}
            }
            @for (value, label) in labels {
                line x1=(x(value)) x2=(x(value)) y1=(top + 14.0) y2=(top + 19.0) stroke=(INK) {}
                text x=(x(value)) y=(top + 33.0) text-anchor="middle" { (label) }
            }
            (swatch(width - 92.0, top, GREY, self.grey))
            text x=(left + length / 2.0) y=(top + 52.0) text-anchor="middle" {
                @if let Scale::Motion = self.scale { "← " (negative) " the sensor · " (unit) " · " (positive) " it →" } @else { (unit) }
            }
        };
        Ok((key, if unit.is_empty() { 40.0 } else { 60.0 }))
    }
}

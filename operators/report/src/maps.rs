//! A raster as a figure, with coordinates, a scale bar and a key.

use maud::{Markup, html};
use swathflow_tiles::{GeoTransform, Result};

use crate::axes::{label, round_numbers};
use crate::band::Thumbnail;
use crate::picture::inline;
use crate::scales::{Colours, GREY};

const INK: &str = "#1c2330";
/// The room around a picture for its title and its axes: above, to the left, below and to the right.
const MARGINS: [f32; 4] = [28.0, 76.0, 48.0, 22.0];

/// A label at a row and column of a raster.
pub type Mark<'a> = (&'a str, (usize, usize));

/// The coordinates that a map's axes show.
#[derive(Clone, Copy, Debug, Default)]
pub enum Coordinates {
    /// Rows and columns.
    #[default]
    Pixels,
    /// Longitudes and latitudes, by a transform without rotation.
    Degrees(GeoTransform),
    /// Eastings and northings in metres, by a transform without rotation.
    Metres(GeoTransform),
}

/// The place and the size of a raster's pixels, as far as they are known.
#[derive(Clone, Copy, Debug, Default)]
pub struct MapFrame {
    /// The coordinates of the axes.
    pub coordinates: Coordinates,
    /// The metres of ground in a pixel, down and across. Without them, there is no scale bar.
    pub spacing: Option<[f64; 2]>,
}

/// One axis: its title, and its value at the first pixel's edge and for each pixel.
type Axis = (&'static str, f64, f64);

impl MapFrame {
    /// Returns the vertical and the horizontal axis.
    fn axes(&self) -> [Axis; 2] {
        match self.coordinates {
            Coordinates::Pixels => [("row", -0.5, 1.0), ("column", -0.5, 1.0)],
            Coordinates::Degrees(GeoTransform(t)) => {
                [("latitude, °", t[3], t[5]), ("longitude, °", t[0], t[1])]
            }
            Coordinates::Metres(GeoTransform(t)) => {
                [("northing, km", t[3] / 1e3, t[5] / 1e3), ("easting, km", t[0] / 1e3, t[1] / 1e3)]
            }
        }
    }
}

/// A picture with all that is drawn around it.
pub struct Map<'a> {
    pub title: &'a str,
    pub picture: &'a Thumbnail,
    pub frame: MapFrame,
    pub colours: Colours<'a>,
    pub unit: &'a str,
    pub marks: &'a [Mark<'a>],
    /// The figure's width, in units of which a line of text has 14.
    pub width: f32,
}

impl Map<'_> {
    /// Draws it as an `<svg>` element that needs no style sheet.
    pub fn svg(&self) -> Result<Markup> {
        let (Thumbnail { values, step }, full, [top, least_left, below, right]) =
            (self.picture, self.width, MARGINS);
        let pixels = [values.nrows(), values.ncols()].map(|count| (count * step) as f32);
        let [down, across] =
            self.frame.spacing.map_or([1.0; 2], |all| all.map(|metres| metres as f32));
        let zoom = ((full - least_left - right) / (pixels[1] * across))
            .min(0.75 * full / (pixels[0] * down));
        let (height, width) = (pixels[0] * down * zoom, pixels[1] * across * zoom);
        let (left, bottom) = (least_left.max((full - width) / 2.0), top + height);
        let [vertical, horizontal] = self.frame.axes();
        let ticks = |(_, first, each): Axis, pixels: f32, length: f32, room: f32| {
            let last = first + each * f64::from(pixels);
            let all = round_numbers(
                (first.min(last), first.max(last)),
                f64::from(length / room).max(1.5),
            );
            all.map(move |value| (((value - first) / (last - first)) as f32 * length, label(value)))
        };
        let (key, key_height) = self.colours.key(self.unit, full, bottom + below)?;
        Ok(html! {
            svg viewBox=(format!("0 0 {full} {}", (bottom + below + key_height).ceil())) font-size="14" fill=(INK) role="img" {
                text x=(full / 2.0) y="18" text-anchor="middle" font-size="15" { (self.title) }
                rect x=(left) y=(top) width=(width) height=(height) fill=(GREY) stroke=(INK) {}
                image x=(left) y=(top) width=(width) height=(height) preserveAspectRatio="none" href=(inline(values.mapv(self.colours.painter()).view())?) {}
                @for (y, label) in ticks(vertical, pixels[0], height, 45.0) {
                    line x1=(left - 5.0) x2=(left) y1=(top + y) y2=(top + y) stroke=(INK) {}
                    text x=(left - 7.0) y=(top + y + 4.0) text-anchor="end" font-size="12" { (label) }
                }
                @for (x, label) in ticks(horizontal, pixels[1], width, 65.0) {
                    line x1=(left + x) x2=(left + x) y1=(bottom) y2=(bottom + 5.0) stroke=(INK) {}
                    text x=(left + x) y=(bottom + 18.0) text-anchor="middle" font-size="12" { (label) }
                }
                text transform=(format!("translate({} {}) rotate(-90)", left - 62.0, top + height / 2.0)) text-anchor="middle" font-size="12" { (vertical.0) }
                text x=(left + width / 2.0) y=(bottom + 35.0) text-anchor="middle" font-size="12" { (horizontal.0) }
                @if self.frame.spacing.is_some() { (scale_bar(left + 8.0, bottom - 8.0, width / 4.0, zoom)) }
                @for (label, (row, col)) in self.marks {
                    @let (x, y) = (left + (*col as f32 + 0.5) * across * zoom, top + (*row as f32 + 0.5) * down * zoom);
                    @let (anchor, shift) = if x - left > 0.85 * width { ("end", -9.0) } else { ("start", 9.0) };
                    circle cx=(x) cy=(y) r="5" fill="none" stroke="#000" stroke-width="2" {}
                    text x=(x + shift) y=((y + 5.0).clamp(top + 14.0, bottom.max(top + 17.0) - 3.0)) text-anchor=(anchor) stroke="#fff" stroke-width="4" paint-order="stroke" { (label) }
                }
                (key)
            }
        })
    }
}

/// Draws a bar of a round length, of at most `longest` units, from (`x`, `y`). A metre is `zoom` units.
fn scale_bar(x: f32, y: f32, longest: f32, zoom: f32) -> Markup {
    let power = 10f32.powf((longest / zoom).log10().floor());
    let metres = [5.0, 2.0]
        .map(|factor| factor * power)
        .into_iter()
        .find(|metres| metres * zoom <= longest)
        .unwrap_or(power);
    let text = if metres < 1000.0 {
        format!("{} m", label(metres))
    } else {
        format!("{} km", label(metres / 1000.0))
    };
    html! {
        rect x=(x - 4.0) y=(y - 22.0) width=((metres * zoom).max(46.0) + 8.0) height="26" fill="#fff" fill-opacity="0.8" {}
        rect x=(x) y=(y - 4.0) width=(metres * zoom) height="4" {}
        text x=(x) y=(y - 9.0) font-size="12" { (text) }
    }
}

//! The ways in which a raster's values become colours.

use std::f64::consts::PI;

use ndarray::{Array2, Zip, s};
use swathflow_raster::source::Preview;
use swathflow_report::picture::{BORDER, Colour, NO_DATA, colour};

use crate::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Style {
    /// Three bands as red, green and blue.
    Colour,
    Phase,
    Amplitude,
    /// A scale that is centred on 0. Ground that moves away is red.
    Diverging,
    Rising,
    Labels,
    Borders,
}

impl Style {
    /// Lists the styles that suit `raster`, the best first.
    pub fn all_for(raster: &Preview) -> Vec<Self> {
        let tag = |key| raster.tag(key).unwrap_or_default();
        let stored = raster.file.sample_type;
        if stored.is_complex() {
            vec![Self::Phase, Self::Amplitude]
        } else if raster.colour_bands().is_some() {
            // More bands are as likely to be dates.
            if raster.file.bands <= 4 {
                vec![Self::Colour, Self::Rising]
            } else {
                vec![Self::Rising, Self::Diverging, Self::Colour]
            }
        } else if stored.name() == "UInt32" {
            vec![Self::Labels, Self::Rising]
        } else if tag("DESCRIPTION") == "wrapped phase" {
            vec![Self::Phase]
        } else if tag("UNITS") == "radians" {
            vec![Self::Diverging, Self::Phase]
        } else if !tag("SIGN").is_empty() {
            vec![Self::Diverging, Self::Rising]
        } else {
            vec![Self::Rising, Self::Diverging, Self::Phase]
        }
    }

    /// Returns the colour at `position`, from 0 to 1, if the style has a scale.
    pub fn at(self, position: f64) -> Option<Colour> {
        let gradient = match self {
            Self::Phase => colorous::SINEBOW,
            Self::Amplitude => return Some(colour(colorous::GREYS, 1.0 - position)),
            Self::Diverging => colorous::RED_YELLOW_BLUE,
            Self::Rising => colorous::VIRIDIS,
            Self::Colour | Self::Labels | Self::Borders => return None,
        };
        Some(colour(gradient, position))
    }

    /// Returns the numbers that the style shows of `band` in `window`, sampled to `size`. No data is NaN.
    pub fn values(
        self,
        raster: &Preview,
        band: usize,
        window: Rect,
        size: Shape,
    ) -> Result<Array2<f64>> {
        let is_complex = raster.file.sample_type.is_complex();
        Ok(raster.sample(band, window, size)?.mapv(|value| match self {
            Self::Phase if is_complex => value.arg(),
            Self::Phase => (value.re + PI).rem_euclid(2.0 * PI) - PI,
            _ if is_complex => value.norm(),
            _ => value.re,
        }))
    }

    /// Returns the values at the ends of the scale: the 1st and 99th percentiles of a sample.
    pub fn range(self, raster: &Preview, band: usize) -> Result<[f64; 2]> {
        let size = raster.file.size;
        let mut known = Vec::new();
        if matches!(self, Self::Phase | Self::Labels) {
            return Ok([-PI, PI]);
        }
        let colour_bands = raster.colour_bands().filter(|_| self == Self::Colour);
        for band in colour_bands.map_or(vec![band], Vec::from) {
            let values =
                self.values(raster, band, Rect::whole(size), size.within(Shape::square(256)))?;
            known.extend(values.into_iter().filter(|value| !value.is_nan()));
        }
        known.sort_by(f64::total_cmp);
        let [low, high] =
            [1, 99].map(|percent| known.get(known.len() * percent / 100).copied().unwrap_or(0.0));
        let reach = low.abs().max(high.abs());
        Ok(match self {
            Self::Diverging if reach > 0.0 => [-reach, reach],
            _ if low < high => [low, high],
            _ => [low - 1.0, high + 1.0],
        })
    }

    /// Paints `window` in `size` pixels.
    pub fn paint(
        self,
        raster: &Preview,
        band: usize,
        window: Rect,
        size: Shape,
        [low, high]: [f64; 2],
    ) -> Result<Array2<Colour>> {
        let values = |band| self.values(raster, band, window, size);
        let position = |value: f64| (value - low) / (high - low);
        Ok(match (self, raster.colour_bands()) {
            (Self::Colour, Some([red, green, blue])) => Zip::from(&values(red)?)
                .and(&values(green)?)
                .and(&values(blue)?)
                .map_collect(|&red, &green, &blue| {
                    let level = |value: f64| (255.0 * position(value)).round() as u8;
                    let is_data = [red, green, blue].iter().any(|value| !value.is_nan());
                    if is_data { [level(red), level(green), level(blue), u8::MAX] } else { NO_DATA }
                }),
            // The golden ratio gives neighbouring numbers colours far apart.
            (Self::Labels, _) => values(band)?
                .mapv(|label| colour(colorous::TURBO, (label * 0.618_033_988_75).fract())),
            (Self::Borders, _) => borders(raster, window, size)?,
            _ => values(band)?.mapv(|value| self.at(position(value)).unwrap_or(NO_DATA)),
        })
    }
}

fn borders(labels: &Preview, window: Rect, size: Shape) -> Result<Array2<Colour>> {
    // One more row and column, so that a border along a tile's edge shows.
    let step = window.shape().rows.div_ceil(size.rows).max(window.shape().cols.div_ceil(size.cols));
    let wider = Rect { bottom: window.bottom + step, right: window.right + step, ..window }
        .clip(labels.file.size);
    let more = Shape::new(
        size.rows + usize::from(wider.bottom > window.bottom),
        size.cols + usize::from(wider.right > window.right),
    );
    let labels = Style::Labels.values(labels, 1, wider, more)?.mapv(f64::to_bits);
    let is_border = |(row, col): (usize, usize)| {
        let differs = |next| labels.get(next).is_some_and(|it| *it != labels[(row, col)]);
        differs((row + 1, col)) || differs((row, col + 1))
    };
    Ok(Array2::from_shape_fn(labels.dim(), |at| if is_border(at) { BORDER } else { NO_DATA })
        .slice_move(s![..size.rows, ..size.cols]))
}

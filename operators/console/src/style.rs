//! The ways in which a raster's values become colours.

use std::f64::consts::PI;

use ndarray::{Array2, Array3, ArrayView2, Axis};
use num_complex::Complex64;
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
    /// The raster's own colour table.
    Palette,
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
        } else if raster.palette().is_some() {
            vec![Self::Palette, Self::Rising]
        } else if raster.colour_bands().is_some() {
            // More bands are as likely to be dates.
            if raster.file.bands <= 4 {
                vec![Self::Colour, Self::Rising]
            } else {
                vec![Self::Rising, Self::Diverging, Self::Colour]
            }
        } else if stored.name() == "UInt32" {
            let is_measure =
                tag("SWATHFLOW_COMMAND") == "paint" || tag("DESCRIPTION").contains("YYYYMMDD");
            if is_measure {
                vec![Self::Rising, Self::Labels]
            } else {
                vec![Self::Labels, Self::Rising]
            }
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

    /// Tells whether the mean of some values stands for them.
    pub fn is_continuous(self) -> bool {
        matches!(self, Self::Colour | Self::Diverging | Self::Rising)
    }

    /// Returns the colour of the scale at a position from 0 to 1, if the style has one.
    pub fn scale(self, raster: &Preview) -> Option<impl Fn(f64) -> Colour + use<>> {
        // Phase grows as the ground moves away.
        let is_phase = raster.tag("UNITS").is_some_and(|units| units.starts_with("radians"));
        let (gradient, is_reversed) = match self {
            Self::Phase => (colorous::SINEBOW, false),
            Self::Amplitude => (colorous::GREYS, true),
            Self::Diverging => (colorous::RED_YELLOW_BLUE, is_phase),
            Self::Rising => (colorous::VIRIDIS, false),
            Self::Colour | Self::Palette | Self::Labels | Self::Borders => return None,
        };
        Some(move |position: f64| {
            colour(gradient, if is_reversed { 1.0 - position } else { position })
        })
    }

    /// Returns the number that the style shows of a `sample` of `raster`.
    pub fn number(self, sample: Complex64, raster: &Preview) -> f64 {
        match (self, raster.file.sample_type.is_complex()) {
            (Self::Phase, true) => sample.arg(),
            (Self::Phase, false) => (sample.re + PI).rem_euclid(2.0 * PI) - PI,
            (_, true) => sample.norm(),
            (_, false) => sample.re,
        }
    }

    /// Tells whether the ends of the scale follow the values.
    pub fn has_range(self) -> bool {
        self.is_continuous() || self == Self::Amplitude
    }

    /// Returns the values at the ends of the scale: the 1st and 99th percentiles of `numbers`.
    pub fn range(self, numbers: Array3<f64>) -> [f64; 2] {
        let mut known = Vec::from_iter(numbers.into_iter().filter(|value| !value.is_nan()));
        known.sort_by(f64::total_cmp);
        let [low, high] =
            [1, 99].map(|percent| known.get(known.len() * percent / 100).copied().unwrap_or(0.0));
        let reach = low.abs().max(high.abs());
        match self {
            Self::Diverging if reach > 0.0 => [-reach, reach],
            _ if low < high => [low, high],
            _ => [low - 1.0, high + 1.0],
        }
    }

    /// Paints the `numbers` of `raster`, by (band, row, column).
    pub fn paint(
        self,
        raster: &Preview,
        numbers: &Array3<f64>,
        [low, high]: [f64; 2],
    ) -> Array2<Colour> {
        let position = |value: f64| (value - low) / (high - low);
        let first = numbers.index_axis(Axis(0), 0);
        match (self, self.scale(raster)) {
            (_, Some(scale)) => first.mapv(|value| scale(position(value))),
            (Self::Colour, _) => numbers.map_axis(Axis(0), |bands| {
                let level =
                    |band: usize| (255.0 * position(bands[band % bands.len()])).round() as u8;
                let is_data = bands.iter().any(|value| !value.is_nan());
                if is_data { [level(0), level(1), level(2), u8::MAX] } else { NO_DATA }
            }),
            (Self::Palette, _) => {
                let palette = raster.palette().unwrap_or_default();
                let entry = |index: f64| palette.get(index as usize).filter(|_| !index.is_nan());
                first.mapv(|index| entry(index).copied().unwrap_or(NO_DATA))
            }
            (Self::Borders, _) => borders(first),
            // The golden ratio gives neighbouring numbers colours far apart.
            _ => first.mapv(|label| colour(colorous::TURBO, (label * 0.618_033_988_75).fract())),
        }
    }
}

fn borders(labels: ArrayView2<f64>) -> Array2<Colour> {
    let labels = labels.mapv(f64::to_bits);
    let is_border = |(row, col): (usize, usize)| {
        let differs = |next| labels.get(next).is_some_and(|it| *it != labels[(row, col)]);
        differs((row + 1, col)) || differs((row, col + 1))
    };
    Array2::from_shape_fn(labels.dim(), |at| if is_border(at) { BORDER } else { NO_DATA })
}

//! Parameters as users type them: parsers for options, and `#[serde(with = "swathflow_tiles::text")]`.
#![expect(clippy::missing_errors_doc, reason = "a parser's error says what it expected")]

use std::fmt::Display;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use swathflow_geometry::Shape;

/// Serialises `value` as its text.
pub fn serialize<S: Serializer>(value: &impl Display, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
}

/// Serialises a `value` that need not be given as its text.
pub fn as_optional_text<S: Serializer>(
    value: &Option<impl ToString>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    value.as_ref().map(ToString::to_string).serialize(serializer)
}

/// Serialises only whether a `file` was given. It counts among a step's inputs, and its path is no parameter.
pub fn as_flag<S: Serializer>(file: &Option<impl Sized>, serializer: S) -> Result<S::Ok, S::Error> {
    file.as_ref().map(|_| "given").serialize(serializer)
}

/// Parses a value from its text.
pub fn deserialize<'de, V: FromStr<Err: Display>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<V, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
}

/// Parses a number for which `suits` holds, or else fails with the text `expected`.
pub fn number<N: FromStr>(
    text: &str,
    suits: impl FnOnce(&N) -> bool,
    expected: &'static str,
) -> Result<N, &'static str> {
    text.parse().ok().filter(suits).ok_or(expected)
}

/// Parses a finite number above 0.
pub fn positive(text: &str) -> Result<f64, &'static str> {
    number(text, |it: &f64| it.is_finite() && *it > 0.0, "expected a number above 0")
}

/// Parses a number from 0 to 1.
pub fn share(text: &str) -> Result<f64, &'static str> {
    number(text, |share| (0.0..=1.0).contains(share), "expected a number from 0 to 1")
}

/// Parses a distance in metres, with or without its unit.
pub fn metres(text: &str) -> Result<f64, &'static str> {
    positive(text.strip_suffix('m').unwrap_or(text)).map_err(|_| "expected metres, above 0")
}

/// Parses a pixel as `ROW,COL`.
pub fn row_and_col(text: &str) -> Result<(usize, usize), &'static str> {
    let index = |text: &str| text.trim().parse::<u32>().ok().map(|index| index as usize);
    let pixel = text.split_once(',').and_then(|(row, col)| index(row).zip(index(col)));
    pixel.ok_or("expected ROW,COL, counted from 0")
}

/// Tells whether both edges of `window` are odd and at most 255.
pub fn is_odd_window(window: Shape) -> bool {
    window.rows.max(window.cols) <= 255 && window.area() % 2 == 1
}

/// Parses a window as `ROWSxCOLS`, for which [`is_odd_window`] holds.
pub fn odd_window(text: &str) -> Result<Shape, &'static str> {
    number(text, |it| is_odd_window(*it), "expected ROWSxCOLS, with both odd and at most 255")
}

/// Parses a radar's wavelength in metres. Centimetres are the likely slip.
pub fn wavelength(text: &str) -> Result<f64, String> {
    check_wavelength(positive(text)?)
}

/// Fails unless an imaging radar can have a wavelength of so many `metres`.
pub fn check_wavelength(metres: f64) -> Result<f64, String> {
    let is_possible = (0.003..=1.0).contains(&metres);
    let fault = || format!("a wavelength is in metres, and no imaging radar has one of {metres}");
    is_possible.then_some(metres).ok_or_else(fault)
}

/// Parses a number of independent looks.
pub fn looks(text: &str) -> Result<f32, &'static str> {
    number(text, |looks| (1.0..f32::INFINITY).contains(looks), "expected a number of at least 1")
}

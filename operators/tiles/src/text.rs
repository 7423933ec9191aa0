//! Serde for a parameter as users type it, such as `15x21`: `#[serde(with = "swathflow_tiles::text")]`.

use std::fmt::Display;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serializer, de};

/// Serialises `value` as its text.
///
/// # Errors
///
/// Fails if the serialiser does.
pub fn serialize<S: Serializer>(value: &impl Display, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
}

/// Parses a value from its text.
///
/// # Errors
///
/// Fails if the input is no text, or does not parse.
pub fn deserialize<'de, V: FromStr<Err: Display>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<V, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
}

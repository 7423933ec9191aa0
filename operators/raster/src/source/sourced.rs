//! Metadata that knows where it was found, so that `info` and warnings can say so.

use std::path::Path;

/// A value, with the place where it was found.
#[derive(Clone, Debug, PartialEq)]
pub struct Sourced<T> {
    /// The value itself.
    pub value: T,
    /// The origin in words, such as `radar_frequency of a.par`.
    pub source: String,
}

impl<T> Sourced<T> {
    /// Records `value` as that of `key` in `file`.
    pub fn new(value: T, key: &str, file: &Path) -> Self {
        Self { value, source: format!("{key} of {}", file.display()) }
    }
}

impl Sourced<f64> {
    /// Records a wavelength in metres, unless it is not positive, which means that none is known.
    pub fn wavelength(metres: f64, key: &str, file: &Path) -> Option<Self> {
        (metres.is_normal() && metres > 0.0).then(|| Self::new(metres, key, file))
    }

    /// Records the wavelength of the frequency `hertz`, unless that is not positive.
    pub fn wavelength_at(hertz: f64, key: &str, file: &Path) -> Option<Self> {
        const LIGHT_SPEED: f64 = 299_792_458.0;
        Self::wavelength(LIGHT_SPEED / hertz, key, file)
    }
}

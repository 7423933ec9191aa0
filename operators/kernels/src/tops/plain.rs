//! The scalar reference of geocoding, which solves the orbit for every pixel.

use std::f64::consts::TAU;

use ndarray::ArrayView2;
use num_complex::Complex64;

use super::taps::{LINES, SAMPLES};
use super::{Place, RadarBurst, RawSample};

/// Geocodes the point at `height` above `place` from all `samples` of `burst`, unless some of its kernel has no data.
pub fn geocode(
    burst: &RadarBurst,
    samples: ArrayView2<RawSample>,
    place: Place,
    height: f64,
) -> Option<Complex64> {
    let echo = burst.locate(place, height);
    let top = (echo.line as usize).checked_sub(LINES / 2 - 1)?;
    let left = (echo.sample as usize).checked_sub(SAMPLES / 2 - 1)?;
    let mut sum = Complex64::ZERO;
    for (line, down) in (top..).zip(burst.spectra[0].weights::<LINES>(echo.line.fract())) {
        for (sample, across) in
            (left..).zip(burst.spectra[1].weights::<SAMPLES>(echo.sample.fract()))
        {
            burst.valid.iter().find(|part| part.contains(line, sample))?;
            let RawSample { re, im } = samples[(line, sample)];
            let deramp =
                Complex64::cis(-TAU * burst.carrier_cycles(line as f64, sample as f64).fract());
            sum += Complex64::new(re.into(), im.into()) * deramp * down * across;
        }
    }
    Some(sum * Complex64::cis(TAU * burst.rotation(echo).fract()))
}

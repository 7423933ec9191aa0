//! Interpolation weights with the least squared error for a known spectrum.
//!
//! For Sentinel-1's widest bands, the error halfway between samples is about -40 dB, with six taps in azimuth and
//! sixteen in range. A Hann-windowed sinc of eight taps leaves -20 dB in range.

use std::f64::consts::PI;

use crate::linear::solve;

/// Positions are rounded to `2^STEP_BITS` steps in a pixel, which adds an error of -55 dB.
pub(super) const STEP_BITS: u32 = 8;
pub(super) const STEPS: usize = 1 << STEP_BITS;
pub(super) const LINES: usize = 6;
pub(super) const SAMPLES: usize = 16;

/// The share of the power that is taken to be white, for rounding and for an error in the Doppler centroid.
const NOISE: f64 = 1e-4;

/// A band around frequency 0, weighted by a Hamming window.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spectrum {
    /// The width of the band, as a share of the sampling rate.
    pub width: f64,
    /// The window's coefficient, which is 1 for none.
    pub window: f64,
}

impl Spectrum {
    /// Returns the response to a point at `distance` samples from it, which is 1 at the peak.
    pub fn response(self, distance: f64) -> f64 {
        self.harmonics(distance, &[1.0, (1.0 - self.window) / self.window])
    }

    /// Returns the correlation of two samples at `distance`, which is the transform of the squared window.
    fn correlation(self, distance: f64) -> f64 {
        let (flat, wave) = (self.window, 1.0 - self.window);
        let mean = flat * flat + wave * wave / 2.0;
        self.harmonics(distance, &[1.0, 2.0 * flat * wave / mean, wave * wave / 2.0 / mean])
    }

    /// Transforms a band whose shape is a sum of cosines with these `amplitudes`.
    fn harmonics(self, distance: f64, amplitudes: &[f64]) -> f64 {
        let sinc = |at: f64| if at == 0.0 { 1.0 } else { (PI * at).sin() / (PI * at) };
        let term = |(order, amplitude): (usize, &f64)| {
            let (at, order) = (self.width * distance, order as f64);
            amplitude * (sinc(at - order) + sinc(at + order)) / 2.0
        };
        amplitudes.iter().enumerate().map(term).sum()
    }

    /// Returns the weights of `N` samples, for a position `fraction` past the last of the first half.
    pub(super) fn weights<const N: usize>(self, fraction: f64) -> [f64; N] {
        let by_lag: [f64; N] =
            std::array::from_fn(|lag| self.correlation(lag as f64) + NOISE * f64::from(lag == 0));
        let matrix =
            std::array::from_fn(|row| std::array::from_fn(|col| by_lag[row.abs_diff(col)]));
        solve(
            matrix,
            std::array::from_fn(|tap| self.correlation(tap as f64 - (N / 2 - 1) as f64 - fraction)),
        )
    }
}

/// The weights of one sample's real and imaginary parts for each tap in range, in whole cache lines.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct RangeWeights(pub [f32; 2 * SAMPLES]);

/// The tables of weights for one swath.
pub struct Taps {
    /// The spectra in azimuth and in range that the tables suit.
    pub spectra: [Spectrum; 2],
    pub(super) azimuth: Box<[[f32; LINES]; STEPS]>,
    pub(super) range: Box<[RangeWeights; STEPS]>,
}

impl Taps {
    /// Tabulates the weights for the `spectra` in azimuth and in range.
    pub fn new(spectra: [Spectrum; 2]) -> Self {
        let fraction = |step: usize| step as f64 / STEPS as f64;
        let azimuth = |step| spectra[0].weights(fraction(step)).map(|weight| weight as f32);
        let range = |step| {
            let weights = spectra[1].weights::<SAMPLES>(fraction(step));
            RangeWeights(std::array::from_fn(|part| weights[part / 2] as f32))
        };
        Self {
            spectra,
            azimuth: Box::new(std::array::from_fn(azimuth)),
            range: Box::new(std::array::from_fn(range)),
        }
    }
}

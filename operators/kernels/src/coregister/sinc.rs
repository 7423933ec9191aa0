//! Kaiser-windowed sinc kernels, and the choice of their length.

use std::f64::consts::{PI, TAU};
use std::sync::OnceLock;

/// Offsets are rounded to this many steps in a pixel.
pub(super) const STEPS: usize = 128;

/// Each kernel's taps and Kaiser's beta. The long ones are for full bands, where any taper costs more
/// than the ripple that it removes.
const KERNELS: [(usize, f64); 6] =
    [(8, 3.5), (12, 3.5), (16, 3.5), (24, 3.0), (32, 2.0), (48, 1.0)];
pub(super) const MAX_TAPS: usize = 48;
/// The length of the kernel that tries offsets on patches.
pub(super) const SEARCH_TAPS: usize = 32;

/// The share of the power that interpolation may get wrong, if any kernel is that good.
const TOLERANCE: f64 = 3e-4;

#[derive(Clone, Copy)]
pub(super) struct Sinc {
    pub taps: usize,
    /// True if step 0 is an exact copy.
    pub keeps_samples: bool,
    table: &'static [f32],
}

impl Sinc {
    /// Returns the shortest kernel with at least `taps`, or else the longest.
    pub fn new(taps: usize) -> Self {
        static TABLES: [OnceLock<Vec<f32>>; KERNELS.len()] = [const { OnceLock::new() }; _];
        let index = KERNELS.partition_point(|kernel| kernel.0 < taps.min(MAX_TAPS));
        let (taps, beta) = KERNELS[index];
        let table = TABLES[index].get_or_init(|| table(taps, beta, 1.0));
        Self { taps, keeps_samples: true, table }
    }

    /// Returns a kernel that stops short of the band's edge. It loses the same power at every step, whereas the others
    /// lose more between samples and so bias a search toward whole pixels.
    pub fn unbiased() -> Self {
        static TABLE: OnceLock<Vec<f32>> = OnceLock::new();
        let taps = SEARCH_TAPS;
        Self { taps, keeps_samples: false, table: TABLE.get_or_init(|| table(taps, 2.5, 0.945)) }
    }

    /// Returns the number of weighted samples before a position's own.
    pub fn before(&self) -> usize {
        self.taps / 2 - 1
    }

    /// Returns the weights for a position `step` steps past a sample.
    #[inline(always)]
    pub fn weights(&self, step: usize) -> &'static [f32] {
        &self.table[step * self.taps..][..self.taps]
    }

    /// Returns the gain at a frequency of `cycles` per sample, halfway between samples, where it is worst.
    fn gain(&self, cycles: f64) -> f64 {
        let wave = |tap: usize| (TAU * cycles * (tap as f64 - self.before() as f64 - 0.5)).cos();
        self.weights(STEPS / 2).iter().enumerate().map(|(tap, &w)| f64::from(w) * wave(tap)).sum()
    }
}

/// Tabulates the weights at each step of a kernel that passes the share `band` of all frequencies.
fn table(taps: usize, beta: f64, band: f64) -> Vec<f32> {
    let weight = |at: usize| {
        let distance =
            (at % taps + 1) as f64 - (taps / 2) as f64 - (at / taps) as f64 / STEPS as f64;
        let sinc =
            if distance == 0.0 { band } else { (PI * band * distance).sin() / (PI * distance) };
        let inside = 1.0 - (2.0 * distance / taps as f64).powi(2);
        (sinc * bessel(beta * inside.sqrt()) / bessel(beta)) as f32
    };
    (0..STEPS * taps).map(weight).collect()
}

/// Evaluates the modified Bessel function of order 0.
fn bessel(x: f64) -> f64 {
    (1..16).rev().fold(1.0, |sum, k| 1.0 + sum * (x / f64::from(2 * k)).powi(2))
}

/// Returns the taps that a signal needs, given the share of its `power` in each frequency bin.
pub(super) fn taps_for(power: &[f64]) -> usize {
    let is_enough = |&taps: &usize| {
        let error = |(bin, share): (usize, &f64)| {
            let cycles = bin.min(power.len() - bin) as f64 / power.len() as f64;
            share * (Sinc::new(taps).gain(cycles) - 1.0).powi(2)
        };
        power.iter().enumerate().map(error).sum::<f64>() <= TOLERANCE
    };
    KERNELS.iter().map(|kernel| kernel.0).find(is_enough).unwrap_or(MAX_TAPS)
}

//! Temporal coherence: the goodness of fit of SqueeSAR (Ferretti et al. 2011), and a substitute for
//! pixels that keep their own phase, which would always fit themselves exactly.

use fearless_simd::{Simd, prelude::*};
use fearless_simd_macros::simd;

use super::lanes::{Complex, Real, row_start};
use super::linker::{Coherence, Linker};
use super::pixel_vector::PixelVector;

/// Returns the unit phasor of the pair (`later`, `earlier`) over the mask, or 0 if its sum is 0.
#[inline(always)]
fn observed<S: Simd>(
    simd: S,
    pixels: &PixelVector<S>,
    coherence: &Coherence<S>,
    later: usize,
    earlier: usize,
) -> Complex<S> {
    let (entry, magnitude) =
        coherence.at(simd, pixels, coherence.extra + later, coherence.extra + earlier);
    entry.scale(magnitude.max(f32::MIN_POSITIVE).recip())
}

/// Returns the modulus of the mean, over all pairs, of the unit residual between observed and
/// linked phase. Any phases fit a single pair, so with two dates the result is the pair's
/// coherence.
#[simd]
pub(super) fn of_linked<S: Simd>(simd: S, pixels: &PixelVector<S>, linker: &Linker<S>) -> Real<S> {
    let phases = &linker.phases[linker.coherence.extra..];
    let zero = Complex::real(simd, 0.0);
    if phases.len() == 2 {
        return linker.coherence.at(simd, pixels, 1, 0).1;
    }
    let mut total = zero;
    for (later, phase) in phases.iter().enumerate() {
        let mut row = zero;
        for (earlier, &other) in phases[..later].iter().enumerate() {
            row = row.add(observed(simd, pixels, &linker.coherence, later, earlier).mul(other));
        }
        total = total.add_product(row, phase.conj());
    }
    total.norm_sqr().sqrt() / row_start(phases.len() - 1) as f32
}

/// Measures how constant a pixel's `own` phase steps are from date to date, from 0 to 1.
///
/// The steps are taken as they are or relative to the neighbours', whichever scores higher. So a
/// target with a steady motion of its own scores high. With two dates, the result is the cosine of
/// the single step's difference from the neighbours', or 0 if that is negative.
#[simd]
pub(super) fn of_own<S: Simd>(
    simd: S,
    pixels: &PixelVector<S>,
    coherence: &Coherence<S>,
    own: &[Complex<S>],
) -> Real<S> {
    let (mut plain, mut relative) = (Complex::real(simd, 0.0), Complex::real(simd, 0.0));
    for later in 1..own.len() {
        let step = own[later].mul(own[later - 1].conj());
        plain = plain.add(step);
        relative =
            relative.add_product(step, observed(simd, pixels, coherence, later, later - 1).conj());
    }
    if own.len() == 2 {
        return relative.re.simd_gt(0.0).select(relative.re, Real::<S>::splat(simd, 0.0));
    }
    // Subtracting each step's product with itself removes the bias.
    let steps = (own.len() - 1) as f32;
    ((plain.norm_sqr().max(relative.norm_sqr()).max(steps) - steps) / (steps * (steps - 1.0)))
        .sqrt()
}

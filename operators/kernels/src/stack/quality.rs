//! Temporal coherence. No pixel is compared with itself, which would give 1 whatever it holds.

use fearless_simd::{Simd, prelude::*};
use fearless_simd_macros::simd;

use super::lanes::{Complex, Real, row_start};
use super::linker::{Coherence, Linker};
use super::pixels::Pixels;

/// The phase of the pair of dates (`later`, `earlier`) over the mask, or 0 if it has none.
#[inline(always)]
fn observed<S: Simd>(
    simd: S,
    pixels: &Pixels<S>,
    coherence: &Coherence<S>,
    later: usize,
    earlier: usize,
) -> Complex<S> {
    let (entry, magnitude) =
        coherence.at(simd, pixels, coherence.extra + later, coherence.extra + earlier);
    entry.scale(magnitude.max(f32::MIN_POSITIVE).recip())
}

/// How well the linked phases explain those of all pairs. Any phases explain a single pair, so that
/// gets its coherence.
#[simd]
pub(super) fn of_linked<S: Simd>(simd: S, pixels: &Pixels<S>, linker: &Linker<S>) -> Real<S> {
    let (phases, zero) = (&linker.phases[linker.coherence.extra..], Complex::real(simd, 0.0));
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

/// How alike the steps of a pixel's `own` phase are from date to date: less its neighbours' steps, or
/// as they are if those are noisier. So it may move at a speed of its own. A single step is compared
/// with the neighbours'.
#[simd]
pub(super) fn of_own<S: Simd>(
    simd: S,
    pixels: &Pixels<S>,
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
    // The square of the sum, less each step's product with itself.
    let steps = (own.len() - 1) as f32;
    ((plain.norm_sqr().max(relative.norm_sqr()).max(steps) - steps) / (steps * (steps - 1.0)))
        .sqrt()
}

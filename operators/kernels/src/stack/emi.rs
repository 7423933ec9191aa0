//! The weights of EMI (Ansari et al. 2018): the inverse of the matrix of coherence magnitudes.
//!
//! From a few dozen looks the magnitudes are rarely positive definite, and their inverse is mostly
//! noise. So they are tapered by lag, then shrunk halfway to the identity, and further for each
//! pixel that needs it.

use fearless_simd::{Simd, prelude::*};
use fearless_simd_macros::simd;

use super::lanes::{Real, add_product, row_start, splat};
use super::taper::LagTaper;

/// The factor on the off-diagonal magnitudes in the first attempt at an inverse.
pub(super) const FIRST_SHARE: f32 = 0.5;
/// The ratio by which that factor falls with each further attempt.
pub(super) const SHARE_DECAY: f32 = 0.7;

/// The largest accepted diagonal entry of the inverse. A larger one means an eigenvalue under 0.15.
pub(super) const MAX_WEIGHT: f32 = 1.0 / 0.15;

/// The number of pivots that one pass over the matrix eliminates.
pub(super) const PIVOTS: usize = 4;

/// Writes the negated inverse of the tapered and shrunk `magnitudes` to `weights`.
///
/// Both are lower triangles. `columns` is scratch space, with one entry for each row.
#[simd]
pub(super) fn negated_weights<S: Simd>(
    simd: S,
    magnitudes: &[Real<S>],
    taper: &LagTaper<S>,
    weights: &mut [Real<S>],
    columns: &mut [[Real<S>; PIVOTS]],
) {
    let size = columns.len();
    let mut share = splat(simd, FIRST_SHARE);
    // Magnitudes are at most 1, so a small enough share always succeeds.
    loop {
        for ((weight, &magnitude), factor) in weights.iter_mut().zip(magnitudes).zip(taper.each()) {
            *weight = magnitude * factor * share;
        }
        for row in 0..size {
            weights[row_start(row) + row] = splat(simd, 1.0);
        }
        let mut is_stable = sweep(simd, weights, columns);
        for row in 0..size {
            is_stable &= weights[row_start(row) + row].simd_ge(-MAX_WEIGHT);
        }
        if is_stable.all_true() {
            return;
        }
        share = is_stable.select(share, share * SHARE_DECAY);
    }
}

/// Replaces `matrix` by its negated inverse, with the sweep operator: Gauss-Jordan elimination that
/// keeps symmetry. Returns the lanes in which the matrix was positive definite.
///
/// With 1 subtracted from the pivot's entry in its column, the update of the other rows also serves
/// the pivot's own row. That leaves only its diagonal entry wrong, by 2.
#[inline(always)]
fn sweep<S: Simd>(
    simd: S,
    matrix: &mut [Real<S>],
    columns: &mut [[Real<S>; PIVOTS]],
) -> S::mask32s {
    let (size, zero) = (columns.len(), splat(simd, 0.0));
    let mut positive = S::mask32s::splat(simd, true);
    for first in (0..size).step_by(PIVOTS) {
        // The pivots' negated inverses. If the last pass has fewer pivots, the rest stay 0.
        let mut inverses = [zero; PIVOTS];
        for at in 0..PIVOTS {
            let pivot = first + at;
            if pivot >= size {
                columns.iter_mut().for_each(|entries| entries[at] = zero);
                continue;
            }
            let factors = times::<S>(columns[pivot], inverses);
            for (other, entries) in columns.iter_mut().enumerate() {
                let entry = matrix[row_start(other.max(pivot)) + other.min(pivot)];
                entries[at] = add_products::<S>(entry, &factors[..at], entries);
            }
            let diagonal = &mut columns[pivot][at];
            positive &= diagonal.simd_gt(0.0);
            (inverses[at], *diagonal) = (-diagonal.recip(), *diagonal - 1.0);
        }
        // Two rows share each load of the columns.
        for row in (size % 2..size).step_by(2) {
            let (upper, lower) = matrix[row_start(row)..row_start(row + 2)].split_at_mut(row + 1);
            let one = times::<S>(columns[row], inverses);
            let other = times::<S>(columns[row + 1], inverses);
            for ((upper, lower), entries) in upper.iter_mut().zip(lower.iter_mut()).zip(&*columns) {
                (*upper, *lower) = (
                    add_products::<S>(*upper, &one, entries),
                    add_products::<S>(*lower, &other, entries),
                );
            }
            lower[row + 1] = add_products::<S>(lower[row + 1], &other, &columns[row + 1]);
        }
        if size % 2 == 1 {
            matrix[0] =
                add_products::<S>(matrix[0], &times::<S>(columns[0], inverses), &columns[0]);
        }
    }
    for row in 0..size {
        matrix[row_start(row) + row] -= 2.0;
    }
    positive
}

#[inline(always)]
fn times<S: Simd>(mut values: [Real<S>; PIVOTS], factors: [Real<S>; PIVOTS]) -> [Real<S>; PIVOTS] {
    for (value, factor) in values.iter_mut().zip(factors) {
        *value *= factor;
    }
    values
}

#[inline(always)]
fn add_products<S: Simd>(mut sum: Real<S>, ones: &[Real<S>], others: &[Real<S>]) -> Real<S> {
    for (&one, &other) in ones.iter().zip(others) {
        sum = add_product::<S>(sum, one, other);
    }
    sum
}

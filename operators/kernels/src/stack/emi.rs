//! EMI's weights: the inverse of the coherence magnitudes.
//!
//! From a few dozen looks the magnitudes are rarely positive definite, and their inverse is mostly
//! noise. They are gated by lag, then shrunk halfway to the identity, and further for each pixel that
//! needs it.

use fearless_simd::{Simd, prelude::*};
use fearless_simd_macros::simd;

use super::gates::Gates;
use super::lanes::{Real, add_product, row_start, splat};

/// The share of the magnitudes that is kept at first, and the factor by which it then falls.
pub(super) const FIRST_SHARE: f32 = 0.5;
pub(super) const SHARE_DECAY: f32 = 0.7;

/// A larger diagonal entry in the inverse means an eigenvalue under 0.15.
pub(super) const MAX_WEIGHT: f32 = 1.0 / 0.15;

/// Leaves in `weights` minus the inverse of the gated and shrunk `magnitudes`. Both are lower
/// triangles, and `column` is scratch space of their edge.
#[simd]
pub(super) fn negated_weights<S: Simd>(
    simd: S,
    magnitudes: &[Real<S>],
    gates: &Gates<S>,
    weights: &mut [Real<S>],
    column: &mut [Real<S>],
) {
    let size = column.len();
    let mut share = splat(simd, FIRST_SHARE);
    // Magnitudes are at most 1, so a small enough share always succeeds.
    loop {
        for ((weight, &magnitude), gate) in weights.iter_mut().zip(magnitudes).zip(gates.each()) {
            *weight = magnitude * gate * share;
        }
        for row in 0..size {
            weights[row_start(row) + row] = splat(simd, 1.0);
        }
        let mut sound = sweep(simd, weights, column);
        for row in 0..size {
            sound &= weights[row_start(row) + row].simd_ge(-MAX_WEIGHT);
        }
        if sound.all_true() {
            return;
        }
        share = sound.select(share, share * SHARE_DECAY);
    }
}

/// Gauss-Jordan elimination that keeps symmetry and ends in minus the inverse. Says where the matrix
/// was positive definite.
#[inline(always)]
fn sweep<S: Simd>(simd: S, matrix: &mut [Real<S>], column: &mut [Real<S>]) -> S::mask32s {
    let mut positive = S::mask32s::splat(simd, true);
    for pivot in 0..column.len() {
        let place = |other: usize| row_start(other.max(pivot)) + other.min(pivot);
        for (other, entry) in column.iter_mut().enumerate() {
            *entry = matrix[place(other)];
        }
        positive &= column[pivot].simd_gt(0.0);
        let inverse = column[pivot].recip();
        for (row, &own) in column.iter().enumerate() {
            let factor = -(own * inverse);
            for (entry, &other) in matrix[row_start(row)..][..=row].iter_mut().zip(column.iter()) {
                *entry = add_product::<S>(*entry, factor, other);
            }
        }
        for (other, &entry) in column.iter().enumerate() {
            matrix[place(other)] = entry * inverse;
        }
        matrix[place(pivot)] = -inverse;
    }
    positive
}

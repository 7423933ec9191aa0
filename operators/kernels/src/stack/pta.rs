//! The phase triangulation algorithm (Ferretti et al. 2011): EMI's quadratic form, minimised over
//! phasors of fixed modulus, one date at a time.

use fearless_simd::{Simd, prelude::*};
use fearless_simd_macros::simd;

use super::lanes::{Complex, row_start, splat};

/// The number of sweeps over the dates. It is fixed, so that no lane's answer depends on another's.
pub(super) const SWEEPS: usize = 24;

/// Improves the phases of `vector` by coordinate descent on the quadratic form of the lower
/// triangle `matrix`. The first entry gets the modulus `first`, and the others 1.
#[simd]
pub(super) fn descend<S: Simd>(
    simd: S,
    matrix: &[Complex<S>],
    first: f32,
    vector: &mut [Complex<S>],
) {
    let modulus = |row: usize| splat(simd, if row == 0 { first } else { 1.0 });
    for (row, entry) in vector.iter_mut().enumerate() {
        *entry = entry.unit(simd).scale(modulus(row));
    }
    for _ in 0..SWEEPS {
        for row in 0..vector.len() {
            let mut gradient = Complex::real(simd, 0.0);
            for (entry, &other) in matrix[row_start(row)..][..row].iter().zip(vector.iter()) {
                gradient = gradient.add(entry.mul(other));
            }
            for (later, &other) in vector.iter().enumerate().skip(row + 1) {
                gradient = gradient.add(matrix[row_start(later) + row].conj().mul(other));
            }
            let best = gradient.neg().unit(simd).scale(modulus(row));
            vector[row] = Complex::select(gradient.norm_sqr().is_normal(), best, vector[row]);
        }
    }
}

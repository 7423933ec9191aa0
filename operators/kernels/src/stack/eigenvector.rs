//! The eigenvector with the smallest eigenvalue, for one Hermitian matrix in each lane.
//!
//! Householder reflections make the matrix tridiagonal, multisection finds the eigenvalue, and
//! inverse iteration finds the vector. The amount of work is fixed, so a lane's answer never
//! depends on the others. Close eigenvalues, which are usual at low coherence, cost nothing extra.

use fearless_simd::{Simd, prelude::*};
use fearless_simd_macros::simd;

use super::lanes::{Complex, Real, add_product, row_start, splat};

/// The shifts that one round of multisection tries. A single one would only wait on its divisions.
const SHIFTS: usize = 4;
const ROUNDS: usize = 8;
const INVERSE_ITERATIONS: usize = 3;

/// The solver's input, output and scratch space.
pub(super) struct Eigenvector<S: Simd> {
    /// The lower triangle, row by row. Solving overwrites it with the reflections.
    pub matrix: Vec<Complex<S>>,
    pub vector: Vec<Complex<S>>,
    diagonal: Vec<Real<S>>,
    /// The negated entries (i, i - 1) of the real tridiagonal matrix.
    couplings: Vec<Real<S>>,
    /// The unit phasors that were divided out of those entries.
    rotations: Vec<Complex<S>>,
    inverse_pivots: Vec<Real<S>>,
    /// The eigenvector of the tridiagonal matrix.
    weights: Vec<Real<S>>,
}

impl<S: Simd> Eigenvector<S> {
    pub fn new(simd: S, size: usize) -> Self {
        let [diagonal, couplings, inverse_pivots, weights] =
            [(); 4].map(|()| vec![splat(simd, 0.0); size]);
        let zeros = |length| vec![Complex::real(simd, 0.0); length];
        let [matrix, vector, rotations] = [row_start(size), size, size].map(zeros);
        Self { matrix, vector, diagonal, couplings, rotations, inverse_pivots, weights }
    }

    #[inline(always)]
    fn tridiagonalise(&mut self, simd: S) {
        let zero = Complex::real(simd, 0.0);
        let work = &mut self.vector;
        for size in (1..self.diagonal.len()).rev() {
            let (rest, last_row) = self.matrix.split_at_mut(row_start(size));
            self.diagonal[size] = last_row[size].re;
            // The reflection I - u u* zeroes the last column above the diagonal, but for its last
            // entry.
            let u = &mut last_row[..size];
            let mut power = zero.re;
            for entry in u.iter() {
                power += entry.norm_sqr();
            }
            let (length, pivot) = (power.sqrt(), u[size - 1]);
            let rotation = pivot.unit(simd);
            let half_norm = add_product::<S>(power, length, pivot.norm_sqr().sqrt());
            let scale = half_norm.simd_gt(1e-24).select(half_norm.sqrt().recip(), zero.re);
            u[size - 1] = pivot.add(rotation.scale(length));
            for entry in u.iter_mut() {
                *entry = entry.conj().scale(scale);
            }
            (self.couplings[size], self.rotations[size]) = (length, rotation);

            // With p = A u and w = (u* p / 2) u - p, the reflected matrix is A + u w* + w u*.
            let w = &mut work[..size];
            for row in 0..size {
                let entries = &rest[row_start(row)..][..=row];
                // Two accumulators halve the chain of dependent operations.
                let (mut by_re, mut by_im, own) = (u[row].scale(entries[row].re), zero, u[row]);
                for ((entry, u), p) in entries[..row].iter().zip(u.iter()).zip(w.iter_mut()) {
                    by_re.re = add_product::<S>(by_re.re, entry.re, u.re);
                    by_re.im = add_product::<S>(by_re.im, entry.re, u.im);
                    by_im.re = add_product::<S>(by_im.re, entry.im, u.re);
                    by_im.im = add_product::<S>(by_im.im, entry.im, u.im);
                    *p = p.add_product(entry.conj(), own);
                }
                w[row] = Complex { re: by_re.re - by_im.im, im: by_re.im + by_im.re };
            }
            let mut along = zero.re;
            for (u, p) in u.iter().zip(w.iter()) {
                along += add_product::<S>(u.re * p.re, u.im, p.im);
            }
            for (u, p) in u.iter().zip(w.iter_mut()) {
                *p = u.scale(along * 0.5).add(p.neg());
            }
            for row in 0..size {
                let (own_u, own_w) = (u[row], w[row]);
                for ((entry, u), w) in
                    rest[row_start(row)..][..=row].iter_mut().zip(u.iter()).zip(w.iter())
                {
                    *entry = entry.add_product(own_u, w.conj()).add_product(own_w, u.conj());
                }
            }
        }
        self.diagonal[0] = self.matrix[0].re;
    }

    /// Tells in which lanes the tridiagonal matrix minus each of `shifts` is positive definite, and
    /// keeps the inverse pivots for the first shift.
    #[inline(always)]
    fn factor<const N: usize>(&mut self, simd: S, shifts: [Real<S>; N]) -> [S::mask32s; N] {
        let mut inverses = [splat(simd, 0.0); N];
        let mut positive = [S::mask32s::splat(simd, true); N];
        for ((&diagonal, &coupling), to) in
            self.diagonal.iter().zip(&self.couplings).zip(&mut self.inverse_pivots)
        {
            for ((inverse, positive), shift) in inverses.iter_mut().zip(&mut positive).zip(shifts) {
                let pivot = add_product::<S>(diagonal - shift, -(coupling * coupling), *inverse);
                *positive &= pivot.simd_gt(0.0);
                *inverse = pivot.recip();
            }
            *to = inverses[0];
        }
        positive
    }

    /// Brackets the smallest eigenvalue from Gershgorin's bounds, and leaves its vector in
    /// `weights`.
    #[inline(always)]
    fn solve_tridiagonal(&mut self, simd: S) {
        let (size, zero) = (self.diagonal.len(), splat(simd, 0.0));
        let (mut below, mut above) = (self.diagonal[0], self.diagonal[0]);
        for (at, &diagonal) in self.diagonal.iter().enumerate() {
            let radius = self.couplings[at] + self.couplings.get(at + 1).copied().unwrap_or(zero);
            (below, above) = (below.min(diagonal - radius), above.min(diagonal));
        }
        let margin = (below.abs() + above.abs()) * 1e-6;
        for _ in 0..ROUNDS {
            let step = (above - below) * (1.0 / (SHIFTS + 1) as f32);
            let mut shifts = [below; SHIFTS];
            for (at, shift) in shifts.iter_mut().enumerate() {
                *shift += step * (at + 1) as f32;
            }
            for (too_low, shift) in self.factor(simd, shifts).into_iter().zip(shifts) {
                below = too_low.select(shift, below);
            }
            above = below + step;
        }
        self.factor(simd, [below - margin]);

        // With negative couplings the wanted vector is positive, so ones are a safe start.
        self.weights.fill(splat(simd, 1.0));
        let (weights, couplings, inverses) =
            (&mut self.weights, &self.couplings, &self.inverse_pivots);
        for _ in 0..INVERSE_ITERATIONS {
            weights[0] *= inverses[0];
            for at in 1..size {
                weights[at] =
                    add_product::<S>(weights[at], couplings[at], weights[at - 1]) * inverses[at];
            }
            let mut total = weights[size - 1];
            for at in (1..size).rev() {
                weights[at - 1] = add_product::<S>(
                    weights[at - 1],
                    couplings[at] * inverses[at - 1],
                    weights[at],
                );
                total += weights[at - 1];
            }
            let scale = total.recip();
            for weight in weights.iter_mut() {
                *weight *= scale;
            }
        }
    }

    /// Transforms the tridiagonal matrix's eigenvector into that of the original matrix.
    #[inline(always)]
    fn reflect_back(&mut self, simd: S) {
        let mut rotation = Complex::real(simd, 1.0);
        self.vector[0] = rotation.scale(self.weights[0]);
        for size in 1..self.vector.len() {
            rotation = rotation.mul(self.rotations[size]);
            self.vector[size] = rotation.scale(self.weights[size]);
            let u = &self.matrix[row_start(size)..][..size];
            let mut along = Complex::real(simd, 0.0);
            for (u, &entry) in u.iter().zip(&self.vector) {
                along = along.add(u.conj().mul(entry));
            }
            for (&u, entry) in u.iter().zip(&mut self.vector) {
                *entry = entry.add_product(u, along.neg());
            }
        }
    }
}

/// Writes the eigenvector of `solver.matrix` to `solver.vector`, at an arbitrary scale and phase.
#[simd]
pub(super) fn solve<S: Simd>(simd: S, solver: &mut Eigenvector<S>) {
    solver.tridiagonalise(simd);
    solver.solve_tridiagonal(simd);
    solver.reflect_back(simd);
}

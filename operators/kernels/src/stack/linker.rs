//! The estimation of one ministack's phases, for one vector of pixels.

use fearless_simd::{Simd, prelude::*};
use fearless_simd_macros::simd;

use super::compression::{Compressed, compress};
use super::eigenvector::{Eigenvector, solve};
use super::emi::{PIVOTS, negated_weights};
use super::lanes::{Complex, Real, add_product, row_start, splat};
use super::linking::{Linking, Method};
use super::ministacks::Ministack;
use super::pixel_vector::PixelVector;
use super::pta::descend;
use super::taper::LagTaper;

/// The coherence matrix. Its rows are the compressed SLC, if there is one, and then the dates.
///
/// Only the magnitudes are stored, which leaves the cache to the solver. The complex entries are
/// formed from the window sums on demand.
pub(super) struct Coherence<S: Simd> {
    /// The number of rows before the dates.
    pub extra: usize,
    compressed: Compressed<S>,
    /// One over the root of each row's power.
    scales: Vec<Real<S>>,
    /// The magnitudes as a lower triangle. They are 0 on the diagonal, and in lanes without data.
    magnitudes: Vec<Real<S>>,
}

impl<S: Simd> Coherence<S> {
    /// Returns an entry below the diagonal, which is NaN in lanes without data.
    #[inline(always)]
    fn unchecked(&self, pixels: &PixelVector<S>, row: usize, col: usize) -> Complex<S> {
        let later = row - self.extra;
        let sum = match col.checked_sub(self.extra) {
            Some(earlier) => pixels.product(row_start(later) - later + earlier),
            None => self.compressed.products[later],
        };
        sum.scale(self.scales[row] * self.scales[col])
    }

    /// Returns an entry below the diagonal, and its magnitude. Both are 0 in lanes without data.
    #[inline(always)]
    pub fn at(
        &self,
        simd: S,
        pixels: &PixelVector<S>,
        row: usize,
        col: usize,
    ) -> (Complex<S>, Real<S>) {
        let entry = self.unchecked(pixels, row, col);
        let magnitude = self.magnitudes[row_start(row) + col];
        (Complex::select(magnitude.simd_gt(0.0), entry, Complex::real(simd, 0.0)), magnitude)
    }

    #[inline(always)]
    fn load(&mut self, simd: S, pixels: &PixelVector<S>) {
        self.scales[0] = self.compressed.power.sqrt().recip();
        for (scale, power) in self.scales[self.extra..].iter_mut().zip(pixels.powers) {
            *scale = power.sqrt().recip();
        }
        for row in 1..self.scales.len() {
            for col in 0..row {
                let magnitude = self.unchecked(pixels, row, col).norm_sqr().sqrt();
                self.magnitudes[row_start(row) + col] =
                    magnitude.simd_lt(2.0).select(magnitude, splat(simd, 0.0));
            }
        }
    }
}

/// The state and the scratch space of the estimator.
pub(super) struct Linker<S: Simd> {
    method: Method,
    /// The phases of the dates that are compressed.
    pub earlier: Vec<Complex<S>>,
    /// The phase of each row of the matrix. The first `known` are given, and the rest are found.
    pub phases: Vec<Complex<S>>,
    known: usize,
    pub coherence: Coherence<S>,
    taper: LagTaper<S>,
    /// The negated weights, as a lower triangle. For EVD all are 1.
    weights: Vec<Real<S>>,
    columns: Vec<[Real<S>; PIVOTS]>,
    balance: Vec<Real<S>>,
    /// The eigensolver. Its first row stands for all known rows together.
    solver: Eigenvector<S>,
    /// A copy of the solver's matrix from before it was overwritten, for PTA.
    copy: Vec<Complex<S>>,
}

impl<S: Simd> Linker<S> {
    pub fn new(simd: S, ministack: &Ministack, linking: &Linking) -> Self {
        let days = ministack.days(&linking.days);
        let extra = ministack.extra_rows();
        let (size, known) = (extra + days.len(), extra + ministack.known - ministack.compressed);
        let (zero, one) = (splat(simd, 0.0), Complex::real(simd, 1.0));
        Self {
            method: linking.method,
            earlier: vec![one; ministack.compressed],
            phases: vec![one; size],
            known,
            coherence: Coherence {
                extra,
                compressed: Compressed::new(simd, days.len()),
                scales: vec![zero; size],
                magnitudes: vec![zero; row_start(size)],
            },
            taper: LagTaper::new(simd, extra, &days),
            weights: vec![one.re; row_start(size)],
            columns: vec![[zero; PIVOTS]; size],
            balance: vec![zero; size],
            solver: Eigenvector::new(simd, 1 + size - known),
            copy: Vec::new(),
        }
    }

    /// Fills the solver's matrix with the weighted coherences. The known rows are merged into one,
    /// at their known phases.
    ///
    /// With exact weights, the entries of EMI's eigenvector have equal moduli. Regularised weights
    /// lose that: the vector concentrates on a few dates, and leaves the others to noise. So each
    /// diagonal entry is set to balance its row.
    #[inline(always)]
    fn build_matrix(&mut self, simd: S, pixels: &PixelVector<S>) {
        let known = self.known;
        let zero = Complex::real(simd, 0.0);
        let balance = &mut self.balance;
        let matrix = &mut self.solver.matrix;
        let mut among_known = zero;
        balance.fill(zero.re);
        for row in 1..self.phases.len() {
            let start = row_start((row + 1).saturating_sub(known));
            let mut to_known = zero;
            let mut total = zero.re;
            for (col, &weight) in self.weights[row_start(row)..][..row].iter().enumerate() {
                let (entry, magnitude) = self.coherence.at(simd, pixels, row, col);
                total = add_product::<S>(total, weight, magnitude);
                balance[col] = add_product::<S>(balance[col], weight, magnitude);
                match col < known {
                    true => to_known = to_known.add_product(entry.scale(-weight), self.phases[col]),
                    false => matrix[start + 1 + col - known] = entry.scale(-weight),
                }
            }
            balance[row] = total;
            match row < known {
                true => among_known = among_known.add_product(self.phases[row].conj(), to_known),
                false => matrix[start] = to_known.scale(splat(simd, (known as f32).sqrt().recip())),
            }
        }
        if self.method == Method::Evd {
            balance.fill(zero.re);
        }
        let mut merged = among_known.re * 2.0;
        for &entry in &balance[..known] {
            merged += entry;
        }
        balance[known - 1] = merged / known as f32;
        for (row, &entry) in balance[known - 1..].iter().enumerate() {
            matrix[row_start(row) + row] = Complex { re: entry, im: zero.im };
        }
    }
}

/// Forms the coherence matrix of `pixels`. `linker.earlier` must hold their earlier phases.
#[simd]
pub(super) fn load<S: Simd>(simd: S, pixels: &PixelVector<S>, linker: &mut Linker<S>) {
    if !linker.earlier.is_empty() {
        compress(simd, pixels, &linker.earlier, &mut linker.coherence.compressed);
    }
    linker.coherence.load(simd, pixels);
}

/// Estimates the phases that are not known, into `linker.phases`.
///
/// `noise` is one over the looks. `own` has the pixels' own phases on each date of the matrix; a
/// date on which the eigenvector is zero keeps that phase.
#[simd]
pub(super) fn estimate<S: Simd>(
    simd: S,
    pixels: &PixelVector<S>,
    noise: Real<S>,
    own: &[Complex<S>],
    linker: &mut Linker<S>,
) {
    if linker.method != Method::Evd {
        let magnitudes = &linker.coherence.magnitudes;
        linker.taper.measure(simd, magnitudes, noise);
        negated_weights(simd, magnitudes, &linker.taper, &mut linker.weights, &mut linker.columns);
    }
    linker.build_matrix(simd, pixels);
    if linker.method == Method::Pta {
        linker.copy.clone_from(&linker.solver.matrix);
    }
    solve(simd, &mut linker.solver);
    let vector = &mut linker.solver.vector;
    let known = linker.known;
    if linker.method == Method::Pta {
        descend(simd, &linker.copy, (known as f32).sqrt(), vector);
    }
    let reference = vector[0].unit(simd).conj();
    let own = &own[known - linker.coherence.extra..];
    for ((phase, entry), &own) in linker.phases[known..].iter_mut().zip(&vector[1..]).zip(own) {
        *phase =
            Complex::select(entry.norm_sqr().is_normal(), entry.unit(simd).mul(reference), own);
    }
}

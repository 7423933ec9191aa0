//! The phases of one ministack, for one vector of pixels.

use fearless_simd::{Simd, prelude::*};
use fearless_simd_macros::simd;

use super::compression::{Compressed, compress};
use super::eigenvector::{Eigenvector, solve};
use super::emi::{PIVOTS, negated_weights};
use super::gates::Gates;
use super::lanes::{Complex, Real, add_product, row_start, splat};
use super::ministacks::Ministack;
use super::pixels::Pixels;
use super::pta::descend;
use super::{Linking, Method};

/// The coherence matrix. Its rows are the compressed image, if there is one, and then the dates. Only
/// the magnitudes are held, which leaves the cache to the solver.
pub(super) struct Coherence<S: Simd> {
    /// The number of rows before the dates.
    pub extra: usize,
    compressed: Compressed<S>,
    /// One over the root of each row's power.
    scales: Vec<Real<S>>,
    /// A lower triangle. It is 0 on the diagonal, and in lanes without data.
    magnitudes: Vec<Real<S>>,
}

impl<S: Simd> Coherence<S> {
    #[inline(always)]
    fn unchecked(&self, pixels: &Pixels<S>, row: usize, col: usize) -> Complex<S> {
        let later = row - self.extra;
        let sum = match col.checked_sub(self.extra) {
            Some(earlier) => pixels.product(row_start(later) - later + earlier),
            None => self.compressed.products[later],
        };
        sum.scale(self.scales[row] * self.scales[col])
    }

    /// An entry below the diagonal, and its magnitude.
    #[inline(always)]
    pub fn at(&self, simd: S, pixels: &Pixels<S>, row: usize, col: usize) -> (Complex<S>, Real<S>) {
        let (entry, magnitude) =
            (self.unchecked(pixels, row, col), self.magnitudes[row_start(row) + col]);
        (Complex::select(magnitude.simd_gt(0.0), entry, Complex::real(simd, 0.0)), magnitude)
    }

    #[inline(always)]
    fn load(&mut self, simd: S, pixels: &Pixels<S>) {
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

pub(super) struct Linker<S: Simd> {
    method: Method,
    /// The phases of the dates that are compressed.
    pub earlier: Vec<Complex<S>>,
    /// The phase of each row of the matrix. The first `known` are given, and the rest are found.
    pub phases: Vec<Complex<S>>,
    known: usize,
    pub coherence: Coherence<S>,
    gates: Gates<S>,
    /// A lower triangle, negated. EVD's are all -1.
    weights: Vec<Real<S>>,
    columns: Vec<[Real<S>; PIVOTS]>,
    balance: Vec<Real<S>>,
    /// Its first row stands for all known rows together.
    solver: Eigenvector<S>,
    /// For PTA, the solver's matrix before it is solved.
    copy: Vec<Complex<S>>,
}

impl<S: Simd> Linker<S> {
    pub fn new(simd: S, ministack: &Ministack, linking: &Linking) -> Self {
        let days: Vec<_> =
            ministack.uncompressed().iter().map(|&date| linking.days[date]).collect();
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
            gates: Gates::new(simd, extra, &days),
            weights: vec![one.re; row_start(size)],
            columns: vec![[zero; PIVOTS]; size],
            balance: vec![zero; size],
            solver: Eigenvector::new(simd, 1 + size - known),
            copy: Vec::new(),
        }
    }

    /// Gives the solver the weighted matrix, with the known rows merged at their phases.
    ///
    /// With exact weights, EMI's eigenvector has entries of one modulus. Regularised weights lose that,
    /// and the vector then gathers on a few dates and leaves the others to noise. So each diagonal
    /// entry is set to balance its row.
    #[inline(always)]
    fn pose(&mut self, simd: S, pixels: &Pixels<S>) {
        let (known, zero, balance) = (self.known, Complex::real(simd, 0.0), &mut self.balance);
        let (matrix, mut among_known) = (&mut self.solver.matrix, zero);
        balance.fill(zero.re);
        for row in 1..self.phases.len() {
            let (start, mut to_known, mut total) =
                (row_start((row + 1).saturating_sub(known)), zero, zero.re);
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

/// Forms the coherence matrix of `pixels`, whose `earlier` phases are given.
#[simd]
pub(super) fn load<S: Simd>(simd: S, pixels: &Pixels<S>, linker: &mut Linker<S>) {
    if !linker.earlier.is_empty() {
        compress(simd, pixels, &linker.earlier, &mut linker.coherence.compressed);
    }
    linker.coherence.load(simd, pixels);
}

/// Finds the phases that are not known. `noise` is one over the looks. Where the matrix says nothing
/// of a date, it gets its phase in `own`, which has one for each date of the matrix.
#[simd]
pub(super) fn estimate<S: Simd>(
    simd: S,
    pixels: &Pixels<S>,
    noise: Real<S>,
    own: &[Complex<S>],
    linker: &mut Linker<S>,
) {
    if linker.method != Method::Evd {
        let magnitudes = &linker.coherence.magnitudes;
        linker.gates.measure(simd, magnitudes, noise);
        negated_weights(simd, magnitudes, &linker.gates, &mut linker.weights, &mut linker.columns);
    }
    linker.pose(simd, pixels);
    if linker.method == Method::Pta {
        linker.copy.clone_from(&linker.solver.matrix);
    }
    solve(simd, &mut linker.solver);
    let (vector, known) = (&mut linker.solver.vector, linker.known);
    if linker.method == Method::Pta {
        descend(simd, &linker.copy, (known as f32).sqrt(), vector);
    }
    let (back, own) = (vector[0].unit(simd).conj(), &own[known - linker.coherence.extra..]);
    for ((phase, entry), &own) in linker.phases[known..].iter_mut().zip(&vector[1..]).zip(own) {
        *phase = Complex::select(entry.norm_sqr().is_normal(), entry.unit(simd).mul(back), own);
    }
}

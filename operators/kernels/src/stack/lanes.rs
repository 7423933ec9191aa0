//! Arithmetic with one pixel in each lane of a vector.

use fearless_simd::{Simd, prelude::*};

/// The most lanes that any instruction set has.
pub(super) const MAX_LANES: usize = 16;

/// A vector of the instruction set's native width.
pub(super) type Real<S> = <S as Simd>::f32s;

#[inline(always)]
pub(super) fn splat<S: Simd>(simd: S, value: f32) -> Real<S> {
    Real::<S>::splat(simd, value)
}

/// Loads the vector that starts at `at`.
#[inline(always)]
pub(super) fn load<S: Simd>(simd: S, values: &[f32], at: usize) -> Real<S> {
    Real::<S>::from_slice(simd, &values[at..at + Real::<S>::LEN])
}

/// Returns `sum + a b`, rounded once on every instruction set.
#[inline(always)]
pub(super) fn add_product<S: Simd>(sum: Real<S>, a: Real<S>, b: Real<S>) -> Real<S> {
    a.mul_add_precise(b, sum)
}

#[derive(Clone, Copy)]
pub(super) struct Complex<S: Simd> {
    pub re: Real<S>,
    pub im: Real<S>,
}

impl<S: Simd> Complex<S> {
    #[inline(always)]
    pub fn real(simd: S, value: f32) -> Self {
        Self { re: splat(simd, value), im: splat(simd, 0.0) }
    }

    /// Loads the vector whose real parts start at `at`, and whose imaginary parts are `plane`
    /// further on.
    #[inline(always)]
    pub fn load(simd: S, parts: &[f32], at: usize, plane: usize) -> Self {
        Self { re: load(simd, parts, at), im: load(simd, parts, at + plane) }
    }

    /// Stores the vector where [`load`](Self::load) finds it.
    #[inline(always)]
    pub fn store(self, parts: &mut [f32], at: usize, plane: usize) {
        self.re.store_slice(&mut parts[at..][..Real::<S>::LEN]);
        self.im.store_slice(&mut parts[at + plane..][..Real::<S>::LEN]);
    }

    #[inline(always)]
    pub fn conj(self) -> Self {
        Self { re: self.re, im: -self.im }
    }

    #[inline(always)]
    pub fn neg(self) -> Self {
        Self { re: -self.re, im: -self.im }
    }

    #[inline(always)]
    pub fn add(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
    }

    #[inline(always)]
    pub fn scale(self, factor: Real<S>) -> Self {
        Self { re: self.re * factor, im: self.im * factor }
    }

    #[inline(always)]
    pub fn mul(self, other: Self) -> Self {
        Self {
            re: add_product::<S>(self.re * other.re, -self.im, other.im),
            im: add_product::<S>(self.re * other.im, self.im, other.re),
        }
    }

    /// Returns `self + a b`.
    #[inline(always)]
    pub fn add_product(self, a: Self, b: Self) -> Self {
        Self {
            re: add_product::<S>(add_product::<S>(self.re, a.re, b.re), -a.im, b.im),
            im: add_product::<S>(add_product::<S>(self.im, a.re, b.im), a.im, b.re),
        }
    }

    #[inline(always)]
    pub fn norm_sqr(self) -> Real<S> {
        add_product::<S>(self.re * self.re, self.im, self.im)
    }

    #[inline(always)]
    pub fn select(mask: S::mask32s, chosen: Self, otherwise: Self) -> Self {
        Self { re: mask.select(chosen.re, otherwise.re), im: mask.select(chosen.im, otherwise.im) }
    }

    /// Scales to modulus 1. Zero and values that are not finite become 1.
    #[inline(always)]
    pub fn unit(self, simd: S) -> Self {
        let power = self.norm_sqr();
        Self::select(power.is_normal(), self.scale(power.sqrt().recip()), Self::real(simd, 1.0))
    }
}

/// Transposes the square matrix that the first `LEN` vectors form.
#[inline(always)]
pub(super) fn transpose<S: Simd>(mut vectors: [Real<S>; MAX_LANES]) -> [Real<S>; MAX_LANES] {
    let half = Real::<S>::LEN / 2;
    for _ in 0..Real::<S>::LEN.ilog2() {
        let before = vectors;
        for at in 0..half {
            (vectors[2 * at], vectors[2 * at + 1]) = before[at].interleave(before[at + half]);
        }
    }
    vectors
}

/// Returns the index at which `row` starts in a lower triangle that is stored row by row, diagonal
/// included.
#[inline(always)]
pub(super) fn row_start(row: usize) -> usize {
    row * (row + 1) / 2
}

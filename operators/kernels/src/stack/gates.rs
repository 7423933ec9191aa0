//! Gating by lag, so that pairs which hold only noise get no weight.
//!
//! One pair's magnitude cannot tell weak coherence from noise, but the mean over all pairs that are
//! about as far apart in time can.

use fearless_simd::{Simd, prelude::*};

use super::lanes::{Real, add_product, row_start, splat};

/// Lags are pooled until they have this many pairs.
const LEAST_PAIRS: usize = 8;

/// No gate closes further, so that every date stays tied to the rest.
pub(super) const LEAST_GATE: f32 = 0.01;

/// For each entry of a lower triangle, the number of its pool. The matrix has `extra` rows, and then
/// one for each of `days`. Pool 0 is the diagonal, and pool 1 the pairs with an extra row.
pub fn pools(extra: usize, days: &[i64]) -> Vec<usize> {
    let mut pools = vec![1; row_start(extra + days.len())];
    (0..extra + days.len()).for_each(|row| pools[row_start(row) + row] = 0);
    let mut pairs = Vec::new();
    for (later, day) in days.iter().enumerate() {
        let entries = row_start(extra + later) + extra..;
        pairs.extend(days[..later].iter().map(|earlier| day.abs_diff(*earlier)).zip(entries));
    }
    pairs.sort_unstable();
    let (mut pool, mut held, mut left) = (2, 0, pairs.len());
    for same_lag in pairs.chunk_by(|one, other| one.0 == other.0) {
        if held >= LEAST_PAIRS && left >= LEAST_PAIRS {
            (pool, held) = (pool + 1, 0);
        }
        same_lag.iter().for_each(|&(_, entry)| pools[entry] = pool);
        (held, left) = (held + same_lag.len(), left - same_lag.len());
    }
    pools
}

pub(super) struct Gates<S: Simd> {
    pools: Vec<usize>,
    /// By pool: its number of pairs, and the factor for their magnitudes.
    sizes: Vec<f32>,
    gates: Vec<Real<S>>,
}

impl<S: Simd> Gates<S> {
    /// For the matrix that [`pools`] describes.
    pub fn new(simd: S, extra: usize, days: &[i64]) -> Self {
        let pools = pools(extra, days);
        let mut sizes = vec![0.0; pools.iter().max().map_or(0, |last| last + 1)];
        pools.iter().for_each(|&pool| sizes[pool] += 1.0);
        Self { gates: vec![splat(simd, 0.0); sizes.len()], pools, sizes }
    }

    /// `noise` is the mean square of the magnitudes without coherence: one over the looks.
    #[inline(always)]
    pub fn measure(&mut self, simd: S, magnitudes: &[Real<S>], noise: Real<S>) {
        self.gates.fill(splat(simd, 0.0));
        for (&pool, &magnitude) in self.pools.iter().zip(magnitudes) {
            self.gates[pool] = add_product::<S>(self.gates[pool], magnitude, magnitude);
        }
        let doubt = noise * (splat(simd, 1.0) - noise) * 2.0;
        for (gate, &size) in self.gates.iter_mut().zip(&self.sizes) {
            let signal = (*gate / size.max(1.0) - noise).max(0.0);
            let share = signal / (signal + doubt);
            *gate = (share * share).max(LEAST_GATE);
        }
    }

    /// The gate of each entry of the triangle.
    #[inline(always)]
    pub fn each(&self) -> impl Iterator<Item = Real<S>> {
        self.pools.iter().map(|&pool| self.gates[pool])
    }
}

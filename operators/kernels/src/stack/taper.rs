//! A taper on the coherence magnitudes by temporal lag, so that pairs which hold only noise get
//! almost no weight.
//!
//! One pair's magnitude cannot tell weak coherence from noise, but the mean over a *pool* of pairs
//! with about the same lag can.

use fearless_simd::{Simd, prelude::*};

use super::lanes::{Real, add_product, row_start, splat};

/// The number of pairs from which a pool takes no further lags.
const MIN_PAIRS: usize = 8;

/// The smallest factor of the taper. It is above 0 so that every date stays connected to the rest.
pub(super) const MIN_TAPER: f32 = 0.01;

/// Returns the pool of each entry of a lower triangle, row by row.
///
/// The matrix has `extra` rows for a compressed SLC, and then one for each of `days`. Pool 0 is the
/// diagonal, pool 1 has the pairs with an extra row, and the rest follow in order of lag.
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
        if held >= MIN_PAIRS && left >= MIN_PAIRS {
            (pool, held) = (pool + 1, 0);
        }
        same_lag.iter().for_each(|&(_, entry)| pools[entry] = pool);
        (held, left) = (held + same_lag.len(), left - same_lag.len());
    }
    pools
}

/// The taper of one vector of pixels.
pub(super) struct LagTaper<S: Simd> {
    pools: Vec<usize>,
    /// The number of pairs in each pool.
    sizes: Vec<f32>,
    /// The factor on each pool's magnitudes.
    factors: Vec<Real<S>>,
}

impl<S: Simd> LagTaper<S> {
    /// Prepares the taper of the matrix that [`pools`] describes.
    pub fn new(simd: S, extra: usize, days: &[i64]) -> Self {
        let pools = pools(extra, days);
        let mut sizes = vec![0.0; pools.iter().max().map_or(0, |last| last + 1)];
        pools.iter().for_each(|&pool| sizes[pool] += 1.0);
        Self { factors: vec![splat(simd, 0.0); sizes.len()], pools, sizes }
    }

    /// Sets each pool's factor from how far its mean squared magnitude exceeds `noise`, which is
    /// the value expected without coherence: one over the looks.
    #[inline(always)]
    pub fn measure(&mut self, simd: S, magnitudes: &[Real<S>], noise: Real<S>) {
        self.factors.fill(splat(simd, 0.0));
        for (&pool, &magnitude) in self.pools.iter().zip(magnitudes) {
            self.factors[pool] = add_product::<S>(self.factors[pool], magnitude, magnitude);
        }
        let noise_term = noise * (splat(simd, 1.0) - noise) * 2.0;
        for (factor, &size) in self.factors.iter_mut().zip(&self.sizes) {
            let signal = (*factor / size.max(1.0) - noise).max(0.0);
            let share = signal / (signal + noise_term);
            *factor = (share * share).max(MIN_TAPER);
        }
    }

    /// Lists the factor of each entry of the triangle.
    #[inline(always)]
    pub fn each(&self) -> impl Iterator<Item = Real<S>> {
        self.pools.iter().map(|&pool| self.factors[pool])
    }
}

use serde::{Deserialize, Serialize};

/// A sum in two floats, with about 106 bits. That is exact for integers and for all but the wildest
/// `f32` data, so the order of the terms does not show, and a variance does not cancel away.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct DoubleDouble(f64, f64);

impl DoubleDouble {
    #[inline]
    fn sum(one: f64, other: f64) -> Self {
        let sum = one + other;
        let from_other = sum - one;
        Self(sum, (one - (sum - from_other)) + (other - from_other))
    }

    #[inline]
    fn product(one: f64, other: f64) -> Self {
        let product = one * other;
        Self(product, one.mul_add(other, -product))
    }

    #[inline]
    fn add(self, other: Self) -> Self {
        let Self(high, low) = Self::sum(self.0, other.0);
        Self::sum(high, low + self.1 + other.1)
    }

    fn times(self, factor: f64) -> Self {
        Self::product(self.0, factor).add(Self(self.1 * factor, 0.0))
    }
}

/// The statistics of one band's values in one region.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statistics {
    count: u64,
    sum: DoubleDouble,
    squares: DoubleDouble,
    min: f64,
    max: f64,
}

impl Default for Statistics {
    fn default() -> Self {
        let zero = DoubleDouble::default();
        Self { count: 0, sum: zero, squares: zero, min: f64::INFINITY, max: f64::NEG_INFINITY }
    }
}

impl Statistics {
    #[inline(always)]
    pub(super) fn add(&mut self, value: f64) {
        // Adding 0 turns -0 into 0, which would otherwise win or lose by the order of the pixels.
        let value = value + 0.0;
        let (sum, squares) = (DoubleDouble(value, 0.0), DoubleDouble::product(value, value));
        self.merge(&Self { count: 1, sum, squares, min: value, max: value });
    }

    pub(super) fn of_integers(count: u64, sum: i64, squares: i64, min: i32, max: i32) -> Self {
        let wide = |total: i64| {
            DoubleDouble::sum((total >> 32 << 32) as f64, (total & 0xffff_ffff) as f64)
        };
        Self { count, sum: wide(sum), squares: wide(squares), min: min.into(), max: max.into() }
    }

    #[inline(always)]
    pub(super) fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.sum = self.sum.add(other.sum);
        self.squares = self.squares.add(other.squares);
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
    }

    fn if_defined(&self, value: f64) -> Option<f64> {
        (self.count > 0 && value.is_finite()).then_some(value)
    }

    /// Returns the number of values.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Returns the mean, or `None` if there is no value.
    pub fn mean(&self) -> Option<f64> {
        self.if_defined(self.sum.0 / self.count as f64)
    }

    /// Returns the population standard deviation, or `None` if there is no value.
    pub fn std_dev(&self) -> Option<f64> {
        let count = self.count as f64;
        let DoubleDouble(high, low) = self.sum;
        let scaled =
            self.squares.times(count).add(self.sum.times(-high)).add(self.sum.times(-low)).0;
        self.if_defined(scaled)
            .map(|scaled| if self.min == self.max { 0.0 } else { scaled.max(0.0).sqrt() / count })
    }

    /// Returns the minimum, or `None` if there is no value.
    pub fn min(&self) -> Option<f64> {
        self.if_defined(self.min)
    }

    /// Returns the maximum, or `None` if there is no value.
    pub fn max(&self) -> Option<f64> {
        self.if_defined(self.max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_spread_survives_a_large_mean() {
        let mut statistics = Statistics::default();
        assert_eq!((statistics.mean(), statistics.std_dev(), statistics.min()), (None, None, None));
        (0..1000).for_each(|at| statistics.add(4e9 + f64::from(at % 2)));
        assert_eq!((statistics.mean(), statistics.std_dev()), (Some(4e9 + 0.5), Some(0.5)));
    }
}

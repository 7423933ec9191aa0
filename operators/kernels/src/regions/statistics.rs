use serde::{Deserialize, Serialize};

/// A sum in two floats, with about 106 bits. That is exact for integers and for all but the wildest
/// `f32` data, so the order of the terms does not show, and a variance does not cancel away.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Wide(f64, f64);

impl Wide {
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

/// Of one band's values in one region. Each is `None` where there is no value.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statistics {
    count: u64,
    sum: Wide,
    squares: Wide,
    least: f64,
    greatest: f64,
}

impl Default for Statistics {
    fn default() -> Self {
        Self {
            count: 0,
            sum: Wide::default(),
            squares: Wide::default(),
            least: f64::INFINITY,
            greatest: f64::NEG_INFINITY,
        }
    }
}

impl Statistics {
    #[inline(always)]
    pub(super) fn add(&mut self, value: f64) {
        // Adding 0 turns -0 into 0, which would otherwise win or lose by the order of the pixels.
        let value = value + 0.0;
        self.merge(&Self {
            count: 1,
            sum: Wide(value, 0.0),
            squares: Wide::product(value, value),
            least: value,
            greatest: value,
        });
    }

    pub(super) fn of_integers(
        count: u64,
        sum: i64,
        squares: i64,
        least: i32,
        greatest: i32,
    ) -> Self {
        let wide = |total: i64| Wide::sum((total >> 32 << 32) as f64, (total & 0xffff_ffff) as f64);
        Self {
            count,
            sum: wide(sum),
            squares: wide(squares),
            least: least.into(),
            greatest: greatest.into(),
        }
    }

    #[inline(always)]
    pub(super) fn merge(&mut self, other: &Self) {
        self.count += other.count;
        (self.sum, self.squares) = (self.sum.add(other.sum), self.squares.add(other.squares));
        (self.least, self.greatest) =
            (self.least.min(other.least), self.greatest.max(other.greatest));
    }

    fn measured(&self, value: f64) -> Option<f64> {
        (self.count > 0 && value.is_finite()).then_some(value)
    }

    /// The mean.
    pub fn mean(&self) -> Option<f64> {
        self.measured(self.sum.0 / self.count as f64)
    }

    /// The standard deviation of the values themselves, with no correction for sampling.
    pub fn deviation(&self) -> Option<f64> {
        let count = self.count as f64;
        let scaled = self
            .squares
            .times(count)
            .add(self.sum.times(-self.sum.0))
            .add(self.sum.times(-self.sum.1))
            .0;
        self.measured(scaled).map(|scaled| {
            if self.least == self.greatest { 0.0 } else { scaled.max(0.0).sqrt() / count }
        })
    }

    /// The minimum.
    pub fn least(&self) -> Option<f64> {
        self.measured(self.least)
    }

    /// The maximum.
    pub fn greatest(&self) -> Option<f64> {
        self.measured(self.greatest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_spread_survives_a_large_mean() {
        let mut statistics = Statistics::default();
        assert_eq!(
            (statistics.mean(), statistics.deviation(), statistics.least()),
            (None, None, None)
        );
        (0..1000).for_each(|at| statistics.add(4e9 + f64::from(at % 2)));
        assert_eq!((statistics.mean(), statistics.deviation()), (Some(4e9 + 0.5), Some(0.5)));
    }
}

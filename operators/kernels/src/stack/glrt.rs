//! The generalised likelihood ratio test of two Rayleigh scales (Parizzi and Brcic 2011).
//!
//! Its statistic depends only on the ratio of two pixels' mean powers, which over n independent dates
//! follows the F distribution with 2n and 2n degrees of freedom.

/// Returns the exact probability that, of two samples of `size` from one distribution, either has
/// at least `ratio` times the other's mean power.
pub(super) fn p_value(size: usize, ratio: f64) -> f64 {
    // The incomplete beta function is a binomial's tail: at least n successes in 2n - 1 trials.
    let (trials, chance) = (2 * size - 1, 1.0 / (1.0 + ratio));
    let mut log_term = trials as f64 * chance.ln();
    let mut tail = 0.0;
    for successes in (size..=trials).rev() {
        tail += log_term.exp();
        log_term += (ratio * successes as f64 / (trials + 1 - successes) as f64).ln();
    }
    2.0 * tail
}

/// Returns the largest ratio of mean powers that the likelihood ratio test accepts at the level
/// `alpha`, for samples of `size` dates.
pub fn largest_ratio(size: usize, alpha: f64) -> f32 {
    let (mut low, mut high) = (1.0, 1e30f64);
    for _ in 0..40 {
        let middle = (low * high).sqrt();
        *(if p_value(size, middle) > alpha { &mut low } else { &mut high }) = middle;
    }
    low as f32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepts_the_ratios_that_scipy_accepts() {
        // scipy.stats.f.isf(alpha / 2, 2 * size, 2 * size)
        for (size, alpha, expected) in
            [(2, 0.05, 9.60453), (32, 0.001, 2.310782), (900, 0.01, 1.129167)]
        {
            assert!((largest_ratio(size, alpha) / expected - 1.0).abs() < 1e-5, "{size} dates");
        }
    }
}

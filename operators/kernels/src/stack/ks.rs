//! The two-sample Kolmogorov-Smirnov test.
//!
//! For two sorted samples x and y of one size n, the largest gap between their distribution
//! functions is at most k / n exactly when `y[i] <= x[i + k]` and `x[i] <= y[i + k]` for every i,
//! ties included. So the test needs no merge, only comparisons.

/// Returns the exact probability that the distribution functions of two samples of `size` from one
/// distribution differ by at least `gap / size` (Gnedenko and Korolyuk 1951).
pub(super) fn p_value(size: usize, gap: usize) -> f64 {
    if gap == 0 {
        return 1.0;
    }
    let (mut ratio, mut sign, mut sum) = (1.0, 1.0, 0.0);
    for offset in 1..=size {
        // (2n choose n - offset) over (2n choose n).
        ratio *= (size + 1 - offset) as f64 / (size + offset) as f64;
        if offset % gap == 0 {
            sum += sign * ratio;
            sign = -sign;
        }
    }
    2.0 * sum
}

/// Returns the largest Kolmogorov-Smirnov distance, times `size`, that the test accepts at the
/// level `alpha` for samples of `size` dates.
pub fn largest_gap(size: usize, alpha: f64) -> usize {
    (1..=size).take_while(|&gap| p_value(size, gap) > alpha).count()
}

/// Lists the compare-and-swap steps that sort `size` values, by Batcher's merge exchange.
pub(super) fn sorting_network(size: usize) -> Vec<(usize, usize)> {
    let top = size.next_power_of_two() / 2;
    let mut network = Vec::new();
    for bit in std::iter::successors(Some(top), |bit| Some(bit / 2)).take_while(|&bit| bit > 0) {
        let (mut limit, mut wanted, mut distance) = (top, 0, bit);
        loop {
            let lower = (0..size - distance).filter(|at| at & bit == wanted);
            network.extend(lower.map(|at| (at, at + distance)));
            if limit == bit {
                break;
            }
            (distance, limit, wanted) = (limit - bit, limit / 2, bit);
        }
    }
    network
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepts_the_gaps_that_scipy_accepts() {
        let gaps = [10, 20, 30, 32, 50].map(|dates| largest_gap(dates, 0.05));
        assert_eq!(gaps, [6, 8, 10, 10, 13]);
    }

    #[test]
    fn p_values_match_a_count_of_all_orderings() {
        let size = 7;
        let gap_of = |order: u32| {
            (0..=2 * size).map(|n| (2 * (order & ((1 << n) - 1)).count_ones()).abs_diff(n)).max()
        };
        let gaps: Vec<_> = (0u32..1 << (2 * size))
            .filter(|order| order.count_ones() == size)
            .filter_map(gap_of)
            .collect();
        for gap in 0..=size {
            let share =
                gaps.iter().filter(|&&other| other >= gap).count() as f64 / gaps.len() as f64;
            assert!((p_value(size as usize, gap as usize) - share).abs() < 1e-12, "gap {gap}");
        }
    }

    #[test]
    fn the_network_sorts_any_size() {
        for size in 1..130 {
            let mut values: Vec<_> = (0..size as u64).map(crate::scramble).collect();
            for (low, high) in sorting_network(size) {
                if values[low] > values[high] {
                    values.swap(low, high);
                }
            }
            assert!(values.is_sorted(), "size {size}");
        }
    }
}

//! Keeps a lone pair from carrying a pixel across an event that the other pairs could not unwrap.

use ndarray::{ArrayView3, ArrayViewMut3, Axis, s};

use super::Inversion;

/// The fewest disconnected pairs that make a break. One turbulent date spoils three of the six nearest pairs across an
/// interval, and is no event.
const LEAST_DISCONNECTED: usize = 5;

impl Inversion {
    /// Sets a pixel's `phases` to NaN across each interval between dates in which most pairs disconnect it from the
    /// reference. The few pairs that connect it there are the likeliest to be wrong.
    ///
    /// `apart` is true where a pixel is trusted, but in another component than the reference. Both arrays have the axes
    /// (pair, row, column). Only pairs of [tier](Self::pair_tiers) 0 are counted.
    pub fn drop_disconnected_intervals(
        &self,
        apart: ArrayView3<bool>,
        mut phases: ArrayViewMut3<f32>,
    ) {
        let (pairs, dates) = (self.network.pairs(), self.network.years().len());
        let disconnected =
            apart.fold_axis(Axis(0), 0, |count, &is_apart| count + usize::from(is_apart));
        let suspects = disconnected.indexed_iter();
        for ((row, col), _) in suspects.filter(|(_, count)| **count >= LEAST_DISCONNECTED) {
            // For the interval after each date: the pairs that connect the pixel, and those that do not.
            let (mut own, mut votes) = (phases.slice_mut(s![.., row, col]), vec![(0, 0); dates]);
            let mut is_connected = vec![false; dates];
            for (_, &(first, second)) in own.iter().zip(pairs).filter(|(phase, _)| !phase.is_nan())
            {
                (is_connected[first], is_connected[second]) = (true, true);
            }
            // A date that no pair connects is itself the fault, so its pairs do not count.
            let counts = |&(pair, &(first, second)): &(usize, &(usize, usize))| {
                self.pair_tiers.get(pair).is_none_or(|&tier| tier == 0)
                    && is_connected[first]
                    && is_connected[second]
            };
            for (pair, &(first, second)) in pairs.iter().enumerate().filter(counts) {
                for (connecting, separating) in &mut votes[first..second] {
                    *connecting += usize::from(!own[pair].is_nan());
                    *separating += usize::from(apart[(pair, row, col)]);
                }
            }
            let is_break = |&(connecting, separating): &(usize, usize)| {
                separating >= LEAST_DISCONNECTED && separating > connecting
            };
            for (phase, &(first, second)) in own.iter_mut().zip(pairs) {
                if votes[first..second].iter().any(is_break) {
                    *phase = f32::NAN;
                }
            }
        }
    }
}

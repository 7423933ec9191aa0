//! Forms the interferogram of two linked dates, where their groups say that it is data.

use ndarray::{Array2, ArrayView2, Zip};
use num_complex::Complex32;

use super::Membership;
use crate::unwrap::IfgSample;

/// Limits a temporal coherence to the range from 0 to 1, with 0 for no data.
pub fn clamp_coherence(coherence: f32) -> f32 {
    if coherence > 0.0 { coherence.min(1.0) } else { 0.0 }
}

/// Forms the phase of `earlier x conj(later)` from two `linked` SLCs, with `temporal_coherence` as its coherence.
///
/// A pixel has no data unless its two dates are of one group. All arrays are by (row, column).
pub fn form_linked_pair(
    linked: [ArrayView2<Complex32>; 2],
    groups: [ArrayView2<Membership>; 2],
    temporal_coherence: ArrayView2<f32>,
) -> Array2<IfgSample> {
    let unit = |sample: Complex32| sample / sample.norm_sqr().sqrt();
    let dates = Zip::from(linked[0]).and(linked[1]).and(groups[0]).and(groups[1]);
    dates.and(temporal_coherence).map_collect(|&earlier, &later, one, &other, &coherence| {
        let value = unit(earlier) * unit(later).conj();
        let value = if one.joins(other) { value } else { Complex32::ZERO };
        IfgSample { value, coherence: clamp_coherence(coherence) }
    })
}

//! Stores the estimates that later ministacks build on in about a byte each, without loss.
//!
//! Unless a pixel keeps its own phase, its linked sample is its estimate times an amplitude. So the estimate differs
//! from the sample's unit phasor only in its last bits, and that difference compresses well.

use ndarray::{Array2, ArrayView2, Zip};
use num_complex::Complex32;

/// Returns the bits of the real and the imaginary part of the unit phasor of `sample`.
#[inline(always)]
fn predicted(sample: Complex32) -> [u32; 2] {
    let amplitude = sample.norm_sqr().sqrt();
    let unit = if amplitude.is_normal() { sample / amplitude } else { Complex32::ZERO };
    [unit.re.to_bits(), unit.im.to_bits()]
}

/// Encodes the real and the imaginary parts of one date's `estimates`, as differences from its `linked` SLC.
pub fn encode_estimates(
    estimates: ArrayView2<Complex32>,
    linked: ArrayView2<Complex32>,
) -> [Array2<u32>; 2] {
    [0, 1].map(|part| {
        Zip::from(estimates).and(linked).map_collect(|estimate, &sample| {
            let bits = [estimate.re, estimate.im][part].to_bits();
            let difference = bits.wrapping_sub(predicted(sample)[part]) as i32;
            // Zigzag encoding keeps the high bytes of a small negative difference 0.
            ((difference << 1) ^ (difference >> 31)) as u32
        })
    })
}

/// Restores the estimates whose `parts` [`encode_estimates`] made with the same `linked` SLC.
pub fn decode_estimates(
    parts: [ArrayView2<u32>; 2],
    linked: ArrayView2<Complex32>,
) -> Array2<Complex32> {
    let restore = |predicted: u32, code: u32| {
        f32::from_bits(predicted.wrapping_add((code >> 1) ^ (code & 1).wrapping_neg()))
    };
    Zip::from(parts[0]).and(parts[1]).and(linked).map_collect(|&re, &im, &sample| {
        let predicted = predicted(sample);
        Complex32::new(restore(predicted[0], re), restore(predicted[1], im))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn estimates_return_to_their_bits_and_most_have_small_codes() {
        let estimates = Array2::from_shape_fn((2, 500), |(_, col)| Complex32::cis(col as f32));
        let mut linked = estimates.mapv(|estimate| estimate * 37.3);
        let unrelated = [0.0, -1.0, f32::NAN, 1e-30].map(|part| Complex32::new(part, part));
        linked.row_mut(1).iter_mut().zip(unrelated).for_each(|(sample, other)| *sample = other);
        let parts = encode_estimates(estimates.view(), linked.view());
        assert_eq!(decode_estimates([parts[0].view(), parts[1].view()], linked.view()), estimates);
        assert!(parts.iter().all(|part| part.row(0).iter().all(|&code| code <= 6)));
    }
}

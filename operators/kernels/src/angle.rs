//! Angles in arithmetic that vectorises, and has the same bits everywhere.

use std::f32::consts::{FRAC_PI_2, FRAC_PI_4, PI, SQRT_2};

/// Returns `atan2(im, re)` within 3e-7 radians, and 0 for 0.
#[inline(always)]
pub(crate) fn angle(re: f32, im: f32) -> f32 {
    let steep = im.abs() > re.abs();
    let (short, long) = if steep { (re.abs(), im.abs()) } else { (im.abs(), re.abs()) };
    // Rotated by pi / 4 where that leaves a smaller angle, so that a short series is enough.
    let rotated = short > (SQRT_2 - 1.0) * long;
    let (rise, run) = if rotated { (short - long, short + long) } else { (short, long) };
    let tangent = if run > 0.0 { rise / run } else { 0.0 };
    let square = tangent * tangent;
    let series = ((0.080_537_446 * square - 0.138_776_85) * square + 0.199_777_11) * square;
    let octant = (series - 0.333_329_5) * square * tangent + tangent;
    let octant = if rotated { octant + FRAC_PI_4 } else { octant };
    let quadrant = if steep { FRAC_PI_2 - octant } else { octant };
    (if re < 0.0 { PI - quadrant } else { quadrant }).copysign(im)
}

/// Rounds to the nearest integer, for a magnitude under four million. Baseline x86-64 has no instruction for it.
#[inline(always)]
pub(crate) fn nearest(value: f32) -> i32 {
    const SHIFT: f32 = 12_582_912.0;
    ((value + SHIFT).to_bits() as i32).wrapping_sub(SHIFT.to_bits() as i32)
}

/// The steps in one cycle of a phase that is stored in a byte.
pub(crate) const STEPS: i32 = 256;

/// The resolution of a phase that is stored in a byte, in radians.
pub(crate) const STEP: f32 = 2.0 * PI / STEPS as f32;

/// Rounds the phase of `re + i im` to a byte, so that sums and differences wrap by themselves.
#[inline(always)]
pub(crate) fn phase_byte(re: f32, im: f32) -> u8 {
    nearest(angle(re, im) * (1.0 / STEP)) as u8
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn agrees_with_the_standard_library(re in -9f32..9.0, im in -9f32..9.0, scale in -50..50) {
            let ours = angle(re * 2f32.powi(scale), im * 2f32.powi(scale));
            prop_assert!((f64::from(ours) - f64::from(im).atan2(re.into())).abs() < 3e-7);
            prop_assert_eq!(nearest(re * 1000.0), (re * 1000.0).round_ties_even() as i32);
        }
    }
}

//! Linked phases in two bytes, and the pairs that are formed from them.
//!
//! A *rounded phase* counts 65,536ths of a cycle from -pi, and is 0 without data. An unwrapped pair differs from its two
//! dates by whole cycles, so it is stored only as a *coarse phase* in half cycles, and is rebuilt to the same bits.

use std::f32::consts::{PI, TAU};
use std::sync::LazyLock;

use fearless_simd::dispatch;
use ndarray::{Array2, ArrayView2, Zip};
use num_complex::Complex32;

use super::Membership;
use crate::InstructionSet;
use crate::angle::{STEP, angle, nearest};
use crate::lanes::select;
use crate::stack::is_data;
use crate::unwrap::{IfgSample, add_cycles};

/// The coarse phase of a pixel without data.
pub const NO_COARSE_PHASE: i16 = i16::MIN;

const STEPS_IN_CYCLE: usize = 1 << 16;
/// The rounded phase of 0 radians.
const ZERO_PHASE: u16 = 1 << 15;

/// The unit phasor of each difference of two rounded phases.
static PHASORS: LazyLock<Vec<Complex32>> = LazyLock::new(|| {
    let radians = |steps| std::f64::consts::TAU * steps as f64 / STEPS_IN_CYCLE as f64;
    let parts = (0..STEPS_IN_CYCLE).map(|steps| radians(steps).sin_cos());
    parts.map(|(sin, cos)| Complex32::new(cos as f32, sin as f32)).collect()
});

/// The wrapped phase that unwrapping finds in each of [`PHASORS`].
static WRAPPED: LazyLock<Vec<f32>> =
    LazyLock::new(|| PHASORS.iter().map(|phasor| angle(phasor.re, phasor.im)).collect());

/// The most that a coherence may be. Estimators and resampling carry it a little past 1.
pub const MOST_COHERENCE: f32 = 1.2;

/// Limits a temporal coherence to the range from 0 to 1, with 0 for no data.
#[inline]
pub fn clamp_coherence(coherence: f32) -> f32 {
    let positive = if coherence > 0.0 { coherence } else { 0.0 };
    if positive < 1.0 { positive } else { 1.0 }
}

/// Rounds the phase of a linked `sample` to within 1e-4 radians, in 65,536ths of a cycle from -pi. No data is 0.
#[inline(always)]
pub fn round_phase(sample: Complex32) -> u16 {
    let in_bytes = angle(sample.re, sample.im) * (1.0 / STEP);
    // Rounding this again to a byte must give the byte of the exact phase.
    let middle = nearest(in_bytes).wrapping_mul(256);
    let offset = nearest(in_bytes * 256.0).wrapping_sub(middle).clamp(-128, 127);
    let rounded = middle.wrapping_add(offset) as u16 ^ ZERO_PHASE;
    let beside_no_data = if in_bytes > 0.0 { u16::MAX } else { 1 };
    let rounded = if rounded == 0 { beside_no_data } else { rounded };
    if is_data(sample) { rounded } else { 0 }
}

/// Converts a [rounded phase](round_phase) to 256ths of a cycle from 0. No data is 0.
#[inline(always)]
pub(crate) fn byte_of_rounded(rounded: u16) -> u8 {
    if rounded == 0 { 0 } else { ((rounded ^ ZERO_PHASE).wrapping_add(128) >> 8) as u8 }
}

/// Forms `earlier x conj(later)` from the [rounded](round_phase) `phases` of two dates, with `temporal_coherence` as
/// its coherence.
///
/// A pixel has no data unless the [`Membership::group`]s of its two dates join. All arrays are by (row, column).
pub fn form_linked_pair(
    phases: [ArrayView2<u16>; 2],
    groups: [ArrayView2<u16>; 2],
    temporal_coherence: ArrayView2<f32>,
) -> Array2<IfgSample> {
    let phasors = &PHASORS[..STEPS_IN_CYCLE];
    let dates = Zip::from(phases[0]).and(phases[1]).and(groups[0]).and(groups[1]);
    dates.and(temporal_coherence).map_collect(|&earlier, &later, &one, &other, &coherence| {
        let joins = Membership::new(one, 0).joins(Membership::new(other, 0));
        let phasor = phasors[usize::from(earlier.wrapping_sub(later))];
        let value = if joins & (earlier != 0) & (later != 0) { phasor } else { Complex32::ZERO };
        IfgSample { value, coherence: clamp_coherence(coherence) }
    })
}

/// Rounds an `unwrapped` phase in radians down to half cycles, and NaN to [`NO_COARSE_PHASE`].
///
/// Returns `None` if a phase lies beyond 16,000 cycles.
pub fn coarsen_phase(unwrapped: ArrayView2<f32>) -> Option<Array2<i16>> {
    let overflows = unwrapped.fold(false, |any, phase| any | (phase.abs() > 16_000.0 * TAU));
    let coarse = |phase: f32| match phase.is_nan() {
        true => NO_COARSE_PHASE,
        false => nearest(phase * (1.0 / PI) - 0.5) as i16,
    };
    (!overflows).then(|| unwrapped.mapv(coarse))
}

/// Rebuilds the unwrapped phase of a [linked pair](form_linked_pair) to its bits, from its [`coarse`](coarsen_phase)
/// phase and the rounded `phases` of its dates.
///
/// # Panics
///
/// Panics unless all have one shape.
pub fn rebuild_phase(coarse: ArrayView2<i16>, phases: [ArrayView2<u16>; 2]) -> Array2<f32> {
    assert!(
        phases.iter().all(|it| it.dim() == coarse.dim()),
        "a pair and its dates differ in shape"
    );
    let wrapped: &[f32; STEPS_IN_CYCLE] =
        WRAPPED.first_chunk().expect("there is one for each step");
    let (coarse, phases) =
        (coarse.as_standard_layout(), phases.each_ref().map(|it| it.as_standard_layout()));
    let [earlier, later] = phases.each_ref().map(|it| it.as_slice().expect("standard layout"));
    let steps = earlier.iter().zip(later).map(|(earlier, &later)| earlier.wrapping_sub(later));
    let mut phase = Vec::from_iter(steps.map(|steps| wrapped[usize::from(steps)]));
    // Apart from the look-ups, this vectorises.
    let all = phase.iter_mut().zip(coarse.as_slice().expect("standard layout"));
    dispatch!(InstructionSet::default().level, _ => for (phase, &coarse) in all {
        let cycles = nearest(0.5 * f32::from(coarse) + 0.25 - *phase * (1.0 / TAU));
        *phase = select(coarse == NO_COARSE_PHASE, f32::NAN, add_cycles(*phase, cycles));
    });
    Array2::from_shape_vec(coarse.dim(), phase).expect("all have one shape")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::angle::phase_byte;
    use crate::unwrap::{Merger, grow};

    #[test]
    fn a_rounded_phase_is_near_the_true_one_and_keeps_its_byte() {
        for step in -500_000..=500_000 {
            let sample = Complex32::from_polar(3.0, step as f32 * (PI / 500_000.0));
            let rounded = round_phase(sample);
            let error = (sample * PHASORS[usize::from(rounded ^ ZERO_PHASE)].conj()).arg();
            assert!(rounded != 0 && error.abs() < 1e-4, "{sample} is off by {error}");
            assert_eq!(byte_of_rounded(rounded), phase_byte(sample.re, sample.im));
        }
        assert_eq!([0.0, f32::NAN].map(|part| round_phase(Complex32::new(part, part))), [0, 0]);
    }

    #[test]
    fn an_unwrapped_pair_is_rebuilt_to_its_bits() {
        let date = |slope: f32| {
            let phase = |(row, col): (usize, usize)| slope * col as f32 + 0.37 * row as f32;
            Array2::from_shape_fn((40, 3000), |pixel| round_phase(Complex32::cis(phase(pixel))))
        };
        let mut dates = [0.9, -0.7].map(date);
        dates[1][(5, 5)] = 0;
        let phases = dates.each_ref().map(|date| date.view());
        let groups = Array2::from_shape_fn((40, 3000), |pixel| u16::from(pixel != (9, 9)));
        let coherence = Array2::from_elem((40, 3000), 0.9);
        let input = form_linked_pair(phases, [groups.view(); 2], coherence.view());
        let mut merger = Merger::default();
        for unwrapped in [merger.unwrap(input.view()), grow(&mut merger, input.view())] {
            let coarse = coarsen_phase(unwrapped.phase.view()).unwrap();
            let rebuilt = rebuild_phase(coarse.view(), phases);
            assert_eq!(rebuilt.mapv(f32::to_bits), unwrapped.phase.mapv(f32::to_bits));
            assert_eq!(rebuilt.iter().filter(|phase| phase.is_nan()).count(), 2);
            assert!((rebuilt[(0, 2999)] - rebuilt[(0, 0)] - 1.6 * 2999.0).abs() < 0.01);
        }
        assert_eq!(coarsen_phase(ndarray::array![[2e5]].view()), None);
    }
}

//! Lets linking pass over the dates that a pixel lacks.
//!
//! Linking needs a sample on every date. So a missing one gets a stand-in of random phase, too faint to
//! count in any window's sums. A linked sample keeps its amplitude, by which the stand-ins are found
//! again and stored as no data.

use std::f32::consts::TAU;

use ndarray::{Array3, ArrayView3, Axis, Zip};
use num_complex::Complex32;
use swathflow_geometry::Rect;

use crate::stack::is_data;

/// The amplitude of a stand-in. The product of two such powers is still a normal number.
const FAINT: f32 = 6e-8;
/// Beside a weaker echo, a stand-in would count.
const LEAST_POWER: f32 = (100.0 * FAINT) * (100.0 * FAINT);

/// Fills the gaps in `stack`, which is the window `rect` by (date, row, column). Returns `None` if it has none.
///
/// A pixel is filled if it has the first date, to which all phases refer, and over half of the dates up to
/// the end of the gap's `ministack`. So no ministack depends on a later date.
pub fn add_stand_ins(
    stack: ArrayView3<Complex32>,
    rect: Rect,
    ministack: usize,
) -> Option<Array3<Complex32>> {
    let plane = |date| stack.index_axis(Axis(0), date);
    let (dates, first) = (stack.len_of(Axis(0)), plane(0));
    let is_gap = |sample: Complex32, first: Complex32| !is_data(sample) & is_data(first);
    let has_gaps = |date: usize| {
        let both = Zip::from(plane(date)).and(first);
        both.fold(false, |found, &sample, &first| found | is_gap(sample, first))
    };
    if !(1..dates).any(has_gaps) {
        return None;
    }
    let mut samples = stack.to_owned();
    let mut known = first.mapv(|_| 0);
    for start in (0..dates).step_by(ministack) {
        let end = dates.min(start + ministack);
        for date in start..end {
            known.zip_mut_with(&plane(date), |count, &it| *count += usize::from(is_data(it)));
        }
        for date in start..end {
            for (at @ (row, col), &sample) in plane(date).indexed_iter() {
                let can_fill = || 2 * known[at] > end && first[at].norm_sqr() > LEAST_POWER;
                if is_gap(sample, first[at]) && can_fill() {
                    let phase = random_phase([date, rect.top + row, rect.left + col]);
                    samples[(date, row, col)] = Complex32::from_polar(FAINT, phase);
                }
            }
        }
    }
    Some(samples)
}

/// Turns the stand-ins among `linked` samples back into no data.
pub fn drop_stand_ins(linked: &mut Array3<Complex32>) {
    let is_stand_in = |sample: Complex32| (sample.norm_sqr() / (FAINT * FAINT) - 1.0).abs() < 1e-4;
    linked.mapv_inplace(|sample| if is_stand_in(sample) { Complex32::ZERO } else { sample });
}

/// Hashes a sample's place, so that its phase follows no split.
fn random_phase(place: [usize; 3]) -> f32 {
    let mix = |state: u64, part: usize| {
        let mixed = (state ^ part as u64).wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        (mixed ^ (mixed >> 29)).wrapping_mul(0xBF58_476D_1CE4_E5B9).rotate_right(32)
    };
    f32::from(place.into_iter().fold(0, mix) as u16) * (TAU / 65_536.0)
}

//! Lets linking pass over the dates that a pixel lacks.
//!
//! Linking needs a sample on every date. So a missing one gets a stand-in of random phase, too faint to
//! count in any window's sums. A linked sample keeps its amplitude, by which the stand-ins are found
//! again and stored as no data.

use std::f32::consts::TAU;

use swathflow_insar::{Complex32, is_data};
use swathflow_tiles::Tile;

/// The amplitude of a stand-in. The product of two such powers is still a normal number.
const FAINT: f32 = 6e-8;
/// Beside a weaker echo, a stand-in would count.
const LEAST_POWER: f32 = (100.0 * FAINT) * (100.0 * FAINT);

/// Fills the gaps of each pixel that has the first date, to which all phases refer, and over half of the
/// dates up to the end of the gap's `ministack`. So no ministack depends on a later date.
pub(super) fn add_stand_ins(tile: Tile<Complex32>, ministack: usize) -> Tile<Complex32> {
    let (rect, dates, first) = (tile.rect(), tile.planes(), tile.plane_view(0));
    let is_gap = |sample: Complex32, first: Complex32| !is_data(sample) & is_data(first);
    let has_gaps = |date: usize| {
        let both = ndarray::Zip::from(tile.plane_view(date)).and(first);
        both.fold(false, |found, &sample, &first| found | is_gap(sample, first))
    };
    if !(1..dates).any(has_gaps) {
        return tile;
    }
    let mut samples = tile.view().to_owned();
    let mut known = first.mapv(|_| 0);
    for start in (0..dates).step_by(ministack) {
        let end = dates.min(start + ministack);
        for date in start..end {
            known.zip_mut_with(&tile.plane_view(date), |count, &it| {
                *count += usize::from(is_data(it))
            });
        }
        for date in start..end {
            for (at @ (row, col), &sample) in tile.plane_view(date).indexed_iter() {
                if is_gap(sample, first[at])
                    && 2 * known[at] > end
                    && first[at].norm_sqr() > LEAST_POWER
                {
                    let phase = random_phase([date, rect.top + row, rect.left + col]);
                    samples[(date, row, col)] = Complex32::from_polar(FAINT, phase);
                }
            }
        }
    }
    Tile::new(rect, samples)
}

/// Turns the stand-ins among `linked` samples back into no data.
pub(super) fn drop_stand_ins(linked: Tile<Complex32>) -> Tile<Complex32> {
    let is_stand_in = |sample: Complex32| (sample.norm_sqr() / (FAINT * FAINT) - 1.0).abs() < 1e-4;
    if !linked.view().fold(false, |found, &sample| found | is_stand_in(sample)) {
        return linked;
    }
    let kept = linked.view().mapv(|it| if is_stand_in(it) { Complex32::ZERO } else { it });
    Tile::new(linked.rect(), kept)
}

/// Hashes a sample's place, so that its phase follows no split.
fn random_phase(place: [usize; 3]) -> f32 {
    let mix = |state: u64, part: usize| {
        let mixed = (state ^ part as u64).wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        (mixed ^ (mixed >> 29)).wrapping_mul(0xBF58_476D_1CE4_E5B9).rotate_right(32)
    };
    f32::from(place.into_iter().fold(0, mix) as u16) * (TAU / 65_536.0)
}

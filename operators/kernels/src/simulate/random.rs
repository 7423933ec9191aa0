//! Random numbers that depend only on a seed, a purpose and a position.

use rand::SeedableRng;
use rand_distr::{Distribution, StandardNormal};
use rand_pcg::Pcg64Mcg;

use crate::scramble;

/// The use of a generator, so that no two uses of one seed and position share numbers.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Site,
    Cover,
    Pixel,
    Weather,
}

pub(super) fn generator(seed: u64, purpose: Purpose, (row, col): (usize, usize)) -> Pcg64Mcg {
    let stream = scramble(seed).wrapping_add(purpose as u64).rotate_left(27);
    Pcg64Mcg::seed_from_u64(stream ^ ((row as u64) << 32 | col as u64))
}

pub(super) fn normal(random: &mut Pcg64Mcg) -> f32 {
    StandardNormal.sample(random)
}

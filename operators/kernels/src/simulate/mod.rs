//! Seeded inputs with a known truth. A pixel depends only on the seed, the image's size and its
//! position, so any part of an image of any size can be made by itself.

mod atmosphere;
mod fields;
mod scene;
mod stack;

pub use atmosphere::Atmosphere;
pub use scene::Scene;
pub use stack::Stack;

use rand::SeedableRng;
use rand_distr::{Distribution, StandardNormal};
use rand_pcg::Pcg64Mcg;

use crate::scramble;

/// What a generator is for, so that no two uses of one seed and position share numbers.
#[derive(Clone, Copy)]
enum Purpose {
    Site,
    Cover,
    Pixel,
    Weather,
}

fn generator(seed: u64, purpose: Purpose, (row, col): (usize, usize)) -> Pcg64Mcg {
    Pcg64Mcg::seed_from_u64(
        scramble(seed).wrapping_add(purpose as u64).rotate_left(27)
            ^ ((row as u64) << 32 | col as u64),
    )
}

fn normal(random: &mut Pcg64Mcg) -> f32 {
    StandardNormal.sample(random)
}

//! swathflow's pixel arithmetic, on `ndarray` views. It depends on neither timely nor files.
//!
//! The fast kernels are written once, over portable SIMD vectors, and the [`InstructionSet`] is chosen at run time.
//! Most have a scalar reference in a `plain` module, which states the definition and which the tests compare them with;
//! the rest are tested against known truth. No sum's order depends on the vector width, and no instruction is
//! approximate, so every instruction set gives the same bits.

mod angle;
pub mod bursts;
pub mod coregister;
pub mod corrections;
pub mod decompose;
pub mod device;
mod disjoint_sets;
pub mod estimates;
pub mod fills;
mod fourier;
pub mod geolocation;
pub mod gnss;
pub mod groups;
mod instruction_set;
pub mod interferogram;
mod lanes;
mod linear;
pub mod look_angles;
pub mod objects;
pub mod overviews;
pub mod place_mean;
pub mod points;
pub mod ramp;
pub mod regions;
pub mod sampling;
pub mod series;
pub mod simulate;
mod slc;
pub mod slic;
pub mod stack;
pub mod stand_ins;
pub mod tops;
pub mod unwrap;
pub mod walls;

pub use device::Device;
pub use instruction_set::InstructionSet;
pub use slc::Slc;

/// Hashes `value` to a pseudo-random number that depends on nothing else.
fn scramble(value: u64) -> u64 {
    use rand::{Rng, SeedableRng};
    rand_pcg::Pcg64Mcg::seed_from_u64(value).next_u64()
}

/// Lists the positions of the set bits of `word`, lowest first.
#[inline(always)]
fn set_bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (word != 0).then(|| word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        place
    })
}

/// Lists the columns below `cols` for which `is_wanted` holds, without a branch that would be hard to predict.
#[inline(always)]
fn select_columns(
    flags: &mut Vec<u8>,
    cols: usize,
    is_wanted: impl Fn(usize) -> bool,
) -> impl Iterator<Item = usize> {
    flags.resize(cols.next_multiple_of(64), 0);
    flags[cols..].fill(0);
    for (col, flag) in flags[..cols].iter_mut().enumerate() {
        *flag = u8::from(is_wanted(col));
    }
    // The product gathers the low bits of eight bytes in its top one.
    let pack =
        |bytes: &[u8; 8]| u64::from_le_bytes(*bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks::<64>().0.iter().enumerate().flat_map(move |(at, flags)| {
        let word = flags.as_chunks().0.iter().rev().fold(0, |word, bytes| word << 8 | pack(bytes));
        set_bits(word).map(move |place| 64 * at + place)
    })
}

/// Does `Vec::retain_mut` without a branch for each item, which would be mispredicted half the time.
#[inline(always)]
fn keep_where<T: Copy>(items: &mut Vec<T>, mut keep: impl FnMut(&mut T) -> bool) {
    let (all, mut kept) = (&mut items[..], 0);
    for at in 0..all.len() {
        let mut item = all[at];
        let is_kept = keep(&mut item);
        all[kept] = item;
        kept += usize::from(is_kept);
    }
    items.truncate(kept);
}

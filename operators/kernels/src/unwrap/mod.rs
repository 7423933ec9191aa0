//! Phase unwrapping: by regions that merge by vote, and by region growing.
//!
//! The phase is first filtered along its own fringes. Each edge between two pixels then votes for the
//! cycles that bring its step nearest the local fringe frequency, and regions merge where the votes on
//! their border give one offset a clear lead.
//!
//! No vote counts across a rupture: a line along which the phase steps, and the stretches of it that do not show.
//!
//! An image is cut into fixed [`BLOCK`]s. Within one, only small regions merge, and on a
//! doubtful lead only the smallest. The rest is left to [`solve_cycle_offsets`], which sees their whole border in the blocks' [`BlockSummary`]s.

mod basins;
mod block;
mod bridge;
mod edges;
mod filter;
pub mod growth;
mod jumps;
mod place;
mod plane;
mod ruptures;
mod steps;
mod swath;
mod traces;
pub(crate) mod votes;

use bytemuck::{Pod, Zeroable};
use ndarray::Array2;
use num_complex::Complex32;
use swathflow_geometry::Shape;

pub use block::{BlockSummary, MergedBlock, Merger};
pub use bridge::{ComponentSample, bridge};
pub use growth::{GROW_BYTES, grow};
pub use place::{CycleOffsets, solve_cycle_offsets};

/// The blocks that an image is merged in. They are part of the method, so no result depends on a split.
pub const BLOCK: Shape = Shape::square(512);

/// How far a block looks beyond itself.
pub const HALO: Shape = Shape::square(24);

/// Ground that grows on smaller leads is not trusted. One edge through perfect ground weighs about 2.
const TRUSTED_LEAD: f32 = 0.025;

/// One pixel to unwrap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct IfgSample {
    /// The interferogram, at any scale. Zero, or what is not finite, is no data.
    pub value: Complex32,
    /// From 0 to 1, or NaN throughout an image that has none.
    pub coherence: f32,
}

/// An image, or a block of one, unwrapped.
#[derive(Clone, Debug, PartialEq)]
pub struct Unwrapped {
    /// In radians, a whole number of cycles from the input, or NaN without data.
    pub phase: Array2<f32>,
    /// Ground whose offsets are known among themselves, from 1 by falling size. 0 is not trusted.
    pub components: Array2<u32>,
}

#[inline(always)]
fn raised(wrapped: f32, cycles: i32) -> f32 {
    (f64::from(wrapped) + std::f64::consts::TAU * f64::from(cycles)) as f32
}

/// Noise alone makes smaller patches that look smooth.
fn least_component(size: Shape) -> u64 {
    (size.area() as u64 / 4).clamp(1, 64)
}

/// From 1 by falling size, and 0 for those under `least`.
fn component_numbers(sizes: &[u64], least: u64) -> Vec<u32> {
    let mut by_size = Vec::from_iter((0..sizes.len()).filter(|&at| sizes[at] >= least));
    by_size.sort_by_key(|&at| std::cmp::Reverse(sizes[at]));
    let mut numbers = vec![0; sizes.len()];
    (1..).zip(by_size).for_each(|(number, at)| numbers[at] = number);
    numbers
}

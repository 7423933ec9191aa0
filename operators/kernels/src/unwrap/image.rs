//! The input and the result of unwrapping, and the numbering of connected components.

use bytemuck::{Pod, Zeroable};
use ndarray::Array2;
use num_complex::Complex32;
use swathflow_geometry::Shape;

/// One pixel of a wrapped interferogram, with its coherence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct IfgSample {
    /// The complex interferogram, at any scale. Zero and non-finite values are no data.
    pub value: Complex32,
    /// The coherence from 0 to 1, or NaN throughout an image that has none.
    pub coherence: f32,
}

/// The unwrapped phase and connected components of an image or a block, by (row, column).
#[derive(Clone, Debug, PartialEq)]
pub struct Unwrapped {
    /// The phase in radians, a whole number of cycles from the input's. NaN is no data.
    pub phase: Array2<f32>,
    /// The connected components, numbered from 1 by decreasing size. 0 is no data or not trusted. Phases are comparable
    /// only within one component.
    pub components: Array2<u32>,
}

/// Adds whole `cycles` to a phase in radians, with a single rounding.
#[inline(always)]
pub(crate) fn add_cycles(wrapped: f32, cycles: i32) -> f32 {
    (f64::from(wrapped) + std::f64::consts::TAU * f64::from(cycles)) as f32
}

/// Returns the fewest pixels of a component in an image of `size`. Noise alone makes smaller patches that look smooth.
pub(super) fn min_component_size(size: Shape) -> u64 {
    (size.area() as u64 / 4).clamp(1, 64)
}

/// Numbers components from 1 by decreasing size. Those with fewer than `least` pixels get 0.
pub(super) fn component_numbers(sizes: &[u64], least: u64) -> Vec<u32> {
    let mut by_size = Vec::from_iter((0..sizes.len()).filter(|&at| sizes[at] >= least));
    by_size.sort_by_key(|&at| std::cmp::Reverse(sizes[at]));
    let mut numbers = vec![0; sizes.len()];
    (1..).zip(by_size).for_each(|(number, at)| numbers[at] = number);
    numbers
}

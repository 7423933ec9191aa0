use bytemuck::{Pod, Zeroable};
use ndarray::Array2;
use num_complex::Complex32;
use swathflow_geometry::Shape;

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
pub(super) fn add_cycles(wrapped: f32, cycles: i32) -> f32 {
    (f64::from(wrapped) + std::f64::consts::TAU * f64::from(cycles)) as f32
}

/// Noise alone makes smaller patches that look smooth.
pub(super) fn min_component_size(size: Shape) -> u64 {
    (size.area() as u64 / 4).clamp(1, 64)
}

/// From 1 by falling size, and 0 for those under `least`.
pub(super) fn component_numbers(sizes: &[u64], least: u64) -> Vec<u32> {
    let mut by_size = Vec::from_iter((0..sizes.len()).filter(|&at| sizes[at] >= least));
    by_size.sort_by_key(|&at| std::cmp::Reverse(sizes[at]));
    let mut numbers = vec![0; sizes.len()];
    (1..).zip(by_size).for_each(|(number, at)| numbers[at] = number);
    numbers
}

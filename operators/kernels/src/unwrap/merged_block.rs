//! A block between the two halves of region merging.

use ndarray::Array2;
use swathflow_geometry::Rect;

use super::cycle_offsets::CycleOffsets;
use super::image::{Unwrapped, add_cycles};
use super::jumps::distrust_jumps;
use super::strip::HALF_WIDTH;
use super::summary::Pixel;

/// A block that is unwrapped within each of its regions, and still needs their [`CycleOffsets`].
#[derive(Clone, Debug)]
pub struct MergedBlock {
    /// The caller's number for the image, 0 unless the caller sets it.
    pub image: usize,
    /// The block's pixels in the image.
    pub rect: Rect,
    pub(super) wrapped: Vec<f32>,
    pub(super) pixels: Vec<Pixel>,
}

impl MergedBlock {
    /// The memory that a block holds for each pixel, in bytes.
    pub const PIXEL_BYTES: usize = size_of::<f32>() + size_of::<Pixel>();

    /// Adds each region's cycle offset, and returns the block's unwrapped phase and components.
    ///
    /// # Panics
    ///
    /// May panic if `offsets` belongs to another block.
    pub fn apply_cycle_offsets(self, offsets: &CycleOffsets) -> Unwrapped {
        let mut phase = self.wrapped;
        let dim = self.rect.shape().dim();
        let components = self.pixels.into_iter().zip(&mut phase).map(|(pixel, phase)| {
            let (offset, component) = offsets.regions[pixel.region() as usize];
            *phase = add_cycles(*phase, offset + pixel.cycles());
            component * u32::from(pixel.is_trusted())
        });
        let mut components =
            Array2::from_shape_vec(dim, components.collect()).expect("sized to fit");
        let cut = offsets.strips.iter().flat_map(|strip| strip.pixels(HALF_WIDTH, self.rect, 1));
        for (row, col) in cut {
            components[(row - self.rect.top, col - self.rect.left)] = 0;
        }
        let phase = Array2::from_shape_vec(dim, phase).expect("sized to fit");
        distrust_jumps(&phase, &mut components);
        Unwrapped { phase, components }
    }
}

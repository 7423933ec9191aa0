use fearless_simd::{Simd, dispatch};
use fearless_simd_macros::simd;
use ndarray::Array2;

use super::block::Block;
use super::neighbours::{Neighbours, find_neighbours};
use super::{Padded, Shp};
use crate::InstructionSet;

/// The number of SHPs of each pixel of the core, itself included. It is 0 without data.
pub fn count_shp(simd: InstructionSet, stack: &Padded, shp: &Shp) -> Array2<u16> {
    dispatch!(simd.level, simd => count_blocks(simd, stack, shp))
}

#[simd]
fn count_blocks<S: Simd>(simd: S, stack: &Padded, shp: &Shp) -> Array2<u16> {
    let (dates, shape) = (stack.samples.dim().0, stack.core.shape());
    let mut counts = Array2::zeros((shape.rows, shape.cols));
    let (mut block, mut neighbours) = (Block::new(shp, dates, 0), Neighbours::new(shp, dates));
    for rect in block.cover(stack.core) {
        block.load(stack, rect);
        find_neighbours(simd, &block, &mut neighbours);
        neighbours.write_counts(&block, stack.core, &mut counts);
    }
    counts
}

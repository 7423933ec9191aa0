//! SHP selection by itself, as counts or as masks.

use fearless_simd::{Simd, dispatch};
use fearless_simd_macros::simd;
use ndarray::{Array2, Array3};
use swathflow_geometry::Shape;

use super::block::{Block, KernelInput};
use super::cells::Cells;
use super::neighbours::{Neighbours, find_neighbours};
use super::{Padded, Shp};
use crate::{InstructionSet, set_bits};

/// Counts the SHPs of each pixel of the core, itself included. The count is 0 without data.
///
/// # Panics
///
/// If `shp` is not [valid](Shp::validate).
pub fn count_shp(simd: InstructionSet, stack: &Padded, shp: &Shp) -> Array2<u16> {
    let mut counts = Array2::zeros(stack.core.shape().dim());
    let plane = counts.as_slice_mut().expect("standard layout");
    let mut write = |block: &Block, found: &Neighbours| found.write_counts(block, plane);
    dispatch!(simd.level, simd => test_blocks(simd, stack, shp, &mut write));
    counts
}

/// Finds the SHPs of each pixel of the core, as bit masks with the axes (byte, row, column).
///
/// The pixels of a window are numbered from 0, row by row. Number `n` is an SHP if bit `n % 8` of
/// byte `n / 8` is set. A pixel without data has no bit set.
///
/// # Panics
///
/// If `shp` is not [valid](Shp::validate).
pub fn mask_shp(simd: InstructionSet, stack: &Padded, shp: &Shp) -> Array3<u8> {
    let shape = stack.core.shape();
    let bytes = shp.window.area().div_ceil(8);
    let mut masks = Array3::zeros((bytes, shape.rows, shape.cols));
    let planes = masks.as_slice_mut().expect("standard layout");
    let mut write = |block: &Block, found: &Neighbours| {
        for (cell, index) in block.indices.iter().enumerate() {
            for (row, mask) in found.mask(cell).enumerate() {
                for bit in set_bits(mask).map(|col| row * shp.window.cols + col) {
                    planes[bit / 8 * shape.area() + index] |= 1 << (bit % 8);
                }
            }
        }
    };
    dispatch!(simd.level, simd => test_blocks(simd, stack, shp, &mut write));
    masks
}

/// Selects the SHPs of each block, and passes them to `visit`.
#[simd]
fn test_blocks<S: Simd>(
    simd: S,
    stack: &Padded,
    shp: &Shp,
    visit: &mut dyn FnMut(&Block, &Neighbours),
) {
    let cells = Cells::new(stack.core, Shape::square(1));
    let dates = stack.all_dates();
    let shp = Shp { min_count: 0, ..*shp };
    let input = KernelInput::new(stack, &shp, &cells, &dates);
    let mut block = Block::new(&input, 0);
    let mut neighbours = Neighbours::new(&input);
    for part in cells.cover(block.limit) {
        block.load(&input, part);
        find_neighbours(simd, &block, &mut neighbours);
        visit(&block, &neighbours);
    }
}

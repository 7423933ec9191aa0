use fearless_simd::{Simd, dispatch};
use fearless_simd_macros::simd;
use ndarray::{Array2, Array3};
use swathflow_geometry::Shape;

use super::block::{Block, Walk};
use super::cells::Cells;
use super::neighbours::{Neighbours, find_neighbours};
use super::{Padded, Shp};
use crate::{InstructionSet, set_bits};

/// The number of SHPs of each pixel of the core, itself included. It is 0 without data.
pub fn count_shp(simd: InstructionSet, stack: &Padded, shp: &Shp) -> Array2<u16> {
    let mut counts = Array2::zeros((stack.core.shape().rows, stack.core.shape().cols));
    let plane = counts.as_slice_mut().expect("standard layout");
    let mut write = |block: &Block, found: &Neighbours| found.write_counts(block, plane);
    dispatch!(simd.level, simd => test_blocks(simd, stack, shp, &mut write));
    counts
}

/// The SHPs of each pixel of the core, as (byte, row, column). The pixels of its window count from 0,
/// row by row, and number `n` is an SHP if bit `n % 8` of byte `n / 8` is set. Without data none is.
pub fn mask_shp(simd: InstructionSet, stack: &Padded, shp: &Shp) -> Array3<u8> {
    let (shape, bytes) = (stack.core.shape(), shp.window.area().div_ceil(8));
    let mut masks = Array3::zeros((bytes, shape.rows, shape.cols));
    let planes = masks.as_slice_mut().expect("standard layout");
    let mut write = |block: &Block, found: &Neighbours| {
        for (cell, place) in block.places.iter().enumerate() {
            for (row, mask) in found.mask(cell).enumerate() {
                for bit in set_bits(mask).map(|col| row * shp.window.cols + col) {
                    planes[bit / 8 * shape.area() + place] |= 1 << (bit % 8);
                }
            }
        }
    };
    dispatch!(simd.level, simd => test_blocks(simd, stack, shp, &mut write));
    masks
}

#[simd]
fn test_blocks<S: Simd>(
    simd: S,
    stack: &Padded,
    shp: &Shp,
    visit: &mut dyn FnMut(&Block, &Neighbours),
) {
    let (cells, dates) = (Cells::new(stack.core, Shape::square(1)), stack.all_dates());
    let shp = Shp { min_count: 0, ..*shp };
    let walk = Walk {
        stack: stack.reborrow(),
        shp: &shp,
        cells: &cells,
        dates: &dates,
        scatterers: None,
        windows: None,
    };
    let (mut block, mut neighbours) = (Block::new(&walk, 0), Neighbours::new(&walk));
    for part in cells.cover(block.limit) {
        block.load(&walk, part);
        find_neighbours(simd, &block, &mut neighbours);
        visit(&block, &neighbours);
    }
}

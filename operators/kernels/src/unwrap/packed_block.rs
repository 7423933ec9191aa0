//! A merged block in a fraction of its memory.

use std::iter::repeat_n;

use ndarray::ArrayView2;
use swathflow_geometry::Rect;

use super::image::IfgSample;
use super::merged_block::MergedBlock;
use super::summary::Pixel;
use crate::angle::angle;
use crate::stack::is_data;

/// The regions and cycles of a [`MergedBlock`], run-length encoded and without its wrapped phase.
#[derive(Clone, Debug)]
pub struct PackedBlock {
    image: usize,
    rect: Rect,
    values: Vec<Pixel>,
    lengths: Vec<u8>,
}

impl PackedBlock {
    /// Packs `block`.
    pub fn new(block: &MergedBlock) -> Self {
        let runs = block.pixels.chunk_by(PartialEq::eq).flat_map(|run| run.chunks(u8::MAX.into()));
        let (mut values, mut lengths): (Vec<_>, Vec<_>) =
            runs.map(|run| (run[0], run.len() as u8)).unzip();
        values.shrink_to_fit();
        lengths.shrink_to_fit();
        Self { image: block.image, rect: block.rect, values, lengths }
    }

    /// Returns the memory that it holds.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.values[..]) + self.lengths.len()
    }

    /// Restores the block from its `input`, without the halo.
    ///
    /// # Panics
    ///
    /// Panics if `input` has another shape than the block.
    pub fn unpack(self, input: ArrayView2<IfgSample>) -> MergedBlock {
        assert_eq!(input.dim(), self.rect.shape().dim(), "the input is the block's");
        let mut pixels = Vec::with_capacity(input.len());
        for (value, length) in self.values.into_iter().zip(self.lengths) {
            pixels.extend(repeat_n(value, length.into()));
        }
        let phase = |IfgSample { value, .. }| {
            let phase = angle(value.re, value.im);
            if is_data(value) { phase } else { f32::NAN }
        };
        let (wrapped, _) = input.as_standard_layout().mapv(phase).into_raw_vec_and_offset();
        MergedBlock { image: self.image, rect: self.rect, wrapped, pixels }
    }
}

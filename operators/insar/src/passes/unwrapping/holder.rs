//! One worker's part of region merging: it merges blocks, holds them, and applies their cycle offsets.

use std::ops::Range;
use std::sync::Arc;

use swathflow_kernels::unwrap::{
    BlockSummary, CycleOffsets, HALO, IfgSample, MergedBlock, Merger, PackedBlock, Unwrapped,
};
use swathflow_tiles::ndarray::s;
use swathflow_tiles::prelude::*;

use super::image::WrappedImage;
use super::reader::ImageReader;

/// One block of one image of a run.
#[derive(Clone, Debug)]
pub struct BlockTask {
    pub image: usize,
    pub run: Range<usize>,
    pub rect: Rect,
}

/// The bytes that one worker has for blocks that wait for their offsets.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub bytes: usize,
    /// The part of those that only packed blocks may take.
    pub reserved: usize,
}

/// As much of a merged block as there was room for.
pub enum Held {
    Whole(MergedBlock),
    /// Its input is read again.
    Packed(PackedBlock),
    /// It is read and merged again.
    Nothing,
}

impl Held {
    fn bytes(&self) -> usize {
        match self {
            Self::Whole(block) => block.rect.area() * MergedBlock::PIXEL_BYTES,
            Self::Packed(block) => block.bytes(),
            Self::Nothing => 0,
        }
    }
}

/// One worker's reader, workspace and count of the bytes that it holds.
pub struct Holder {
    images: Arc<[WrappedImage]>,
    reader: ImageReader,
    merger: Merger,
    room: Room,
    used: usize,
}

impl Holder {
    pub fn new(images: Arc<[WrappedImage]>, merger: Merger, room: Room) -> Self {
        Self { reader: ImageReader::new(Arc::clone(&images)), images, merger, room, used: 0 }
    }

    /// Merges the block of `task`. Returns what is to be held of it, its summary, and whether it has any data.
    pub fn merge(
        &mut self,
        task: &BlockTask,
        status: &Status,
    ) -> Result<(Held, BlockSummary, bool)> {
        let (input, block, mut summary) = self.read_and_merge(task)?;
        summary.image = task.image;
        let core = task.rect.relative_to(&input.rect());
        let core = input.plane_view(0).slice_move(s![core.rows(), core.cols()]);
        let has_data = self.images[task.image].count_valid(core, status);
        let Room { bytes, reserved } = self.room;
        let mut held = Held::Whole(block);
        if let Held::Whole(block) = &held
            && self.used + held.bytes() + reserved > bytes
        {
            let packed = PackedBlock::new(block);
            let fits = self.used + packed.bytes() <= bytes;
            held = if fits { Held::Packed(packed) } else { Held::Nothing };
        }
        self.used += held.bytes();
        Ok((held, summary, has_data))
    }

    /// Finishes the block of `task` with its `offsets`, and frees the room of what was `held`.
    pub fn finish(
        &mut self,
        task: &BlockTask,
        held: Held,
        offsets: &CycleOffsets,
    ) -> Result<Unwrapped> {
        self.used -= held.bytes();
        let block = match held {
            Held::Whole(block) => block,
            Held::Packed(block) => {
                block.unpack(self.reader.read(task.image, &task.run, task.rect)?.plane_view(0))
            }
            Held::Nothing => self.read_and_merge(task)?.1,
        };
        Ok(block.apply_cycle_offsets(offsets))
    }

    fn read_and_merge(
        &mut self,
        task: &BlockTask,
    ) -> Result<(Tile<IfgSample>, MergedBlock, BlockSummary)> {
        let window = task.rect.grow(HALO).clip(self.images[task.image].extent.size());
        let input = self.reader.read(task.image, &task.run, window)?;
        let (block, summary) = self.merger.merge_block(input.plane_view(0), window, task.rect);
        Ok((input, block, summary))
    }
}

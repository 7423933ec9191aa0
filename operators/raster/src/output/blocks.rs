use std::sync::Arc;

use serde::{Deserialize, Serialize};
use swathflow_tiles::{
    Context, Grid, ImageTime, Partition, Rect, Regroup, Result, Shape, Status, Tile, Work, bail,
};
use timely::dataflow::StreamVec;
use timely::dataflow::operators::Exchange;

use super::{Rasters, Staging};
use crate::Stored;

/// One compressed storage block of one file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Block {
    pub(super) layer: usize,
    pub(super) rect: Rect,
    #[serde(with = "serde_bytes")]
    pub(super) bytes: Vec<u8>,
}

/// The workers' half of the block sink.
pub trait EncodeBlocks<'scope, T: ImageTime> {
    /// Regroups (layer, tile) into `blocks`, which are those of `rasters` that are still wanted, and
    /// compresses each on its owner. A tile is held until the blocks that it touches are complete.
    fn encode_blocks(
        self,
        rasters: &Arc<Rasters>,
        blocks: &Grid,
        status: &Status,
    ) -> StreamVec<'scope, T, Block>;
}

impl<'scope, T: ImageTime, P: Stored> EncodeBlocks<'scope, T>
    for StreamVec<'scope, T, (usize, Tile<P>)>
{
    fn encode_blocks(
        self,
        rasters: &Arc<Rasters>,
        blocks: &Grid,
        status: &Status,
    ) -> StreamVec<'scope, T, Block> {
        let (rasters, mut pixels) = (Arc::clone(rasters), Vec::new());
        let mut compressor = zstd::bulk::Compressor::new(1).expect("level 1 exists");
        self.regroup(blocks, Shape::default(), status).work("Encode", status, move |block| {
            lay_out(&rasters, &block, &mut pixels)?;
            let mut bytes = compressor
                .compress(bytemuck::cast_slice(&pixels))
                .context(|| "cannot compress a block")?;
            bytes.shrink_to_fit();
            Ok(Block { layer: block.layer, rect: block.core, bytes })
        })
    }
}

/// As TIFF stores a block: at full size even on the image's edge, with a pixel's bands together.
fn lay_out<P: Stored>(rasters: &Rasters, block: &Partition<P>, pixels: &mut Vec<P>) -> Result<()> {
    let (layer, full) =
        (&rasters.layers[block.layer], Rect::at(block.core.top, block.core.left, rasters.block));
    if (P::TYPE, block.pieces[0].planes()) != (layer.sample_type, layer.bands) {
        bail!("a tile for {} has the wrong type or number of bands", layer.name);
    }
    if block.core != full {
        pixels.clear();
    }
    pixels.resize(full.area() * layer.bands, P::zeroed());
    for piece in &block.pieces {
        let rect = piece.rect();
        let starts = (0..layer.bands).flat_map(|band| {
            rect.rows().map(move |row| full.index_of(row, rect.left) * layer.bands + band)
        });
        for (start, line) in starts.zip(piece.lines()) {
            match layer.bands {
                1 => pixels[start..][..line.len()].copy_from_slice(line),
                bands => pixels[start..]
                    .iter_mut()
                    .step_by(bands)
                    .zip(line)
                    .for_each(|(to, from)| *to = *from),
            }
        }
    }
    Ok(())
}

/// The writer's half: sends every block to worker 0, which appends it to `staging`. Only process 0
/// has one. Gives each block's rectangle once it is stored, for flow control.
pub fn store_blocks<'scope, T: ImageTime>(
    blocks: StreamVec<'scope, T, Block>,
    staging: Option<Arc<Staging>>,
    status: &Status,
) -> StreamVec<'scope, T, Rect> {
    blocks.exchange(|_| 0).work("Store", status, move |block| {
        staging.as_ref().expect("process 0 has the staging files").append(&block)?;
        Ok(block.rect)
    })
}

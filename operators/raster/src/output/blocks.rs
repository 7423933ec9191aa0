use serde::{Deserialize, Serialize};
use swathflow_tiles::{ImageTime, Regroup, Work};
use timely::dataflow::StreamVec;

use super::{Layer, Rasters};
use crate::prelude::*;

/// One compressed storage block of one file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Block {
    pub(super) layer: usize,
    pub(super) rect: Rect,
    #[serde(with = "serde_bytes")]
    pub(super) bytes: Vec<u8>,
}

/// The compression of tiles into storage blocks.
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
        let (rasters, mut encoder) = (Arc::clone(rasters), Encoder::default());
        self.regroup(blocks, Shape::default(), status).work("Encode", status, move |block| {
            let bytes = encoder.compress(&rasters, block.layer, block.core, &block.pieces)?;
            Ok(Block { layer: block.layer, rect: block.core, bytes })
        })
    }
}

/// A compressor of storage blocks, which reuses its buffers.
#[derive(Default)]
pub struct Encoder {
    compressor: zstd::bulk::Compressor<'static>,
    bytes: Vec<u8>,
}

impl Encoder {
    /// Compresses the storage blocks of `tile` for `layer` of `rasters`. In the step's numbering,
    /// the layers of `rasters` start at `first_layer`.
    ///
    /// # Errors
    ///
    /// Fails if the tile does not have the layer's type and number of bands.
    ///
    /// # Panics
    ///
    /// Panics unless `tile` consists of whole blocks.
    pub fn encode<P: Stored>(
        &mut self,
        rasters: &Rasters,
        first_layer: usize,
        layer: usize,
        tile: &Tile<P>,
    ) -> Result<Vec<Block>> {
        assert!(rasters.is_whole_blocks(tile.rect()), "the tile holds part of a block");
        let blocks = Grid::of_crop(tile.rect(), rasters.block);
        let mut block = |rect| {
            let bytes = self.compress(rasters, layer, rect, tile.crop(rect).as_slice())?;
            Ok(Block { layer: first_layer + layer, rect, bytes })
        };
        let Rect { top, left, .. } = tile.rect();
        blocks.rects().map(|it| block(Rect::at(top + it.top, left + it.left, it.shape()))).collect()
    }

    /// Compresses one block whose `samples` are laid out already.
    pub(super) fn compress_samples<P: Stored>(
        &mut self,
        samples: &[P],
    ) -> std::io::Result<Vec<u8>> {
        compress(&mut self.compressor, P::TYPE, bytemuck::cast_slice(samples))
    }

    fn compress<P: Stored>(
        &mut self,
        rasters: &Rasters,
        layer: usize,
        rect: Rect,
        pieces: &[Tile<P>],
    ) -> Result<Vec<u8>> {
        lay_out(rasters, &rasters.layers[layer], rect, pieces, &mut self.bytes)?;
        compress(&mut self.compressor, P::TYPE, &self.bytes).context(|| "cannot compress a block")
    }
}

/// Compresses the `bytes` of samples of one `kind`.
fn compress(
    compressor: &mut zstd::bulk::Compressor,
    kind: SampleType,
    bytes: &[u8],
) -> std::io::Result<Vec<u8>> {
    // A negative level only removes repeats, such as no data. Entropy coding would save a tenth of
    // measured floats, and make them several times slower to write and to read.
    let is_measured = [f32::TYPE, Complex32::TYPE].contains(&kind);
    compressor.set_compression_level(if is_measured { -1 } else { 1 })?;
    // A reader then notices damage to a finished file, such as a stage that a later run builds on.
    compressor.include_checksum(true)?;
    let mut compressed = compressor.compress(bytes)?;
    compressed.shrink_to_fit();
    Ok(compressed)
}

/// Lays `pieces` out as TIFF stores a block: at full size even on the image's edge, with a pixel's
/// bands together.
fn lay_out<P: Stored>(
    rasters: &Rasters,
    layer: &Layer,
    rect: Rect,
    pieces: &[Tile<P>],
    bytes: &mut Vec<u8>,
) -> Result<()> {
    let (full, size) = (Rect::at(rect.top, rect.left, rasters.block), size_of::<P>());
    if (P::TYPE, pieces[0].planes()) != (layer.sample_type, layer.bands) {
        bail!("a tile for {} has the wrong type or number of bands", layer.name);
    }
    if rect != full {
        bytes.clear();
    }
    bytes.resize(full.area() * layer.bytes_per_pixel(), 0);
    for piece in pieces {
        let rect = piece.rect();
        let starts = (0..layer.bands).flat_map(|band| {
            rect.rows().map(move |row| full.index_of(row, rect.left) * layer.bands + band)
        });
        for (start, line) in starts.zip(piece.lines()) {
            let rest = &mut bytes[start * size..];
            match layer.bands {
                1 => rest[..size_of_val(line)].copy_from_slice(bytemuck::cast_slice(line)),
                bands => (rest.chunks_exact_mut(size).step_by(bands).zip(line))
                    .for_each(|(to, from)| to.copy_from_slice(bytemuck::bytes_of(from))),
            }
        }
    }
    Ok(())
}

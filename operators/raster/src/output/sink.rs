use std::collections::HashMap;

use swathflow_tiles::prelude::*;
use swathflow_tiles::{AnyTile, ImageTime, LayerSample, StoredBlock};
use timely::dataflow::operators::Concatenate;

use super::staged_rasters::StagedRasters;
use super::{Block, EncodeBlocks, Encoder};
use crate::prelude::*;

/// A [`Sink`] that compresses layers into the blocks of staged files.
///
/// A tile of whole blocks is compressed where it is. Other tiles are first regrouped on their blocks' owners.
#[derive(Clone)]
pub struct FileSink {
    /// The files. Only a sink of one image regroups tiles.
    rasters: Arc<StagedRasters>,
    /// The rectangles that each image lacks.
    wanted: Arc<[Vec<Rect>]>,
    /// Each layer's image, its place among that image's layers, and its place among all.
    places: Arc<HashMap<LayerId, [usize; 3]>>,
}

impl FileSink {
    pub(super) fn new(rasters: Arc<StagedRasters>, wanted: Vec<Vec<Rect>>) -> Self {
        let mut places = HashMap::new();
        for (image, rasters) in rasters.images.iter().enumerate() {
            for (place, layer) in rasters.layers.iter().enumerate() {
                let earlier = places.insert(layer.id, [image, place, places.len()]);
                assert!(earlier.is_none(), "two files hold the layer {}", layer.id);
            }
        }
        Self { rasters, wanted: wanted.into(), places: Arc::new(places) }
    }

    /// Lists the disjoint rectangles of whole blocks that earlier attempts have left unfinished in `image`.
    pub fn wanted_in(&self, image: usize) -> &[Rect] {
        &self.wanted[image]
    }

    /// Compresses the tiles that are whole blocks, and passes on the others with their layers' places.
    fn encode(&self, encoder: &mut Encoder, layers: Layers, extent: Rect) -> Result<Encoded> {
        let (mut blocks, mut pieces) = (Vec::new(), Vec::new());
        for layer in layers {
            let (id, tile) = layer?;
            let Some(&[image, place, among_all]) = self.places.get(&id) else { continue };
            let (rasters, rect) = (&self.rasters.images[image], tile.rect());
            let is_outside =
                self.rasters.images.len() == 1 && rect.intersect(&extent) != Some(rect);
            if !rasters.is_whole_blocks(rect) || is_outside {
                let is_one_image = self.rasters.images.len() == 1;
                assert!(is_one_image, "a tile of one of several images has part of a block");
                pieces.push((place, tile));
                continue;
            }
            macro_rules! encoded {
                ($($variant:ident),*) => { match &tile {
                    $(AnyTile::$variant(tile) => encoder.encode(rasters, among_all - place, place, tile)),*
                }};
            }
            blocks.extend(encoded!(U8, U16, I16, U32, F32, F64, C32)?);
        }
        Ok((blocks, pieces))
    }

    /// Regroups and compresses those of `pieces` that have the type `P`, if any layer has it.
    fn regroup<'scope, P: Stored + LayerSample>(
        &self,
        pieces: &StreamVec<'scope, u64, (usize, AnyTile)>,
        blocks: &Grid,
        status: &Status,
    ) -> Option<StreamVec<'scope, u64, Block>> {
        let rasters = &self.rasters.images[0];
        rasters.layers.iter().any(|layer| layer.sample_type == P::TYPE).then(|| {
            let own = pieces.clone().flat_map(|(place, tile)| Some((place, P::restore(tile)?)));
            own.encode_blocks(rasters, blocks, status)
        })
    }
}

type Encoded = (Vec<Block>, Vec<(usize, AnyTile)>);

impl Sink for FileSink {
    fn blocks(&self) -> Grid {
        self.rasters.images[0].blocks()
    }

    fn wanted(&self) -> Vec<Rect> {
        let blocks = self.blocks();
        match self.rasters.images.iter().all(|image| image.blocks() == blocks) {
            true => Workload::of(&blocks, self.wanted.iter().flatten().copied()).wanted,
            false => vec![blocks.extent()],
        }
    }

    fn layer_count(&self) -> usize {
        self.rasters.images[0].layers.len()
    }

    fn write<'scope>(
        &self,
        layers: StreamVec<'scope, u64, Layers>,
        blocks: &Grid,
        status: &Status,
    ) -> StreamVec<'scope, u64, StoredBlock> {
        let (sink, mut encoder) = (self.clone(), Encoder::default());
        let extent = blocks.extent();
        let (whole, pieces) = layers
            .work("Encode", status, move |layers| sink.encode(&mut encoder, layers, extent))
            .fork(|encoded| encoded);
        let regrouped = [
            self.regroup::<u8>(&pieces, blocks, status),
            self.regroup::<u16>(&pieces, blocks, status),
            self.regroup::<i16>(&pieces, blocks, status),
            self.regroup::<u32>(&pieces, blocks, status),
            self.regroup::<f32>(&pieces, blocks, status),
            self.regroup::<f64>(&pieces, blocks, status),
            self.regroup::<Complex32>(&pieces, blocks, status),
        ];
        let blocks = pieces.scope().concatenate(regrouped.into_iter().flatten().chain([whole]));
        let ids =
            Vec::from_iter(self.rasters.images.iter().flat_map(|it| &it.layers).map(|it| it.id));
        store_blocks(blocks, self, status)
            .map(move |(place, rect)| StoredBlock { layer: ids[place], rect })
    }
}

/// Stores each block in the files of `sink`, from the process that has it.
///
/// Blocks wait in a buffer of [`shard_bytes`](super::shard_bytes), and a worker waits while that is full. The stream
/// gives each block's layer and rectangle once it is in the buffer, for flow control.
pub fn store_blocks<'scope, T: ImageTime>(
    blocks: StreamVec<'scope, T, Block>,
    sink: &FileSink,
    status: &Status,
) -> StreamVec<'scope, T, (usize, Rect)> {
    let rasters = Arc::clone(&sink.rasters);
    blocks.work("Store", status, move |Block { layer, rect, bytes }| {
        rasters.push(layer, rect, bytes).map(|()| (layer, rect))
    })
}

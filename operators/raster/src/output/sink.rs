use std::collections::HashMap;

use swathflow_tiles::prelude::*;
use swathflow_tiles::{AnyTile, LayerSample, StoredBlock};
use timely::dataflow::operators::Concatenate;

use super::{Block, EncodeBlocks, Encoder, Rasters, Staging, store_blocks};
use crate::prelude::*;

/// A [`Sink`] that compresses layers into the blocks of staged files.
///
/// A tile of whole blocks is compressed where it is. Other tiles are first regrouped on their blocks' owners.
#[derive(Clone)]
pub struct FileSink {
    /// The files of each image. Only a sink of one image regroups tiles.
    images: Arc<[Arc<Rasters>]>,
    blocks: Grid,
    /// Each layer's image, its place among that image's layers, and its place among all.
    places: Arc<HashMap<LayerId, [usize; 3]>>,
    staging: Option<Arc<Staging>>,
    writers: usize,
}

impl FileSink {
    /// Creates the sink for the layers of `images`, of which `blocks` are still wanted.
    ///
    /// Process 0 has the `staging`, to which its first `writers` workers append.
    ///
    /// # Panics
    ///
    /// Panics if two layers hold the same result.
    pub fn new(
        images: Vec<Arc<Rasters>>,
        blocks: Grid,
        staging: Option<Arc<Staging>>,
        writers: usize,
    ) -> Self {
        let mut places = HashMap::new();
        for (image, rasters) in images.iter().enumerate() {
            for (place, layer) in rasters.layers.iter().enumerate() {
                let earlier = places.insert(layer.id, [image, place, places.len()]);
                assert!(earlier.is_none(), "two files hold the layer {}", layer.id);
            }
        }
        Self { images: images.into(), blocks, places: Arc::new(places), staging, writers }
    }

    /// Compresses the tiles that are whole blocks, and passes on the others with their layers' places.
    fn encode(&self, encoder: &mut Encoder, layers: Layers, extent: Rect) -> Result<Encoded> {
        let (mut blocks, mut pieces) = (Vec::new(), Vec::new());
        for layer in layers {
            let (id, tile) = layer?;
            let Some(&[image, place, among_all]) = self.places.get(&id) else { continue };
            let (rasters, rect) = (&self.images[image], tile.rect());
            let is_outside = self.images.len() == 1 && rect.intersect(&extent) != Some(rect);
            if !rasters.is_whole_blocks(rect) || is_outside {
                let is_one_image = self.images.len() == 1;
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
        let rasters = &self.images[0];
        rasters.layers.iter().any(|layer| layer.sample_type == P::TYPE).then(|| {
            let own = pieces.clone().flat_map(|(place, tile)| Some((place, P::restore(tile)?)));
            own.encode_blocks(rasters, blocks, status)
        })
    }
}

type Encoded = (Vec<Block>, Vec<(usize, AnyTile)>);

impl Sink for FileSink {
    fn blocks(&self) -> Grid {
        self.images[0].blocks()
    }

    fn wanted(&self) -> Vec<Rect> {
        vec![self.blocks.extent()]
    }

    fn layer_count(&self) -> usize {
        self.images[0].layers.len()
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
        let ids = Vec::from_iter(self.images.iter().flat_map(|it| &it.layers).map(|it| it.id));
        store_blocks(blocks, self.staging.clone(), self.writers, status)
            .map(move |(place, rect)| StoredBlock { layer: ids[place], rect })
    }
}

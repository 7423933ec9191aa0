use swathflow_tiles::prelude::*;
use swathflow_tiles::{AnyTile, LayerSample};

use super::{Layer, Rasters};
use crate::prelude::*;

/// A [`Blockwise`] pass that fills files of any sample types from tiles of floats or `Complex32`.
pub struct LayerPass {
    pass: Blockwise,
    layers: Arc<[Layer]>,
    /// The storage blocks, each of which is made by itself.
    pub blocks: Grid,
    /// The bytes that each process needs.
    pub memory: usize,
}

impl LayerPass {
    /// Plans the pass for workers that each need `working` bytes, and gives the layers of `rasters` new ids.
    ///
    /// # Errors
    ///
    /// Fails if not even one block fits the budget.
    pub fn plan(rasters: &mut Rasters, working: usize, budget: &Budget) -> Result<Self> {
        for (index, layer) in rasters.layers.iter_mut().enumerate() {
            layer.id = LayerId::new("layer").at(index);
        }
        let work = format!("blocks of {} files", rasters.layers.len());
        let block_bytes = rasters.block.area() * rasters.bytes_per_pixel();
        let pass = Blockwise::plan(block_bytes, working, budget, &work)?;
        let memory = budget.needed(&pass.footprint);
        Ok(Self { pass, layers: rasters.layers[..].into(), blocks: rasters.blocks(), memory })
    }

    /// Writes to `sink` what `source` gives for each block: one tile for each layer, in their order.
    ///
    /// # Errors
    ///
    /// Fails if the source or the sink does.
    pub fn run(
        &self,
        executor: &mut impl Executor,
        stage: &'static str,
        source: Source<impl Iterator<Item = Result<AnyTile>> + 'static>,
        sink: Arc<dyn Sink>,
    ) -> Result<()> {
        let layers = Arc::clone(&self.layers);
        let source = source.map(move |tiles| {
            let layers = Arc::clone(&layers);
            let named =
                move |(at, tile): (usize, Result<_>)| Ok((layers[at].id, layers[at].narrow(tile?)));
            Layers::default().with_all(tiles.enumerate().map(named))
        });
        self.pass.run(executor, stage, source, sink)
    }
}

impl Layer {
    /// Converts a tile of floats to this layer's type, and NaN to its value for no data.
    pub fn narrow(&self, tile: AnyTile) -> AnyTile {
        let is_single = self.sample_type == f32::TYPE && self.nodata.is_none_or(f64::is_nan);
        let tile = match tile {
            AnyTile::F64(tile) => tile,
            AnyTile::F32(tile) if !is_single => Tile::new(tile.rect(), tile.view().mapv(f64::from)),
            other => return other,
        };
        let marked = |value: f64| self.nodata.filter(|_| value.is_nan()).unwrap_or(value);
        macro_rules! convert {
        ($($stored:ty),*) => {$(
            if self.sample_type == <$stored>::TYPE {
                return <$stored>::erase(Tile::new(tile.rect(), tile.view().mapv(|it| marked(it) as $stored)));
            }
        )*};
    }
        convert!(u8, u16, i16, u32, f32);
        AnyTile::F64(Tile::new(tile.rect(), tile.view().mapv(marked)))
    }
}

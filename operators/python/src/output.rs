//! A sink that writes layers straight into new NumPy arrays.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use numpy::Element;
use pyo3::prelude::*;
use swathflow_tiles::prelude::*;
use swathflow_tiles::{AnyTile, LayerSample, StoredBlock, whole_blocks};

use crate::memory::Writable;

/// Arrays of three axes, by name.
pub type Arrays = BTreeMap<String, Py<PyAny>>;

type Store = Box<dyn Fn(AnyTile) -> Option<()> + Send + Sync>;

/// The arrays of a call's result, before it runs.
pub struct Outputs<'py> {
    py: Python<'py>,
    blocks: Grid,
    arrays: Arrays,
    stores: Vec<(LayerId, Store)>,
}

impl<'py> Outputs<'py> {
    pub fn new(py: Python<'py>, size: Shape, block: Shape) -> Self {
        Self { py, blocks: Grid::new(size, block), arrays: Arrays::new(), stores: Vec::new() }
    }

    /// Adds the array `name`, with a plane for each of `count` layers from `first` on.
    pub fn add<P: LayerSample + Element>(
        &mut self,
        name: &str,
        first: LayerId,
        count: usize,
    ) -> PyResult<()> {
        self.add_bands::<P>(name, first, [count, 1])
    }

    /// Adds the array `name`, with a plane for each band of each of `count` layers from `first` on.
    pub fn add_bands<P: LayerSample + Element>(
        &mut self,
        name: &str,
        first: LayerId,
        [count, bands]: [usize; 2],
    ) -> PyResult<()> {
        let array = Arc::new(Writable::<P>::zeros(self.py, count * bands, self.blocks.size())?);
        self.arrays.insert(name.to_owned(), array.array(self.py));
        for at in 0..count {
            let array = Arc::clone(&array);
            let store = move |tile| P::restore(tile).map(|tile| array.write(at * bands, &tile));
            self.stores.push((first.at(first.index + at), Box::new(store)));
        }
        Ok(())
    }

    /// Returns the arrays, and the sink for a pass that makes all their layers together.
    pub fn finish(self) -> (Arrays, Arc<dyn Sink>) {
        let count = self.stores.len();
        self.finish_in_groups(count)
    }

    /// Returns the arrays, and the sink for a pass that makes `layer_count` of their layers at a time.
    pub fn finish_in_groups(self, layer_count: usize) -> (Arrays, Arc<dyn Sink>) {
        let places = self.stores.iter().enumerate().map(|(place, (id, _))| (*id, place)).collect();
        let sink = ArraySink {
            blocks: self.blocks,
            layer_count,
            places: Arc::new(places),
            stores: self.stores.into(),
        };
        (self.arrays, Arc::new(sink))
    }
}

struct ArraySink {
    blocks: Grid,
    layer_count: usize,
    places: Arc<HashMap<LayerId, usize>>,
    stores: Arc<[(LayerId, Store)]>,
}

impl Sink for ArraySink {
    fn blocks(&self) -> Grid {
        self.blocks.clone()
    }

    fn layer_count(&self) -> usize {
        self.layer_count
    }

    fn write<'scope>(
        &self,
        layers: StreamVec<'scope, u64, Layers>,
        blocks: &Grid,
        status: &Status,
    ) -> StreamVec<'scope, u64, StoredBlock> {
        let (places, stores, extent) =
            (Arc::clone(&self.places), Arc::clone(&self.stores), blocks.extent());
        let parts = layers.work("Store", status, move |layers| {
            let mut parts = Vec::new();
            for layer in layers {
                let (id, tile) = layer?;
                let Some((&place, tile)) = places.get(&id).zip(tile.crop(extent)) else { continue };
                parts.push((place, tile.rect()));
                stores[place].1(tile)
                    .ok_or_else(|| Error::failed(format!("the layer {id} has another type")))?;
            }
            Ok(parts)
        });
        let stores = Arc::clone(&self.stores);
        whole_blocks(parts.flat_map(|parts| parts), blocks)
            .map(move |(place, rect)| StoredBlock { layer: stores[place].0, rect })
    }
}

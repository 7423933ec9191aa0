//! A grid's pixels and layers, as they lie on a map.

use std::sync::Arc;

use swathflow_kernels::sampling::{BilinearWeights, Interpolation};
use swathflow_tiles::{AnyTile, Rect, Result, Source};

use super::{Geometry, Lookup};
use crate::source::{GeoGrid, Plane};

impl Geometry {
    /// Finds the pixel of `map` in which the centre of one of this grid's pixels lies, if the map has it.
    ///
    /// # Errors
    ///
    /// Fails if the geometry cannot be read, or cannot be projected to the map.
    pub fn pixel_on(&self, map: &GeoGrid, pixel: (usize, usize)) -> Result<Option<(usize, usize)>> {
        let places = Vec::from_iter(self.place_of(pixel)?);
        let position = self.reader().positions_on(map, &places)?.pop();
        let position = position.filter(|[row, col]| row.min(*col) >= 0.0);
        let pixel = position.map(|[row, col]| (row as usize, col as usize));
        Ok(pixel.filter(|&(row, col)| Rect::whole(map.size).contains(row, col)))
    }

    /// Returns the source of `planes`, which lie on this grid, resampled to `map`.
    ///
    /// A rectangle is looked up once for all planes, and each is read only when the iterator reaches it.
    pub fn geocoded(
        &self,
        map: &GeoGrid,
        planes: Arc<[(Plane, Interpolation)]>,
    ) -> Source<impl Iterator<Item = Result<AnyTile>> + use<>> {
        let (geometry, map, size) = (self.clone(), map.clone(), self.frame().size);
        Source::new(move || {
            let mut lookup = Lookup::new(&geometry, &map)?;
            let planes = Arc::clone(&planes);
            Ok(move |rect| {
                let weights = BilinearWeights::new(size, lookup.positions(rect)?);
                let planes = Arc::clone(&planes);
                Ok((0..planes.len()).map(move |at| planes[at].0.at(&weights, rect, planes[at].1)))
            })
        })
    }
}

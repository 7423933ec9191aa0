//! The layers of corrections that some products carry beside their phase.

use swathflow_kernels::corrections::{DelayCube, LonLatGrid};
use swathflow_kernels::tops::Place;

use crate::PairFacts;
use crate::prelude::*;
use crate::processors::ask;

/// A cause of delay that a product may have a layer for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProductDelay {
    /// Solid Earth tides.
    Tides,
    /// The ionosphere.
    Ionosphere,
    /// The troposphere, by a weather model.
    Troposphere,
}

impl PairFacts<'_> {
    /// Returns a coarse grid that covers the scene.
    ///
    /// # Errors
    ///
    /// Fails if the pixels have no places.
    pub fn coarse_grid(&self) -> Result<LonLatGrid> {
        let bounds = self.geometry.bounds()?;
        let LonLat(longitude, latitude) = bounds.centre();
        Ok(LonLatGrid::covering(Place { longitude, latitude }, bounds.degrees()))
    }

    /// Reads each date's `delay` from the products' own layers, or returns `None` if their kind has no such layer.
    /// It is still in the phase of every product that is read here.
    ///
    /// # Errors
    ///
    /// Fails, naming it, if a product lacks the layer or has a damaged one.
    pub fn product_delays(&self, delay: ProductDelay) -> Result<Option<Vec<DelayCube>>> {
        ask(|processor| processor.delays(delay, self))
    }

    /// Tells whether all files have this `format`.
    pub(crate) fn are_all(&self, format: &str) -> bool {
        self.files.iter().all(|file| file.format == format)
    }
}

//! A processor's simulated flat-earth and topographic phase, which is taken out of a stack as it is read.

mod raster;
mod search;

use super::Date;
use crate::prelude::*;
pub(super) use raster::PhaseRaster;

/// The phase that geometry gives each date of a stack.
#[derive(Clone, Debug)]
pub struct SimulatedPhase {
    /// The rasters, in the stack's order. The date to which the others are relative may have none.
    pub(super) rasters: Vec<Option<PhaseRaster>>,
    /// The date that was taken for that reference only because it has no file.
    pub assumed_reference: Option<Date>,
}

impl SimulatedPhase {
    /// Returns the bytes of the strips that `rows` rows touch, over the files that are stored in strips.
    pub fn strip_bytes(&self, rows: usize) -> usize {
        self.rasters.iter().flatten().map(|raster| raster.strip_bytes(rows)).sum()
    }

    /// Lists every file that the phase depends on.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.rasters.iter().flatten().flat_map(PhaseRaster::files)
    }
}

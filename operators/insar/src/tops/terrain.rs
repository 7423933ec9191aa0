use std::sync::Arc;

use ndarray::Array2;
use swathflow_kernels::sampling::Position;
use swathflow_tiles::Result;

use super::{Patch, Place};

/// One worker's access to a map and to the ground under it. Heights are metres above the ellipsoid, or NaN where the
/// DEM does not reach.
#[expect(clippy::missing_errors_doc, reason = "it fails if the DEM cannot be read")]
pub trait Terrain {
    /// Returns the places of `positions` on the map.
    fn places(&self, positions: &[Position]) -> Vec<Place>;

    /// Interpolates the heights of the cells of `patch`, whose [nodes](Patch::nodes) are at `places`.
    fn heights(&mut self, patch: &Patch, places: &[Place]) -> Result<Array2<f32>>;
}

/// A [`Terrain`] that can also be asked about single places, as the search for a burst's ground needs.
#[expect(clippy::missing_errors_doc, reason = "it fails if the DEM cannot be read")]
pub trait SurveyedTerrain: Terrain {
    /// Returns the positions of `places` on the map.
    fn positions(&self, places: &[Place]) -> Vec<Position>;

    /// Returns the height at each of `places`, and whether that only fills a void.
    fn heights_at(&mut self, places: &[Place]) -> Result<Vec<(f64, bool)>>;
}

/// A function that opens a [`Terrain`] on the calling thread.
pub type TerrainSource = Arc<dyn Fn() -> Result<Box<dyn Terrain>> + Send + Sync>;

/// Returns the terrain in `slot`, which is opened at the first call.
pub(super) fn opened<'a>(
    source: &TerrainSource,
    slot: &'a mut Option<Box<dyn Terrain>>,
) -> Result<&'a mut dyn Terrain> {
    Ok(match slot {
        Some(terrain) => &mut **terrain,
        closed => &mut **closed.insert(source()?),
    })
}

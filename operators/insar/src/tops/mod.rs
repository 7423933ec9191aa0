//! From the raw bursts of a TOPS radar, such as Sentinel-1's, to a stack on a map.
//!
//! Each burst of each date is resampled once, onto a map that all dates share, so no date is a reference.
//!
//! 1. [`BurstCover`] finds the part of the map that a burst covers, and [`Seam`] where two overlap.
//! 2. [`GeocodingPass`] resamples a few patches of each seam, from which [`DiversityPass`] finds each date's azimuth
//!    offset.
//! 3. [`GeocodingPass`] resamples the whole bursts with those offsets, by the operator [`GeocodeBursts`].
//! 4. [`GroundPass`] writes the heights, the line of sight, and layover and shadow.

mod cover;
mod diversity;
mod geocode;
mod geocoding_pass;
mod ground;
mod terrain;

use swathflow_tiles::prelude::*;

pub use cover::{BurstCover, Seam};
pub use diversity::{DiversityPass, SeamStack};
pub use geocode::{BurstImage, GeocodeBursts, MapBlock, Measurement};
pub use geocoding_pass::GeocodingPass;
pub use ground::{GroundBlock, GroundPass};
pub use swathflow_kernels::tops::{AzimuthOffset, Ephemeris, Patch, Place, RadarBurst, RawSample};
pub use terrain::{SurveyedTerrain, Terrain, TerrainSource};

/// The memory that a process keeps for its coordinate systems, the geoid's grid and the layout of the bursts, with what
/// the allocator holds back of earlier passes.
const TERRAIN_BYTES: usize = 48 << 20;

/// Plans a pass whose workers each need `workspace` bytes, beside [`TERRAIN_BYTES`].
fn plan_tasks(workspace: usize, cache: usize, budget: &Budget, work: &str) -> Result<Tasks> {
    let rest = Budget { reserved: budget.reserved + TERRAIN_BYTES, ..*budget };
    let mut tasks = Tasks::plan(usize::MAX, workspace, cache, &rest, work)?;
    tasks.footprint.fixed += TERRAIN_BYTES;
    Ok(tasks)
}

/// The storage block of a geocoded burst. It is part of the method, since geometry is interpolated within each.
pub const BLOCK: Shape = Shape::square(256);

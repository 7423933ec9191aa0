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

pub use cover::{BurstCover, Seam};
pub use diversity::{DiversityPass, SeamStack};
pub use geocode::{BurstImage, GeocodeBursts, MapBlock, Measurement};
pub use geocoding_pass::GeocodingPass;
pub use ground::{GroundBlock, GroundPass};
pub use swathflow_kernels::tops::{AzimuthOffset, Ephemeris, Patch, Place, RadarBurst, RawSample};
pub use terrain::{Terrain, TerrainSource};

/// The storage block of a geocoded burst. It is part of the method, since geometry is interpolated within each.
pub const BLOCK: swathflow_tiles::Shape = swathflow_tiles::Shape::square(256);

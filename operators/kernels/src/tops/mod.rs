//! Geocoding of the bursts of a TOPS radar, such as Sentinel-1's in its IW mode.
//!
//! For each pixel of a map, [`RadarBurst::locate`] says where the radar saw it. [`BlockLookup`] does that for a
//! block at once, and resamples the burst there. [`SeamPhase`] measures the azimuth error that is left.
//!
//! Times are seconds from a burst's first line, and heights are metres above the WGS 84 ellipsoid.

mod burst;
mod cubic;
mod diversity;
mod earth;
mod ephemeris;
mod lookup;
pub mod plain;
mod resample;
mod sight;
mod taps;
mod terrain;

pub use burst::{Echo, RadarBurst, RangePolynomial, TimingTerms};
pub use cubic::Patch;
pub use diversity::{AzimuthOffset, PairOffset, SeamPhase};
pub use earth::{Place, Vector};
pub use ephemeris::{Ephemeris, Sighting, State};
pub use lookup::BlockLookup;
pub use resample::RawSample;
pub use sight::{LookDirection, line_of_sight};
pub use taps::{Spectrum, Taps};
pub use terrain::{DemLookup, add_geoid};

/// The speed of light, in metres a second.
pub const LIGHT_SPEED: f64 = 299_792_458.0;

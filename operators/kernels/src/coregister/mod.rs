//! Coregistration of one SLC to another, from their pixels alone.
//!
//! [`find_offsets`] estimates the offsets in four steps:
//!
//! 1. Amplitude cross-correlation of ever larger windows gives a coarse offset.
//! 2. On a bounded grid of patches, oversampled amplitudes give offsets that do not depend on the phase.
//! 3. Each is refined to where the patch is most coherent once its fringe is removed (Bamler and Eineder 2005).
//! 4. A robust fit gives polynomials, and steps 3 and 4 are repeated until they converge.
//!
//! [`resample()`] then interpolates with a windowed sinc around the Doppler centroid. Arrays have the axes (row, column),
//! which are azimuth and range, and offsets are in pixels.

mod alignment;
mod amplitude;
mod centroid_choice;
mod coarse;
mod coherent;
mod fit;
mod offsets;
mod patches;
pub mod plain;
mod resample;
mod sinc;
mod spectrum;

pub use alignment::{Alignment, WORKSPACE_BYTES, find_offsets};
pub use offsets::{Offsets, TERMS};
pub use resample::{Warp, resample};
pub use spectrum::DopplerCentroid;

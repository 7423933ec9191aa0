//! Aligns one SLC with another, from their pixels alone.
//!
//! 1. Correlating the brightness of ever larger windows gives a coarse offset.
//! 2. On a bounded grid of patches, oversampled amplitudes give offsets whatever the phase.
//! 3. Each is refined to where the patch's coherence, less its fringe, is highest (Bamler and Eineder 2005).
//! 4. A robust fit gives polynomials, and 3 and 4 are repeated through them until they settle.
//!
//! [`resample`] then interpolates with a windowed sinc around the spectrum's centre.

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

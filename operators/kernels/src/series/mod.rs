//! From a network of unwrapped pairs to each pixel's time series and velocity.
//!
//! A pair holds its second date's value less its first's. Arrays have the axes (pair or date, row,
//! column), and NaN is no data. A pixel's results depend on that pixel alone.

mod atmosphere;
mod heights;
mod intervals;
mod inversion;
mod laplacian;
mod line;
mod motion;
mod network;
mod outcome;
mod planar_ramp;
mod reference_choice;
mod reference_search;
mod slips;
mod smoothing;
mod solver;

pub use atmosphere::AtmosphereFilter;
pub use heights::HeightFilter;
pub use inversion::{Inversion, Series};
pub use motion::{Motion, MotionLayout};
pub use network::Network;
pub use outcome::Outcome;
pub use planar_ramp::PlanarRamp;
pub use reference_choice::{ReferenceChoice, choose_reference};
pub use reference_search::{ReferenceCandidates, ReferenceSearch};
pub use slips::CycleSlipTest;
pub use smoothing::SmoothingBias;

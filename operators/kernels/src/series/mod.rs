//! Small-baseline time series: from a network of unwrapped pairs to each pixel's displacement and velocity.
//!
//! A pair holds its second date's value minus its first's. Arrays have the axes (pair or date, row, column), and NaN is
//! no data. [`Inversion`] solves each pixel by itself; the filters that follow it each declare the halo that they need.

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

//! Small-baseline time series: from a network of unwrapped pairs to each pixel's displacement and velocity.
//!
//! A pair holds its second date's value minus its first's. Arrays have the axes (pair or date, row, column), and NaN is
//! no data. [`Inversion`] solves each pixel by itself; the filters that follow it each declare the halo that they need.

mod atmosphere;
mod basis;
mod design;
mod eligibility;
mod events;
mod filters;
mod findings;
mod heights;
mod intervals;
mod inversion;
mod laplacian;
mod lattice;
mod line_of_sight;
mod motion;
mod network;
mod outcome;
mod pair_samples;
mod planar_ramp;
mod quality;
mod reference_choice;
mod reference_search;
pub mod reference_site;
mod referencing;
pub mod refitting;
mod residuals;
mod screening;
mod slips;
mod smoothing;
mod solver;
mod straight_line;
mod terms;

pub use atmosphere::AtmosphereFilter;
pub use design::{Design, Unresolved};
pub use events::{EventDetector, Events, MissingTerm};
pub use filters::{ReferenceLevels, SeriesFilters};
pub use findings::{Departure, EventSurvey, Findings};
pub use heights::HeightFilter;
pub use inversion::{Inversion, Series};
pub use lattice::{CellSample, Lattice, PixelSeries};
pub use line_of_sight::{LosGeometry, Orbit, delay_phases};
pub use motion::{Motion, MotionLayout};
pub use network::Network;
pub use outcome::Outcome;
pub use pair_samples::{PairSamples, PixelPairs};
pub use planar_ramp::PlanarRamp;
pub use quality::{Connection, Coverage, QualityMasks};
pub use reference_choice::{ReferenceChoice, choose_reference};
pub use reference_search::{ReferenceCandidates, ReferenceSearch};
pub use referencing::{ReferencePoint, ReferencedPairs, UnwrappedPair};
pub use residuals::NetworkResiduals;
pub use screening::{PairLimits, PairQuality, Verdict};
pub use slips::CycleSlipTest;
pub use smoothing::SmoothingBias;
pub(crate) use straight_line::StraightLine;
pub use terms::{DAYS_IN_YEAR, Term, TimeFunction};

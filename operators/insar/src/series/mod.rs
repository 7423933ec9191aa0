//! From unwrapped pairs to time series: the reference, bridges, ramps, the inversion and its filters.

mod bridges;
mod deramp;
mod described;
mod filter;
mod input;
mod invert;
mod model;
mod motion;
mod refer;
mod reference;
mod refit;
mod sample;
mod stacking;
mod stratification;
mod terms;
mod unwrapped;

pub use bridges::FindBridges;
pub use deramp::FitRamps;
pub use described::{Holds, SeriesLayer};
pub use filter::{FilterSeries, QualityTile};
pub use input::{Corrections, InversionInput, JoinedPoints, PairStack};
pub use invert::{InvertNetwork, PairsTile};
pub use model::{GivenReference, StackMetadata, TimeSeriesModel};
pub use motion::{EventsTile, MotionTile};
pub use refer::ReferPairs;
pub(crate) use refer::refer;
pub use reference::{ChooseReference, REFERENCE_WINDOW};
pub use refit::{FitTerms, Refit, SeriesTile};
pub use sample::SamplePairs;
pub use stacking::ReferToPixel;
pub use stratification::FitStratification;
pub use terms::{Estimate, EstimateUnit, NamedTerms};
pub use unwrapped::PairWindows;

//! Radar interferometry as timely dataflow operators, from a stack of SLCs to ground motion.
//!
//! Start from [`prelude`]. There are three levels, and results have the same bits at each, on any split:
//!
//! - **Operators** are extension traits on streams, such as [`LinkPhases`], [`UnwrapPairs`] and
//!   [`InvertNetwork`]. [`ReferToPixel`] has an example that chains five of them.
//! - [`passes`] run an operator from a [`Source`](tiles::Source) to a [`Sink`](tiles::Sink), in bounded memory.
//! - [`Displacement`] is the whole chain.
//!
//! A stack travels as tiles by (date, row, column), in order of time. Operators on stacks take the
//! partitions that [`exchange_halo`](tiles::ExchangeHalo::exchange_halo) makes, and do not wait for the whole
//! stack. A sample that is zero or not finite is no data.
//!
//! # Terms
//!
//! | Term | Meaning |
//! |---|---|
//! | SLC | a single-look complex image, one for each date; motion toward the sensor raises its phase |
//! | pair | an earlier and a later date, by their numbers; its phase is that of `earlier x conj(later)` |
//! | SHP | a statistically homogeneous pixel: a neighbour whose amplitudes have the centre's distribution |
//! | ministack | a run of dates whose phases are linked together, as in the sequential estimator |
//! | group | the dates of one pixel that linking has related to each other; a bad date is in none |
//! | point | a persistent scatterer, which keeps its own phase |
//! | block | a tile of a fixed size that is part of a method, so that results do not follow the caller's tiles |
//! | component | ground within which unwrapping knows the whole cycles |
//! | trusted | with data, and in a component other than 0 |

mod bursts;
mod coregister;
mod counted;
mod decompose;
mod displacement;
mod filter;
mod gaps;
mod geocode;
mod groups;
mod interfere;
pub mod layers;
mod link;
mod masked;
mod neighbourhoods;
mod offsets;
pub mod options;
pub mod passes;
mod points;
mod ramps;
mod resample;
mod series;
mod shp;
mod slc_source;
pub mod tops;
mod unwrap;

pub use bursts::{Burst, BurstMosaic, BurstPhaseOffsets, JoinBursts};
pub use coregister::{Coregistration, CoregistrationPlan};
pub use decompose::{DecomposeMotion, EastUpTile, TracksTile};
pub use displacement::{Displacement, Round, Workspace, link_unwrap_and_join};
pub use filter::{FilterInterferograms, FilteredTile};
pub use gaps::FindGapPairs;
pub use geocode::{Geocode, LookupTile};
pub use groups::{GroupDates, GroupsTile};
pub use interfere::{Interfere, InterferogramTile, Ramps};
pub use link::{LinkPhases, LinkedTile, PriorMinistacksTile};
pub use masked::FilterWithMasks;
pub use neighbourhoods::Neighbourhoods;
pub use num_complex::Complex32;
pub use offsets::FindOffsets;
pub use points::{PointNetwork, PointsTile, SolvePoints, TakePair};
pub use ramps::{FindRamps, has_flat_earth_fringes};
pub use resample::{Resample, Resampling};
pub use series::{
    ChooseReference, Corrections, FilterSeries, FindBridges, FitRamps, GivenReference,
    InversionInput, InvertNetwork, JoinedPoints, MotionTile, PairStack, PairWindows, PairsTile,
    QualityTile, REFERENCE_WINDOW, ReferPairs, ReferToPixel, StackMetadata, TimeSeriesModel,
};
pub use series::{Estimate, EstimateUnit, EventsTile, FitTerms, NamedTerms, Refit, SeriesTile};
pub use series::{FitStratification, Holds, SamplePairs, SeriesLayer};
pub use shp::CountShp;
pub use slc_source::SlcSource;
pub use swathflow_kernels::coregister::{Alignment, DopplerCentroid, Offsets, Warp};
pub use swathflow_kernels::decompose::LosVelocity;
pub use swathflow_kernels::groups::{DateGrouping, GapPairs, Membership, Residuals};
pub use swathflow_kernels::interferogram::{Multilook, phases};
pub use swathflow_kernels::points::{Acquisitions, BlockStack, Joins, PointPhase, Role};
pub use swathflow_kernels::ramp::Ramp;
pub use swathflow_kernels::sampling::Interpolation;
pub use swathflow_kernels::series::{
    Connection, Inversion, LosGeometry, MissingTerm, Network, Outcome, QualityMasks,
    ReferencePoint, Series, UnwrappedPair,
};
pub use swathflow_kernels::stack::{
    Class, Linking, MAX_WINDOW, Method, Shp, Statistic, is_data, plain,
};
pub use swathflow_kernels::unwrap::IfgSample;
pub use swathflow_kernels::{Device, InstructionSet, Slc};
pub use unwrap::{PlaceRegions, UnwrapPairs, UnwrapPhase, UnwrappedTile, Unwrapping};
pub use {ndarray, swathflow_kernels as kernels, swathflow_tiles as tiles, timely};

/// The operators, the types that they take, and the [prelude of `tiles`](tiles::prelude).
pub mod prelude {
    pub use swathflow_pairs::PairTable;
    pub use swathflow_tiles::prelude::*;

    pub use crate::options::{InvertMethod, SeriesOptions};
    pub use crate::series::{FitStratification, SamplePairs};
    pub use crate::{
        ChooseReference, Complex32, CountShp, DecomposeMotion, Displacement, FilterInterferograms,
        FilterSeries, FilterWithMasks, FindBridges, FindGapPairs, FindOffsets, FindRamps, FitRamps,
        Geocode, GroupDates, IfgSample, InstructionSet, Interfere, Inversion, InvertNetwork,
        JoinBursts, LinkPhases, Linking, Method, Multilook, Neighbourhoods, Network, PairStack,
        PairsTile, PlaceRegions, ReferPairs, ReferToPixel, ReferencePoint, Resample, Shp,
        SolvePoints, StackMetadata, TimeSeriesModel, UnwrapPairs, UnwrapPhase, Unwrapping, layers,
    };
}

//! The names of the rasters that the stages give to a [`Sink`](swathflow_tiles::Sink).
//!
//! Each has one band. Those of a date, a ministack or a pair take its number, as in `TIMESERIES.at(3)`.

use swathflow_tiles::LayerId;

macro_rules! layers {
    ($($(#[$doc:meta])+ $constant:ident = $name:literal;)*) => {
        $($(#[$doc])+ pub const $constant: LayerId = LayerId::new($name);)*
    };
}

layers! {
    /// The number of SHPs, the centre included (`u16`).
    SHP_COUNT = "shp_count";
    /// A pair's interferogram, by the pair's place in its table (`Complex32`).
    INTERFEROGRAM = "interferogram";
    /// A pair's coherence, by the pair's place in its table (`f32`).
    COHERENCE = "coherence";
    /// A date's despeckled amplitude (`f32`).
    AMPLITUDE = "amplitude";
    /// A date's SLC with the linked phase (`Complex32`).
    LINKED = "linked";
    /// The real part of a date's phase estimate, which later ministacks build on, as it is
    /// [encoded](swathflow_kernels::estimates) with [`LINKED`] (`u32`).
    ESTIMATE_RE = "estimate_re";
    /// The imaginary part of the estimate whose real part is [`ESTIMATE_RE`] (`u32`).
    ESTIMATE_IM = "estimate_im";
    /// A ministack's temporal coherence (`f32`).
    MINISTACK_COHERENCE = "ministack_coherence";
    /// The independent looks behind a ministack's phases (`f32`).
    LOOKS = "looks";
    /// The temporal coherence of linking, over all dates (`f32`).
    LINKED_COHERENCE = "linked_coherence";
    /// The standard deviation of the amplitude over its mean (`f32`).
    DISPERSION = "amplitude_dispersion";
    /// The [`Class`](crate::Class) of scatterer that linking found (`u8`).
    LINKED_CLASSES = "linked_classes";
    /// A date's linked phase, [rounded](swathflow_kernels::groups::round_phase) to two bytes (`u16`).
    PHASE = "phase";
    /// A date's [group](crate::Membership::group) of dates (`u16`).
    GROUPS = "groups";
    /// A date's [residual](crate::Membership::residual) phase (`u8`).
    RESIDUAL = "residual";
    /// A ministack's temporal coherence within each pixel's groups of dates (`f32`).
    GROUPED_COHERENCE = "grouped_coherence";
    /// An image's unwrapped phase in radians (`f32`). A pair's number is its [`pair_index`].
    UNWRAPPED = "unwrapped";
    /// An unwrapped pair of linked dates in [half cycles](swathflow_kernels::groups::coarsen_phase), which with their
    /// [`PHASE`]s give the bits of [`UNWRAPPED`] (`i16`).
    COARSE_PHASE = "coarse_phase";
    /// An unwrapped image's connected components (`u32`).
    COMPONENTS = "components";
    /// An unwrapped image as heights in metres (`f32`).
    HEIGHT = "height";
    /// The [`PointPhase`](crate::PointPhase)s of a pair, by its [`pair_index`] (`u32`).
    POINTS = "points";
    /// The [`Role`](crate::Role) in the network of persistent scatterers (`u8`).
    ROLES = "roles";
    /// The temporal coherence of distributed and persistent scatterers alike, over their good dates (`f32`).
    SCATTERER_COHERENCE = "scatterer_coherence";
    /// The [`Class`](crate::Class) of scatterer, with every point of the network as persistent (`u8`).
    SCATTERER_CLASSES = "scatterer_classes";
    /// The line-of-sight velocity in metres a year, positive toward the sensor (`f32`).
    VELOCITY = "velocity";
    /// The standard error of the velocity (`f32`).
    VELOCITY_STD = "velocity_std";
    /// The vertical velocity, if all motion is taken to be vertical (`f32`).
    VELOCITY_UP = "velocity_up";
    /// A date's line-of-sight displacement since the first date, in metres (`f32`).
    TIMESERIES = "timeseries";
    /// The error of the DEM in metres (`f32`).
    DEM_ERROR = "dem_error";
    /// The standard error of [`DEM_ERROR`] (`f32`).
    DEM_ERROR_STD = "dem_error_std";
    /// One of the time function's [estimates](crate::NamedTerms::estimates), by its place among them (`f32`).
    TERM = "term";
    /// The standard error of a [`TERM`] (`f32`).
    TERM_STD = "term_std";
    /// The [`MissingTerm`](crate::MissingTerm) that the series needs most (`u8`).
    MISSING_TERM = "missing_term";
    /// The first date after a step that was not fitted, as the number YYYYMMDD, or 0 (`u32`).
    STEP_DATE = "step_date";
    /// The size of that step in metres (`f32`).
    STEP_SIZE = "step_size";
    /// The standard error of [`STEP_SIZE`] (`f32`).
    STEP_SIZE_STD = "step_size_std";
    /// The metres by which the newest dates have left the model of the others, or 0 (`f32`).
    DEPARTURE = "departure";
    /// The temporal coherence of the result, from 0 to 1 (`f32`).
    TEMPORAL_COHERENCE = "temporal_coherence";
    /// The share of the triangles of pairs that miss closure by a cycle (`f32`).
    CLOSURE = "closure";
    /// The [`Connection`](crate::Connection) to the reference pixel (`u8`).
    CONNECTION = "connection";
    /// The number of pairs in the solution (`u16`).
    PAIRS_USED = "pairs_used";
    /// The number of dates in the series (`u16`).
    DATES_USED = "dates_used";
    /// The [`Outcome`](crate::Outcome), which says why a pixel has no velocity (`u8`).
    VELOCITY_STATUS = "velocity_status";
}

/// The layers of an inversion that say how its pairs were used, which a [`Refit`](crate::Refit) does not make.
pub const OF_PAIRS: [LayerId; 3] = [CLOSURE, CONNECTION, PAIRS_USED];

const DATES_IN_INDEX: usize = 1_000_000;

/// Numbers a pair of dates, whatever other pairs there are.
pub fn pair_index((first, second): (usize, usize)) -> usize {
    first * DATES_IN_INDEX + second
}

/// Returns the dates of the pair that has this [`pair_index`].
pub fn pair_of(index: usize) -> (usize, usize) {
    (index / DATES_IN_INDEX, index % DATES_IN_INDEX)
}

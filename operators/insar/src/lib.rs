//! Radar interferometry as timely dataflow operators.
//!
//! A stack travels as tiles with one plane for each date, in order of time. Each operator takes the
//! partitions that [`exchange_halo`](swathflow_tiles::ExchangeHalo::exchange_halo) makes, and does not
//! wait for the whole stack. Results have the same bits for any grid.
//!
//! [`FindOffsets`], [`Resample`] and [`FindRamps`] are the exceptions: they take single images.
//!
//! Those on SHPs need [`Shp::halo`], or [`Linking::halo`] to link. They work on each partition where it
//! is, and hold nothing. For them a pixel is no data if on any date it is zero or not finite.

mod bursts;
mod coregister;
mod decompose;
mod filter;
mod geocode;
mod groups;
mod interfere;
mod invert;
mod link;
mod masked;
mod offsets;
mod points;
mod ramps;
mod resample;
mod shp;
mod slc_source;
mod unwrap;

pub use bursts::{Burst, BurstMosaic, BurstPhaseOffsets, JoinBursts};
pub use coregister::{Coregistration, CoregistrationPlan};
pub use decompose::{DecomposeMotion, EastUpTile, TracksTile};
pub use filter::{FilterInterferograms, FilteredTile};
pub use geocode::{Geocode, LookupTile};
pub use groups::{GroupDates, GroupsTile};
pub use interfere::{Interfere, InterferogramTile, Ramps};
pub use invert::{InvertNetwork, PairsTile};
pub use link::{LinkPhases, LinkedTile, PriorMinistacksTile};
pub use masked::FilterWithMasks;
pub use num_complex::Complex32;
pub use offsets::FindOffsets;
pub use points::{PointNetwork, PointsTile, SolvePoints, TakePair};
pub use ramps::{FindRamps, has_flat_earth_fringes};
pub use resample::{Resample, Resampling};
pub use shp::CountShp;
pub use slc_source::SlcSource;
pub use swathflow_kernels::coregister::{Alignment, DopplerCentroid, Offsets, Warp};
pub use swathflow_kernels::decompose::LosVelocity;
pub use swathflow_kernels::groups::{DateGrouping, GapPairs, Membership, Residuals};
pub use swathflow_kernels::interferogram::{Multilook, phases};
pub use swathflow_kernels::points::{Acquisitions, BlockStack, Joins, PointPhase, Role};
pub use swathflow_kernels::ramp::Ramp;
pub use swathflow_kernels::sampling::Interpolation;
pub use swathflow_kernels::series::{Inversion, Network, Outcome, Series};
pub use swathflow_kernels::stack::{
    Class, Linking, MASKED_BYTES_PER_PIXEL, MAX_WINDOW, Method, Shp, Statistic, is_data, plain,
    workspace_bytes,
};
pub use swathflow_kernels::unwrap::IfgSample;
pub use swathflow_kernels::{Device, InstructionSet, Slc};
pub use unwrap::{PlaceRegions, UnwrapPhase, UnwrappedTile, Unwrapping};

use std::sync::Arc;

use swathflow_kernels::stack::Padded;
use swathflow_tiles::{Error, Grid, ImageTime, Partition, Result, Shape, Status, Work, bail};
use timely::dataflow::StreamVec;

/// What the operators on SHPs share.
#[derive(Clone, Debug)]
pub struct Neighbourhoods {
    /// The partitions.
    pub grid: Grid,
    /// How SHPs are chosen.
    pub shp: Shp,
    /// The results are the same with any.
    pub simd: InstructionSet,
    /// What selects SHPs, filters and links in place of `simd`, such as a GPU. Saved masks do not use it.
    pub device: Option<Arc<dyn Device>>,
}

impl Neighbourhoods {
    /// On the fastest instruction set.
    pub fn new(grid: &Grid, shp: Shp) -> Self {
        Self { grid: grid.clone(), shp, simd: InstructionSet::default(), device: None }
    }

    /// Runs `kernel` on each partition, once it is known to have `halo`.
    fn map<'scope, T: ImageTime, R: 'static>(
        &self,
        name: &str,
        partitions: StreamVec<'scope, T, Partition<Complex32>>,
        halo: Shape,
        status: &Status,
        mut kernel: impl FnMut(&dyn Device, &Padded, &Shp) -> Result<R> + 'static,
    ) -> StreamVec<'scope, T, R> {
        let Self { grid, shp, simd, device } = self.clone();
        let device = device.unwrap_or_else(|| Arc::new(simd));
        status.accept(shp.validate().map_err(Error::usage));
        partitions.work(name, status, move |partition| {
            let (core, tile) = (partition.core, partition.assemble());
            drop(partition);
            let needed = core.grow(halo).clip(grid.size());
            if tile.rect().intersect(&needed) != Some(needed) {
                bail!("the partition of {core} lacks the {halo} halo of a {} window", shp.window);
            }
            kernel(&*device, &Padded { samples: tile.view(), rect: tile.rect(), core }, &shp)
        })
    }
}
